"""The one function that scores any model on any benchmark under any protocol."""

import dataclasses
import functools
from typing import Any

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.scoring.design import Design, prepare
from jaxalign.scoring.features import Source, load_source, read_out
from jaxalign.scoring.methods.regression import regress
from jaxalign.scoring.methods.similarity import compare_representations
from jaxalign.scoring.methods.surprisal import correlate_surprisal
from jaxalign.scoring.protocols import SIMILARITIES, Protocol
from jaxalign.scoring.record import describe_source
from jaxalign.scoring.result import Result
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from jaxalign.scoring.summary import summarise
from jaxalign.scoring.units import choose_units, fit_units

_METHODS = {"ridge": regress, "ols": regress, "surprisal": correlate_surprisal}
_METHODS |= dict.fromkeys(SIMILARITIES, compare_representations)


def score(
    model: Any,
    benchmark: Benchmark | str,
    protocol: Protocol | str = "grouped",
    *,
    cache: bool = True,
    progress: bool = True,
) -> Result:
    """How well each layer of a model predicts held-out responses, beside baselines on the same folds.

    Args:
        model: a model or its name. Or your own features: an array of [row, unit] or [layer, row, unit], or its file.
        benchmark: a `Benchmark`, or the name of a built-in one.
        protocol: a `Protocol`, or the name of one.
        cache: keep features on disk, and reuse them for the same weights, text and settings.
        progress: show progress on standard error.

    Returns:
        A `Result`, whose `to_frame()` has a row for each layer and baseline.

    Example:
        >>> import jaxalign
        >>> result = jaxalign.score("tiny-gpt2", "simulated")
        >>> result.to_frame()["name"].tolist()
        ['layer 0', 'layer 1', 'layer 2', 'layer 3', 'nested', 'position and length']
    """
    design = prepare(benchmark, protocol)
    return score_design(load_source(model, design.benchmark), design, cache=cache, progress=progress)


def score_design(source: Source, design: Design, *, cache: bool = True, progress: bool = True) -> Result:
    """The stages that follow `prepare`. Whatever depends on no model is made for the first, and kept in the design."""
    units = choose_units(source, design.reading, cache, progress) if design.protocol.units else None
    features = read_out(source, design, cache, progress)
    method = functools.partial(_METHODS[design.fitting.estimator], design=design, progress=progress)
    fits = method(features) if units is None else fit_units(method, features, units)
    ceiling = design.once(find_ceiling, cache=cache, progress=progress)
    return dataclasses.replace(summarise(fits, design, ceiling, describe_source(source)), chosen_units=units)
