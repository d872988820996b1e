"""Banded ridge: several feature spaces in one regression, with a penalty for each space and target."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding import inputs
from jaxalign.encoding.linear import centre
from jaxalign.encoding.method import Method, default_float64
from jaxalign.encoding.solvers.evaluation import evaluate_tile
from jaxalign.encoding.solvers.penalty import default_grid
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import FittedTargets
from jaxalign.encoding.solvers.spectrum import scale_features
from jaxalign.encoding.solvers.streamed import Streamer
from jaxalign.encoding.solvers.target_tiles import TargetTiles
from jaxalign.encoding.splits import Fold, Split
from jaxalign.errors import InputError
from jaxalign.progress import Progress, progress_bar

_LOG_ODDS = (0, -0.5, 0.5, -1, 1, -2, 2, -3, 3)  # of two spaces
_DRAWS_PER_SPACE = 5
# Under a huge penalty all candidates have the same error but for rounding. The first then stays, as in himalaya.
_TIE = 6e-7
# From this share of the summed variance on, a penalty is safe in float32.
_SAFE_PENALTY = 1e-3


@dataclasses.dataclass(frozen=True)
class BandedFit:
    """What `banded_scores` returns."""

    r: np.ndarray  # [fold, target]
    shares: np.ndarray  # [space, fold, target]: each space's part of r. They sum to it, and may be negative
    weights: np.ndarray  # [space, fold, target]: a space's penalty is `alpha` over its weight
    alpha: np.ndarray  # [fold, target]
    inner_error: np.ndarray  # [fold, target]
    folds: list[Fold]


def banded_scores(
    spaces: Sequence[Any],
    responses: Any,
    cv: Any,
    groups: Any = None,
    *,
    weights: Any = None,
    alphas: Any = None,
    equal_groups: bool = True,
    standardize: bool = True,
    float64: bool | None = None,
    progress: Progress = True,
) -> BandedFit:
    """Held-out r of the model that minimises |y - sum of X_s w_s - b|^2 + sum of (alpha / weight_s) |w_s|^2.

    Each target takes the candidate weights and the alpha with the least error on left-out training groups.

    Args:
        spaces: a [row, unit] array for each feature space.
        weights: [candidate, space], as himalaya means its kernel weights. By default the candidates give the spaces
            shares of the summed variance, so that a wide space does not drown a narrow one.

    The other arguments are as for `ridge_scores`, but by default only tiny penalties are fitted in float64.

    Returns:
        A `BandedFit`, with `r` as [fold, target] and each space's part of it in `shares`, [space, fold, target].

    Example:
        Simulated responses that follow the second of two spaces:

        >>> import numpy as np
        >>> from sklearn.model_selection import KFold
        >>> from jaxalign import banded_scores
        >>> first, second = np.random.default_rng(0).normal(size=(2, 60, 5))
        >>> fit = banded_scores([first, second], second[:, :3], KFold(4))
        >>> fit.shares.shape, int(fit.shares.mean(axis=(1, 2)).argmax())
        ((2, 4, 3), 1)
    """
    arrays = [inputs.check_features(space) for space in spaces]
    if len(arrays) < 2 or {array.shape[:2] for array in arrays} != {(1, arrays[0].shape[1])}:
        shapes = ", ".join(str(np.shape(space)) for space in spaces)
        raise InputError(f"banded ridge needs two or more [row, unit] spaces with the same rows, not {shapes}")
    alphas = None if alphas is None else inputs.check_alphas(alphas)
    candidates = default_shares(len(arrays)) if weights is None else _check_weights(weights, len(arrays))
    if float64 is None:
        sizes = [array.shape[2] if standardize else array[0].var(axis=0).sum() for array in arrays]
        largest = sum(sizes) if weights is None else (candidates @ sizes).max()
        float64 = default_float64(alphas is not None and bool(alphas[0] < _SAFE_PENALTY * largest))
    method = Method("per_target", standardize, float64, equal_groups=equal_groups)
    features = inputs.for_precision(inputs.check_features(np.concatenate(arrays, axis=2))[0], method.float64)
    problem = Problem.checked(len(features), responses, cv, groups, alphas, method)
    in_space = np.repeat(np.eye(len(arrays), dtype=bool), [array.shape[2] for array in arrays], axis=1)

    shape = len(problem.folds), problem.responses.shape[1]
    shares, chosen = np.full((2, len(arrays), *shape), np.nan, np.float32)
    alpha, error = np.full((2, *shape), np.nan)
    fit = BandedFit(np.full(shape, np.nan, np.float32), shares, chosen, alpha, error, problem.folds)

    def keep(fold: int, candidate: np.ndarray, fitted: FittedTargets) -> None:
        better = fitted.inner_error * (1 + _TIE) < np.nan_to_num(fit.inner_error[fold, fitted.columns], nan=np.inf)
        columns = fitted.columns[better]
        fit.r[fold, columns], fit.shares[:, fold, columns] = (each[..., better] for each in fitted.outcome)
        fit.alpha[fold, columns], fit.inner_error[fold, columns] = fitted.alpha[better], fitted.inner_error[better]
        fit.weights[:, fold, columns] = candidate[:, None]

    with progress_bar("Fitting", len(candidates) * fit.r.size, "target", progress) as bar:
        streamer = Streamer(problem, bar)
        for fold, (train, _) in enumerate(problem.folds):
            variances = in_space.sum(axis=1) if standardize else in_space @ features[train].var(axis=0, dtype=float)
            variances = np.where(variances > 0, variances, 1)
            scaled = candidates * (variances.sum() / variances if weights is None else 1)
            jobs = []
            found: list[list[FittedTargets]] = [[] for _ in scaled]
            for candidate, own in zip(scaled, found, strict=True):
                grid = default_grid(candidate @ variances) if alphas is None else alphas.astype(float)
                sides = functools.partial(_sides, features, np.sqrt(candidate) @ in_space, in_space, method=method)
                jobs.append(functools.partial(streamer.fit, fold, sides, grid, _split_r, own.append))
            streamer.overlap(jobs, features.shape[1])
            for candidate, own in zip(scaled, found, strict=True):  # in order, since the first of equals stays
                for fitted in own:
                    keep(fold, candidate, fitted)
    return fit


def default_shares(spaces: int) -> np.ndarray:
    """[candidate, space]. Beyond two spaces: equal shares, each space leading in turn, and fixed random draws."""
    if spaces == 2:
        shares = np.array([[10.0**odds, 1] for odds in _LOG_ODDS])
    else:
        draws = np.random.RandomState(0).dirichlet([0.5] * spaces, _DRAWS_PER_SPACE * spaces)
        shares = np.vstack([np.ones(spaces), np.eye(spaces) + 1e-3, draws])
    return shares / shares.sum(axis=1, keepdims=True)


def _check_weights(weights: Any, spaces: int) -> np.ndarray:
    array = np.atleast_2d(inputs.numbers(weights, "weights")).astype(float)
    if array.shape[1:] != (spaces,) or not (np.isfinite(array) & (array >= 0)).all() or not array.any(axis=1).all():
        raise InputError(f"weights must be [candidate, space] for {spaces} spaces: none negative, and no row all 0")
    return array


@jax.jit(static_argnames="method")
def _sides(
    features: jax.Array, unit_weights: jax.Array, in_space: jax.Array, split: Split, method: Method
) -> tuple[jax.Array, jax.Array]:
    """The test rows come once for each space, with the other spaces' units at their mean."""
    train, test = (side * unit_weights[None].astype(side.dtype) for side in scale_features(features, split, method))
    return train, jnp.where(in_space[:, None], test[None], 0).reshape(-1, test.shape[1])


def _split_r(predicted: jax.Array, tile: TargetTiles, split: Split) -> tuple[jax.Array, jax.Array]:
    by_space = predicted.reshape(-1, len(split.test), predicted.shape[1])
    r = evaluate_tile(by_space.sum(axis=0), tile, split).r
    centred = jax.vmap(lambda each: centre(each, split.test >= 0)[0])(by_space)
    scale = jnp.linalg.norm(centred.sum(axis=0), axis=0) * jnp.linalg.norm(tile.test, axis=0)
    return r, (centred * tile.test[None]).sum(axis=1) / jnp.where(jnp.isnan(r), jnp.nan, scale)[None]
