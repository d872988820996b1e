"""The bootstrap over groups. Subjects share the stimuli, so one draw serves all."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxalign.encoding.bootstrap import draw_counts, observed_sums, resampled_r
from jaxalign.encoding.linear import beside
from jaxalign.encoding.nan_statistics import mean_present, median_present
from jaxalign.encoding.responses import Responses
from jaxalign.encoding.splits import as_slice, cells_by_fold, members_of
from jaxalign.parallel import run_jobs
from jaxalign.scoring.design import Design
from jaxalign.scoring.fitting import FoldScores
from jaxalign.scoring.folds.target_sets import TargetSet
from jaxalign.scoring.statistics.aggregate import mean_over_sets
from jaxalign.scoring.statistics.estimates import FEWEST_SUBJECTS, BySubject, Estimate, t_over_z
from jaxalign.scoring.statistics.regions import find_regions

_TILE_TARGETS, _TILE_DRAWS = 64, 125
_BATCH_TARGETS = 128  # subjects with fewer are drawn for together
# A t interval takes from the draws only the covariance between subjects. For that, each draw needs only some of a large
# subject's targets: what chance adds to their median is the subject's own, and cancels over the turns.
_FEWEST_TO_TAKE_TURNS, _MOST_TURNS = 1000, 8
_MOST_ON_HOST = 3_000_000  # values of r, which NumPy works out before they would be compiled


@dataclasses.dataclass(frozen=True)
class GroupDraws:
    """Each subject's score when the groups are drawn again, with replacement."""

    values: np.ndarray  # [draw, subject]
    groups: int  # how many there are in all
    groups_of_subject: np.ndarray  # [subject]: 0 for one who was not scored
    subject_picks: np.ndarray  # [draw, scored subject]: the scored subjects, drawn with replacement
    refitted: bool = True  # a repeated study would fit its models again, which the draws do not

    def spread_by(self, factors: np.ndarray) -> "GroupDraws":
        """With each subject's draws that many times as far from their median."""
        middle = median_present(self.values.T)
        return dataclasses.replace(self, values=(middle + factors * (self.values - middle)).astype(np.float32))

    def estimate(self, r: float, by_subject: np.ndarray, published: bool) -> Estimate:
        """`r`, the median over subjects, with a t interval; or with few subjects, percentiles of their draws."""
        scored = np.flatnonzero(self.groups_of_subject)
        if _has_t_interval(len(scored), published):
            factor = np.float32(_refitting_factor(self.groups) if self.refitted else 1)
            subjects = BySubject(by_subject, self.values * factor, self.groups)
            return Estimate(r, subjects.t_draws(r, median=True), subjects)
        if not len(scored):
            return Estimate(r, np.full(len(self.values), np.nan))
        draws = self
        if self.refitted:
            # Percentiles over few groups are too tight, as z is beside t.
            groups = self.groups_of_subject
            draws = self.spread_by(_refitting_factor(groups) * t_over_z(np.maximum(groups - 2, 1)))
        return Estimate(r, median_present(np.take_along_axis(draws.values[:, scored], self.subject_picks, axis=1)))


def _refitting_factor(groups: np.ndarray | int) -> np.ndarray:
    """What resampling fixed predictions leaves out of a score's standard error.

    Any two rows of different folds meet twice, each as the other's training row, which near r = 0 doubles the variance.
    """
    freedom = np.maximum(groups - 2, 1)  # as for a correlation over that many points
    return np.sqrt(2 * (freedom + 2) / freedom)


class _Layout(NamedTuple):
    region_of_target: np.ndarray  # or -1
    tested: np.ndarray  # [region, subject, cell]: whether there is a tested response
    turns: np.ndarray  # [target]: the share of the draws that it takes part in, or -1 for all


