"""From a model and a benchmark to the effects of its surprisal."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.analyses.effects.design import EffectsDesign, prepare_effects
from jaxalign.analyses.effects.regression import Regression
from jaxalign.analyses.effects.result import Effects
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.errors import InputError
from jaxalign.models.interface import LanguageModel
from jaxalign.models.named import ModelOrName, as_model
from jaxalign.models.output_layer import check_output_layer
from jaxalign.readout.windows import choose_window
from jaxalign.scoring.features import word_surprisal
from jaxalign.scoring.record import describe_source

BINS = 10


def effects(
    model: ModelOrName,
    benchmark: Benchmark | str | Path,
    *,
    language: str = "en",
    stride: int | None = None,
    cache: bool = True,
    progress: bool = True,
) -> Effects:
    """Whether a model's surprisal predicts word-level responses beyond the covariates, and by how much.

    Args:
        model: a causal model or its name.
        benchmark: a `Benchmark` with a row for each word, or the name of a built-in one. `load_benchmark` takes the
            `covariates`, the rows to `exclude` and the `spillover`.
        language: of the word frequencies among the built-in covariates.
        stride: how far the window slides over a text that is longer than the model's context. Default: half of it.
        cache: keep surprisals on disk, and reuse them for the same weights and text.
        progress: show progress on standard error.

    Returns:
        `Effects`, with [response, lag] slopes. Its `to_frame()` has a row for each response.

    Example:
        Simulated responses of six subjects, which rise by 2 for each bit:

        >>> import numpy as np
        >>> import jaxalign
        >>> random, sentences = np.random.default_rng(0), np.arange(200) // 5
        >>> words = random.choice(["the", "keeper", "lit", "a", "lamp", "boats"], 200).tolist()
        >>> responses = 2 * jaxalign.surprisal("tiny-gpt2", words, sentences)[:, None] + random.normal(size=(200, 6))
        >>> labels = {"context": sentences, "subjects": range(6)}
        >>> data = jaxalign.Benchmark.from_arrays(words, responses, **labels, simulated=True)
        >>> jaxalign.effects("tiny-gpt2", data).to_frame()["slope"].round().tolist()
        [2.0]
    """
    design = prepare_effects(benchmark, language=language, stride=stride)
    return estimate_effects(as_model(model), design, cache=cache, progress=progress)


def check_model(model: LanguageModel, designs: Iterable[EffectsDesign]) -> None:
    """Refuses one that cannot give their surprisals, without running it."""
    if not model.causal:
        raise InputError(f"surprisal needs a causal model, and {model.name} is a masked one")
    check_output_layer(model)
    for design in designs:
        choose_window(model, None, design.reading.stride)


def estimate_effects(
    model: LanguageModel, design: EffectsDesign, *, cache: bool = True, progress: bool = True
) -> Effects:
    """The stages that follow `prepare_effects`."""
    check_model(model, [design])
    bits = word_surprisal(model, design.benchmark, design.reading, plain=False, cache=cache, progress=progress)
    if not np.isfinite(bits).all():
        word = design.benchmark.stimuli[np.argmin(np.isfinite(bits))]
        raise InputError(f"{model.name} gives {word!r} no finite surprisal")
    return fit_effects(bits, design, describe_source(model))


def fit_effects(bits: np.ndarray, design: EffectsDesign, source: dict[str, str]) -> Effects:
    """From [stimulus] surprisals. `source` describes their model, for the record."""
    lagged, fits = design.with_earlier_words(bits), []
    for response in design.responses:
        stimuli, regression = design.regression(response)
        fits.append(_fit(regression, lagged[stimuli]))
    arrays = {name: np.array([fit[name] for fit in fits]) for name in fits[0]}
    names = {"model": source["model"], "benchmark": design.benchmark.name, "responses": list(design.responses)}
    fields: dict[str, Any] = names | arrays
    return Effects(**fields, surprisal=np.asarray(bits), record=source | design.record, design=design)


def _fit(regression: Regression, bits: np.ndarray) -> dict[str, object]:
    """`bits` is [trial, lag]."""
    slopes = regression.slopes(bits)
    errors = regression.standard_errors(slopes.influence, bits.shape[1])
    gain = regression.mean_gain(regression.gains(bits), slopes)
    return {
        "slopes": slopes.values,
        "errors": np.where(np.isnan(slopes.values), np.nan, errors),
        "freedom": regression.freedom,
        "delta_ll": gain.value,
        "draws": gain.draws,
        "sizes": [len(bits), regression.subjects.max() + 1, regression.items.max() + 1],
        "shape": _shape(regression, bits),
    }


def _shape(regression: Regression, bits: np.ndarray) -> np.ndarray:
    """[bin, 3], as in `Effects.shape`: the regression with a level for each bin in place of the word's own slope."""
    edges = np.quantile(bits[:, 0], np.arange(1, BINS) / BINS)
    bins = np.unique(np.searchsorted(edges, bits[:, 0]), return_inverse=True)[1]
    counts, shape = np.bincount(bins), np.full((BINS, 3), np.nan)
    levels = len(counts) - 1  # beside the first
    predictors = np.column_stack([bins[:, None] == np.arange(1, levels + 1), bits[:, 1:]])
    if levels and len(bits) > regression.parameters + predictors.shape[1]:
        fit, from_mean = regression.slopes(predictors), (np.eye(levels + 1) - counts / len(bits))[:, 1:]
        errors = regression.standard_errors(fit.influence[:, :levels] @ from_mean.T, predictors.shape[1])
        means = np.bincount(bins, bits[:, 0]) / counts
        shape[: levels + 1] = np.column_stack([means, from_mean @ fit.values[:levels], errors])
    return shape
