"""Which noise ceiling a benchmark gets, and whether it is certain enough to divide by."""

import dataclasses
import math

import numpy as np

from jaxalign.datasets.repeats import among_rows
from jaxalign.encoding.nan_statistics import mean_present, median_present
from jaxalign.scoring.design import Design
from jaxalign.scoring.folds.target_sets import repeat_codes
from jaxalign.scoring.statistics.aggregate import by_subject
from jaxalign.scoring.statistics.ceilings.agreement import same_targets, shared_ceilings
from jaxalign.scoring.statistics.ceilings.extrapolation import extrapolated
from jaxalign.scoring.statistics.ceilings.split_half import of_readers, split_half_reliability
from jaxalign.scoring.statistics.ceilings.uncertainty import DRAWS, row_weights, widening
from jaxalign.scoring.statistics.regions import Region, find_regions

_MOST_RELATIVE_ERROR = 0.1
# How many of their own standard errors the median target must lie above 0: if targets are alike, and if they are not.
_CLEARANCE_IF_ALIKE, _CLEARANCE_IF_UNEQUAL = 2.2, 3.8
_LEAST_SHARE_COVERED = 0.8

_REPEATS = "repeated presentations"
_SUBJECTS = "only what the subjects share"
_ONE_SUBJECT = "it needs repeated presentations, or several subjects with the same named targets"
_ONE_READER = "it needs the times of several readers of the same text"
_NOT_SHARED = "it needs repeated presentations, or subjects whose targets have the same names"
_NOT_THE_SAME_ROWS = "it needs subjects who have responses to the same rows, on nearly all of their targets"
_COPIES = "repeats are identical copies, as when a table is pasted twice, and so say nothing of the noise"
_UNCERTAIN = "it is too uncertain, and needs more {}, more rows or more reliable targets"


@dataclasses.dataclass(frozen=True)
class Ceiling:
    method: str  # or, if `value` is None, why there is none; empty if none was expected
    value: float | None = None  # aggregated as the scores are
    by_experiment: tuple[float, ...] = ()  # under the pooled aggregation
    by_target: np.ndarray | None = None  # where `value` is too uncertain, only those that are certain by themselves
    reliability: float | None = None  # for reading times, of the mean over readers
    error: float | None = None  # the standard error of `value`, on the cautious side
    lower_bound: float | None = None  # the extrapolation, where there is no ceiling. It normalises nothing
    by_region: tuple["Ceiling", ...] = ()  # each is judged by itself


def find_ceiling(design: Design, *, cache: bool = True, progress: bool = True) -> Ceiling:
    """The ceiling that the design's protocol asks for. It does not depend on any model."""
    settings, published = design.summarising, design.protocol.original is not None
    if settings.published_ceilings:
        return Ceiling("published", float(np.mean(settings.published_ceilings)), settings.published_ceilings)
    if settings.ceiling is False or design.fitting.is_similarity or (published and not settings.ceiling):
        return Ceiling("")
    if published:
        return _as_published(design, cache, progress)
    if design.readers is not None:
        return Ceiling("it needs a regression on single readers, in place of surprisal's r with their mean")
    ceiling = _of_repeats(design)
    if ceiling is None or ceiling.value is None:
        shared = _of_subjects(design)
        ceiling = shared if ceiling is None or shared.value is not None else ceiling
    if ceiling.value is None and settings.ceiling and not design.benchmark.reading_times:
        return dataclasses.replace(ceiling, lower_bound=_as_published(design, cache, progress).value)
    return ceiling


def _as_published(design: Design, cache: bool, progress: bool) -> Ceiling:
    if design.readers is not None and design.readers.shape[1] > 1:
        reliability = split_half_reliability(design.readers)
        ceiling = Ceiling("split-half", reliability, (reliability,), reliability=reliability)
    elif len(np.unique(design.benchmark.subjects)) < 2:
        return Ceiling("")
    elif design.benchmark.reading_times:
        values, reliability = of_readers(design)
        ceiling = dataclasses.replace(_summarise(design, "split-half", values[None]), reliability=reliability)
    else:
        ceiling = _summarise(design, *extrapolated(design, design.fitting, cache, progress))
    undefined = ceiling.value is None or math.isnan(ceiling.value)
    return Ceiling("the subjects share too few responses, or do not agree at all") if undefined else ceiling


def _of_repeats(design: Design) -> Ceiling | None:
    """None unless every subject has repeats. Reading a text again is no repeat: it is much quicker."""
    benchmark, repeats = design.benchmark, design.benchmark.repeats
    if benchmark.reading_times:
        return None
    if repeats is None and benchmark.scans is None:
        repeats = among_rows(design.responses, repeat_codes(benchmark))
    scored = set(benchmark.subjects[design.scored_targets])
    if repeats is None or scored - set(benchmark.subjects[~np.isnan(repeats.noise)]):
        return None
    if repeats.copied:
        return Ceiling(_COPIES)
    experiments = design.experiments.values()
    draws = np.full((1 + DRAWS, len(experiments), design.responses.shape[1]), np.nan, np.float32)
    for index, target_sets in enumerate(experiments):
        weights = row_weights(design, target_sets)
        for target_set in target_sets:
            draws[:, index, target_set.targets] = repeats.ceilings(
                design.responses, target_set.tested_rows, target_set.targets, weights
            )
    return _if_certain(design, _REPEATS, draws, "repeats")


