"""Ridge on unscaled features, where all folds share one kernel, and so one decomposition for each layer.

Let M be I - H for a fit to all rows. Without the rows B it is M - M[:, B] M[B, B]^-1 M[B], exactly. That subtraction
needs float64, so this runs on the host.
"""

import functools

import jax
import numpy as np

from jaxalign.encoding.linear import centre, column_dots, eigh, loop
from jaxalign.encoding.method import Method
from jaxalign.encoding.responses import blocks
from jaxalign.encoding.solvers import batched, penalty
from jaxalign.encoding.solvers.evaluation import Evaluation, evaluate_tile
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, FittedTargets, record
from jaxalign.encoding.solvers.spectrum import decompose_kernel
from jaxalign.encoding.solvers.target_tiles import from_tiles, prepare_targets, without_padding
from jaxalign.encoding.splits import Fold, Split
from jaxalign.parallel import run_jobs
from jaxalign.progress import Progress, progress_bar

_FEWEST_FOLDS, _MOST_ROWS = 4, 1500
_LEAST_SHARE_TRAINED = 0.75
# As a share of the kernel's trace. With a smaller penalty, rows that are equal would leave too few digits.
_LEAST_ALPHA = 1e-12


def suits(problem: Problem, units: int) -> bool:
    """For given penalties that are judged by single rows, wide features, no gaps, and folds that leave out little."""
    rows, method = len(problem.responses), Method("shared", False, True, problem.method.predictions)
    if problem.method != method or problem.alphas is None or problem.groups is None or jax.default_backend() != "cpu":
        return False
    trains = [problem.folds[fold][0] for fold in problem.wanted_folds]
    return (
        len(np.unique(problem.groups)) == rows <= min(units, _MOST_ROWS)
        and len(trains) >= _FEWEST_FOLDS
        and all(len(np.unique(train)) == len(train) >= _LEAST_SHARE_TRAINED * rows for train in trains)
        and not problem.gaps.missing()
    )


def solve(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    alphas, folds = np.asarray(problem.alphas, float), problem.wanted_folds
    if alphas.min() < _LEAST_ALPHA * features.var(axis=1).sum(axis=1).max() * features.shape[1]:
        return batched.solve(problem, features, fit, progress)
    ((columns, splits),), (tiled,), offsets = batched.tiled_cohorts(problem, on_host=True)
    summary = _summarise(np.asarray(problem.responses))
    maps = {fold: np.zeros((len(features), splits.test.shape[1], splits.train.shape[1]), np.float32) for fold in folds}
    chosen, errors = np.zeros((2, len(features), len(problem.folds)))

    def fit_layer(layer: int) -> None:
        centred = centre(features[layer].astype(float), np.ones(len(summary), bool))[0]
        found = _fit_kernel(centred @ centred.T, summary, alphas, [problem.folds[fold] for fold in folds])
        for fold, (alpha, error, map_) in zip(folds, found, strict=True):
            chosen[layer, fold], errors[layer, fold] = alpha, error / len(columns)
            maps[fold][layer, : len(map_), : map_.shape[1]] = map_
        bar.update()

    def score_fold(fold: int) -> None:
        split = splits.take(fold)
        outcome = without_padding(_evaluate(maps[fold], tiled, split, problem.method.predictions), len(columns))
        fitted = FittedTargets(columns, split, offsets, outcome, chosen[:, fold], errors[:, fold])
        record(fit, slice(None), fold, fitted)
        bar.update()

    with progress_bar("Fitting", len(features) + len(folds), None, progress) as bar:
        run_jobs((functools.partial(fit_layer, layer) for layer in range(len(features))), len(features))
        run_jobs((functools.partial(score_fold, fold) for fold in folds), len(folds))


def _summarise(responses: np.ndarray) -> np.ndarray:
    """[row, column] with the outer product of the centred responses, which is all that a shared penalty depends on."""
    centred = (centre(block.astype(float), np.ones(len(block), bool))[0] for _, block in blocks(responses))
    if responses.shape[1] <= len(responses):
        return np.hstack(list(centred))
    values, vectors = eigh(sum(block @ block.T for block in centred))
    return vectors * np.sqrt(np.maximum(values, 0))


@np.errstate(all="ignore")
def _fit_kernel(
    kernel: np.ndarray, summary: np.ndarray, alphas: np.ndarray, folds: list[Fold]
) -> list[tuple[float, float, np.ndarray]]:
    """For each fold: the best penalty, its inner error for each row, and the [test, train] map to predictions."""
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
        found.append((alphas[choice], error, map_[:, train] / alphas[choice]))
    return found


def _transfer(maker: np.ndarray, out: np.ndarray) -> np.ndarray:
    """[row left out, row]: M[B, B]^-1 M[B]."""
    return np.linalg.solve(maker[np.ix_(out, out)], maker[out])


@np.errstate(all="ignore")
def _evaluate(maps: np.ndarray, tiled: np.ndarray, split: Split, predictions: bool) -> Evaluation:
    """With a leading [layer] axis, for [layer, test, train] maps."""

    def for_tile(responses: np.ndarray) -> Evaluation:
        tile = jax.tree.map(lambda array: array[0], prepare_targets(responses[None], split, standardize=False))
        predicted = (maps.reshape(-1, maps.shape[2]) @ tile.train).reshape(*maps.shape[:2], -1)
        return loop(lambda own: evaluate_tile(own, tile, split, predictions), predicted)

    return jax.tree.map(from_tiles, loop(for_tile, tiled))
