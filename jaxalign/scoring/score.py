"""The one function that scores any model on any benchmark under any protocol."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxalign.datasets.benchmark import Benchmark, natural_codes
from jaxalign.encoding.responses import Responses
from jaxalign.errors import InputError
from jaxalign.scoring.design import Plan, plan_scoring
from jaxalign.scoring.features import Source, hidden_states, load_source, scored_layers
from jaxalign.scoring.folds.target_sets import Part, row_groups
from jaxalign.scoring.methods.fitting import PartFit
from jaxalign.scoring.methods.regression import correlate_surprisal, fit_all
from jaxalign.scoring.methods.similarity import compare_representations
from jaxalign.scoring.protocols import Protocol
from jaxalign.scoring.published import declared_layer
from jaxalign.scoring.record import describe_folds, make_record
from jaxalign.scoring.result import PARTIAL_R, Result
from jaxalign.scoring.statistics import aggregate
from jaxalign.scoring.statistics.bootstrap import GroupDraws, bootstrap, resampling_cells
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from jaxalign.scoring.statistics.ceilings.normalise import normalise
from jaxalign.scoring.statistics.significance import p_values, q_values

_FEWEST_GROUPS_TO_DRAW = 5


def score(
    model: Any,
    benchmark: Benchmark | str,
    protocol: Protocol | str = "grouped",
    *,
    cache: bool = True,
    progress: bool = True,
) -> Result:
    """Scores every layer of `model`, and the baselines on the same folds. Each argument may be a name.

    In place of a model, it takes features: an array of [row, unit] or [layer, row, unit], or a file with one.
    With `cache`, features and ceilings are kept on disk and reused for the same weights, data and settings.
    """
    plan = plan_scoring(benchmark, protocol)
    return score_plan(load_source(model, plan.benchmark), plan, cache=cache, progress=progress)


def score_plan(model: Source, plan: Plan, *, cache: bool = True, progress: bool = True) -> Result:
    benchmark, protocol, parts = plan.benchmark, plan.protocol, plan.parts
    subject_codes = natural_codes(benchmark.subjects)
    cells = resampling_cells(parts, _resampled_groups(plan), len(subject_codes))
    p = no_values = np.full(len(subject_codes), np.nan)
    drawn = None
    if protocol.estimator == "surprisal":
        fits, headline = correlate_surprisal(model, plan, cache, progress), 0
    else:
        layers = scored_layers(model, protocol.layers)
        headline = _headline(model, plan, layers)
        features = hidden_states(model, plan, layers, cache, progress)
        if protocol.metric:
            fits, drawn = compare_representations(plan, layers, features, cells, subject_codes, progress)
        else:
            fitted_cells = cells if protocol.resamples else [None] * len(parts)
            fits = fit_all(model, plan, layers, features, fitted_cells, cache, progress)
        if protocol.permutations:
            p = p_values(plan, features if headline == len(layers) else features[headline, None], progress)

    def draw(own_fits: list[PartFit], responses: Sequence[Responses]) -> GroupDraws:
        return bootstrap(parts, own_fits, cells, responses, subject_codes, protocol.resamples, protocol.seed)

    if protocol.resamples and drawn is None:
        drawn = draw(fits.parts, [plan.of_part(part) for part in parts])
    scores = _summarise(plan, [fit.r for fit in fits.parts], drawn, subject_codes)
    gains = scores.emptied()
    if fits.gains:
        if protocol.resamples:
            widening = aggregate.by_target(
                parts, [each.widening[None, None] for each in fits.beyond], len(subject_codes)
            )
            drawn = draw(fits.gain_parts, [each.tested_responses for each in fits.beyond])
            drawn = drawn.spread_by(aggregate.by_subject(widening, subject_codes)[0])
        gains = _summarise(plan, [fit.r for fit in fits.gain_parts], drawn, subject_codes)
    ceiling = find_ceiling(plan, cache=cache, progress=progress)
    normalised, spread = normalise(ceiling, protocol, scores.by_experiment, scores.by_target, subject_codes)
    return Result(
        model.name,
        benchmark.name,
        protocol.name,
        fits.labels,
        headline,
        r=scores.r,
        draws=scores.draws,
        normalised=normalised,
        normalised_spread=spread,
        by_experiment=scores.by_experiment,
        by_subject=scores.by_subject,
        by_target=scores.by_target,
        by_fold=scores.by_fold,
        gains=fits.gains,
        gain=gains.r,
        gain_draws=gains.draws,
        gain_by_subject=gains.by_subject,
        gain_by_target=gains.by_target,
        gain_measure=PARTIAL_R,
        subject_draws=scores.subject_draws,
        gain_subject_draws=gains.subject_draws,
        drawn_groups=scores.drawn_groups,
        ceiling_by_target=no_values if ceiling.by_target is None else ceiling.by_target,
        p=p,
        q=q_values(p),
        experiments=_experiment_names(plan),
        subjects=benchmark.subjects[np.unique(subject_codes, return_index=True)[1]],
        subject_of_target=subject_codes,
        targets=benchmark.targets,
        folds=describe_folds(plan, fits),
        record=make_record(model, plan, scores.by_subject, ceiling, fits.notes),
    )


@dataclasses.dataclass(frozen=True)
class _Summary:
    """The fields of a `Result` that follow from r for each fold and target."""

    r: np.ndarray
    draws: np.ndarray
    by_experiment: np.ndarray
    by_subject: np.ndarray
    by_target: np.ndarray
    by_fold: np.ndarray
    subject_draws: np.ndarray | None
    drawn_groups: int

    def emptied(self) -> "_Summary":
        arrays: dict[str, Any] = {
            name: value[:0] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)


def _summarise(plan: Plan, every_r: list[np.ndarray], drawn: GroupDraws | None, subject_codes: np.ndarray) -> _Summary:
    parts, protocol = plan.parts, plan.protocol
    by_target = aggregate.by_target(parts, every_r, len(subject_codes))
    by_subject = aggregate.by_subject(by_target, subject_codes)
    if protocol.aggregation == "pooled":
        by_experiment = aggregate.pooled(parts, every_r)
        r = by_experiment.mean(axis=-1)
    else:
        by_experiment = aggregate.by_experiment(parts, every_r, subject_codes)
        r = aggregate.median_present(by_subject)
    by_fold = _by_fold(parts, every_r, len(subject_codes))
    if protocol.metric:
        # A single target has no such score.
        by_target, by_fold = by_target * np.nan, by_fold * np.nan
    if drawn is None or not protocol.resamples:
        return _Summary(r, np.zeros((len(r), 0), np.float32), by_experiment, by_subject, by_target, by_fold, None, 0)
    draws, subject_draws = drawn.over_subjects(r, by_subject, published=protocol.original is not None)
    return _Summary(r, draws, by_experiment, by_subject, by_target, by_fold, subject_draws, drawn.groups)


def _resampled_groups(plan: Plan) -> np.ndarray | None:
    """[row] codes. None where the test rows have too few groups to draw from, so that stretches are drawn instead."""
    groups = row_groups(plan.benchmark, plan.protocol)
    if groups is None or not (plan.benchmark.scans or plan.protocol.test_groups or plan.protocol.metric):
        return groups
    tested = np.concatenate([part.rows[test] for part in plan.parts for _, test in part.folds])
    return groups if len(np.unique(groups[tested])) >= _FEWEST_GROUPS_TO_DRAW else None


def _headline(model: Source, plan: Plan, layers: list[int]) -> int:
    """An index into `layers`, or one past them for the nested choice."""
    if plan.protocol.headline_layer is not None:
        (layer,) = scored_layers(model, [plan.protocol.headline_layer])
        if layer not in layers:
            raise InputError(f"the headline layer, {layer}, is not among the layers that are scored")
        return layers.index(layer)
    if plan.protocol.nested:
        return len(layers)
    declared = declared_layer(plan.protocol, plan.benchmark, model)
    return layers.index(declared) if declared in layers else len(layers) - 1


def _experiment_names(plan: Plan) -> list[str]:
    if (codes := plan.benchmark.grouping("experiment")) is None:
        return ["all"]
    scored = sorted({part.experiment for part in plan.parts})
    return [str(plan.benchmark.groupings["experiment"][np.argmax(codes == code)]) for code in scored]


def _by_fold(parts: Sequence[Part], r: Sequence[np.ndarray], targets: int) -> np.ndarray:
    shape = len(r[0]), max(part.experiment for part in parts) + 1, max(len(part.folds) for part in parts), targets
    values = np.full(shape, np.nan, np.float32)
    for part, part_r in zip(parts, r, strict=True):
        values[:, part.experiment][:, : len(part.folds), part.targets] = part_r
    return values
