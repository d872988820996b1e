"""A ridge regression fitted to all rows, for predicting new ones."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from jaxalign.encoding import inputs
from jaxalign.encoding.linear import Array, centre, namespace, spread
from jaxalign.encoding.method import Method, default_float64
from jaxalign.encoding.solvers.batched import suits_host, tiled_cohorts
from jaxalign.encoding.solvers.fold_fit import fit_spectrum
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import FittedTargets
from jaxalign.encoding.solvers.spectrum import decompose, scale_features
from jaxalign.encoding.solvers.streamed import Streamer
from jaxalign.encoding.solvers.target_tiles import TargetTiles, prepare_targets, without_padding
from jaxalign.encoding.splits import Split, as_slice
from jaxalign.errors import InputError
from jaxalign.progress import Progress, progress_bar

_MOST_HOST_VALUES = 2**24  # of responses or weights, which are copied several times there


@dataclasses.dataclass(frozen=True)
class Weights:
    """What `fit_ridge` returns, in the data's own units. A target that could not be fitted has NaN."""

    weights: np.ndarray  # [unit, target]
    intercept: np.ndarray  # [target]
    alpha: np.ndarray  # [target]

    def predict(self, features: Any) -> np.ndarray:
        """[row, target], for [row, unit] features."""
        array = inputs.check_features(features)
        if (len(array), array.shape[2]) != (1, len(self.weights)):
            raise InputError(f"features must be [row, unit] with {len(self.weights)} units, not {np.shape(features)}")
        # Taking out a row's worth keeps the digits of features that lie far from 0.
        origin = array[0, 0].astype(float)
        at_origin = self.intercept + np.einsum("u,ut->t", origin, self.weights)
        return (array[0] - origin).astype(np.float32) @ self.weights + at_origin


def fit_ridge(
    features: Any,
    responses: Any,
    groups: Any = None,
    *,
    alphas: Any = None,
    per_target: bool = False,
    equal_groups: bool = False,
    standardize: bool = True,
    float64: bool | None = None,
    progress: Progress = True,
) -> Weights:
    """The regression of `ridge_scores`, for [row, unit] features, with every row as a training row.

    Args:
        features: [row, unit], of one layer.
        responses: [row, target], with NaN for missing.
        groups: [row] labels, of which one at a time is left out to choose the penalty. By default, single rows.

    The other arguments are as for `ridge_scores`.

    Returns:
        `Weights`, which can predict the responses to new rows.

    Example:
        >>> import numpy as np
        >>> from jaxalign import fit_ridge
        >>> known, new = np.random.default_rng(0).normal(size=(2, 60, 5))
        >>> fitted = fit_ridge(known, 2 * known[:, :3])
        >>> round(float(fitted.weights[0, 0]), 1), fitted.predict(new).shape
        (2.0, (60, 3))
    """
    layers = inputs.check_features(features)
    if len(layers) > 1:
        raise InputError(f"features must be one layer's [row, unit], not {layers.shape}")
    rows, units = layers[0].shape
    float64 = default_float64(alphas is not None) if float64 is None else float64
    method = Method("per_target" if per_target else "shared", standardize, float64, equal_groups=equal_groups)
    problem = Problem.checked(rows, responses, [(np.arange(rows), [0])], groups, alphas, method)
    layer, targets = layers[0], problem.responses.shape[1]
    fit = Weights(np.full((units, targets), np.nan, np.float32), *np.full((2, targets), np.nan))

    def keep(fitted: FittedTargets) -> None:
        weights, mean = fitted.outcome
        centroid = layer[fitted.split.train[fitted.split.train >= 0]].mean(axis=0, dtype=float)
        columns = as_slice(fitted.columns)
        fit.weights[:, columns], fit.alpha[columns] = weights, fitted.alpha
        fit.intercept[columns] = fitted.offsets.astype(float) + mean - np.einsum("u,ut->t", centroid, weights)

    with progress_bar("Fitting", targets, "target", progress) as bar:
        shifted = inputs.for_precision(layer, float64)
        penalties = problem.penalties(shifted[None])[0, 0]
        if _is_small(problem, layers.shape):
            keep(_fit_on_host(problem, shifted, penalties))
        else:
            Streamer(problem, bar).fit(
                0, functools.partial(_compiled_sides, shifted, method=method), penalties, _restore, keep
            )
    return fit


def _is_small(problem: Problem, shape: tuple[int, ...]) -> bool:
    plain = isinstance(problem.responses, np.ndarray) and not (problem.method.equal_groups or problem.gaps.missing())
    return plain and max(shape) * problem.responses.shape[1] <= _MOST_HOST_VALUES and suits_host(problem, shape)


@np.errstate(all="ignore")
def _fit_on_host(problem: Problem, features: np.ndarray, alphas: np.ndarray) -> FittedTargets:
    ((columns, splits),), (tiled,), offsets = tiled_cohorts(problem, on_host=True)
    split, method = splits.take(0), problem.method
    spectrum = decompose(*_sides(features, split, method), split, method)
    targets = prepare_targets(tiled, split, method.standardize, with_summary=method.penalty == "shared")
    fit = fit_spectrum(spectrum, split, targets, alphas, np.zeros_like(alphas), method, _restore)
    outcome, alpha = without_padding((fit.outcome, np.atleast_1d(fit.alpha)), len(columns))
    return FittedTargets(columns, split, offsets, outcome, alpha, fit.error)


def _sides(features: Array, split: Split, method: Method) -> tuple[Array, Array]:
    """A unit's weight is the prediction for a row that lies 1 above the mean in that unit alone."""
    xp = namespace(features)
    train, valid = scale_features(features, split, method)[0], split.train >= 0
    scale = spread(centre(features[split.train], valid)[0], valid) if method.standardize else xp.ones(train.shape[1])
    return train, xp.diag(1 / scale).astype(train.dtype)


_compiled_sides = jax.jit(_sides, static_argnames="method")


def _restore(predicted: Array, tile: TargetTiles, _: Split) -> tuple[Array, Array]:
    return predicted * tile.scale[None], tile.mean
