"""What the cross-validated scorers are asked for, and what they return."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxalign.encoding.solvers.fold import Method
from jaxalign.encoding.splits import Fold


@dataclasses.dataclass(frozen=True)
class CellSums:
    """Sums over the test rows of each cell, from which r follows for any reweighting of the cells."""

    cells: np.ndarray  # [fold, cell]: the caller's labels, with -1 for padding
    predicted: np.ndarray  # [layer, fold, cell, 3, target]: of p, p * p and p * y, with both centred in the fold


@dataclasses.dataclass(frozen=True)
class Fit:
    r: np.ndarray  # [layer, fold, target]; NaN where a target or its prediction is constant or missing
    folds: list[Fold]  # the (train, test) row indices
    alpha: np.ndarray | None = None  # [layer, fold], or [layer, fold, target] with a penalty per target
    inner_error: np.ndarray | None = None  # the same shape: mean squared error on left-out training rows
    predictions: list[np.ndarray] | None = None  # for each fold, [layer, test row, target] in the responses' units
    sums: CellSums | None = None


class Job(NamedTuple):
    """The checked arguments of `ridge_scores`, but for the responses."""

    features: np.ndarray
    folds: list[Fold]
    groups: np.ndarray | None  # None for least squares
    alphas: np.ndarray | None
    method: Method
    cells: np.ndarray | None
    fold_cells: np.ndarray | None  # as in `CellSums`
    unit_weights: np.ndarray | None
    wanted: list[int]  # the folds that are needed
    progress: bool


def empty_fit(layers: int, folds: list[Fold], targets: int, method: Method, fold_cells: np.ndarray | None) -> Fit:
    r = np.full((layers, len(folds), targets), np.nan, np.float32)
    alpha = inner_error = predictions = sums = None
    if method.penalty != "none":
        alpha, inner_error = np.full((2, *r.shape[: 3 if method.penalty == "per_target" else 2]), np.nan)
    if method.predictions:
        predictions = [np.full((layers, len(test), targets), np.nan, np.float32) for _, test in folds]
    if fold_cells is not None:
        sums = CellSums(fold_cells, np.zeros((layers, *fold_cells.shape, 3, targets), np.float32))
    return Fit(r, folds, alpha, inner_error, predictions, sums)
