"""Everything that is scored on one benchmark: the layers, the baselines, and what the one adds to the other."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxalign.scoring import baselines
from jaxalign.scoring.design import Plan
from jaxalign.scoring.features import Source, word_surprisal
from jaxalign.scoring.methods.fitting import PartFit, correlate_part, fit_part
from jaxalign.scoring.methods.gains import BeyondBaseline, beyond_baseline
from jaxalign.scoring.result import Gain, Label

# The control has a feature for each row, so its time grows with the cube of the rows.
MOST_CONTROL_ROWS = 2500


@dataclasses.dataclass(frozen=True)
class Fits:
    labels: list[Label]
    parts: list[PartFit]  # their scores run over `labels`
    notes: list[str]
    gains: list[Gain] = dataclasses.field(default_factory=list)
    gain_parts: list[PartFit] = dataclasses.field(default_factory=list)  # their scores run over `gains`
    beyond: list[BeyondBaseline] = dataclasses.field(default_factory=list)  # for each part


def fit_all(
    model: Source,
    plan: Plan,
    layers: list[int],
    features: np.ndarray,
    cells: Sequence[np.ndarray | None],
    cache: bool,
    progress: bool,
) -> Fits:
    benchmark, protocol = plan.benchmark, plan.protocol
    simple = dict([baselines.simplest(benchmark)])
    bits = None
    if benchmark.reading_times and protocol.fits_gains:
        simple[baselines.WORD_PROPERTIES] = baselines.word_properties(benchmark, protocol.language)
        if model.causal:
            bits = baselines.with_spill_over(word_surprisal(model, plan, cache, progress)[:, None], benchmark)
    strongest = list(simple)[-1]
    leaky = baselines.folds_cut_contexts(benchmark, plan.parts)
    control = leaky and sum(len(part.rows) ** 3 for part in plan.parts) <= MOST_CONTROL_ROWS**3
    # Least squares could not choose the control's width without the test rows.
    control_protocol = dataclasses.replace(
        protocol, estimator="ridge", alphas=None, standardize=False, leave_out="rows"
    )

    labels = [Label("layer", f"layer {layer}", layer) for layer in layers]
    labels += [Label("nested", "nested")] * protocol.nested
    labels += [Label("baseline", name) for name in [*simple, *[baselines.CONTENT_FREE] * control]]
    gains = [Gain("nested", strongest)] * protocol.fits_gains
    gains += [Gain("surprisal", strongest)] * (bits is not None)

    fitted, gain_parts, beyond_parts = [], [], []
    for part, own_cells in zip(plan.parts, cells, strict=True):
        own_features = plan.at_rows(features, part)
        setting: dict[str, Any] = {
            "responses": plan.of_part(part),
            "part": part,
            "cells": own_cells,
            "progress": progress,
        }
        fit: Callable[..., PartFit] = functools.partial(fit_part, protocol=protocol, **setting)
        own_baselines = [plan.at_rows(columns[None], part) for columns in simple.values()]
        scores = _fit_each(fit, own_features, own_baselines, fixed_grid=protocol.alphas is not None)
        scores[1:1] = [scores[0].best()] * protocol.nested
        if control:
            scores.append(fit(baselines.content_free(benchmark, part), protocol=control_protocol).best())
        fitted.append(PartFit.join(scores))
        if protocol.fits_gains:
            columns = plan.at_rows(baselines.with_hinges(strongest, simple[strongest])[None], part)[0]
            beyond = beyond_baseline(columns, setting["responses"], part)
            added = [beyond.fit(own_features, scores[0].best_by_fold(), protocol, own_cells, progress)]
            if bits is not None:
                only_layer = [0] * len(part.folds)
                added.append(beyond.fit(plan.at_rows(bits[None], part), only_layer, protocol, own_cells, progress))
            gain_parts.append(PartFit.join(added))
            beyond_parts.append(beyond)
    notes = list(dict.fromkeys(note for part in plan.parts for note in part.notes))
    if leaky and not control:
        notes.append("The folds cut through texts, but there are too many rows for the content-free control.")
    return Fits(labels, fitted, notes, gains, gain_parts, beyond_parts)


def _fit_each(
    fit: Callable[..., PartFit], features: np.ndarray, others: list[np.ndarray], fixed_grid: bool
) -> list[PartFit]:
    """The layers' fit, then each baseline's.

    Where the penalties do not depend on the number of units, zeros added to a baseline change nothing. With few rows
    it is then cheaper as one more layer than as a shape of its own to compile.
    """
    layers, rows, units = features.shape
    if not fixed_grid or units < max(rows, *(each.shape[2] for each in others)):
        return [fit(each) for each in (features, *others)]
    padded = [np.pad(each, [(0, 0), (0, 0), (0, units - each.shape[2])]) for each in others]
    together = fit(np.concatenate([features, *padded]))
    return [together.take(slice(layers)), *(together.take([layers + index]) for index in range(len(others)))]


def correlate_surprisal(model: Source, plan: Plan, cache: bool, progress: bool) -> Fits:
    """Brain-Score's reading-time score, beside the same statistic for the words' lengths."""
    lengths = [len(text.strip()) for text in plan.benchmark.stimuli]
    predictions = np.stack([word_surprisal(model, plan, cache, progress), lengths])[..., None]
    fits = [correlate_part(plan.at_rows(predictions, part), np.asarray(plan.of_part(part))) for part in plan.parts]
    labels = [Label("layer", "surprisal", model.depth), Label("baseline", "word length")]
    return Fits(labels, fits, ["Nothing is fitted: r is the absolute correlation with the mean reading time."])
