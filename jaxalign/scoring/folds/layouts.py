"""The ways to lay folds over a set's rows, so that no test row has a close relative among the training rows."""

import dataclasses
import math

import numpy as np

from jaxalign.encoding.splits import Fold, contiguous_blocks, members_of
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, TargetSet
from jaxalign.scoring.protocols import FEWEST_FOLDS, Folding

STRETCHES = 20  # of a text without usable groups
_FEWEST_STRETCHES = 8
_REACHES_IN_A_STRETCH = 3
_AMPLE_TEST_ROWS = 30
_ROWS_IN_A_CROSSED_FOLD = 20
_LEAST_SHARE_TESTED = 0.8


def widest_gap(rows: int, folding: Folding) -> int:
    """Half a fold: wider gaps would cost more training rows than the little that still leaks."""
    return rows // (2 * folding.folds)


def by_groups(rows: np.ndarray, targets: np.ndarray, groups: np.ndarray, reach: int, folding: Folding) -> TargetSet:
    """Folds of whole groups, as many as can be of a useful size.

    With a `reach`, the noise runs on across the groups' borders for that many rows, which are in recording order.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    for count in range(min(folding.folds, groups.max() + 1), FEWEST_FOLDS - 1, -1):
        fold_of_row = _in_runs(groups, count) if reach else deal_groups(groups, count, folding.seed)
        if _is_balanced(fold_of_row, count):
            break
    else:
        return _with_large_groups_cut(rows, targets, groups, reach, folding)

    folds = _with_gaps(fold_of_row, reach)
    notes = []
    if count < min(folding.folds, groups.max() + 1):
        notes.append(f"The groups are too unequal for {folding.folds} folds, so there are {count}.")
    if not reach:
        return TargetSet(rows, targets, folds, groups, notes=tuple(notes))

    smooth = f"Responses run on across the groups' borders for {_rows(reach)}"
    stretch = _stretch_of_whole_groups(groups, reach)
    if min(len(train) / (len(rows) - len(test)) for train, test in folds) >= 0.5:
        notes.append(f"{smooth}, so each fold is a run of groups, with that gap around it.")
        return TargetSet(rows, targets, folds, fold_of_row, stretch=stretch, notes=tuple(notes))
    folds, periods = _crossed(groups, reach, folding)
    if sum(len(test) for _, test in folds) < _LEAST_SHARE_TESTED * len(rows):
        note = f"{smooth}, and rows are too few to hold out scattered groups too, so the folds are contiguous blocks."
        return by_blocks(rows, targets, reach, folding, note)
    note = f"{smooth}, and the groups are scattered, so each fold holds out both some groups and a period of time."
    return TargetSet(rows, targets, folds, periods, stretch=stretch or _stretch(len(rows), reach), notes=(note,))


def by_blocks(rows: np.ndarray, targets: np.ndarray, reach: int, folding: Folding, note: str) -> TargetSet:
    """Folds of neighbouring rows, whatever their groups."""
    fold_of_row = contiguous_blocks(len(rows), folding.folds)
    folds = _with_gaps(fold_of_row, max(_usual_gap(len(rows), folding), reach))
    return TargetSet(
        rows, targets, folds, fold_of_row, contiguous=True, stretch=_stretch(len(rows), reach), notes=(note,)
    )


def deal_groups(groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """[row] folds of nearly equal size: largest group first, equals in a seeded order, each to the lightest fold."""
    sizes = np.bincount(groups)
    # NumPy promises never to change the legacy generator's stream, and the folds must not change either.
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    fold_of_group, loads = np.empty(len(sizes), int), np.zeros(count, int)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of_group[group] = loads.argmin()
        loads[fold_of_group[group]] += sizes[group]
    return fold_of_group[groups]


def away_from(tested: np.ndarray, gap: int) -> np.ndarray:
    """[row]: true where no row of the mask `tested` is within `gap` rows."""
    so_far = np.concatenate([[0], np.cumsum(tested)])
    places = np.arange(len(tested))
    return so_far[np.minimum(places + gap + 1, len(tested))] == so_far[np.maximum(places - gap, 0)]


def _in_runs(groups: np.ndarray, count: int) -> np.ndarray:
    """[row] folds of nearly equal size, each of groups that follow one another."""
    sizes = np.bincount(groups)
    order = np.argsort([np.median(members) for members in members_of(groups)], kind="stable")
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    fold_of_group = np.empty(len(sizes), int)
    fold_of_group[order] = middles * count // len(groups)
    return fold_of_group[groups]


def _is_balanced(fold_of_row: np.ndarray, count: int) -> bool:
    """Every fold's r counts the same, so none may have few rows to test on, or few to train on."""
    sizes, rows = np.bincount(fold_of_row, minlength=count), len(fold_of_row)
    return bool(sizes.min() >= min(rows / count / 2, _AMPLE_TEST_ROWS) and sizes.max() <= rows * 2 / 3)