def _of_subjects(design: Design) -> Ceiling:
    benchmark = design.benchmark
    if len(np.unique(benchmark.subjects)) < 2:
        return Ceiling(_ONE_READER if benchmark.reading_times else _ONE_SUBJECT)
    same = same_targets(benchmark)
    if _coverage(design, np.isin(np.arange(len(benchmark.targets)), same)) < _LEAST_SHARE_COVERED:
        return Ceiling(_NOT_SHARED)
    draws = np.stack(
        [
            shared_ceilings(design.responses, target_sets, same, row_weights(design, target_sets))
            for target_sets in design.experiments.values()
        ],
        axis=1,
    )
    if _coverage(design, ~np.isnan(draws[0]).all(axis=0)) < _LEAST_SHARE_COVERED:
        return Ceiling(_NOT_THE_SAME_ROWS)
    ceiling = _if_certain(design, _SUBJECTS, draws, "subjects")
    return dataclasses.replace(ceiling, reliability=of_readers(design)[1]) if benchmark.reading_times else ceiling


def _coverage(design: Design, covered: np.ndarray) -> float:
    """The share of a subject's scored targets that are `covered`, averaged over subjects."""
    scored = design.scored_targets
    subjects = np.unique(design.benchmark.subjects[scored], return_inverse=True)[1]
    return float(np.mean(np.bincount(subjects, covered[scored]) / np.bincount(subjects)))


def _if_certain(design: Design, method: str, draws: np.ndarray, source: str) -> Ceiling:
    """From [draw, experiment, target], where the first draw is the estimate."""
    targets, wider = mean_present(draws, axis=1), widening(design)
    errors = _error(targets)

    def error_if_certain(region: Region | None) -> float | None:
        values, own = _aggregate(design, draws, region), slice(None) if region is None else region.targets
        error = float(wider * _error(values))
        certain = error < _MOST_RELATIVE_ERROR * values[0] and _clear_of_noise(values[0], targets[0, own], errors[own])
        return error if certain else None

    found = _summarise(design, method, draws[0])
    by_region = tuple(
        Ceiling("") if error_if_certain(region) is None else own
        for region, own in zip(design.once(find_regions), found.by_region, strict=True)
    )
    if (error := error_if_certain(None)) is not None:
        return dataclasses.replace(found, error=error, by_region=by_region)
    certain = wider * errors < _MOST_RELATIVE_ERROR * targets[0]
    by_target = np.where(certain, targets[0], np.nan) if certain.any() else None
    return Ceiling(_UNCERTAIN.format(source), by_target=by_target, by_region=by_region)


def _clear_of_noise(value: float, targets: np.ndarray, errors: np.ndarray) -> bool:
    """Noise lifts the median of weak, unequal targets by a quarter or more, however many they are and steady it is."""
    noise = np.sqrt(mean_present(np.square(errors), axis=0))
    needed = np.clip(
        _CLEARANCE_IF_ALIKE * np.nanstd(targets), _CLEARANCE_IF_ALIKE * noise, _CLEARANCE_IF_UNEQUAL * noise
    )
    return bool(value > needed)


def _error(draws: np.ndarray) -> np.ndarray:
    """About the estimate, so that a bias in the draws counts too."""
    return np.sqrt(np.square(draws[1:] - draws[0]).mean(axis=0))


def _aggregate(design: Design, values: np.ndarray, region: Region | None) -> np.ndarray:
    """From [..., experiment, target], as the scores are."""
    own = values if region is None else values[..., region.targets]
    if design.summarising.aggregation == "pooled":
        return median_present(own).mean(axis=-1)
    targets = mean_present(own, axis=-2)
    if design.summarising.normalisation == "targets":
        return median_present(targets)
    subjects = design.subject_of_target if region is None else region.subject_of_target
    return median_present(by_subject(targets, np.unique(subjects, return_inverse=True)[1]))


def _summarise(design: Design, method: str, values: np.ndarray) -> Ceiling:
    """From [experiment, target]."""
    by_target = mean_present(values, axis=0)

    def of(region: Region | None) -> Ceiling:
        own = values if region is None else values[:, region.targets]
        by_experiment = tuple(median_present(own).tolist()) if design.summarising.aggregation == "pooled" else ()
        return Ceiling(method, float(_aggregate(design, values, region)), by_experiment, by_target)

    return dataclasses.replace(of(None), by_region=tuple(map(of, design.once(find_regions))))
