"""Missing responses: targets with the same gaps form a cohort, which is fitted on the rows that it has."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from jaxalign.encoding.responses import same_gaps
from jaxalign.encoding.solvers.targets import to_tiles
from jaxalign.encoding.splits import Fold, Split, cell_membership, stack_folds

# Cohorts with at least this share of another's rows are padded to its shape: compiling costs more than the padding.
_SHARE_OF_ROWS = 0.8
_FEW_TARGETS = 16


@dataclasses.dataclass(frozen=True)
class Cohort:
    columns: np.ndarray  # [target], indices into the responses
    tiled: jax.Array  # [tile, row, target]
    splits: Split  # with a leading fold axis
    observed: np.ndarray  # [row]


def form_cohorts(
    responses: np.ndarray,
    folds: Sequence[Fold],
    groups: np.ndarray | None,
    cells: np.ndarray | None,
    fold_cells: np.ndarray | None,
) -> list[Cohort]:
    """In ascending number of targets. `groups` is None if no penalty is to be chosen."""
    present = ~np.isnan(responses)
    waiting = same_gaps(present)
    waiting.sort(key=lambda columns: -present[:, columns[0]].sum())

    cohorts = []
    while waiting:
        fewest_rows, width = _SHARE_OF_ROWS * present[:, waiting[0][0]].sum(), max(len(waiting[0]), _FEW_TARGETS)
        alike = [
            present[:, columns[0]].sum() >= fewest_rows and 0.5 <= max(len(columns), _FEW_TARGETS) / width <= 2
            for columns in waiting
        ]
        batch = [columns for columns, same in zip(waiting, alike, strict=True) if same]
        waiting = [columns for columns, same in zip(waiting, alike, strict=True) if not same]

        own_folds = [restrict_fold(fold, present[:, columns[0]], groups) for columns in batch for fold in folds]
        train, test, blocks, _ = stack_folds(own_folds, groups)
        for index, columns in enumerate(batch):
            own = slice(index * len(folds), (index + 1) * len(folds))
            membership = None
            if cells is not None and fold_cells is not None:
                membership = cell_membership(cells, test[own], fold_cells)
            splits = Split(train[own], test[own], tuple(block[own] for block in blocks), membership)
            chosen = responses if len(columns) == responses.shape[1] else responses[:, columns]
            tiled = jax.device_put(to_tiles(chosen, max(map(len, batch))))
            cohorts.append(Cohort(columns, tiled, splits, present[:, columns[0]]))
    return sorted(cohorts, key=lambda cohort: len(cohort.columns))


def restrict_fold(fold: Fold, observed: np.ndarray, groups: np.ndarray | None) -> Fold:
    train, test = (side[observed[side]] for side in fold)
    # With nothing to leave out, no penalty can be judged. An empty training set scores NaN.
    return (train[:0] if groups is not None and len(np.unique(groups[train])) < 2 else train), test
