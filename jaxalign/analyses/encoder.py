"""A regression fitted to a whole benchmark, which predicts responses to new text."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.scans import Scans
from jaxalign.encoding import Weights, fit_ridge, ridge_scores
from jaxalign.encoding.inputs import check_features, numbers
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses
from jaxalign.errors import InputError
from jaxalign.files import read_fields, write_fields
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.interface import LanguageModel
from jaxalign.models.load import as_read_by_transformers, load_model
from jaxalign.readout.spacing import tidy
from jaxalign.readout.tokens import check_texts
from jaxalign.scoring.design import Design, prepare
from jaxalign.scoring.features import hidden_states, load_source, read_texts, scored_layers
from jaxalign.scoring.folds.target_sets import row_groups
from jaxalign.scoring.protocols import Protocol, Reading
from jaxalign.scoring.record import describe_data, describe_source

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """A fitted regression from one layer's features to responses, from `fit_encoder` or `load_encoder`.

    Attributes:
        layer: the layer whose features it takes.
        weights: [unit, target], for unscaled features. For a story, [delay x unit, target].
        intercept: [target].
        alpha: [target], the penalty that was chosen.
        subjects: [target], whose each target is.
        targets: [target], their names.
        record: settings, versions and hashes.
    """

    layer: int
    weights: np.ndarray = dataclasses.field(repr=False)
    intercept: np.ndarray = dataclasses.field(repr=False)
    alpha: np.ndarray = dataclasses.field(repr=False)
    subjects: np.ndarray = dataclasses.field(repr=False)
    targets: np.ndarray = dataclasses.field(repr=False)
    record: dict[str, Any] = dataclasses.field(repr=False)

    def predict(
        self,
        texts: Iterable[str],
        groups: Any = None,
        *,
        model: LanguageModel | str | Path | None = None,
        word_times: Any = None,
        scan_times: Any = None,
        progress: bool = True,
    ) -> np.ndarray:
        """Predicts the responses to new text, which is read as the fitted text was.

        Args:
            texts: the stimuli in reading order. For a story, one run's words.
            groups: a label for each text. Texts with one label share context, if the fitted ones did.
            model: the model that was fitted. It is needed only if it has moved.
            word_times: for a story, [word] in seconds, ascending.
            scan_times: for a story, [scan] in seconds, as far apart as those that were fitted.
            progress: whether to show a progress bar.

        Returns:
            [text, target], or for a story [scan, target]. Reading times come in milliseconds.
        """
        if self.record["tokenizer_sha256"] is None:
            raise InputError(f"this encoder was fitted to the features {self.record['model']}, so it needs features")
        texts = check_texts(texts)
        if self.record["delays"]:
            self._scans(word_times, scan_times, len(texts))
            groups = np.zeros(len(texts), int)
        model = load_model(model or self.record["model"]) if isinstance(model, str | Path | None) else model
        settings, layer = self.record["protocol"], self.layer
        if "bos" in settings:
            weights = model.fingerprint
        else:
            model, weights, settings, layer = _as_first_released(model, settings, layer)
        reading = Reading(**{name: settings.get(name, usual) for name, usual in vars(Reading()).items()})
        if (weights, model.tokenizer.fingerprint) != (self.record["weights_sha256"], self.record["tokenizer_sha256"]):
            raise InputError(f"{model.name} has other weights or another tokenizer than this encoder was fitted with")
        texts = tidy(texts, reading.joining)
        groups = groups if self.record["shares_context"] else None
        features = read_texts(model, texts, groups, reading, [layer], cache=False, progress=progress)
        return self.from_features(features[0], word_times=word_times, scan_times=scan_times)

    def from_features(self, features: Any, *, word_times: Any = None, scan_times: Any = None) -> np.ndarray:
        """Like `predict`, from [row, unit] features of the encoder's `layer`."""
        layers = check_features(features)
        if self.record["delays"]:
            layers = self._scans(word_times, scan_times, layers.shape[1]).resample(layers)
        predicted = Weights(self.weights, self.intercept, self.alpha).predict(layers)
        return np.exp(predicted) if self.record["reading_times"] and self.record["protocol"]["log_times"] else predicted

    def _scans(self, word_times: Any, scan_times: Any, rows: int) -> Scans:
        if word_times is None or scan_times is None:
            raise InputError("this encoder was fitted to stories, so it needs word times and scan times")
        words, scans = numbers(word_times, "word_times"), numbers(scan_times, "scan_times")
        if words.ndim != 1 or rows not in (len(words), scans.size) or not (np.diff(words) >= 0).all():
            raise InputError(f"word_times must give each of the {rows:,} words a time, in ascending order")
        if scans.ndim != 1 or scans.size < 2 or not np.allclose(np.diff(scans), self.record["tr"], rtol=0.01):
            raise InputError(f"scan_times must be {self.record['tr']:g} s apart, like those that were fitted")
        return Scans([words], [scans], tuple(self.record["delays"]))

    def save(self, path: str | Path) -> None:
        """Writes an .npz file, which `load_encoder` reads."""
        write_fields(path, vars(self), FORMAT_VERSION)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(**read_fields(path, cls, FORMAT_VERSION))


