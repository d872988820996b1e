"""Many ridge regressions on subsets of the same rows, for every penalty at once, by multi-shift Lanczos iteration.

One sequence of products with the features serves all penalties. Small ones converge last, and stopping early only
shrinks their solutions, so the iteration ends once the best has converged and the rest are clearly worse.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxalign.encoding.linear import Array, jit_on_device, masked, namespace, product
from jaxalign.encoding.solvers.penalty import RELATIVE_ALPHAS

FEWEST_UNITS = 128  # fewer cost so little that every penalty is solved to rounding
# Of a system's residual, relative to its right-hand side. The first leaves r within 1e-4, and usually 2e-5.
_TOLERANCE, _ROUNDING = 1e-4, 1e-6
_USUAL_PENALTY = 3  # times the units. Under a smaller one, a residual counts for more
# An unconverged penalty is given up if its error exceeds the least by a tenth of its residual, or by this share.
_CLEARLY_WORSE = 0.01
# Penalties from here on always converge, so that the smaller ones are not judged on too few steps.
_FLOOR = RELATIVE_ALPHAS.index(10**1.5)


class Systems(NamedTuple):
    """The first systems are whole training sets, one for each fit. The others each leave a group out of one."""

    responses: Array  # [fit, row], standardised
    fitted: Array  # [system, row], a mask
    fit: Array  # [system]: whose responses it has, and on whose rows its units are scaled
    judged: Array  # [inner system, place]: the rows left out, with -1 for padding
    pooled: Array  # [inner system, system]: 1 where the first one's error counts toward the second one's penalty


class Solved(NamedTuple):
    steps: Array
    coefficients: Array  # [alpha, fit, unit], of the units as they were given
    errors: Array  # [alpha, inner system], summed over the rows left out
    residuals: Array  # [alpha, system], relative


class _Iteration(NamedTuple):
    step: Array
    vector: Array  # [system, unit]: the newest Lanczos vector
    previous: Array
    coupling: Array  # [system, 1]: the off-diagonal between those two
    pivot: Array  # [alpha, system, 1], of the shifted tridiagonal matrix's LDL' factors
    residual: Array  # [alpha, system, 1]: the residual is this multiple of `vector`
    # Of a whole training set the solution is wanted. Of an inner system, only how it misses the rows left out.
    direction: Array  # [alpha, fit, unit]
    solution: Array
    judged_direction: Array  # [alpha, inner system, place]
    misses: Array
    errors: Array


def settled(errors: Array, residuals: Array, units: int) -> Array:
    """Whether each penalty has converged or is out of the running, from [alpha, system] arrays."""
    if units < FEWEST_UNITS or len(errors) == 1:
        return ~(residuals > _ROUNDING).any()
    margin = namespace(residuals).minimum(residuals / 10, _CLEARLY_WORSE)
    needed = (np.arange(len(errors))[:, None] >= _FLOOR) | (errors < (1 + margin) * errors.min(axis=0)[None])
    return ~(needed & (residuals > _TOLERANCE)).any()


def most_steps(units: int) -> int:
    return 4 * units + 32


@jit_on_device
def solve(features: Array, systems: Systems, alphas: Array, others: Array, fewest_steps: Array) -> Solved:
    """For [row, unit] features. `others`, [alpha, system], are the errors of further targets that share the penalty."""
    xp, fits, units = namespace(features), len(systems.responses), features.shape[1]
    x, fitted = features - features.mean(axis=0)[None], systems.fitted.astype(features.dtype)
    counts = xp.maximum(fitted.sum(axis=1, keepdims=True), 1)
    scale = inverse_spreads(x, fitted[:fits])[systems.fit]

    def less_mean(values: Array) -> Array:
        return values - (values * fitted).sum(axis=1, keepdims=True) / counts

    def left_out(values: Array) -> Array:
        return masked(xp.take_along_axis(values[fits:], systems.judged, axis=1), systems.judged >= 0)[None]

    def project(values: Array) -> Array:
        return product(values * fitted, x) * scale

    def normalise(vectors: Array) -> tuple[Array, Array]:
        lengths = xp.sqrt((vectors * vectors).sum(axis=1, keepdims=True))
        return vectors / xp.where(lengths > 0, lengths, 1), lengths

    def advance(state: _Iteration) -> _Iteration:
        predicted = less_mean(product(state.vector * scale, x.T))
        image = project(predicted) - state.coupling * state.previous
        diagonal = (image * state.vector).sum(axis=1, keepdims=True)
        vector, coupling = normalise(image - diagonal * state.vector)
        ratio = state.coupling[None] / state.pivot
        pivot = diagonal[None] + alphas[:, None, None] - ratio * state.coupling[None]
        length = state.residual / pivot
        direction = state.vector[None, :fits] - ratio[:, :fits] * state.direction
        judged_direction = left_out(predicted) - ratio[:, fits:] * state.judged_direction
        misses = state.misses - length[:, fits:] * judged_direction
        solution = state.solution + length[:, :fits] * direction
        recurrence = state.step + 1, vector, state.vector, coupling, pivot, -length * coupling[None]
        return _Iteration(*recurrence, direction, solution, judged_direction, misses, (misses * misses).sum(axis=2))

    def residuals(state: _Iteration) -> Array:
        # A residual moves the solution by up to its size over the penalty.
        weights = xp.maximum(_USUAL_PENALTY * units / alphas, 1)[:, None]
        return weights * xp.abs(state.residual[..., 0]) / xp.where(size > 0, size, 1).T

    def unfinished(state: _Iteration) -> Array:
        done = settled(others + product(state.errors, systems.pooled), residuals(state), units)
        return (~done | (state.step < fewest_steps)) & (state.step < most_steps(units))

    y = less_mean(systems.responses[systems.fit])
    vector, size = normalise(project(y))
    ones, nothing = xp.ones((len(alphas), *size.shape), x.dtype), xp.zeros((len(alphas), fits, units), x.dtype)
    misses = ones[:, fits:] * left_out(y)
    recurrence = xp.array(0), vector, 0 * vector, 0 * size, ones, ones * size[None]
    start = _Iteration(*recurrence, nothing, nothing, 0 * misses, misses, (misses * misses).sum(axis=2))
    last = _repeat(unfinished, advance, start)
    return Solved(last.step, last.solution * scale[None, :fits], last.errors, residuals(last))


def solve_one(features: Array, responses: np.ndarray, fitted: np.ndarray, alpha: np.float32) -> Array:
    """[fit, unit] coefficients under a given penalty, solved to rounding, for [fit, row] responses and masks."""
    no_inner, no_errors = np.zeros((0, len(fitted)), np.int32), np.zeros((1, 1), np.float32)
    systems = Systems(responses, fitted, np.arange(len(fitted)), no_inner, no_inner.astype(np.float32))
    return jax.device_get(solve(features, systems, np.array([alpha]), no_errors, 0)).coefficients[0]


def inverse_spreads(features: Array, fitted: Array) -> Array:
    """[fit, unit], over [fit, row] masks of roughly centred features. 0 where all that varies is rounding."""
    xp = namespace(features)
    shares = fitted / xp.maximum(fitted.sum(axis=1, keepdims=True), 1)
    mean, square = product(shares, features), product(shares, features * features)
    variance = square - mean * mean
    return xp.where(variance > 1e-5 * square, 1 / xp.sqrt(variance), 0)


def _repeat(
    unfinished: Callable[[_Iteration], Array], advance: Callable[[_Iteration], _Iteration], state: _Iteration
) -> _Iteration:
    if namespace(state) is not np:
        return jax.lax.while_loop(unfinished, advance, state)
    while unfinished(state):
        state = advance(state)
    return state
