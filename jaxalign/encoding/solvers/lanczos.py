"""Ridge for many targets that each have their own gaps, such as readers, with no decomposition.

A decomposition would be needed for each target, fold and layer. Instead, all of a target's outer and inner training
sets are solved together by Lanczos iteration, whose one sequence of products serves every penalty.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import centre, einsum, jit
from jaxalign.encoding.pearson import centred_correlation
from jaxalign.encoding.responses import same_gaps
from jaxalign.encoding.solvers.cohorts import restrict_fold
from jaxalign.encoding.solvers.fold import cell_sums
from jaxalign.encoding.solvers.penalty import RELATIVE_ALPHAS
from jaxalign.encoding.splits import Fold
from jaxalign.parallel import run_jobs
from jaxalign.progress import progress_bar

# Of a system's residual, relative to its right-hand side. Few units cost so little that they are solved to rounding.
_TOLERANCE, _NARROW_TOLERANCE = 5e-4, 1e-6
# Small penalties converge last. Stopping early only shrinks their solutions, so they are given up if the best penalty
# has converged and the smallest already does this much worse.
_CLEARLY_WORSE = 1.003
_FIRST_FLOOR = RELATIVE_ALPHAS.index(10**0.5)
_MOST_GROUPS = 16
_FEWEST_COHORTS = 3
_FEWEST_UNITS = 128
_FEW_ROWS, _MANY_ROWS = 500, 2000
# Sizes are rounded up to multiples of these, because compiling a shape costs more than fitting dozens of readers.
_ROW_STEP, _TEXT_STEP, _UNIT_STEP, _SYSTEM_STEP, _CELL_STEP = 256, 2048, 16, 5, 8


class _Target(NamedTuple):
    """The first systems are the folds' training sets. Each of the others leaves one group out of one of those."""

    rows: Any  # [row], those with a response, padded
    responses: Any  # [row]
    fitted: Any  # [system, row]
    judged: Any  # [system, row]: the test rows, or the group left out
    fold: Any  # [system]
    cells: Any  # [fold, cell, row]


class LayerFit(NamedTuple):
    r: np.ndarray  # [fold, target]
    alpha: np.ndarray  # [fold]
    inner_error: np.ndarray  # [fold]
    sums: np.ndarray | None  # [fold, cell, 3, target]


def suits(responses: np.ndarray, units: int, groups: np.ndarray) -> bool:
    """Whether iterating is quicker than decomposing: for a large problem, few groups, and few targets to a cohort."""
    if (units < _FEWEST_UNITS and len(responses) < _FEW_ROWS) or groups.max() >= _MOST_GROUPS:
        return False
    cohorts = len(same_gaps(~np.isnan(responses)))
    large = units >= _FEWEST_UNITS and len(responses) >= _MANY_ROWS
    return 4 * cohorts >= responses.shape[1] and (cohorts >= _FEWEST_COHORTS or large)


def fit_layers(
    features: np.ndarray,
    unit_weights: np.ndarray | None,
    responses: np.ndarray,
    folds: list[Fold],
    groups: np.ndarray,
    cells: np.ndarray | None,
    fold_cells: np.ndarray | None,
    progress: bool,
) -> Iterator[LayerFit]:
    """Standardised ridge with one default penalty for all targets, layer by layer."""
    targets = _pad_alike([_describe(column, folds, groups, cells, fold_cells) for column in responses.T])
    counts = sum(target.fitted[: len(folds)].sum(axis=1) for target in targets)
    alphas = np.array(RELATIVE_ALPHAS, np.float32) * features.shape[2]
    cell_count = 0 if fold_cells is None else fold_cells.shape[1]
    bar = progress_bar("Fitting", len(features), "layer", progress)
    for index, layer in enumerate(features):
        more_rows, more_units = (0, -layer.shape[0] % _TEXT_STEP), (0, -layer.shape[1] % _UNIT_STEP)
        centred = jax.device_put(np.pad(layer - layer.mean(axis=0), [more_rows, more_units]))
        weights = np.ones(layer.shape[1], np.float32) if unit_weights is None else unit_weights[index]
        weights = np.pad(weights, more_units)
        for floor in (_FIRST_FLOOR, _FIRST_FLOOR - 2, 0) if len(weights) >= _FEWEST_UNITS else (0,):
            errors, r, sums = _fit_targets(centred, weights, targets, alphas, floor, len(folds))
            choice = errors.argmin(axis=1)
            chosen = np.arange(len(folds)), choice
            if ((choice >= floor) & (errors[:, 0] >= _CLEARLY_WORSE * errors[chosen]) | (errors[chosen] == 0)).all():
                break
        error = errors[chosen] / np.where(counts, counts, np.nan)
        yield LayerFit(r[chosen], alphas[choice], error, None if sums is None else sums[chosen][:, :cell_count])
        bar.update()
    bar.close()