def _as_first_released(
    model: Any, settings: dict[str, Any], layer: int
) -> tuple[LanguageModel, str, dict[str, Any], int]:
    """The model, its weights' hash, the settings and the layer, for a record with no `bos`.

    That was fitted with no start token, with transformers' own tokenizer and layer numbers, and in Flax only if it was
    a GPT-2 or RoBERTa.
    """
    settings = settings | {"bos": False}
    if isinstance(model, FlaxModel) and model.architecture.rotary:
        weights, tokenizer = as_read_by_transformers(model)
    else:
        weights, tokenizer = model.fingerprint, model.tokenizer
    model = dataclasses.replace(model, tokenizer=tokenizer.unmended or tokenizer)
    if getattr(model, "omits_embedding", False) and layer < model.depth:
        return model, weights, settings | {"final_norm": False}, layer + 1
    return model, weights, settings, layer


def load_encoder(path: str | Path) -> Encoder:
    """Reads an encoder back.

    Args:
        path: an .npz file from `jaxalign fit` or `Encoder.save`.

    Example:
        >>> import numpy as np
        >>> import jaxalign
        >>> features = np.random.default_rng(0).normal(size=(240, 24))
        >>> jaxalign.fit_encoder(features, "simulated").save("encoder.npz")
        >>> jaxalign.load_encoder("encoder.npz").from_features(features[:2]).shape
        (2, 240)
    """
    return Encoder.load(path)


def check_destination(path: str | Path) -> None:
    """Only another encoder is ever replaced: an .npz file could as well hold someone's responses."""
    if Path(path).exists():
        try:
            Encoder.load(path)
        except InputError:
            raise InputError(f"{path} exists and is not an encoder: choose another --out") from None


def fit_encoder(
    model: Any,
    benchmark: Benchmark | str,
    protocol: Protocol | str = "grouped",
    *,
    cache: bool = True,
    progress: bool = True,
) -> Encoder:
    """Fits ridge to every row of a benchmark, to predict the responses to new text.

    Nothing is held out, so this gives no score: `jaxalign.score` says how far the predictions can be trusted.

    Args:
        model: a model or its name, or features of [row, unit] or [layer, row, unit], as `jaxalign.score` takes them.
        benchmark: a `Benchmark`, or the name of a built-in one.
        protocol: a `Protocol` that fits ridge, or its name. Of its layers, the one with the least error on left-out
            groups is taken.
        cache: whether to keep the model's features on disk for the next call.
        progress: whether to show progress bars.

    Returns:
        An `Encoder`, with [unit, target] weights.

    Example:
        >>> import jaxalign
        >>> encoder = jaxalign.fit_encoder("tiny-gpt2", "simulated", jaxalign.Protocol(layers=(2,)))
        >>> encoder.layer, encoder.weights.shape
        (2, (24, 240))
        >>> encoder.predict(["The farmer saw the goat.", "It ran off."], groups=[1, 1]).shape
        (2, 240)
    """
    design = prepare(benchmark, protocol)
    if design.benchmark.covariates:
        raise InputError("an encoder predicts from the text alone, so it takes no --covariates")
    benchmark, protocol = design.benchmark, design.protocol
    if protocol.estimator != "ridge" or protocol.test_groups:
        raise InputError("an encoder is fitted to every row, under a protocol that fits ridge and has no test groups")
    source = load_source(model, benchmark)
    layers = scored_layers(source, protocol.layers if protocol.headline_layer is None else [protocol.headline_layer])
    states = hidden_states(source, benchmark, design.reading, layers, cache=cache, progress=progress)
    features = design.features_at(states, np.arange(len(design.responses)))
    settings = ("alphas", "per_target", "equal_groups", "standardize")
    options: dict[str, Any] = {name: getattr(protocol, name) for name in settings} | {"progress": progress}
    groups = _left_out_together(design)
    best = _best_layer(features, design.responses, groups, options)
    fit = fit_ridge(features[best], design.responses, groups, **options)

    record = describe_source(source) | describe_data(design)
    record["shares_context"] = benchmark.grouping(protocol.context) is not None
    single_words = np.mean([len(text.split()) == 1 for text in benchmark.stimuli]) > 0.9
    record["word_by_word"] = bool(record["shares_context"] and single_words)
    return Encoder(layers[best], fit.weights, fit.intercept, fit.alpha, benchmark.subjects, benchmark.targets, record)


def _best_layer(features: np.ndarray, responses: Responses, groups: np.ndarray | None, options: dict[str, Any]) -> int:
    """The index of the layer with the least error on left-out groups."""
    if len(features) == 1:
        return 0
    rows = np.arange(len(responses))
    # Only the error within the training rows is wanted, so the one test row is a formality.
    errors = ridge_scores(features, responses, [(rows, rows[:1])], groups, **options).inner_error
    assert errors is not None
    return int(np.nan_to_num(mean_present(errors.reshape(len(features), -1), axis=1), nan=np.inf).argmin())


def _left_out_together(design: Design) -> np.ndarray | None:
    """[row]: the groups, if scoring holds them out whole, and otherwise the blocks that it uses instead."""
    if design.protocol.leave_out == "rows":
        return None
    groups = row_groups(design.benchmark, design.protocol.fold_grouping)
    if groups is not None and not any(target_set.contiguous for target_set in design.target_sets):
        return groups
    places = np.argsort(np.argsort(design.benchmark.stimulus_of_row, kind="stable"))
    shortest = min(len(target_set.rows) for target_set in design.target_sets)
    return places * design.protocol.folds // shortest