def _with_gaps(fold_of_row: np.ndarray, gap: int) -> list[Fold]:
    tests = [fold_of_row == fold for fold in np.unique(fold_of_row)]
    return [(np.flatnonzero(away_from(test, gap)), np.flatnonzero(test)) for test in tests]


def _usual_gap(rows: int, folding: Folding) -> int:
    return min(folding.gap, max(rows // folding.folds // 4, 1))


def _with_large_groups_cut(
    rows: np.ndarray, targets: np.ndarray, groups: np.ndarray, reach: int, folding: Folding
) -> TargetSet:
    """Contiguous blocks. A group that would fit in one is still never both trained on and tested."""
    sizes = np.bincount(groups)
    note = (
        f"One group holds {sizes.max() / len(rows):.0%} of the rows, too many to hold out whole, so the folds are "
        "contiguous blocks with a gap around each."
    )
    target_set = by_blocks(rows, targets, reach, folding, note)
    is_small = sizes[groups] <= len(rows) / folding.folds
    folds = [
        (train[~(is_small[train] & np.isin(groups[train], groups[test]))], test) for train, test in target_set.folds
    ]
    return dataclasses.replace(target_set, folds=folds)


def _crossed(groups: np.ndarray, reach: int, folding: Folding) -> tuple[list[Fold], np.ndarray]:
    """A fold for each set of groups in each period, trained on other groups in other periods; and the [row] periods."""
    count = int(np.clip(math.sqrt(len(groups) / _ROWS_IN_A_CROSSED_FOLD), FEWEST_FOLDS, folding.folds))
    periods, sets = contiguous_blocks(len(groups), count), deal_groups(groups, count, folding.seed)
    folds = []
    for period in range(count):
        far = away_from(periods == period, reach)
        for held_out in range(count):
            train = np.flatnonzero(far & (sets != held_out))
            test = np.flatnonzero((periods == period) & (sets == held_out))
            if len(test) >= FEWEST_TEST_ROWS and len(np.unique(periods[train])) > 1:
                folds.append((train, test))
    return folds, periods


def _stretch(rows: int, reach: int) -> int:
    """The rows in each of several equal stretches that are long enough to count as independent."""
    count = np.clip(rows // max(_REACHES_IN_A_STRETCH * reach, 1), _FEWEST_STRETCHES, STRETCHES)
    return max(rows // int(count), 1)


def _stretch_of_whole_groups(groups: np.ndarray, reach: int) -> int:
    """As `_stretch`, but ending on borders if the groups are of one size, and 0 if they are long enough themselves."""
    lengths = np.diff(np.flatnonzero(np.diff(groups, prepend=-1, append=-1)))
    if np.median(lengths) >= _REACHES_IN_A_STRETCH * reach:
        return 0
    stretch = _stretch(len(groups), reach)
    return max(stretch // lengths[0], 1) * int(lengths[0]) if np.ptp(lengths) == 0 else stretch


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
