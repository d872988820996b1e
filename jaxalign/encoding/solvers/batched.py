"""Many small problems at once: layers and folds are vmapped in tiles, and the responses stay on the device."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxalign.encoding.fit import Fit, Job
from jaxalign.encoding.linear import jit
from jaxalign.encoding.solvers.cohorts import Cohort, form_cohorts
from jaxalign.encoding.solvers.fold import FoldFit, Method, default_alphas, fit_folds, prepare_folds
from jaxalign.encoding.solvers.targets import Targets
from jaxalign.encoding.solvers.tiling import choose_tiles
from jaxalign.encoding.splits import Split, stack_padded
from jaxalign.parallel import run_jobs
from jaxalign.progress import progress_bar

_fit_folds = jit(fit_folds, static_argnames="method")
_prepare_folds = jit(prepare_folds, static_argnames="method")
_default_alphas = jit(default_alphas, static_argnames="standardize")


def fit_batched(fit: Fit, job: Job, responses: np.ndarray) -> None:
    features, folds, groups, alphas, method, cells, fold_cells, unit_weights, wanted, progress = job
    cohorts = form_cohorts(responses, folds, groups, cells, fold_cells)
    layer_tiles, fold_tiles, workers = choose_tiles(features.shape, len(folds), cohorts, method)
    fold_tiles = [tile for tile in fold_tiles if any(tile.start <= fold < tile.stop for fold in wanted)]
    trains = stack_padded([train for train, _ in folds])
    dtype = np.float64 if method.float64 else np.float32
    tiles = len(layer_tiles) * len(fold_tiles)

    def jobs() -> Iterator[Callable[[], None]]:
        for fold_tile in fold_tiles:
            splits = [jax.device_put(each.splits.take(fold_tile)) for each in cohorts]
            targets = [_prepare_folds(each.tiled, own, method) for each, own in zip(cohorts, splits, strict=True)]
            for layer_tile in layer_tiles:
                yield functools.partial(fit_tile, layer_tile, fold_tile, splits, targets)

    def fit_tile(layer_tile: slice, fold_tile: slice, splits: list[Split], targets: list[Targets]) -> None:
        with jax.enable_x64(method.float64):
            layers = jax.device_put(features[layer_tile])
            if alphas is None:
                grid = np.asarray(_default_alphas(layers, trains[fold_tile], method.standardize), dtype)
            else:
                grid = np.tile(alphas.astype(dtype), (len(layers), len(trains[fold_tile]), 1))
            weights = None if unit_weights is None else unit_weights[layer_tile].astype(dtype)
            error: Any = np.zeros_like(grid)
            fits: list[FoldFit] = []
            for own_splits, own_targets in zip(splits, targets, strict=True):
                # A shared penalty is known only at the last and largest cohort. The others score them all.
                undecided = method.penalty == "shared" and len(fits) + 1 < len(cohorts)
                own_method = dataclasses.replace(method, penalty="every") if undecided else method
                fits.append(
                    jax.device_get(_fit_folds(layers, own_splits, own_targets, grid, error, own_method, weights))
                )
                if method.penalty == "shared":
                    error = fits[-1].error
                bar.update()
        _record(fit, layer_tile, fold_tile, cohorts, fits, grid, method)

    with progress_bar("Fitting", tiles * len(cohorts), "fit", progress) as bar:
        run_jobs(jobs(), min(workers, tiles))


def _record(
    fit: Fit,
    layers: slice,
    folds: slice,
    cohorts: Sequence[Cohort],
    fits: list[FoldFit],
    grid: np.ndarray,
    method: Method,
) -> None:
    """Writes one tile's results, cohort by cohort, into `fit`."""
    rows = [(cohort.splits.train[folds] >= 0).sum(axis=1) for cohort in cohorts]
    chosen = (*np.indices(grid.shape[:2]), fits[-1].choice)
    if method.penalty == "shared" and fit.alpha is not None and fit.inner_error is not None:
        values = sum(count * len(cohort.columns) for count, cohort in zip(rows, cohorts, strict=True))
        fit.alpha[layers, folds] = grid[chosen]
        fit.inner_error[layers, folds] = np.asarray(fits[-1].error)[chosen] / np.where(values, values, np.nan)

    for cohort, (outcome, choice, error), count in zip(cohorts, fits, rows, strict=True):
        if outcome.r.ndim == 4:
            outcome = jax.tree.map(operator.itemgetter(chosen), outcome)
        real = np.s_[..., : len(cohort.columns)]
        # Assigning through a slice is several times quicker than through a list of all the indices.
        columns = slice(None) if len(cohort.columns) == fit.r.shape[2] else cohort.columns
        fit.r[layers, folds, columns] = outcome.r[real]
        if method.penalty == "per_target" and fit.alpha is not None and fit.inner_error is not None:
            fitted = np.where(count, 1, np.nan)[:, None]
            fit.alpha[layers, folds, columns] = np.take_along_axis(grid, np.asarray(choice)[real], axis=-1) * fitted
            fit.inner_error[layers, folds, columns] = np.asarray(error)[real] / (count[:, None] * fitted)
        if fit.sums is not None:
            fit.sums.predicted[layers, folds, :, :, columns] = np.asarray(outcome.sums)[real]
        if fit.predictions is not None:
            for index, fold in enumerate(range(folds.start, folds.stop)):
                places = np.flatnonzero(cohort.observed[fit.folds[fold][1]])
                if count[index]:
                    values = np.asarray(outcome.predictions)[:, index, : len(places)][real]
                    fit.predictions[fold][layers, places[:, None], cohort.columns] = values
