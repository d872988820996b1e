"""What the bootstrap draws as one: a cell. It is a group, or without usable groups a stretch of neighbouring rows."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxalign.encoding.splits import contiguous_blocks
from jaxalign.scoring.folds.layouts import STRETCHES
from jaxalign.scoring.folds.target_sets import TargetSet

# The fits keep sums for each cell and target. Drawing several groups as one estimates the same variance in less memory.
_MOST_SUMS, _CELLS = 500_000, (25, 200)


def with_cells(target_sets: Sequence[TargetSet], groups: np.ndarray | None, targets: int) -> list[TargetSet]:
    """Sets that share a row give it one label, so that a draw serves all subjects. `groups` is [benchmark's row]."""
    alike = collections.defaultdict(list)
    for index, each in enumerate(target_sets):
        alike[each.experiment, each.contiguous, groups is None or each.stretch > 0].append(index)

    labelled, used = list(target_sets), 0
    for (_, _, in_stretches), indices in alike.items():
        members = [target_sets[index] for index in indices]
        rows = _in_order_of_appearance(np.concatenate([each.rows for each in members]))
        if groups is None or in_stretches:
            label_of_row = _stretches(rows, members)
        else:
            label_of_row = _groups(rows, members[0], groups, int(np.clip(_MOST_SUMS // targets, *_CELLS)))
        for index, each in zip(indices, members, strict=True):
            labelled[index] = dataclasses.replace(each, cells=used + label_of_row[each.rows])
        used += label_of_row.max() + 1
    return labelled


def _stretches(rows: np.ndarray, members: Sequence[TargetSet]) -> np.ndarray:
    label_of_row, first = np.zeros(rows.max() + 1, int), members[0]
    if len(first.folds) == 1 and len(first.folds[0][0]):
        # Rows that are never tested keep the first label, and add nothing to it.
        (tested,) = first.tested_rows
        label_of_row[tested] = contiguous_blocks(len(tested), min(STRETCHES, len(tested)))
    else:
        shortest = min(members, key=lambda each: len(each.rows))
        count = min(STRETCHES, len(shortest.rows) // max(shortest.stretch, 1))
        label_of_row[rows] = np.arange(len(rows)) * count // len(shortest.rows)
    return label_of_row


def _groups(rows: np.ndarray, first: TargetSet, groups: np.ndarray, most: int) -> np.ndarray:
    # Numbering the groups fold by fold keeps those that are drawn as one in the same fold.
    ordered = _in_order_of_appearance(groups[np.concatenate([*first.tested_rows, rows])])
    cell_of_group = np.zeros(groups.max() + 1, int)
    cell_of_group[ordered] = contiguous_blocks(len(ordered), min(most, len(ordered)))
    return cell_of_group[groups]


def _in_order_of_appearance(values: np.ndarray) -> np.ndarray:
    return values[np.sort(np.unique(values, return_index=True)[1])]
