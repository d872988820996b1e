"""Cross-validated r when blocks of responses change places, with the penalty and the layer chosen anew each time.

The features stay where they are, so a layer's decomposition on a fold serves every permutation.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import centre, einsum
from jaxalign.encoding.method import Method
from jaxalign.encoding.pearson import correlation
from jaxalign.encoding.solvers import inner_errors
from jaxalign.encoding.solvers.cohorts import form_cohorts
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.spectrum import Spectrum, direction_weights, fold_spectrum, predict, prediction_map
from jaxalign.encoding.solvers.target_tiles import from_tiles, to_tiles
from jaxalign.encoding.splits import Split, members_of
from jaxalign.parallel import run_jobs
from jaxalign.progress import Progress, progress_bar

# Blocks change places only with those whose size is within this factor.
_SIZE_RATIO = 1.5
_ENOUGH_ORDERS = 10_000
# With fewer possible orders no p-value could be small, so the blocks become stretches of the text.
_FEWEST_ORDERS = 5040
STRETCHES = 20
_BATCH = 16
_FORM_BYTES = 2**28

_spectrum = jax.jit(fold_spectrum, static_argnames="method")
_forms = jax.jit(inner_errors.error_forms, static_argnames="dtype")


@dataclasses.dataclass(frozen=True)
class _Cohort:
    columns: np.ndarray
    tiled: jax.Array  # [tile, row, target]
    splits: Split
    orders: np.ndarray  # [permutation, row]


def block_orders(
    blocks: np.ndarray,
    permutations: int,
    random: np.random.Generator,
    layout: np.ndarray | None = None,
    stretches: int = STRETCHES,
) -> np.ndarray:
    """[1 + permutation, row]: the row whose response each row gets. The first changes nothing.

    Blocks of one size are swapped whole. The others swap, with blocks of nearly their size, as many first rows as
    the shortest of those has. But if enough blocks have the same [row] `layout` as another, only those swap.
    Blocks that allow too few orders give way to that many `stretches`.
    """
    members = sorted(members_of(blocks), key=len)
    by_size: dict[int, list[np.ndarray]] = {}
    for rows in members:
        by_size.setdefault(len(rows), []).append(rows)
    classes = [alike for alike in by_size.values() if len(alike) >= 4]
    shortest = 0.0
    for rows in (rows for rows in members if len(by_size[len(rows)]) < 4):
        if len(rows) > _SIZE_RATIO * shortest:
            shortest = len(rows)
            classes.append([])
        classes[-1].append(rows[: int(shortest)])
    if layout is not None:
        by_layout: dict[bytes, list[np.ndarray]] = {}
        for rows in members:
            by_layout.setdefault(layout[rows].tobytes(), []).append(rows)
        if math.prod(math.factorial(len(alike)) for alike in by_layout.values()) >= _ENOUGH_ORDERS:
            classes = list(by_layout.values())
    equal = np.arange(len(blocks)) // max(len(blocks) // stretches, 1)
    if math.prod(math.factorial(len(alike)) for alike in classes) < _FEWEST_ORDERS and (blocks != equal).any():
        return block_orders(equal, permutations, random, stretches=stretches)
    orders = np.tile(np.arange(len(blocks), dtype=np.int32), (1 + permutations, 1))
    for alike in map(np.array, classes):
        orders[1:, alike] = alike[random.permuted(np.tile(np.arange(len(alike)), (permutations, 1)), axis=1)]
    return orders


def permuted_r(
    problem: Problem, features: np.ndarray, draw_orders: Callable[[np.ndarray], np.ndarray], progress: Progress
) -> np.ndarray:
    """[1 + permutation, target]: mean r over folds, of the layer and penalty with each fold's least inner error.

    The first row is the unpermuted data's, through the same code. Targets are standardised over all rows, which no
    permutation changes. Least squares takes one layer.

    Args:
        features: [layer, row, unit].
        draw_orders: given the rows that some targets have, the `block_orders` of those rows.
    """
    responses, folds, method = np.asarray(problem.responses), problem.folds, problem.method
    cohorts = []
    for columns in problem.gaps.cohorts():
        rows = np.flatnonzero(problem.gaps.observed(columns[0]))
        moved = rows[draw_orders(rows)]
        orders = np.zeros((len(moved), len(responses)), np.int32)
        orders[:, rows] = moved
        splits = form_cohorts(problem, [columns])[0].splits
        cohorts.append(_Cohort(columns, _tiled(responses[:, columns], rows, method), splits, orders))
    grids, draws = problem.penalties(features), len(cohorts[0].orders)
    scores = np.full((len(folds), draws, responses.shape[1]), np.nan, np.float32)

    def fit_fold(fold: int) -> None:
        errors = np.zeros((draws, *grids[:, fold].shape))
        with jax.enable_x64(method.float64):
            if method.penalty != "none":
                for cohort in cohorts:
                    errors += _inner_errors(features, cohort, cohort.splits.take(fold), grids[:, fold], method)
                    bar.update()
            best = np.nan_to_num(errors, nan=np.inf).reshape(len(errors), -1).argmin(axis=1)
            layers, choices = np.unravel_index(best, errors.shape[1:])
            for cohort in cohorts:
                split = cohort.splits.take(fold)
                for layer in np.unique(layers):
                    own = np.flatnonzero(layers == layer)
                    spectrum = _spectrum(features[layer], split, method)
                    batches = zip(_batches(cohort.orders[own]), _batches(grids[layer, fold, choices[own]]), strict=True)
                    r = np.concatenate([_refit(spectrum, split, cohort.tiled, *batch, method) for batch in batches])
                    scores[fold][np.ix_(own, cohort.columns)] = r[: len(own), : len(cohort.columns)]
                bar.update()

    passes = 1 if method.penalty == "none" else 2
    with progress_bar("Permuting", passes * len(folds) * len(cohorts), "fit", progress) as bar:
        run_jobs((functools.partial(fit_fold, fold) for fold in range(len(folds))), len(folds))
    count = (~np.isnan(scores)).sum(axis=0, dtype=np.float32)
    return np.nan_to_num(scores, copy=False).sum(axis=0) / np.where(count, count, np.nan)


def _tiled(responses: np.ndarray, rows: np.ndarray, method: Method) -> jax.Array:
    """[tile, row, target], centred and perhaps scaled on the `rows` that have responses, and 0 on the others."""
    values = np.nan_to_num(responses - responses[rows].mean(axis=0), copy=False)
    if method.standardize:
        deviations = values[rows].std(axis=0)
        values /= np.where(deviations > 0, deviations, 1)
    return jax.device_put(to_tiles(values.astype(np.float32)))


def _batches(values: np.ndarray) -> np.ndarray:
    """[batch, _BATCH, ...], filled up with repeats."""
    return np.resize(values, (-(-len(values) // _BATCH), _BATCH, *values.shape[1:]))


def _inner_errors(features: np.ndarray, cohort: _Cohort, split: Split, grids: np.ndarray, method: Method) -> np.ndarray:
    """[permutation, layer, alpha], by the cheaper of two routes. With forms, the number of targets costs nothing."""
    rows, batches = len(split.train), _batches(cohort.orders[:, split.train])
    at_once = _FORM_BYTES // (4 * grids.shape[1] * rows**2)
    errors = []
    if at_once and rows < 2 * features.shape[2] * len(cohort.columns):
        outer = einsum("ant,amt->nm", cohort.tiled, cohort.tiled)
        for start in range(0, len(features), at_once):
            own = zip(features[start : start + at_once], grids[start:], strict=False)
            forms = jnp.stack(
                [_forms(_spectrum(layer, split, method), split, grid, outer.dtype) for layer, grid in own]
            )
            errors.append(np.concatenate([_errors_from_forms(forms, outer, batch) for batch in batches]))
    else:
        for layer, grid in zip(features, grids, strict=True):
            spectrum = _spectrum(layer, split, method)
            sizes = max(256 // (_BATCH * cohort.tiled.shape[2]), 1)
            wide = np.resize(batches, (-(-len(batches) // sizes), sizes * _BATCH, rows))
            found = [_errors_directly(spectrum, split, cohort.tiled, batch, grid) for batch in wide]
            errors.append(np.concatenate(found)[:, None])
    return np.concatenate([each[: len(cohort.orders)] for each in errors], axis=1)


@jax.jit
def _errors_from_forms(forms: jax.Array, outer: jax.Array, trains: jax.Array) -> jax.Array:
    return einsum("pnm,lanm->pla", jax.vmap(lambda rows: outer[rows][:, rows])(trains), forms)


@jax.jit
def _errors_directly(
    spectrum: Spectrum, split: Split, tiled: jax.Array, trains: jax.Array, alphas: jax.Array
) -> jax.Array:
    def for_tile(tile: jax.Array) -> jax.Array:
        columns, _ = centre(tile[trains.T].reshape(trains.shape[1], -1), split.train >= 0)
        errors = inner_errors.column_errors(spectrum, split, columns, alphas)
        return errors.reshape(len(alphas), len(trains), -1).sum(axis=2)

    return jax.lax.map(for_tile, tiled).sum(axis=0).T


@jax.jit(static_argnames="method")
def _refit(
    spectrum: Spectrum, split: Split, tiled: jax.Array, orders: jax.Array, alphas: jax.Array, method: Method
) -> jax.Array:
    """[permutation, target]."""
    tiles, rows, width = tiled.shape
    weights = direction_weights(spectrum.values, alphas, method)

    def refit(order: jax.Array, own_weights: jax.Array) -> jax.Array:
        train, test = order[split.train], order[split.test]
        # Permuting the columns of the map spares moving many targets' responses.
        map_ = jnp.zeros((rows, len(test)), tiled.dtype)
        map_ = map_.at[train].add(prediction_map(spectrum, own_weights, tiled.dtype).T).T

        def for_tile(tile: jax.Array) -> jax.Array:
            many = tiles * width > len(test)
            predicted = einsum("mn,nt->mt", map_, tile) if many else predict(spectrum, own_weights, tile[train])
            return correlation(predicted, tile[test], split.test >= 0)

        return from_tiles(jax.lax.map(for_tile, tiled))

    return jax.vmap(refit)(orders, weights)
