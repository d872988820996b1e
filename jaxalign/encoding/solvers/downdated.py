"""Ridge for targets that each have their own gaps, in many small groups, such as EEG with rejected trials.

A fold takes one decomposition, not one for each pattern of gaps. With the gaps filled in, that estimates every
penalty's inner error, and only the penalties that could be the best are then worked out. For those, `shifted.solve`
fits each target, and its left-out residuals follow from its hat matrix H as in `inner_errors.py`.

Where a cohort lacks few rows, its H is the fold's with those rows taken out again. That keeps the fold's scaling of
the units, up to one factor. It moves no fit, and is done only where it hardly moves the inner error.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg

from jaxalign.encoding.linear import Array, centre, column_dots, jit_on_device, namespace, product, solve_positive
from jaxalign.encoding.responses import same_gaps
from jaxalign.encoding.solvers import gappy, shifted
from jaxalign.encoding.solvers.cohorts import pack_groups
from jaxalign.encoding.solvers.gappy import Placement, Training, padded
from jaxalign.encoding.solvers.inner_errors import with_intercept
from jaxalign.encoding.solvers.penalty import default_grid
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, record
from jaxalign.encoding.solvers.spectrum import decompose, is_dual
from jaxalign.encoding.splits import Split, members_of, stack_padded
from jaxalign.parallel import Job, run_jobs
from jaxalign.progress import Progress, progress_bar

_LARGEST_GROUP, _MOST_TARGETS_A_COHORT, _MOST_UNITS_A_ROW = 128, 64, 2
# A cohort's H is made afresh if it lacks more rows than this for each unit, which is then as quick; or if the fold's
# scaling could move its inner error by this share. Over the cohorts, most of that cancels.
_MOST_MISSING_A_UNIT, _MOST_BIAS = 2 / 3, 2e-4
# An estimate is taken to be out by up to this many times as much as one that has been checked.
_DOUBT = 2
_LOWEST_SLAB = 16
_SLAB_STEP, _TARGET_STEP, _MISSING_STEP = 16, 8, 64


class _Layout(NamedTuple):
    """A fold's training rows in slabs of equal height, each of some whole groups."""

    rows: np.ndarray  # [row]: padding repeats a real one
    valid: np.ndarray  # [row]
    together: np.ndarray  # [slab, height, height]: whether two rows are of one group
    present: np.ndarray  # [target, row]
    responses: np.ndarray  # [target, row]
    cohorts: list[np.ndarray]
    targets: int  # the rest are padding


class _Shared(NamedTuple):
    """With a penalty a, the fold's H is basis @ diag(1 / (values + a * penalised)) @ basis.T."""

    basis: Array  # [row, direction]
    values: Array  # [direction]
    penalised: Array  # [direction]: 0 for the intercept


def suits(problem: Problem, units: int) -> bool:
    """Whether it is possible and quicker: for small groups, and several cohorts of few targets."""
    if problem.groups is None or np.bincount(problem.groups).max() > _LARGEST_GROUP or not gappy.possible(problem):
        return False
    (rows, targets), cohorts = problem.responses.shape, len(problem.gaps.cohorts())
    modest = targets <= _MOST_TARGETS_A_COHORT * cohorts and units <= _MOST_UNITS_A_ROW * rows
    return modest and gappy.many_decompositions(problem, units)


