"""Ridge on unscaled features, where all folds share one kernel, and so one decomposition for each layer.

Let M be I - H for a fit to all rows. Without the rows B it is M - M[:, B] M[B, B]^-1 M[B], exactly. That subtraction
needs float64, so this runs on the host.
"""

import numpy as np

from jaxalign.encoding.linear import column_dots, eigh
from jaxalign.encoding.method import Method
from jaxalign.encoding.responses import blocks
from jaxalign.encoding.solvers import penalty
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.spectrum import capped, decompose_kernel

_FEWEST_FOLDS, _MOST_ROWS = 4, 1500
_LEAST_SHARE_TRAINED = 0.75
# As a share of the kernel's trace. With a smaller penalty, rows that are equal would leave too few digits.
_LEAST_ALPHA = 1e-12


def suits(problem: Problem, features: np.ndarray) -> bool:
    """For given penalties that are judged by single rows, wide features, no gaps, and folds that leave out little."""
    rows, method = len(problem.responses), Method("shared", False, True, problem.method.predictions)
    if problem.method != method or problem.alphas is None or problem.groups is None:
        return False
    trains = [problem.folds[fold][0] for fold in problem.wanted_folds]
    return (
        len(np.unique(problem.groups)) == rows <= min(features.shape[2], _MOST_ROWS)
        and len(trains) >= _FEWEST_FOLDS
        and all(len(np.unique(train)) == len(train) >= _LEAST_SHARE_TRAINED * rows for train in trains)
        and not problem.gaps.missing()
        and all(problem.alphas.min() >= _LEAST_ALPHA * rows * layer.var(axis=0).sum() for layer in features)
    )


def summarise(problem: Problem) -> np.ndarray:
    """[row, column] with the outer product of the centred responses, which is all that a shared penalty depends on."""
    rows, targets = problem.responses.shape
    centred = (_centred(block) for _, block in blocks(problem.responses))
    if targets <= rows:
        return np.hstack(list(centred))
    values, vectors = eigh(sum(block @ block.T for block in centred))
    return vectors * np.sqrt(np.maximum(values, 0))


def fit_layer(features: np.ndarray, summary: np.ndarray, problem: Problem) -> list[tuple[float, float, np.ndarray]]:
    """For each wanted fold: the best penalty, its mean inner error, and the [test, train] map to predictions."""
    alphas, folds = np.asarray(problem.alphas, float), [problem.folds[fold] for fold in problem.wanted_folds]
    centred = _centred(features)
    kernel = centred @ centred.T
    values, vectors, _ = decompose_kernel(kernel, kernel[:0], np.ones(len(kernel), bool))
    outside = [np.setdiff1d(np.arange(len(kernel)), train) for train, _ in folds]
    makers, errors = [], np.empty((len(alphas), len(folds)))
    for alpha, of_alpha in zip(alphas, errors, strict=True):
        root = vectors * np.sqrt(alpha / (values + alpha))
        makers.append(maker := root @ root.T)
        residuals = maker @ summary
        for fold, ((train, _), out) in enumerate(zip(folds, outside, strict=True)):
            transfer = _transfer(maker, out)
            left = (residuals - transfer.T @ residuals[out]).T
            diagonal = maker.diagonal() - column_dots(transfer, maker[out])
            of_alpha[fold] = (column_dots(left, left) / np.square(diagonal))[train].mean()

    found = []
    for (train, test), out, choice, error in zip(folds, outside, *penalty.least(errors), strict=True):
        maker, crossed = makers[choice], kernel[test] - kernel[train].mean(axis=0)
        crossed[:, out] = 0
        map_ = crossed @ maker - crossed @ _transfer(maker, out).T @ maker[out]
        found.append((alphas[choice], error, map_[:, train] / capped(alphas, values)[choice]))
    return found


def _centred(values: np.ndarray) -> np.ndarray:
    centred = np.subtract(values, values[0], dtype=float)  # so that a constant column is exactly 0
    centred -= centred.mean(axis=0)
    return centred


def _transfer(maker: np.ndarray, out: np.ndarray) -> np.ndarray:
    """[row left out, row]: M[B, B]^-1 M[B]."""
    return np.linalg.solve(maker[np.ix_(out, out)], maker[out])
