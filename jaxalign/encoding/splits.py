"""Rows in groups, blocks and folds. Folds of unequal size become padded arrays, so that one compilation serves all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Fold = tuple[np.ndarray, np.ndarray]  # indices of the training rows and of the test rows

# Groups are padded to the largest of those within this factor of their size.
_SIZE_CLASS_RATIO = 3


class Split(NamedTuple):
    """One fold, or several along a leading axis. Negative entries are padding."""

    train: Any  # [train], row indices
    test: Any  # [test], row indices
    blocks: tuple[Any, ...] = ()  # for each size class, [group, member]: positions in `train` left out together
    cells: Any = None  # [cell, test], true where a test row belongs to a cell whose sums are wanted

    def take(self, folds: int | slice) -> "Split":
        blocks, cells = tuple(block[folds] for block in self.blocks), None if self.cells is None else self.cells[folds]
        return Split(self.train[folds], self.test[folds], blocks, cells)


def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks index arrays of one rank, filling up with -1."""
    shape = np.max([array.shape for array in arrays] + [[1] * arrays[0].ndim], axis=0)
    stacked = np.full((len(arrays), *shape), -1, np.int32)
    for index, array in enumerate(arrays):
        stacked[index][tuple(map(slice, array.shape))] = array
    return stacked


def stack_folds(folds: Sequence[Fold], groups: np.ndarray | None) -> Split:
    """`groups` is None if no penalty is to be chosen."""
    train, test = (stack_padded(side) for side in zip(*folds, strict=True))
    return Split(train, test, () if groups is None else stack_blocks([groups[rows] for rows, _ in folds]))


def contiguous_blocks(rows: int, count: int) -> np.ndarray:
    """[row] labels from 0 that cut the rows into `count` runs, whose lengths differ by at most one."""
    return np.arange(rows) * count // max(rows, 1)


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """The positions of each label's rows."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def as_slice(indices: np.ndarray) -> Any:
    """A slice if the indices are consecutive, which is several times as quick to index with."""
    return slice(indices[0], indices[-1] + 1) if len(indices) and (np.diff(indices) == 1).all() else indices


def cells_by_fold(cells: np.ndarray, folds: Sequence[Fold]) -> np.ndarray:
    """[fold, cell]: the [row] labels that are among each fold's test rows, with -1 for padding."""
    return stack_padded([np.unique(cells[test]) for _, test in folds])


def cell_membership(cells: np.ndarray, test: np.ndarray, fold_cells: np.ndarray) -> np.ndarray:
    """`Split.cells`, from [row] labels, [..., test] indices and the [..., cell] labels that are wanted."""
    return (cells[test][..., None, :] == fold_cells[..., None]) & (test >= 0)[..., None, :]


def stack_blocks(labels: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """From each fold's group labels of training rows to `Split.blocks`, with a leading fold axis."""
    members = [members_of(fold_labels) for fold_labels in labels]
    blocks = []
    largest = max((len(group) for groups in members for group in groups), default=1)
    while largest:
        floor = largest // _SIZE_CLASS_RATIO
        in_class = [[group for group in groups if floor < len(group) <= largest] for groups in members]
        blocks.append(stack_padded([stack_padded(groups) if groups else np.empty((0, 0)) for groups in in_class]))
        largest = max((len(group) for groups in members for group in groups if len(group) <= floor), default=0)
    return tuple(blocks)
