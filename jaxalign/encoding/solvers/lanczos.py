"""Ridge for many targets that each have their own gaps, such as readers, with no decomposition.

A decomposition would be needed for each target, fold and layer. Instead, all of a target's outer and inner training
sets are solved together by Lanczos iteration, whose one sequence of products serves every penalty.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import centre, einsum, jit
from jaxalign.encoding.method import Method
from jaxalign.encoding.solvers.cohorts import restrict_fold
from jaxalign.encoding.solvers.evaluation import Evaluation, evaluate
from jaxalign.encoding.solvers.penalty import RELATIVE_ALPHAS, default_grid
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit
from jaxalign.parallel import run_jobs
from jaxalign.progress import Progress, progress_bar

_METHOD = Method("shared", standardize=True, float64=False)  # the only one that is implemented here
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


def suits(problem: Problem, units: int) -> bool:
    """Whether iterating is possible and quicker: for a large problem, few groups, and few targets to a cohort."""
    if problem.groups is None or problem.alphas is not None or problem.method != _METHOD:
        return False
    (rows, targets), cohorts = problem.responses.shape, len(problem.gaps.cohorts())
    if (units < _FEWEST_UNITS and rows < _FEW_ROWS) or problem.groups.max() >= _MOST_GROUPS:
        return False
    large = units >= _FEWEST_UNITS and rows >= _MANY_ROWS
    return 4 * cohorts >= targets and (cohorts >= _FEWEST_COHORTS or large)


def solve(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    assert fit.alpha is not None and fit.inner_error is not None
    folds = problem.wanted_folds
    targets = _pad_alike([_describe(problem, column) for column in np.asarray(problem.responses).T])
    counts = sum(target.fitted[: len(folds)].sum(axis=1) for target in targets)
    alphas = default_grid(features.shape[2]).astype(np.float32)
    with progress_bar("Fitting", len(features), "layer", progress) as bar:
        for index, layer in enumerate(features):
            choice, error, outcome = _fit_layer(layer, targets, alphas, len(folds))
            fit.r[index, folds], fit.alpha[index, folds] = outcome.r, alphas[choice]
            fit.inner_error[index, folds] = error / np.where(counts, counts, np.nan)
            if fit.sums is not None:
                fit.sums.predicted[index, folds] = outcome.sums[:, : fit.sums.cells.shape[1]]
            bar.update()


def _fit_layer(
    layer: np.ndarray, targets: list[_Target], alphas: np.ndarray, folds: int
) -> tuple[np.ndarray, np.ndarray, Any]:
    """For each fold, the index of the best penalty, its summed inner error and its `Evaluation`."""
    padding = [(0, -layer.shape[0] % _TEXT_STEP), (0, -layer.shape[1] % _UNIT_STEP)]
    centred = jax.device_put(np.pad(layer - layer.mean(axis=0), padding))
    found: list[Any] = [None] * len(targets)

    def fit_target(index: int, floor: int) -> None:
        found[index] = jax.device_get(_fit_target(centred, targets[index], alphas, floor, folds))

    for floor in (_FIRST_FLOOR, _FIRST_FLOOR - 2, 0) if centred.shape[1] >= _FEWEST_UNITS else (0,):
        run_jobs((functools.partial(fit_target, index, floor) for index in range(len(targets))), len(targets))
        errors = np.sum([own_errors for own_errors, _ in found], axis=0, dtype=float)
        choice, least = errors.argmin(axis=1), errors.min(axis=1)
        if ((choice >= floor) & (errors[:, 0] >= _CLEARLY_WORSE * least) | (least == 0)).all():
            break
    outcomes = [outcome for _, outcome in found]
    return choice, least, jax.tree.map(lambda *each: np.stack(each, axis=-1)[np.arange(folds), choice], *outcomes)


def _describe(problem: Problem, responses: np.ndarray) -> _Target:
    groups, cells, fold_cells, folds = problem.groups, problem.cells, problem.fold_cells, problem.wanted_folds
    assert groups is not None
    observed = ~np.isnan(responses)
    rows = np.flatnonzero(observed)
    outer = [[np.isin(rows, side) for side in restrict_fold(problem.folds[fold], observed, groups)] for fold in folds]
    systems = [(train, test, index) for index, (train, test) in enumerate(outer)]
    for index, (train, _) in enumerate(outer):
        left_out = (train & (groups[rows] == group) for group in np.unique(groups[rows][train]))
        systems += [(train & ~group, group, index) for group in left_out]
    fitted, judged, fold = map(np.array, zip(*systems, strict=True))
    membership = None if cells is None or fold_cells is None else cells[rows] == fold_cells[folds, :, None]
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
    features: jax.Array, target: _Target, alphas: jax.Array, floor: jax.Array, folds: int
) -> tuple[jax.Array, Evaluation]:
    """The summed inner errors and the outcomes, with leading [fold, alpha] axes."""
    x, fitted = features[target.rows], target.fitted.astype(features.dtype)
    shares = fitted / jnp.maximum(fitted.sum(axis=1, keepdims=True), 1)

    def inverse_spread(columns: jax.Array) -> jax.Array:
        """[system, column], on the outer training rows. Rounding is all that a constant column leaves."""
        mean, square = (einsum("fn,nu->fu", shares[:folds], each) for each in (columns, columns * columns))
        variance = square - mean * mean
        return jnp.where(variance > 1e-5 * square, jax.lax.rsqrt(variance), 0)[target.fold]

    def less_mean(values: jax.Array) -> jax.Array:
        return values - (values * shares).sum(axis=1, keepdims=True)

    scale = inverse_spread(x)
    y = less_mean(target.responses[None] * inverse_spread(target.responses[:, None]))

    def predict(coefficients: jax.Array) -> jax.Array:
        return less_mean(einsum("su,nu->sn", coefficients * scale, x))

    def project(values: jax.Array) -> jax.Array:
        return einsum("sn,nu->su", values * fitted, x) * scale

    solutions = _solve_shifted(lambda vector: project(predict(vector)), project(y), alphas, floor)
    predicted = jax.vmap(predict)(solutions)  # [alpha, system, row]
    errors = jnp.where(target.judged[None], jnp.square(predicted - y[None]), 0).sum(axis=2)
    errors = jax.ops.segment_sum(errors.T[folds:], target.fold[folds:], folds)

    def for_fold(predicted: jax.Array, tested: jax.Array, cells: jax.Array | None) -> Evaluation:
        """The penalties take the place of targets in [row, alpha] predictions."""
        observed = jnp.broadcast_to(centre(target.responses[:, None], tested)[0], predicted.shape)
        return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), evaluate(predicted, observed, tested, cells))

    return errors, jax.vmap(for_fold)(predicted[:, :folds].transpose(1, 2, 0), target.judged[:folds], target.cells)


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