def solve(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    assert problem.groups is not None
    groups, units = problem.groups, features.shape[2]
    alphas, placement = default_grid(units), Placement.here()

    def fit_layer(index: int, side: Training, layout: _Layout | None) -> None:
        error, alpha, coefficients = np.nan, np.nan, np.zeros((len(side.present), units), np.float32)
        if layout is not None:
            error, alpha, coefficients = _Candidates(features[index], layout, placement).best(alphas)
        record(fit, index, side.fold, gappy.score(problem, features[index], side, coefficients, alpha, error))
        bar.update()

    def jobs() -> Iterator[Job]:
        for fold in problem.wanted_folds:
            side = gappy.training(problem, fold)
            layout = _lay_out(side, groups, placement) if side.present.any() else None
            yield from (functools.partial(fit_layer, index, side, layout) for index in range(len(features)))

    with progress_bar("Fitting", len(features) * len(problem.wanted_folds), "fit", progress) as bar:
        run_jobs(jobs())


def _lay_out(side: Training, groups: np.ndarray, placement: Placement) -> _Layout:
    used, height = np.flatnonzero(side.present.any(axis=0)), max(np.bincount(groups).max(), _LOWEST_SLAB)
    slabs = stack_padded(pack_groups([used[members] for members in members_of(groups[used])], height))
    slabs = padded(slabs, placement.size(len(slabs), _SLAB_STEP), height, fill=-1)
    valid, rows = slabs.ravel() >= 0, np.where(slabs >= 0, slabs, used[0]).ravel()
    shape = placement.size(len(side.present), _TARGET_STEP), len(rows)
    present, responses = (padded(each[:, rows] * valid, *shape) for each in (side.present, side.responses))
    labels = groups[rows].reshape(slabs.shape)
    together = labels[:, :, None] == labels[:, None]
    return _Layout(rows, valid, together, present, responses, same_gaps(present.T), len(side.present))


class _Candidates:
    """The penalties of one layer on one fold."""

    def __init__(self, layer: np.ndarray, layout: _Layout, placement: Placement) -> None:
        self.layout, self.placement, self.units = layout, placement, layer.shape[1]
        features = placement.features(layer, layout.rows)
        self.centred, self.shared, *scaling = _decompose(features, layout.valid, layout.present)
        self.scales, self.factors, self.deviations = jax.device_get(scaling)
        self.shares = (np.maximum(layout.present.sum(axis=1, keepdims=True), 1) / layout.valid.sum()).astype(np.float32)
        self.mean_share = self.shares[layout.present.any(axis=1)].mean()

    def best(self, alphas: np.ndarray) -> tuple[float, float, np.ndarray]:
        """The least summed inner error, its penalty, and the [target, unit] coefficients."""
        estimates, biases = np.stack([self._estimate(alpha) for alpha in alphas.astype(np.float32)], axis=1)
        # A target with fewer rows than the mean is in effect penalised harder, which puts it further along the curve.
        shifts = np.clip(np.log(self.mean_share / self.shares.T) / np.log(alphas[1] / alphas[0]), -1, 1)
        slopes, bends = np.gradient(estimates, axis=0), np.pad(np.diff(estimates, 2, axis=0), [(1, 1), (0, 0)])
        estimates += shifts * (slopes + shifts * bends / 2)
        totals, (leverages, noise_gains) = np.nan_to_num(estimates.sum(axis=1), nan=np.inf), self._flexibility(alphas)
        odds, squares = 1 / self.shares[:, 0] - 1, np.square(self.layout.responses, dtype=float).sum(axis=1)
        found: dict[int, tuple[float, float, np.ndarray]] = {}
        doubts = np.zeros(len(alphas))
        while waiting := set(np.flatnonzero(totals <= totals.min() + doubts).tolist()) - set(found):
            index = min(waiting, key=totals.__getitem__)
            alike = biases[index] < _MOST_BIAS * estimates[index]
            errors, coefficients = self._work_out(np.float32(alphas[index]), alike)
            found[index] = np.nan_to_num(errors.sum(), nan=np.inf), alphas[index], coefficients
            # Estimates are further out where more is fitted.
            differences, growth = errors - estimates[index], np.maximum(leverages / leverages[index], 1)
            doubt = _DOUBT * (abs(differences.sum()) + np.linalg.norm(differences))
            # Filling in gaps makes noise of what is fitted, which counts unfairly against smaller penalties.
            fitted = odds @ np.maximum(squares - errors, 0) + odds @ squares * leverages
            unfair = _DOUBT * fitted * np.maximum(noise_gains - noise_gains[index], 0)
            doubts = np.maximum(doubts, np.nan_to_num(doubt * growth + unfair, nan=np.inf))
        return min(found.values())

    def _flexibility(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[alpha]: the mean of H's diagonal, and about how much of the noise reaches a left-out prediction."""
        basis, values, penalised = jax.device_get(self.shared)
        # The basis is 0 along the padding's directions, though their values are not.
        fitted = column_dots(basis, basis)[None] / (values[None] + alphas[:, None] / self.mean_share * penalised[None])
        rows = self.layout.valid.sum()
        mean, square = fitted.sum(axis=1) / rows, np.square(fitted).sum(axis=1) / rows
        return mean, (square - mean**2) / (1 - mean) ** 2

    def _estimate(self, alpha: np.float32) -> np.ndarray:
        """[2, target]: the error, were the missing responses at the mean and the others enlarged to make up for them;
        and by how much the fold's scaling could move it.
        """
        _, valid, together, present, responses, _, _ = self.layout
        filled = responses / self.shares
        blocks, fitted = jax.device_get(_fit(self.shared, together, filled, alpha / self.mean_share))
        predicted = filled - self._left_out(blocks, valid, filled - fitted)
        errors = np.square(responses - predicted, dtype=float) * present
        # The units' deviations average out in H, unless they are large or one outlying row has caused them.
        exposed = errors * np.diagonal(blocks, axis1=1, axis2=2).ravel()
        averaged = exposed.sum(axis=1) * (self.units**-0.5 + self.deviations)
        return np.array([errors.sum(axis=1), self.deviations * (averaged + exposed.max(axis=1))])

    def _work_out(self, alpha: np.float32, alike: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[target] errors and [target, unit] coefficients. `alike` marks the targets that the fold's scaling suits."""
        _, _, _, present, responses, cohorts, targets = self.layout
        coefficients = shifted.solve_one(self.centred, responses, present, alpha)
        misses = responses - np.asarray(_predict(self.centred, coefficients))
        errors = np.zeros(len(present))
        for cohort in cohorts:
            blocks, own = np.asarray(self._blocks_of(cohort[0], alpha, alike[cohort].all())), present[cohort[0]]
            left_out = self._left_out(blocks, own, centre(misses[cohort].T, own)[0].T)
            errors[cohort] = np.square(left_out, dtype=float).sum(axis=1)
        return errors, coefficients[:targets, : self.units]

    def _blocks_of(self, target: int, alpha: np.float32, alike: bool) -> Array:
        """The diagonal blocks of a target's H."""
        own, slabs = self.layout.present[target], self.layout.together
        missing = np.flatnonzero(self.layout.valid & ~own)
        if len(missing) > _MOST_MISSING_A_UNIT * self.units or not alike:
            return _own_blocks(self.centred, own, self.scales[target], slabs, alpha)
        missing = padded(missing, self.placement.size(max(len(missing), 1), _MISSING_STEP), fill=-1)
        return _downdate(self.shared, slabs, missing, alpha * self.factors[target])

    def _left_out(self, blocks: np.ndarray, valid: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """From [target, row] residuals and H's diagonal blocks, the residuals when each group is left out in turn."""
        slabs, height, _ = blocks.shape
        kept = self.layout.together & valid.reshape(slabs, height, 1) & valid.reshape(slabs, 1, height)
        sides = (residuals * valid).T.reshape(slabs, height, -1)
        return solve_positive(np.eye(height, dtype=blocks.dtype) - blocks * kept, sides).reshape(len(valid), -1).T


def _blocks(left: Array, right: Array, like: Array) -> Array:
    """The diagonal blocks of `left @ right.T`, in the shape of `like`."""
    return product(left.reshape(*like.shape[:2], -1), right.reshape(*like.shape[:2], -1).swapaxes(1, 2))


@jit_on_device
def _decompose(x: Array, valid: Array, present: Array) -> tuple[Array, _Shared, Array, Array, Array]:
    """The centred features and their decomposition. Then each target's [unit] scales, and its units' variances over
    the fold's: their mean, and their relative spread.
    """
    xp, centred, fitted = namespace(x), centre(x, valid)[0], present.astype(x.dtype)
    scales = shifted.inverse_spreads(centred, fitted)
    variances = xp.where(scales > 0, 1 / (scales * scales), 0)
    mean = product(fitted.sum(axis=1) / fitted.sum(), variances)[None]
    spreads, factors = centre((variances / mean).T, mean[0] > 0)
    deviations = xp.sqrt(column_dots(spreads, spreads) / (mean > 0).sum(dtype=x.dtype)) / factors
    scaled, split = xp.where(mean > 0, centred / xp.sqrt(mean), 0), Split(valid.astype(np.int32) - 1, None)
    values, basis, _ = decompose(scaled, scaled[:0], split, gappy.METHOD)
    basis = basis * xp.sqrt(values)[None] if is_dual(*x.shape) else basis
    values, penalised = xp.pad(values, (0, 1), constant_values=1), xp.pad(xp.ones_like(values), (0, 1))
    return centred, _Shared(with_intercept(basis, valid), values, penalised), scales, factors, deviations


@jit_on_device
def _fit(shared: _Shared, slabs: Array, responses: Array, alpha: Array) -> tuple[Array, Array]:
    """The diagonal blocks of the fold's H, and the [target, row] fitted values."""
    weights = 1 / (shared.values + alpha * shared.penalised)[None]
    fitted = product(product(responses, shared.basis) * weights, shared.basis.T)
    return _blocks(shared.basis * weights, shared.basis, slabs), fitted


@jit_on_device
def _predict(centred: Array, coefficients: Array) -> Array:
    return product(coefficients, centred.T)


@jit_on_device
def _downdate(shared: _Shared, slabs: Array, missing: Array, alpha: Array) -> Array:
    """Its diagonal blocks without the rows M, when H becomes H + H[:, M] (I - H[M, M])^-1 H[M, :]."""
    weighted, real = shared.basis / (shared.values + alpha * shared.penalised)[None], missing[:, None] >= 0
    crossed = product(shared.basis, (weighted[missing] * real).T)
    identity = namespace(crossed).eye(len(missing), dtype=crossed.dtype)
    inverse = solve_positive(identity - crossed[missing] * real, identity)
    return _blocks(weighted, shared.basis, slabs) + _blocks(product(crossed, inverse), crossed, slabs)


@jit_on_device
def _own_blocks(centred: Array, valid: Array, scale: Array, slabs: Array, alpha: Array) -> Array:
    """The diagonal blocks of H for the `valid` rows, with no eigendecomposition."""
    xp, own = namespace(centred), centre(centred, valid)[0] * scale[None]
    linalg = scipy.linalg if xp is np else jax.scipy.linalg
    factor = linalg.cholesky(product(own.T, own) + alpha * xp.eye(len(scale), dtype=scale.dtype), check_finite=False)
    whitened = linalg.solve_triangular(factor, own.T, trans="T", check_finite=False).T
    return _blocks(whitened, whitened, slabs) + 1 / valid.sum(dtype=scale.dtype)
