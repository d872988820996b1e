"""The bootstrap over groups. Subjects share the stimuli, so one draw serves all."""

import copy
import dataclasses
import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

import jax
import numpy as np

from jaxalign.encoding.bootstrap import draw_counts, observed_sums, resampled_r
from jaxalign.encoding.nan_statistics import median_present
from jaxalign.encoding.responses import Responses
from jaxalign.encoding.splits import members_of
from jaxalign.parallel import run_jobs
from jaxalign.scoring.fitting import FoldScores
from jaxalign.scoring.folds.target_sets import FoldedData, TargetSet
from jaxalign.scoring.statistics.aggregate import mean_over_sets
from jaxalign.scoring.statistics.estimates import FEWEST_SUBJECTS, BySubject, Estimate, t_over_z
from jaxalign.scoring.statistics.regions import Regions

Key = TypeVar("Key", bound=Hashable)

_TILE_TARGETS = 128
_TILE_DRAWS = 125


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
        if len(scored) >= FEWEST_SUBJECTS and not published:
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


def bootstrap(
    fits: Mapping[Key, Sequence[FoldScores]],
    responses: Iterable[Responses],
    data: FoldedData,
    regions: Regions,
    resamples: int,
    seed: int,
) -> dict[Key, list[GroupDraws]]:
    """Each fit has scores, and `responses` an array, for each target set. Gives the overall draws, then each region's.

    The draws depend on the data and the seed alone, so they pair across models and regions.
    """
    random = np.random.default_rng(seed)
    draws = -(-resamples // _TILE_DRAWS) * _TILE_DRAWS
    counts = draw_cells(random, data.target_sets, draws)
    by_set = list(zip(*fits.values(), strict=True))
    observed = [
        observed_sums(own_responses, each.folds, each.cells, own[0].fold_cells)
        for each, own, own_responses in zip(data.target_sets, by_set, responses, strict=True)
    ]
    parts = [_draw_subjects(by_set, observed, counts, data, np.where(data.scored_targets, 0, -1))]
    if regions:
        regional = [[each.regional for each in scores if each.regional] for scores in by_set]
        parts.append(_draw_subjects(regional, observed, counts, data, regions.of_target))

    found: dict[Key, list[GroupDraws]] = {key: [] for key in fits}
    for values, tested in (each for part in parts for each in zip(*part, strict=True)):
        groups_of_subject = tested.sum(axis=1)
        picks = draw_subjects(random, int(np.count_nonzero(groups_of_subject)), draws)[:resamples]
        for key, own in zip(fits, values, strict=True):
            found[key].append(GroupDraws(own[:resamples], int(tested.any(axis=0).sum()), groups_of_subject, picks))
    return found


def draw_subjects(random: np.random.Generator, subjects: int, draws: int) -> np.ndarray:
    """[draw, subject] picks. `random` is left as it was, so that regions with the same subjects get the same picks."""
    return copy.deepcopy(random).integers(max(subjects, 1), size=(draws, subjects))


def _draw_subjects(
    by_set: Sequence[Sequence[FoldScores]],
    observed: Sequence[np.ndarray],
    counts: np.ndarray,
    data: FoldedData,
    region_of_target: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[region, fit, draw, subject] scores, and [region, subject, cell]: whether there is a tested response."""
    regions, everyone = region_of_target.max() + 1, data.subject_of_target.max() + 1
    values = np.full((regions, len(by_set[0]), len(counts), everyone), np.nan, np.float32)
    tested = np.zeros((regions, everyone, counts.shape[1]), bool)
    width = min(_TILE_TARGETS, np.bincount(data.subject_of_target).max())

    def draw_for(subject: int) -> None:
        targets = np.flatnonzero((data.subject_of_target == subject) & (region_of_target >= 0))
        resampled, columns = [], []
        for target_set, scores, sums in zip(data.target_sets, by_set, observed, strict=True):
            if len(own := np.flatnonzero(np.isin(target_set.targets, targets))):
                resampled.append(_Resampled(scores, sums, own, width))
                columns.append(np.searchsorted(targets, target_set.targets[own]))
                folds, cells, places = np.nonzero(sums[:, :, 0, own])
                tested[
                    region_of_target[target_set.targets[own[places]]], subject, scores[0].fold_cells[folds, cells]
                ] = True
        members = members_of(region_of_target[targets])
        for start in range(0, len(counts), _TILE_DRAWS):
            chunk = slice(start, start + _TILE_DRAWS)
            r = mean_over_sets([each.r(counts[chunk]) for each in resampled], columns, len(targets))
            for own in members:
                inside = r if len(members) == 1 else r[..., own]
                values[region_of_target[targets[own[0]]], :, chunk, subject] = median_present(inside)

    subjects = np.unique(data.subject_of_target[region_of_target >= 0])
    run_jobs((functools.partial(draw_for, subject) for subject in subjects), len(subjects))
    return values, tested


class _Resampled:
    """The sums of some `targets` of one set, on the device in tiles of one `width`, so that one shape is compiled."""

    def __init__(self, scores: Sequence[FoldScores], observed: np.ndarray, targets: np.ndarray, width: int) -> None:
        self._fold_cells, self._count, self._tiles = scores[0].fold_cells, len(targets), []
        for tile in np.resize(targets, (-(-len(targets) // width), width)):
            predicted, r = (
                np.stack([each.sums[..., tile] for each in scores]),
                np.stack([each.r[:, tile] for each in scores]),
            )
            self._tiles.append(jax.device_put((observed[..., tile], predicted, r)))

    def r(self, counts: np.ndarray) -> np.ndarray:
        """[score, draw, target], for [draw, cell] counts."""
        by_fold = counts[:, self._fold_cells].swapaxes(0, 1)
        return np.concatenate([resampled_r(by_fold, *tile) for tile in self._tiles], axis=-1)[..., : self._count]


def draw_cells(random: np.random.Generator, target_sets: Sequence[TargetSet], draws: int) -> np.ndarray:
    """[draw, cell] counts, drawn within each experiment. The last cell is padding."""
    counts = np.zeros((draws, max(each.cells.max() for each in target_sets) + 2), np.float32)
    for experiment in sorted({each.experiment for each in target_sets}):
        cells = np.unique(np.concatenate([each.cells for each in target_sets if each.experiment == experiment]))
        counts[:, cells] = draw_counts(random, len(cells), draws)
    return counts
