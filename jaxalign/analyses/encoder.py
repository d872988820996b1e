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
from jaxalign.errors import InputError
from jaxalign.files import read_fields, write_fields
from jaxalign.models.interface import LanguageModel
from jaxalign.models.load import load_model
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
    layer: int
    weights: np.ndarray = dataclasses.field(repr=False)  # [unit, target]; for a story, [delay x unit, target]
    intercept: np.ndarray = dataclasses.field(repr=False)  # [target]
    alpha: np.ndarray = dataclasses.field(repr=False)  # [target]
    subjects: np.ndarray = dataclasses.field(repr=False)  # [target]
    targets: np.ndarray = dataclasses.field(repr=False)
    record: dict[str, Any] = dataclasses.field(repr=False)  # settings, versions and hashes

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
        """[row, target] for new `texts`, read as the fitted ones were. Rows of one group share context, if those did.

        `model` is needed only if it has moved. For a story, `texts` are one run's words in order, with `word_times`,
        and the result is [scan, target] at `scan_times`.
        """
        if self.record["tokenizer_sha256"] is None:
            raise InputError(f"this encoder was fitted to the features {self.record['model']}, so it needs features")
        texts = check_texts(texts)
        if self.record["delays"]:
            self._scans(word_times, scan_times, len(texts))
            groups = np.zeros(len(texts), int)
        model = load_model(model or self.record["model"]) if isinstance(model, str | Path | None) else model
        settings, layer = self.record["protocol"], self.layer
        if "bos" not in settings:
            model, settings, layer = _as_first_released(model, settings, layer)
        reading = Reading(**{field.name: settings[field.name] for field in dataclasses.fields(Reading)})
        if any(self.record[name] != value for name, value in describe_source(model).items() if name != "model"):
            raise InputError(f"{model.name} has other weights or another tokenizer than this encoder was fitted with")
        texts = tidy(texts, reading.joining)
        groups = groups if self.record["shares_context"] else None
        features = read_texts(model, texts, groups, reading, [layer], cache=False, progress=progress)
        return self.from_features(features[0], word_times=word_times, scan_times=scan_times)

    def from_features(self, features: Any, *, word_times: Any = None, scan_times: Any = None) -> np.ndarray:
        """The same for [row, unit] features. Reading times come in milliseconds."""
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
        write_fields(path, vars(self), FORMAT_VERSION)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(**read_fields(path, cls, FORMAT_VERSION))


def _as_first_released(model: Any, settings: dict[str, Any], layer: int) -> tuple[LanguageModel, dict[str, Any], int]:
    """A record with no `bos` was fitted with no start token, and with transformers' own tokenizer and layer numbers."""
    settings = settings | {"bos": False}
    if model.tokenizer.unmended:
        model = dataclasses.replace(model, tokenizer=model.tokenizer.unmended)
    if getattr(model, "omits_embedding", False) and layer < model.depth:
        return model, settings | {"final_norm": False}, layer + 1
    return model, settings, layer


def load_encoder(path: str | Path) -> Encoder:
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
    """Fits ridge to every row. Of the protocol's layers, it takes the one with the least error on left-out groups."""
    design = prepare(benchmark, protocol)
    benchmark, protocol = design.benchmark, design.protocol
    if protocol.estimator != "ridge" or protocol.test_groups:
        raise InputError("an encoder is fitted to every row, under a protocol that fits ridge and has no test groups")
    source = load_source(model, benchmark)
    layers = scored_layers(source, protocol.layers if protocol.headline_layer is None else [protocol.headline_layer])
    rows = np.arange(len(design.responses))
    states = hidden_states(source, benchmark, design.reading, layers, cache=cache, progress=progress)
    features = design.features_at(states, rows)
    settings = ("alphas", "per_target", "equal_groups", "standardize")
    options: dict[str, Any] = {name: getattr(protocol, name) for name in settings} | {"progress": progress}
    groups, best = _left_out_together(design), 0
    if len(layers) > 1:
        errors = ridge_scores(features, design.responses, [(rows, rows[:1])], groups, **options).inner_error
        assert errors is not None
        best = int(np.nan_to_num(mean_present(errors.reshape(len(layers), -1), axis=1), nan=np.inf).argmin())
    fit = fit_ridge(features[best], design.responses, groups, **options)
    record = describe_source(source) | describe_data(design)
    record["shares_context"] = benchmark.grouping(protocol.context) is not None
    single_words = np.mean([len(text.split()) == 1 for text in benchmark.stimuli]) > 0.9
    record["word_by_word"] = bool(record["shares_context"] and single_words)
    return Encoder(layers[best], fit.weights, fit.intercept, fit.alpha, benchmark.subjects, benchmark.targets, record)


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