def _fit_targets(
    features: jax.Array, weights: np.ndarray, targets: list[_Target], alphas: np.ndarray, floor: int, folds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Errors [fold, alpha], r [fold, alpha, target] and sums [fold, alpha, cell, 3, target]."""
    found = {}

    def fit(index: int) -> None:
        found[index] = jax.device_get(_fit_target(features, weights, targets[index], alphas, floor, folds))

    run_jobs((functools.partial(fit, index) for index in range(len(targets))), len(targets))
    errors, r, sums = jax.tree.map(lambda *each: np.stack(each, axis=-1), *(found[index] for index in sorted(found)))
    return errors.sum(axis=-1, dtype=float), r, sums


def _describe(
    responses: np.ndarray,
    folds: list[Fold],
    groups: np.ndarray,
    cells: np.ndarray | None,
    fold_cells: np.ndarray | None,
) -> _Target:
    observed = ~np.isnan(responses)
    rows = np.flatnonzero(observed)
    outer = [[np.isin(rows, side) for side in restrict_fold(fold, observed, groups)] for fold in folds]
    systems = [(train, test, index) for index, (train, test) in enumerate(outer)]
    for index, (train, _) in enumerate(outer):
        left_out = (train & (groups[rows] == group) for group in np.unique(groups[rows][train]))
        systems += [(train & ~group, group, index) for group in left_out]
    fitted, judged, fold = map(np.array, zip(*systems, strict=True))
    membership = None if cells is None or fold_cells is None else cells[rows] == fold_cells[..., None]
    return _Target(rows, (responses[rows] - responses[rows[:1]]).astype(np.float32), fitted, judged, fold, membership)


def _pad_alike(targets: list[_Target]) -> list[_Target]:
    """Pads each target to the largest of those with nearly as many rows, so that few shapes are compiled."""
    classes = np.round(3 * np.log2([len(target.rows) + 1 for target in targets]))
    padded = []
    for target, own in zip(targets, classes, strict=True):
        systems, rows = np.max([targets[other].fitted.shape for other in np.flatnonzero(classes == own)], axis=0)
        more_systems = 0, systems + -systems % _SYSTEM_STEP - len(target.fold)
        more_rows = 0, max(rows + -rows % _ROW_STEP, _ROW_STEP) - len(target.rows)
        cells = target.cells
        padded.append(
            _Target(
                np.pad(target.rows, more_rows),
                np.pad(target.responses, more_rows),
                np.pad(target.fitted, [more_systems, more_rows]),
                np.pad(target.judged, [more_systems, more_rows]),
                np.pad(target.fold, more_systems),
                None if cells is None else np.pad(cells, [(0, 0), (0, -cells.shape[1] % _CELL_STEP), more_rows]),
            )
        )
    return padded


@functools.partial(jit, static_argnames="folds")
def _fit_target(
    features: jax.Array, unit_weights: jax.Array, target: _Target, alphas: jax.Array, floor: jax.Array, folds: int
) -> tuple[jax.Array, jax.Array, jax.Array | None]:
    x, fitted = features[target.rows], target.fitted.astype(features.dtype)
    shares = fitted / jnp.maximum(fitted.sum(axis=1, keepdims=True), 1)

    def inverse_spread(columns: jax.Array) -> jax.Array:
        """[system, column], on the outer training rows. Rounding is all that a constant column leaves."""
        mean, square = (einsum("fn,nu->fu", shares[:folds], each) for each in (columns, columns * columns))
        variance = square - mean * mean
        return jnp.where(variance > 1e-5 * square, jax.lax.rsqrt(variance), 0)[target.fold]

    def less_mean(values: jax.Array) -> jax.Array:
        return values - (values * shares).sum(axis=1, keepdims=True)

    scale = inverse_spread(x) * unit_weights[None]
    y = less_mean(target.responses[None] * inverse_spread(target.responses[:, None]))

    def predict(coefficients: jax.Array) -> jax.Array:
        return less_mean(einsum("su,nu->sn", coefficients * scale, x))

    def project(values: jax.Array) -> jax.Array:
        return einsum("sn,nu->su", values * fitted, x) * scale

    solutions = _solve_shifted(lambda vector: project(predict(vector)), project(y), alphas, floor)
    predicted = jax.vmap(predict)(solutions)  # [alpha, system, row]
    errors = jnp.where(target.judged[None], jnp.square(predicted - y[None]), 0).sum(axis=2)
    errors = jax.ops.segment_sum(errors.T[folds:], target.fold[folds:], folds)

    def evaluate(
        predicted: jax.Array, tested: jax.Array, cells: jax.Array | None
    ) -> tuple[jax.Array, jax.Array | None]:
        centred, mean = centre(predicted, tested)
        observed = jnp.broadcast_to(centre(target.responses[:, None], tested)[0], centred.shape)
        sums = None if cells is None else jnp.moveaxis(cell_sums(cells, centred, observed), -1, 0)
        return centred_correlation(centred, mean, observed, tested), sums

    return errors, *jax.vmap(evaluate)(predicted[:, :folds].transpose(1, 2, 0), target.judged[:folds], target.cells)


class _Iteration(NamedTuple):
    step: jax.Array
    vector: jax.Array  # [system, unit]: the newest Lanczos vector
    previous: jax.Array
    coupling: jax.Array  # [system, 1]: the off-diagonal between those two
    pivot: jax.Array  # [shift, system, 1], of the shifted tridiagonal matrix's LDL' factors
    residual: jax.Array  # [shift, system, 1]: the residual is this multiple of `vector`
    direction: jax.Array  # [shift, system, unit]
    solution: jax.Array


def _solve_shifted(
    apply: Callable[[jax.Array], jax.Array], sides: jax.Array, shifts: jax.Array, floor: jax.Array
) -> jax.Array:
    """[shift, system, unit] solutions of (A + shift) x = side, converged for the ascending shifts from `floor` on."""

    def normalise(vectors: jax.Array) -> tuple[jax.Array, jax.Array]:
        lengths = jnp.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / jnp.where(lengths > 0, lengths, 1), lengths

    def advance(state: _Iteration) -> _Iteration:
        image = apply(state.vector) - state.coupling * state.previous
        diagonal = (image * state.vector).sum(axis=1, keepdims=True)
        ratio = state.coupling[None] / state.pivot
        pivot = diagonal[None] + shifts[:, None, None] - ratio * state.coupling[None]
        direction = state.vector[None] - ratio * state.direction
        vector, coupling = normalise(image - diagonal * state.vector)
        length = state.residual / pivot
        solution = state.solution + length * direction
        residual = -length * coupling[None]
        return _Iteration(state.step + 1, vector, state.vector, coupling, pivot, residual, direction, solution)

    def unfinished(state: _Iteration) -> jax.Array:
        return (jnp.abs(state.residual[floor]) > tolerance * size).any() & (state.step < 4 * sides.shape[1])

    tolerance = _TOLERANCE if sides.shape[1] >= _FEWEST_UNITS else _NARROW_TOLERANCE
    vector, size = normalise(sides)
    ones, zeros = jnp.ones((len(shifts), *size.shape), size.dtype), jnp.zeros((len(shifts), *sides.shape), size.dtype)
    start = _Iteration(jnp.array(0), vector, zeros[0], 0 * size, ones, ones * size[None], zeros, zeros)
    return jax.lax.while_loop(unfinished, advance, start).solution
