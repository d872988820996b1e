"""The one decomposition of a fold's features that serves every penalty and every target."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxalign.encoding.linear import centre, eigh, einsum, spread, svd
from jaxalign.encoding.method import Method
from jaxalign.encoding.splits import Split

# Least squares drops directions below this share of the largest singular value, as scikit-learn 1.9 does.
# Float32 features hold only rounding there.
RANK_CUTOFF = 1e-6
_HARDEST_SHRINKAGE = 1e9


class Spectrum(NamedTuple):
    """With centred responses Y and a penalty a, predictions are test @ diag(1 / (values + a)) @ train.T @ Y."""

    values: jax.Array  # [direction], eigenvalues of the Gram matrix
    train: jax.Array  # [train, direction]: eigenvectors in the dual form, principal components in the primal
    test: jax.Array  # [test, direction]


def is_dual(train_rows: int, units: int) -> bool:
    return units >= train_rows


def fold_spectrum(features: jax.Array, split: Split, method: Method) -> Spectrum:
    return decompose(*scale_features(features, split, method), split, method)


def scale_features(features: jax.Array, split: Split, method: Method) -> tuple[jax.Array, jax.Array]:
    """The training and test rows of [row, unit], centred and perhaps scaled on the training rows."""
    if method.float64:
        features = features.astype(jnp.float64)
    valid = split.train >= 0
    train, mean = centre(features[split.train], valid)
    test = jnp.where(split.test[:, None] >= 0, features[split.test] - mean[None], 0)
    if not method.standardize:
        return train, test
    scale = spread(train, valid)[None]
    return train / scale, test / scale


def decompose(train: jax.Array, test: jax.Array, split: Split, method: Method) -> Spectrum:
    """Through the smaller Gram matrix. That squares the condition number, so float32 least squares takes an SVD."""
    if method.penalty == "none" and train.dtype != jnp.float64:
        left, singular, right = svd(train)
        return Spectrum(jnp.square(singular), left * singular[None], einsum("mu,ku->mk", test, right))
    if not is_dual(*train.shape):
        values, vectors = eigh(einsum("nu,nv->uv", train, train))
        return Spectrum(jnp.maximum(values, 0), einsum("nu,uk->nk", train, vectors), einsum("mu,uk->mk", test, vectors))
    return decompose_kernel(einsum("nu,mu->nm", train, train), einsum("mu,nu->mn", test, train), split.train >= 0)


def decompose_kernel(kernel: jax.Array, crossed: jax.Array, valid: jax.Array) -> Spectrum:
    """From the centred rows' inner products: [train, train] and [test, train]."""
    # The intercept and the padding are null directions. At zero they would mix with small real ones, and a small
    # penalty would magnify the rounding; so they are lifted to a typical eigenvalue, then projected away.
    count = jnp.maximum(valid.sum(), 1).astype(kernel.dtype)
    null_space = jnp.outer(valid, valid) / count + jnp.diag(~valid)
    values, vectors = eigh(kernel + jnp.trace(kernel) / count * null_space)
    vectors, _ = centre(vectors, valid)
    return Spectrum(jnp.maximum(values, 0), vectors, einsum("mn,nk->mk", crossed, vectors))


def direction_weights(values: jax.Array, alphas: jax.Array, method: Method) -> jax.Array:
    """[alpha, direction]: 1 / (values + a), or what stands for it in the minimum-norm least-squares solution."""
    if method.penalty == "none":
        kept = values > RANK_CUTOFF**2 * values.max()
        return jnp.tile(jnp.where(kept, 1 / jnp.where(kept, values, 1), 0), (len(alphas), 1))
    # Beyond this a penalty only scales predictions that are already negligible, until their squares underflow.
    largest = _HARDEST_SHRINKAGE * jnp.where(values.max() > 0, values.max(), 1)
    return 1 / (values[None] + jnp.minimum(alphas.astype(values.dtype), largest)[:, None])


def predict(spectrum: Spectrum, weights: jax.Array, responses: jax.Array) -> jax.Array:
    """[test, target], in the type of the [train, target] responses. `weights` is [direction] or [target, direction]."""
    test, train, weights = (array.astype(responses.dtype) for array in (spectrum.test, spectrum.train, weights))
    return einsum("mk,tk->mt", test, jnp.atleast_2d(weights) * einsum("nt,nk->tk", responses, train))


def prediction_map(spectrum: Spectrum, weights: jax.Array, dtype: DTypeLike) -> jax.Array:
    """[test, train]: from training responses to predictions, for [direction] weights."""
    return einsum("mk,nk->mn", (spectrum.test * weights[None]).astype(dtype), spectrum.train.astype(dtype))


def predictor(spectrum: Spectrum, weights: jax.Array, tiles: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """`predict` for each of the [tile, train, target] tiles. Many targets with one penalty go through its map."""
    (test_rows, directions), train_rows, targets = spectrum.test.shape, tiles.shape[1], len(tiles) * tiles.shape[2]
    cost_through_map = test_rows * train_rows * (directions + targets)
    if weights.ndim == 1 and cost_through_map < directions * (train_rows + test_rows) * targets:
        return functools.partial(einsum, "mn,nt->mt", prediction_map(spectrum, weights, tiles.dtype))
    return functools.partial(predict, spectrum, weights)
