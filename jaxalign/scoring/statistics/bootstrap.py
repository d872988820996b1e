"""The bootstrap over subjects and groups together. Subjects share the stimuli, so one draw of groups serves all."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np

from jaxalign.encoding.bootstrap import draw_counts, observed_sums, resampled_r
from jaxalign.encoding.responses import Responses
from jaxalign.parallel import run_jobs
from jaxalign.scoring.folds.layouts import STRETCHES
from jaxalign.scoring.folds.target_sets import Part
from jaxalign.scoring.methods.fitting import PartFit
from jaxalign.scoring.statistics.aggregate import mean_over_parts, median_present
from jaxalign.scoring.statistics.estimates import FEWEST_SUBJECTS, BySubject, t_over_z

_TILE_TARGETS = 128
_TILE_DRAWS = 125


@dataclasses.dataclass(frozen=True)
class GroupDraws:
    """Each subject's scores when the groups are drawn again, with replacement."""

    values: np.ndarray  # [score, draw, subject]
    groups: int  # how many there are in all
    groups_of_subject: np.ndarray  # [subject]: 0 for one who was not scored
    fitted: bool  # so that the draws leave out how each row also trains the other folds
    subject_picks: np.ndarray  # [draw, scored subject]: the scored subjects, drawn with replacement

    def spread_by(self, factors: np.ndarray) -> "GroupDraws":
        """With each subject's draws that many times as far from their median."""
        middle = median_present(self.values.swapaxes(1, 2))[:, None]
        return dataclasses.replace(self, values=middle + factors * (self.values - middle))

    def over_subjects(
        self, r: np.ndarray, by_subject: np.ndarray, published: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """[score, draw] for the median `r` over subjects; and, for a t interval, the draws that it is made from."""
        scored = np.flatnonzero(self.groups_of_subject)
        if published or len(scored) < FEWEST_SUBJECTS:
            values = self.values[..., scored]
            for place, subject in enumerate(scored if self.fitted else []):
                values[..., place] = widen(values[..., place], self.groups_of_subject[subject])
            return median_present(np.take_along_axis(values, self.subject_picks[None], axis=-1)), None
        values = self.values * np.float32(_refitting_factor(self.groups) if self.fitted else 1)
        draws = [
            BySubject(scores, own, self.groups).t_draws(median, median=True)
            for median, scores, own in zip(r, by_subject, values, strict=True)
        ]
        return np.array(draws, np.float32), values


def resampling_cells(parts: Sequence[Part], groups: np.ndarray | None, targets: int) -> list[np.ndarray]:
    """For each part, [row] labels of what is drawn as one: a group, or without usable groups a stretch of rows.

    Where groups are very many, several are drawn as one, which estimates the same variance in less memory.
    """
    most = int(np.clip(500_000 // targets, 25, 200))
    cells: list[np.ndarray] = [np.zeros(0, int)] * len(parts)
    used = 0

    def kind(part: Part) -> tuple[int, bool, bool]:
        return part.experiment, part.contiguous, bool(part.stretch) or groups is None

    for own_kind in dict.fromkeys(map(kind, parts)):
        members = [index for index, part in enumerate(parts) if kind(part) == own_kind]
        ungrouped = own_kind[2]
        rows = np.array(list(dict.fromkeys(row for index in members for row in parts[index].rows.tolist())))
        label_of_row = np.zeros(rows.max() + 1, int)
        if ungrouped and len(folds := parts[members[0]].folds) == 1 and len(folds[0][0]):
            # Rows that are never tested keep the first label, and add nothing to it.
            tested = parts[members[0]].rows[folds[0][1]]
            label_of_row[tested] = np.arange(len(tested)) * min(STRETCHES, len(tested)) // len(tested)
        elif ungrouped:
            shortest = min((parts[index] for index in members), key=lambda part: len(part.rows))
            count = min(STRETCHES, len(shortest.rows) // max(shortest.stretch, 1))
            label_of_row[rows] = np.arange(len(rows)) * count // len(shortest.rows)
        else:
            assert groups is not None
            # Numbering the groups fold by fold keeps those that are drawn as one in the same fold.
            first = parts[members[0]]
            tested = np.concatenate([*(first.rows[test] for _, test in first.folds), rows])
            rank = {group: index for index, group in enumerate(dict.fromkeys(groups[tested].tolist()))}
            label_of_row[rows] = (
                np.array([rank[group] for group in groups[rows].tolist()]) * min(most, len(rank)) // len(rank)
            )
        for index in members:
            cells[index] = used + label_of_row[parts[index].rows]
        used += label_of_row.max() + 1
    return cells


def bootstrap(
    parts: Sequence[Part],
    fits: Sequence[PartFit],
    cells: Sequence[np.ndarray],
    responses: Sequence[Responses],
    subject_codes: np.ndarray,
    resamples: int,
    seed: int,
) -> GroupDraws:
    """`responses` are each part's own. The draws depend on the data and seed alone, so they pair across models."""
    random = np.random.default_rng(seed)
    draws = -(-resamples // _TILE_DRAWS) * _TILE_DRAWS
    counts = draw_cells(random, parts, cells, draws)
    observed = [
        observed_sums(own_responses, part.folds, own_cells, fit.fold_cells)
        for part, fit, own_cells, own_responses in zip(parts, fits, cells, responses, strict=True)
    ]

    subjects = np.unique(np.concatenate([subject_codes[part.targets] for part in parts]))
    by_subject = np.full((len(fits[0].r), draws, subject_codes.max() + 1), np.nan, np.float32)
    groups_of_subject = np.zeros(subject_codes.max() + 1, int)
    width = min(_TILE_TARGETS, np.bincount(subject_codes).max())

    def for_subject(subject: int) -> None:
        targets = np.flatnonzero(subject_codes == subject)
        inputs, columns, groups = [], [], set()
        for part, fit, sums in zip(parts, fits, observed, strict=True):
            own = np.flatnonzero(np.isin(part.targets, targets))
            if len(own):
                tiles = np.resize(own, (-(-len(own) // width), width))
                arrays = [jax.device_put((sums[..., tile], fit.sums[..., tile], fit.r[..., tile])) for tile in tiles]
                inputs.append((counts[:, fit.fold_cells].swapaxes(0, 1), arrays, len(own)))
                columns.append(np.searchsorted(targets, part.targets[own]))
                groups.update(fit.fold_cells[sums[:, :, 0, own].any(axis=-1)].tolist())
        for start in range(0, draws, _TILE_DRAWS):
            chunk = slice(start, start + _TILE_DRAWS)
            values = [
                np.concatenate([resampled_r(own_counts[:, chunk], *tile) for tile in arrays], axis=-1)[..., :count]
                for own_counts, arrays, count in inputs
            ]
            by_subject[:, chunk, subject] = median_present(mean_over_parts(values, columns, len(targets)))
        groups_of_subject[subject] = len(groups)

    run_jobs((functools.partial(for_subject, subject) for subject in subjects), len(subjects))
    tested = np.unique(np.concatenate([fit.fold_cells[fit.fold_cells >= 0] for fit in fits]))
    picks = random.integers(len(subjects), size=(draws, len(subjects)))
    return GroupDraws(by_subject[:, :resamples], len(tested), groups_of_subject, True, picks[:resamples])


def draw_cells(
    random: np.random.Generator, parts: Sequence[Part], cells: Sequence[np.ndarray], draws: int
) -> np.ndarray:
    """[draw, cell] counts, drawn within each experiment. The last cell is padding."""
    counts = np.zeros((draws, max(each.max() for each in cells) + 2), np.float32)
    for experiment in sorted({part.experiment for part in parts}):
        own = np.unique(
            np.concatenate([each for part, each in zip(parts, cells, strict=True) if part.experiment == experiment])
        )
        counts[:, own] = draw_counts(random, len(own), draws)
    return counts


def widen(draws: np.ndarray, groups: int) -> np.ndarray:
    """Spreads one subject's [score, draw] values. Percentiles over few groups are too tight, as z is beside t."""
    middle = median_present(draws)[:, None]
    return middle + _refitting_factor(groups) * t_over_z(max(groups - 2, 1)) * (draws - middle)


def _refitting_factor(groups: int) -> float:
    """What resampling fixed predictions leaves out of a score's standard error.

    Any two rows of different folds meet twice, each as the other's training row, which near r = 0 doubles the variance.
    """
    freedom = max(groups - 2, 1)  # as for a correlation over that many points
    return float(np.sqrt(2 * (freedom + 2) / freedom))