class Bootstrap:
    """The draws for some `responses`, an array for each target set.

    They depend on the data and the seed alone, so they pair across models and regions.
    """

    def __init__(self, responses: Iterable[Responses], design: Design) -> None:
        self._design, self._random = design, np.random.default_rng(design.protocol.seed)
        draws = -(-design.protocol.resamples // _TILE_DRAWS) * _TILE_DRAWS
        self._counts = draw_cells(self._random, design.target_sets, draws)
        self._fold_cells = [cells_by_fold(each.cells, each.folds) for each in design.target_sets]
        self._observed = [
            observed_sums(own, each.folds, each.cells, cells)
            for each, own, cells in zip(design.target_sets, responses, self._fold_cells, strict=True)
        ]
        self._turns = min(draws // _TILE_DRAWS, _MOST_TURNS)
        self._overall = self._lay_out(np.where(design.scored_targets, 0, -1))
        self._regional = self._lay_out(regions.of_target) if (regions := design.once(find_regions)) else None

    def draw[Key: Hashable](self, fits: Mapping[Key, Sequence[FoldScores]]) -> dict[Key, list[GroupDraws]]:
        """Each fit has scores for each target set. Gives the overall draws, then each region's."""
        by_set, resamples = list(zip(*fits.values(), strict=True)), self._design.protocol.resamples
        by_region = list(zip(self._medians(by_set, self._overall), self._overall.tested, strict=True))
        if self._regional:
            regional = [[each.regional for each in scores if each.regional] for scores in by_set]
            by_region += zip(self._medians(regional, self._regional), self._regional.tested, strict=True)
        found: dict[Key, list[GroupDraws]] = {key: [] for key in fits}
        for values, tested in by_region:
            groups, of_subject = int(tested.any(axis=0).sum()), tested.sum(axis=1)
            picks = draw_subjects(self._random, int(np.count_nonzero(of_subject)), len(self._counts))[:resamples]
            for key, own in zip(fits, values, strict=True):
                found[key].append(GroupDraws(own[:resamples], groups, of_subject, picks))
        return found

    def _lay_out(self, region_of_target: np.ndarray) -> _Layout:
        design, subjects = self._design, self._design.subject_of_target
        tested = np.zeros((region_of_target.max() + 1, subjects.max() + 1, self._counts.shape[1]), bool)
        varies = np.zeros(len(subjects), bool)
        for each, sums, fold_cells in zip(design.target_sets, self._observed, self._fold_cells, strict=True):
            folds, cells, places = np.nonzero((sums[:, :, 0] > 0) & (region_of_target[each.targets] >= 0))
            targets = each.targets[places]
            tested[region_of_target[targets], subjects[targets], fold_cells[folds, cells]] = True
            varies[each.targets] |= sums[:, :, 2].any(axis=(0, 1))

        turns, random = np.full(len(subjects), -1), np.random.default_rng([design.protocol.seed, 1])
        over_subjects = _has_t_interval(tested.any(axis=2).sum(axis=1), design.protocol.original is not None)
        for own in members_of(np.where(region_of_target >= 0, region_of_target * tested.shape[1] + subjects, -1)):
            region = region_of_target[own[0]]
            if region >= 0 and over_subjects[region] and varies[own].sum() >= _FEWEST_TO_TAKE_TURNS:
                turns[own] = random.permutation(len(own)) % self._turns
        return _Layout(region_of_target, tested, turns)

    def _medians(self, by_set: Sequence[Sequence[FoldScores]], layout: _Layout) -> np.ndarray:
        """[region, fit, draw, subject]"""
        subjects, sets, regions = self._design.subject_of_target, self._design.target_sets, layout.region_of_target
        draws = np.arange(len(self._counts)).reshape(-1, _TILE_DRAWS)
        values = np.full((len(layout.tested), len(by_set[0]), draws.size, subjects.max() + 1), np.nan, np.float32)
        work = sum(len(own) * own[0].r.size for own in by_set) * draws.size
        work *= np.where(layout.turns >= 0, 1 / self._turns, 1).mean()
        on_host = work <= _MOST_ON_HOST or max(len(each.targets) for each in sets) < _TILE_TARGETS

        def draw_for(targets: np.ndarray, chunks: np.ndarray) -> None:
            resampled, columns = [], []
            for target_set, scores, sums in zip(sets, by_set, self._observed, strict=True):
                if len(own := np.flatnonzero(np.isin(target_set.targets, targets))):
                    resampled.append(_Resampled(scores, sums, own, on_host))
                    columns.append(np.searchsorted(targets, target_set.targets[own]))
            members = _by_size(members_of(subjects[targets] * len(values) + regions[targets]))
            for chunk in chunks.reshape(1, -1) if on_host else chunks:
                r = mean_over_sets([each.r(self._counts[chunk]) for each in resampled], columns, len(targets))
                for own in members:
                    medians = median_present(r[:, :, None] if len(own[0]) == len(targets) else r[..., own])
                    first = targets[own[:, 0]]
                    values[regions[first], :, chunk[:, None], subjects[first]] = np.moveaxis(medians, 0, -1)

        jobs = [
            functools.partial(draw_for, targets, draws if turn < 0 else draws[turn :: self._turns])
            for turn in np.unique(layout.turns)
            for targets in _batches(np.flatnonzero((regions >= 0) & (layout.turns == turn)), subjects)
        ]
        run_jobs(jobs, len(jobs))
        for region, subject in set(zip(regions[layout.turns == 0], subjects[layout.turns == 0], strict=True)):
            values[region, :, :, subject] = _levelled(values[region, :, :, subject])
        return values


def _has_t_interval(subjects: Any, published: bool) -> Any:
    return (subjects >= FEWEST_SUBJECTS) & (not published)


def _levelled(values: np.ndarray) -> np.ndarray:
    """[fit, draw] values without the differences in level between turns, which are those between their targets."""
    chunks, draws = values.reshape(len(values), -1, _TILE_DRAWS), values.shape[1]
    deviations = (chunks - mean_present(chunks, axis=2)[..., None]).reshape(values.shape)
    return mean_present(values, axis=1)[:, None] + deviations * np.sqrt((draws - 1) / (draws - chunks.shape[1]))


def _batches(targets: np.ndarray, subjects: np.ndarray) -> list[np.ndarray]:
    """Those of the `targets` that belong to one subject, or to several small ones."""
    batch_of_subject = np.cumsum(np.minimum(np.bincount(subjects[targets]), _BATCH_TARGETS)) // _BATCH_TARGETS
    return [targets[each] for each in members_of(batch_of_subject[subjects[targets]])]


def _by_size(members: list[np.ndarray]) -> list[np.ndarray]:
    """Those of each length, stacked."""
    return [np.array(list(alike)) for _, alike in itertools.groupby(sorted(members, key=len), len)]


def draw_subjects(random: np.random.Generator, subjects: int, draws: int) -> np.ndarray:
    """[draw, subject] picks. `random` is left as it was, so that regions with the same subjects get the same picks."""
    return copy.deepcopy(random).integers(max(subjects, 1), size=(draws, subjects))


class _Resampled:
    """The sums of some `targets` of one set. On the device they lie in tiles of one width, so one shape is compiled."""

    def __init__(self, scores: Sequence[FoldScores], observed: np.ndarray, targets: np.ndarray, on_host: bool) -> None:
        self._fold_cells, self._count, self._tiles = scores[0].fold_cells, len(targets), []
        tiles = -(-len(targets) // _TILE_TARGETS)
        for tile in np.array_split(targets if on_host else np.resize(targets, tiles * _TILE_TARGETS), tiles):
            own = as_slice(tile)
            predicted, r = (np.stack([getattr(each, name)[..., own] for each in scores]) for name in ("sums", "r"))
            arrays = np.ascontiguousarray(observed[..., own]), predicted, r
            self._tiles.append(arrays if on_host else jax.device_put(arrays))

    def r(self, counts: np.ndarray) -> np.ndarray:
        """[score, draw, target], for [draw, cell] counts."""
        by_fold = beside(self._tiles, counts[:, self._fold_cells].swapaxes(0, 1))
        return np.concatenate([resampled_r(by_fold, *tile) for tile in self._tiles], axis=-1)[..., : self._count]


def draw_cells(random: np.random.Generator, target_sets: Sequence[TargetSet], draws: int) -> np.ndarray:
    """[draw, cell] counts, drawn within each experiment. The last cell is padding."""
    counts = np.zeros((draws, max(each.cells.max() for each in target_sets) + 2), np.float32)
    for experiment in sorted({each.experiment for each in target_sets}):
        cells = np.unique(np.concatenate([each.cells for each in target_sets if each.experiment == experiment]))
        counts[:, cells] = draw_counts(random, len(cells), draws)
    return counts
