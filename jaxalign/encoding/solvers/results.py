"""What the cross-validated scorers return, and how a solver fills it in."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.splits import Fold, Split, as_slice

_FIRST_UNITS = 4  # which nearly always show that a layer varies


class FittedTargets(NamedTuple):
    """Some targets of one cohort, on one fold. The last three have a leading axis if several layers were fitted."""

    columns: np.ndarray  # [target], indices into the responses
    split: Split
    offsets: np.ndarray  # [target], to be added to predictions
    outcome: Any  # an `evaluation.Evaluation`, or what the streamed solver's `Finish` gave
    alpha: np.ndarray  # [target], or [] if they share it
    inner_error: np.ndarray  # the same shape: the mean over training rows


@dataclasses.dataclass(frozen=True)
class CellSums:
    """Sums over the test rows of each cell, from which r follows for any reweighting of the cells."""

    cells: np.ndarray  # [fold, cell]: the caller's labels, with -1 for padding
    predicted: np.ndarray  # [layer, fold, cell, 3, target]: of p, p * p and p * y, with both centred in the fold


@dataclasses.dataclass(frozen=True)
class Fit:
    """What `ridge_scores` and `ols_scores` return. Their docstrings have examples.

    Attributes:
        r: [layer, fold, target]. NaN where a target or its prediction is constant or missing.
        folds: each fold's (train, test) row indices.
        alpha: the chosen penalty, [layer, fold], or [layer, fold, target] with one per target. None for least squares.
        inner_error: the same shape: the mean squared error on left-out training rows.
        predictions: if asked for, each fold's [layer, test row, target], in the responses' units.
        sums: if `cells` were given, what a bootstrap needs.
    """

    r: np.ndarray
    folds: list[Fold]
    alpha: np.ndarray | None = None
    inner_error: np.ndarray | None = None
    predictions: list[np.ndarray] | None = None
    sums: CellSums | None = None


def empty_fit(problem: Problem, layers: int) -> Fit:
    folds, targets, method = problem.folds, problem.responses.shape[1], problem.method
    r = np.full((layers, len(folds), targets), np.nan, np.float32)
    alpha = inner_error = predictions = sums = None
    if method.penalty != "none":
        alpha, inner_error = np.full((2, *r.shape[: 3 if method.penalty == "per_target" else 2]), np.nan)
    if method.predictions:
        predictions = [np.full((layers, len(test), targets), np.nan, np.float32) for _, test in folds]
    if problem.fold_cells is not None:
        sums = CellSums(problem.fold_cells, np.zeros((layers, *problem.fold_cells.shape, 3, targets), np.float32))
    return Fit(r, folds, alpha, inner_error, predictions, sums)


def record(fit: Fit, layers: int | slice, fold: int, fitted: FittedTargets) -> None:
    columns = as_slice(fitted.columns)
    fit.r[layers, fold, columns] = fitted.outcome.r
    if fit.alpha is not None and fit.inner_error is not None:
        place = (layers, fold, columns)[: fit.alpha.ndim]
        fit.alpha[place], fit.inner_error[place] = fitted.alpha, fitted.inner_error
    if fit.sums is not None:
        fit.sums.predicted[layers, fold][..., columns] = fitted.outcome.sums
    if fit.predictions is not None and (fitted.split.train >= 0).any():
        places = np.flatnonzero(np.isin(fit.folds[fold][1], fitted.split.test))
        values = fitted.outcome.predictions[..., : len(places), :] + fitted.offsets
        fit.predictions[fold][layers, places[:, None], fitted.columns] = values


def drop_constant(fit: Fit, problem: Problem, features: np.ndarray) -> None:
    """No r where the test rows differ in no unit that was trained on. BLAS would round their predictions unequally."""
    for columns in problem.gaps.cohorts():
        observed = problem.gaps.observed(columns[0])
        for fold in problem.wanted_folds:
            sides = [rows[observed[rows]] for rows in problem.folds[fold]]
            for r, layer in zip(fit.r, features, strict=True):
                if not (_varies(layer[:, :_FIRST_UNITS], sides) or _varies(layer, sides)):
                    r[fold, columns] = np.nan


def _varies(layer: np.ndarray, sides: list[np.ndarray]) -> bool:
    train, test = ((layer[rows] != layer[rows[:1]]).any(axis=0) for rows in sides)
    return bool((train & test).any())
