"""Missing responses: targets with the same gaps form a cohort, which is fitted on the rows that it has."""

import bisect
from typing import NamedTuple

import numpy as np

from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.splits import Fold, Split, cell_membership, stack_folds


class Cohort(NamedTuple):
    columns: np.ndarray  # [target], indices into the responses
    splits: Split  # with a leading fold axis


def form_cohorts(problem: Problem, members: list[np.ndarray], with_blocks: bool = True) -> list[Cohort]:
    """From some of `problem.gaps.cohorts()`. Their splits are padded to one shape, so they share a compilation."""
    folds = [
        restrict_fold(fold, problem.gaps.observed(columns[0]), problem.groups)
        for columns in members
        for fold in problem.folds
    ]
    stacked, count = stack_folds(folds, problem.groups if with_blocks else None), len(problem.folds)
    cohorts = []
    for index, columns in enumerate(members):
        splits = stacked.take(slice(index * count, (index + 1) * count))
        if problem.cells is not None and problem.fold_cells is not None:
            splits = splits._replace(cells=cell_membership(problem.cells, splits.test, problem.fold_cells))
        cohorts.append(Cohort(columns, splits))
    return cohorts


def restrict_fold(fold: Fold, observed: np.ndarray, groups: np.ndarray | None) -> Fold:
    train, test = (side[observed[side]] for side in fold)
    # With nothing to leave out, no penalty can be judged. An empty training set scores NaN.
    return (train[:0] if groups is not None and len(np.unique(groups[train])) < 2 else train), test


def pack_groups(groups: list[np.ndarray], height: int) -> list[np.ndarray]:
    """Joins the groups' rows into slabs of at most `height`, so that few are wasted. A larger group stays alone."""
    waiting, slabs = sorted(groups, key=len), []
    while waiting:
        slab = waiting.pop()
        while fitting := bisect.bisect(waiting, height - len(slab), key=len):
            slab = np.append(slab, waiting.pop(fitting - 1))
        slabs.append(slab)
    return slabs
