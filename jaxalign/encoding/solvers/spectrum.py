"""The one decomposition of a fold's features that serves every penalty and every target."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax.typing import DTypeLike

from jaxalign.encoding.linear import Array, centre, eigh, masked, namespace, product, spread, svd
from jaxalign.encoding.method import Method
from jaxalign.encoding.splits import Split

# Least squares drops directions below this share of the largest singular value, as scikit-learn 1.9 does.
# Float32 features hold only rounding there.
RANK_CUTOFF = 1e-6
_HARDEST_SHRINKAGE = 1e9
MOST_HOST_DIRECTIONS = 512  # NumPy decomposes in float64, which takes twice as long


class Spectrum(NamedTuple):
    """With centred responses Y and a penalty a, predictions are test @ diag(1 / (values + a)) @ train.T @ Y."""

    values: Array  # [direction], eigenvalues of the Gram matrix
    train: Array  # [train, direction]: eigenvectors in the dual form, principal components in the primal
    test: Array  # [test, direction]


def is_dual(train_rows: int, units: int) -> bool:
    return units >= train_rows


def fold_spectrum(features: Array, split: Split, method: Method) -> Spectrum:
    return decompose(*scale_features(features, split, method), split, method)


def scale_features(features: Array, split: Split, method: Method) -> tuple[Array, Array]:
    """The training and test rows of [row, unit], centred and perhaps scaled on the training rows."""
    if method.float64:
        features = features.astype(np.float64)
    valid = split.train >= 0
    train, mean = centre(features[split.train], valid)
    test = masked(features[split.test] - mean[None], split.test >= 0)
    if not method.standardize:
        return train, test
    scale = spread(train, valid)[None]
    return train / scale, test / scale


def decompose(train: Array, test: Array, split: Split, method: Method) -> Spectrum:
    """Through the smaller Gram matrix. That squares the condition number, so float32 least squares takes an SVD."""
    xp = namespace(train)
    if method.penalty == "none" and train.dtype != np.float64:
        left, singular, right = svd(train)
        return Spectrum(xp.square(singular), left * singular[None], product(test, right.T))
    if not is_dual(*train.shape):
        values, vectors = eigh(product(train.T, train))
        return Spectrum(xp.maximum(values, 0), product(train, vectors), product(test, vectors))
    return decompose_kernel(product(train, train.T), product(test, train.T), split.train >= 0)


def decompose_kernel(kernel: Array, crossed: Array, valid: Array) -> Spectrum:
    """From the centred rows' inner products: [train, train] and [test, train]."""
    xp = namespace(kernel)
    # The intercept and the padding are null directions. At zero they would mix with small real ones, and a small
    # penalty would magnify the rounding; so they are lifted to a typical eigenvalue, then projected away.
    count = xp.maximum(valid.sum(), 1).astype(kernel.dtype)
    null_space = xp.outer(valid, valid) / count + xp.diag(~valid)
    values, vectors = eigh(kernel + xp.trace(kernel) / count * null_space)
    vectors, _ = centre(vectors, valid)
    return Spectrum(xp.maximum(values, 0), vectors, product(crossed, vectors))


def direction_weights(values: Array, alphas: Array, method: Method) -> Array:
    """[alpha, direction]: 1 / (values + a), or what stands for it in the minimum-norm least-squares solution."""
    xp = namespace(values, alphas)
    if method.penalty == "none":
        kept = values > RANK_CUTOFF**2 * values.max()
        return xp.tile(xp.where(kept, 1 / xp.where(kept, values, 1), 0), (len(alphas), 1))
    return 1 / (values[None] + capped(alphas, values)[:, None])


def capped(alphas: Array, values: Array) -> Array:
    """Beyond its cap a penalty only scales predictions that are already negligible, until their squares underflow."""
    xp = namespace(values, alphas)
    return xp.minimum(alphas.astype(values.dtype), _HARDEST_SHRINKAGE * xp.where(values.max() > 0, values.max(), 1))


def predict(spectrum: Spectrum, weights: Array, responses: Array) -> Array:
    """[test, target], in the type of the [train, target] responses. `weights` is [direction] or [target, direction]."""
    test, train, weights = (array.astype(responses.dtype) for array in (spectrum.test, spectrum.train, weights))
    return product(test, (weights.reshape(-1, train.shape[1]) * product(responses.T, train)).T)


def prediction_map(spectrum: Spectrum, weights: Array, dtype: DTypeLike) -> Array:
    """[test, train]: from training responses to predictions, for [direction] weights."""
    return product((spectrum.test * weights[None]).astype(dtype), spectrum.train.astype(dtype).T)


def predictor(spectrum: Spectrum, weights: Array, tiles: Array) -> Callable[[Array], Array]:
    """`predict` for each of the [tile, train, target] tiles. Many targets with one penalty go through its map."""
    (test_rows, directions), train_rows, targets = spectrum.test.shape, tiles.shape[1], len(tiles) * tiles.shape[2]
    cost_through_map = test_rows * train_rows * (directions + targets)
    if weights.ndim == 1 and cost_through_map < directions * (train_rows + test_rows) * targets:
        return functools.partial(product, prediction_map(spectrum, weights, tiles.dtype))
    return functools.partial(predict, spectrum, weights)
