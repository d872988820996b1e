"""How well pools of subjects predict a held-out subject, and where that is heading as the pool grows."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import einsum
from jaxalign.encoding.method import Method
from jaxalign.encoding.pearson import correlation
from jaxalign.encoding.solvers import inner_errors, penalty
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.spectrum import (
    decompose,
    decompose_kernel,
    direction_weights,
    is_dual,
    predictor,
    scale_features,
)
from jaxalign.encoding.solvers.target_tiles import TargetTiles, prepare_targets
from jaxalign.encoding.splits import Split, stack_folds
from jaxalign.parallel import run_jobs
from jaxalign.progress import Progress, progress_bar

BOOTSTRAPS = 100
# For a given time constant the best asymptote is a clipped ratio, so a fine grid of them replaces an optimiser.
_TIME_CONSTANTS = np.geomspace(0.1, 2000, 512)
_CURVE_TILE = 32


class _Subjects(NamedTuple):
    """One fold's responses in both of their roles. Every array's first axis is the subject."""

    train: jax.Array  # as predictors: [subject, train, target], or the kernels [subject, train, train]
    test: jax.Array
    variance: jax.Array  # summed over the predictors
    targets: TargetTiles
    tested: jax.Array  # [subject, test, target]: which responses are real
    outer: jax.Array | None  # [subject, train, train]: all that a subject's shared penalty depends on


def held_out_r(problem: Problem, subjects: np.ndarray, pools: np.ndarray, progress: Progress) -> np.ndarray:
    """[pool, fold, target]: r when the pool's targets are the features. NaN for the pool's own members.

    One decomposition of a pool serves every subject outside it, each with a penalty of their own, or one for each of
    their targets. A missing response counts as its target's mean when fitting, and is left out when scoring.

    Args:
        subjects: [target] codes from 0.
        pools: [pool, subject], true for members.
    """
    responses, folds, method = np.asarray(problem.responses), problem.folds, problem.method
    place = np.zeros(len(subjects), int)
    for subject in range(pools.shape[1]):
        place[subjects == subject] = np.arange((subjects == subject).sum())
    tiled = np.full((pools.shape[1], len(responses), place.max() + 1), np.nan, np.float32)
    tiled[subjects, :, place] = (responses - np.nanmean(responses, axis=0)).T
    present, tiled = jax.device_put((~np.isnan(tiled), np.nan_to_num(tiled)))
    splits = stack_folds(folds, problem.groups)
    dual = is_dual(splits.train.shape[1], tiled.shape[0] * tiled.shape[2])
    r = np.empty((len(pools), len(folds), len(subjects)), np.float32)

    def fit(index: int, fold: int, split: Split, prepared: _Subjects) -> None:
        with jax.enable_x64(method.float64):
            by_subject = _predict_others(prepared, pools[index], split, problem.alphas, method, dual)
        r[index, fold] = np.asarray(by_subject)[subjects, place]
        bar.update()

    def jobs() -> Iterator[Callable[[], None]]:
        for fold in range(len(folds)):
            split = jax.device_put(splits.take(fold))
            with jax.enable_x64(method.float64):
                prepared = _prepare(tiled, present, split, method, dual)
            yield from (functools.partial(fit, index, fold, split, prepared) for index in range(len(pools)))

    with progress_bar("Estimating the ceiling", len(pools) * len(folds), "fit", progress) as bar:
        run_jobs(jobs(), len(pools))
    return r


@jax.jit(static_argnames=("method", "dual"))
def _prepare(tiled: jax.Array, present: jax.Array, split: Split, method: Method, dual: bool) -> _Subjects:
    train, test = jax.vmap(lambda own: scale_features(own, split, method))(tiled)
    variance = jnp.square(train).sum(axis=(1, 2)) / (split.train >= 0).sum()
    targets = prepare_targets(tiled, split, method.standardize)
    tested = present[:, split.test] & (split.test >= 0)[None, :, None]
    if not dual:
        return _Subjects(train, test, variance, targets, tested, None)
    kernels, crossed = (einsum("snu,smu->snm", side, train) for side in (train, test))
    return _Subjects(kernels, crossed, variance, targets, tested, kernels.astype(tiled.dtype))


@jax.jit(static_argnames=("method", "dual"))
def _predict_others(
    subjects: _Subjects, pool: jax.Array, split: Split, alphas: jax.Array | None, method: Method, dual: bool
) -> jax.Array:
    """[subject, target]."""
    members = (jnp.where(pool[:, None, None], side, 0) for side in (subjects.train, subjects.test))
    if dual:
        kernel, crossed = (side.sum(axis=0) for side in members)
        spectrum = decompose_kernel(kernel, crossed, split.train >= 0)
    else:
        train, test = (side.swapaxes(0, 1).reshape(side.shape[1], -1) for side in members)
        spectrum = decompose(train, test, split, method)

    grid = penalty.default_grid((subjects.variance * pool).sum()) if alphas is None else alphas
    if method.penalty == "none":
        errors = jnp.zeros((1, len(pool)))
    elif method.penalty == "per_target":
        errors = inner_errors.target_errors(spectrum, split, subjects.targets, grid).swapaxes(0, 1)
    elif subjects.outer is None:
        errors = inner_errors.target_errors(spectrum, split, subjects.targets, grid).sum(axis=2).T
    else:
        forms = inner_errors.error_forms(spectrum, split, grid, subjects.outer.dtype)
        errors = einsum("anm,snm->as", forms, subjects.outer)
    weights = direction_weights(spectrum.values, grid, method)

    def score(choice: jax.Array, train: jax.Array, test: jax.Array, tested: jax.Array) -> jax.Array:
        return correlation(predictor(spectrum, weights[choice], train[None])(train), test, tested)

    def unless_member(inputs: tuple[jax.Array, ...]) -> jax.Array:
        member, choice, train, test, tested = inputs
        return jax.lax.cond(member, lambda: jnp.full_like(test[0], jnp.nan), lambda: score(choice, train, test, tested))

    choices, targets = penalty.least(errors)[0], subjects.targets
    return jax.lax.map(unless_member, (pool, choices, targets.train, targets.test, subjects.tested))


def extrapolate(sizes: np.ndarray, samples: list[np.ndarray]) -> np.ndarray:
    """[target]: the median over bootstraps of v0 in v0 (1 - exp(-size / tau)), with v0 from 0 to 1.

    `samples` holds, for each number of subjects in `sizes`, [sample, target] values of r.
    """
    random = np.random.RandomState(0)
    drawn = [[random.choice(len(each), len(each)) for each in samples] for _ in range(BOOTSTRAPS)]
    means = []
    for index, values in enumerate(samples):
        counts = np.array([np.bincount(draw[index], minlength=len(values)) for draw in drawn], np.float32)
        weight = counts @ ~np.isnan(values)
        means.append(counts @ np.nan_to_num(values) / np.where(weight, weight, np.nan))
    curves = -np.expm1(-sizes[:, None] / _TIME_CONSTANTS)
    lengths = np.linalg.norm(curves, axis=0)
    points = np.stack(means, axis=-1).swapaxes(0, 1).astype(np.float32)
    padded = np.pad(points, [(0, -len(points) % _CURVE_TILE), (0, 0), (0, 0)])
    fitted = [_asymptotes(tile, curves / lengths, lengths) for tile in np.split(padded, len(padded) // _CURVE_TILE)]
    return np.median(np.concatenate(fitted)[: len(points)], axis=1)


@jax.jit
def _asymptotes(points: jax.Array, curves: jax.Array, lengths: jax.Array) -> jax.Array:
    """[target, bootstrap], for [target, bootstrap, size] points and unit [size, time constant] curves."""
    along = einsum("tbs,sc->tbc", points, curves)
    kept = jnp.clip(along, 0, lengths[None, None])
    # Among curves that fit equally well, the first is the flattest, which extrapolates least.
    explained = kept * (2 * along - kept)
    best = jnp.argmax(explained >= explained.max(axis=-1, keepdims=True) * (1 - 1e-6), axis=-1)
    return jnp.take_along_axis(kept, best[..., None], axis=-1)[..., 0] / lengths[best]
