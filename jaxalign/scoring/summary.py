"""The last stage of scoring: from r for each fold and target to a `Result`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxalign.encoding.nan_statistics import median_present
from jaxalign.scoring.design import Design
from jaxalign.scoring.methods.fits import NESTED, Fits, Fitted
from jaxalign.scoring.record import describe_data, describe_outcome
from jaxalign.scoring.region_summary import region_fields
from jaxalign.scoring.result import PARTIAL_R, Result
from jaxalign.scoring.statistics import aggregate
from jaxalign.scoring.statistics.ceilings.choose import Ceiling
from jaxalign.scoring.statistics.ceilings.normalise import normalise
from jaxalign.scoring.statistics.estimates import Estimate
from jaxalign.scoring.statistics.significance import q_values


class _Score(NamedTuple):
    """One layer's, baseline's or gain's."""

    estimate: Estimate
    by_experiment: np.ndarray
    by_subject: np.ndarray
    by_target: np.ndarray
    by_fold: np.ndarray  # [experiment, fold, target]


def summarise(fits: Fits, design: Design, ceiling: Ceiling, source: dict[str, Any]) -> Result:
    """`source` describes the model, for the record."""
    scores = _score_fields([_aggregate(each, design) for each in fits.scores.values()])
    gains = _score_fields([_aggregate(each, design) for each in fits.gains.values()], like=scores)
    gain_fields = {f"gain_{name}": gains[name] for name in ("draws", "by_subject", "by_target", "subject_draws")}
    normalised, spread = normalise(
        ceiling, design.summarising, scores["by_experiment"], scores["by_target"], design.subject_of_target
    )
    normalised, spread = (
        np.where(fits.from_text(design.varies_by_trial), each, np.nan) for each in (normalised, spread)
    )
    no_values = np.full(design.responses.shape[1], np.nan)
    p = no_values if fits.p is None else fits.p
    draws = fits.scores[fits.headline].draws
    return Result(
        model=source["model"],
        **_data_fields(design),
        labels=list(fits.scores),
        headline=list(fits.scores).index(fits.headline),
        **scores,
        drawn_groups=draws.groups if draws else 0,
        gains=list(fits.gains),
        gain=gains["r"],
        gain_measure=PARTIAL_R,
        **gain_fields,
        normalised=normalised,
        normalised_spread=spread,
        ceiling_by_target=no_values if ceiling.by_target is None else ceiling.by_target,
        p=p,
        q=q_values(p),
        folds=_fold_rows(fits, design),
        **region_fields(fits, design, ceiling),
        record=source | describe_data(design) | describe_outcome(design, scores["by_subject"], ceiling, fits.notes),
    )


def _aggregate(fitted: Fitted, design: Design) -> _Score:
    sets, subjects, r = design.target_sets, design.subject_of_target, [each.r for each in fitted.by_set]
    pooled = design.summarising.aggregation == "pooled"
    by_target = aggregate.by_target(sets, r, len(subjects))
    by_subject = aggregate.by_subject(by_target, subjects)
    by_experiment = aggregate.by_experiment(sets, r, subjects, pooled)
    value = float(by_experiment.mean() if pooled else median_present(by_subject))
    estimate = Estimate(value, np.zeros(0))
    if fitted.draws:
        estimate = fitted.draws.estimate(value, by_subject, published=design.protocol.original is not None)

    experiments = list(design.experiments)
    shape = len(experiments), max(len(each.folds) for each in sets), len(subjects)
    by_fold = np.full(shape, np.nan, np.float32)
    if design.fitting.is_similarity:  # a single target has no such score
        return _Score(estimate, by_experiment, by_subject, np.full_like(by_target, np.nan), by_fold)
    for target_set, own in zip(sets, r, strict=True):
        by_fold[experiments.index(target_set.experiment)][: len(own), target_set.targets] = own
    return _Score(estimate, by_experiment, by_subject, by_target, by_fold)


def _score_fields(scores: Sequence[_Score], like: dict[str, Any] | None = None) -> dict[str, Any]:
    """Arrays whose first axis is the score. Without any, they are empty and otherwise `like` those."""
    if like and not scores:
        return {name: None if array is None else array[:0] for name, array in like.items()}
    estimates = [each.estimate for each in scores]
    subject_draws = [each.subjects.draws for each in estimates if each.subjects]
    return {
        "r": np.array([each.value for each in estimates], scores[0].by_experiment.dtype),
        "draws": np.array([each.draws for each in estimates], np.float32),
        "subject_draws": np.array(subject_draws) if subject_draws else None,
        **{name: np.array([getattr(each, name) for each in scores]) for name in _Score._fields[1:]},
    }


def _data_fields(design: Design) -> dict[str, Any]:
    benchmark, codes = design.benchmark, design.benchmark.grouping("experiment")
    experiments = ["all"]
    if codes is not None:
        experiments = [str(benchmark.groupings["experiment"][np.argmax(codes == code)]) for code in design.experiments]
    return {
        "benchmark": benchmark.name,
        "protocol": design.protocol.name,
        "experiments": experiments,
        "subjects": benchmark.subjects[np.unique(design.subject_of_target, return_index=True)[1]],
        "subject_of_target": design.subject_of_target,
        "targets": benchmark.targets,
    }


def _fold_rows(fits: Fits, design: Design) -> list[dict[str, Any]]:
    """The rows of folds.csv, which calls a target set a part."""
    rows = []
    for index, target_set in enumerate(design.target_sets):
        for label, fitted in fits.scores.items():
            scores = fitted.by_set[index]
            rows += [
                {
                    "kind": label.kind,
                    "layer": fits.nested_layers[index][fold] if label == NESTED else label.layer,
                    "name": label.name,
                    "experiment": target_set.experiment,
                    "part": index,
                    "fold": fold,
                    "contiguous": target_set.contiguous,
                    "train_rows": len(train),
                    "test_rows": len(test),
                    "alpha": float(scores.alpha[fold]),
                    "inner_error": float(scores.inner_error[fold]),
                    "r": float(median_present(scores.r[fold])),
                }
                for fold, (train, test) in enumerate(target_set.folds)
            ]
    return rows
