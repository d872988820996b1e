"""Cross-validated r when blocks of responses change places, with the penalty and the layer chosen anew each time.

The features stay where they are, so a layer's decomposition on a fold serves every permutation.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import centre, einsum, jit
from jaxalign.encoding.pearson import correlation
from jaxalign.encoding.responses import same_gaps
from jaxalign.encoding.solvers import penalty
from jaxalign.encoding.solvers.cohorts import restrict_fold
from jaxalign.encoding.solvers.fold import Method, default_alphas, fold_spectrum
from jaxalign.encoding.solvers.spectrum import Spectrum, least_squares_weights
from jaxalign.encoding.solvers.targets import from_tiles, to_tiles
from jaxalign.encoding.splits import Fold, Split, stack_folds, stack_padded
from jaxalign.parallel import run_jobs
from jaxalign.progress import progress_bar

# Blocks change places only with those whose size is within this factor.
_SIZE_RATIO = 1.5
_ENOUGH_ORDERS = 10_000
# With fewer possible orders no p-value could be small, so the blocks become stretches of the text.
_FEWEST_ORDERS = 5040
STRETCHES = 20
_BATCH = 16
_FORM_BYTES = 2**28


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
    members = sorted((np.flatnonzero(blocks == block) for block in np.unique(blocks)), key=len)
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
    features: np.ndarray,
    responses: np.ndarray,
    folds: list[Fold],
    groups: np.ndarray | None,
    blocks: np.ndarray,
    alphas: tuple[float, ...] | None,
    method: Method,
    permutations: int,
    random: np.random.Generator,
    progress: bool,
    layout: np.ndarray | None = None,
    stretches: int = STRETCHES,
) -> np.ndarray:
    """[1 + permutation, target]: mean r over folds, of the layer and penalty with each fold's least inner error.

    The first row is the unpermuted data's, through the same code. Targets are standardised over all rows, which no
    permutation changes. `groups` is None for least squares, which takes one layer.
    """
    cohorts = []
    for columns in same_gaps(~np.isnan(responses)):
        observed = ~np.isnan(responses[:, columns[0]])
        rows = np.flatnonzero(observed)
        values = np.where(observed[:, None], responses[:, columns] - responses[np.ix_(rows, columns)].mean(axis=0), 0)
        if method.standardize:
            values /= np.where((deviations := values[rows].std(axis=0)) > 0, deviations, 1)
        orders = np.zeros((1 + permutations, len(responses)), np.int32)
        orders[:, rows] = rows[
            block_orders(blocks[rows], permutations, random, None if layout is None else layout[rows], stretches)
        ]
        splits = stack_folds([restrict_fold(fold, observed, groups) for fold in folds], groups)
        cohorts.append(_Cohort(columns, jax.device_put(to_tiles(values.astype(np.float32))), splits, orders))

    if alphas is None and groups is not None:
        trains = stack_padded([train for train, _ in folds])
        grids = np.asarray(default_alphas(jnp.asarray(features), jnp.asarray(trains), method.standardize))
    else:
        grids = np.tile(alphas or (0.0,), (len(features), len(folds), 1))
    scores = np.full((len(folds), 1 + permutations, responses.shape[1]), np.nan, np.float32)

    def fit_fold(fold: int) -> None:
        with jax.enable_x64(method.float64):
            layer = choice = np.zeros(1 + permutations, int)
            if groups is not None:
                errors = np.zeros((1 + permutations, *grids[:, fold].shape))
                for cohort in cohorts:
                    errors += _inner_errors(features, cohort, cohort.splits.take(fold), grids[:, fold], method)
                    bar.update()
                layer, choice = np.divmod(
                    np.nan_to_num(errors, nan=np.inf).reshape(len(errors), -1).argmin(1), grids.shape[2]
                )
            for cohort in cohorts:
                split = cohort.splits.take(fold)
                for chosen in np.unique(layer):
                    own = np.flatnonzero(layer == chosen)
                    spectrum = _spectrum(features[chosen], split, method)
                    penalties = grids[chosen, fold][choice[own]]
                    r = [
                        _refit(spectrum, split, cohort.tiled, orders, batch_alphas, method)
                        for orders, batch_alphas in zip(_batches(cohort.orders[own]), _batches(penalties), strict=True)
                    ]
                    scores[fold][np.ix_(own, cohort.columns)] = np.concatenate(r)[: len(own), : len(cohort.columns)]
                bar.update()

    with progress_bar("Permuting", len(folds) * len(cohorts) * (1 + (groups is not None)), "fit", progress) as bar:
        run_jobs((functools.partial(fit_fold, fold) for fold in range(len(folds))), len(folds))
    count = (~np.isnan(scores)).sum(axis=0, dtype=np.float32)
    return np.nan_to_num(scores, copy=False).sum(axis=0) / np.where(count, count, np.nan)


def _batches(values: np.ndarray) -> np.ndarray:
    """[batch, _BATCH, ...], filled up with repeats."""
    return np.resize(values, (-(-len(values) // _BATCH), _BATCH, *values.shape[1:]))


_spectrum = jit(fold_spectrum, static_argnames="method")
_forms = jit(penalty.error_forms, static_argnames="dtype")


def _inner_errors(features: np.ndarray, cohort: _Cohort, split: Split, grids: np.ndarray, method: Method) -> np.ndarray:
    """[permutation, layer, alpha], by the cheaper of two routes."""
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


@jit
def _errors_from_forms(forms: jax.Array, outer: jax.Array, trains: jax.Array) -> jax.Array:
    return einsum("pnm,lanm->pla", jax.vmap(lambda rows: outer[rows][:, rows])(trains), forms)


@jit
def _errors_directly(
    spectrum: Spectrum, split: Split, tiled: jax.Array, trains: jax.Array, alphas: jax.Array
) -> jax.Array:
    def for_tile(tile: jax.Array) -> jax.Array:
        columns, _ = centre(tile[trains.T].reshape(trains.shape[1], -1), split.train >= 0)
        return penalty.column_errors(spectrum, split, columns, alphas).reshape(len(alphas), len(trains), -1).sum(2)

    return jax.lax.map(for_tile, tiled).sum(axis=0).T


@functools.partial(jit, static_argnames="method")
def _refit(
    spectrum: Spectrum, split: Split, tiled: jax.Array, orders: jax.Array, alphas: jax.Array, method: Method
) -> jax.Array:
    """[permutation, target]. Permuting the rows of the small factor spares moving the responses."""
    if method.penalty == "none":
        weights = jnp.tile(least_squares_weights(spectrum.values), (len(orders), 1))
    else:
        weights = 1 / (spectrum.values[None] + alphas[:, None])
    test, train, weights = (each.astype(tiled.dtype) for each in (spectrum.test, spectrum.train, weights))
    tiles, rows, width = tiled.shape
    if tiles * width > len(test):
        maps = einsum("pmk,nk->pnm", test[None] * weights[:, None], train)
        spread = jax.vmap(lambda order, map_: jnp.zeros((rows, len(test)), map_.dtype).at[order].add(map_).T)
        maps = spread(orders[:, split.train], maps)

    def for_tile(tile: jax.Array) -> jax.Array:
        if tiles * width > len(test):
            predicted = einsum("pmn,nt->pmt", maps, tile)
        else:
            projected = einsum("nk,pnt->pkt", train, tile[orders[:, split.train]])
            predicted = einsum("mk,pkt->pmt", test, projected * weights[..., None])
        return jax.vmap(correlation, (0, 0, None))(predicted, tile[orders[:, split.test]], split.test >= 0)

    return from_tiles(jax.lax.map(for_tile, tiled))
