"""The one decomposition of a fold's features that serves every penalty and every target."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxalign.encoding.linear import centre, eigh, einsum, spread, svd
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


def scale_features(features: jax.Array, split: Split, standardize: bool) -> tuple[jax.Array, jax.Array]:
    """The training and test rows of [row, unit], centred and perhaps scaled on the training rows."""
    valid = split.train >= 0
    train, mean = centre(features[split.train], valid)
    test = jnp.where(split.test[:, None] >= 0, features[split.test] - mean[None], 0)
    if not standardize:
        return train, test
    scale = spread(train, valid)[None]
    return train / scale, test / scale


def decompose(train: jax.Array, test: jax.Array, valid: jax.Array) -> Spectrum:
    """Through the smaller of the two Gram matrices. This squares the condition number."""
    if not is_dual(*train.shape):
        values, vectors = eigh(einsum("nu,nv->uv", train, train))
        return Spectrum(jnp.maximum(values, 0), einsum("nu,uk->nk", train, vectors), einsum("mu,uk->mk", test, vectors))
    return decompose_kernel(einsum("nu,mu->nm", train, train), einsum("mu,nu->mn", test, train), valid)


def decompose_kernel(kernel: jax.Array, crossed: jax.Array, valid: jax.Array) -> Spectrum:
    """From the centred rows' inner products: [train, train] and [test, train]."""
    # The intercept and the padding are null directions. At zero they would mix with small real ones, and a small
    # penalty would magnify the rounding; so they are lifted to a typical eigenvalue, then projected away.
    count = jnp.maximum(valid.sum(), 1).astype(kernel.dtype)
    null_space = jnp.outer(valid, valid) / count + jnp.diag(~valid)
    values, vectors = eigh(kernel + jnp.trace(kernel) / count * null_space)
    vectors, _ = centre(vectors, valid)
    return Spectrum(jnp.maximum(values, 0), vectors, einsum("mn,nk->mk", crossed, vectors))


def decompose_directly(train: jax.Array, test: jax.Array) -> Spectrum:
    """Through the SVD: slower, but accurate enough for least squares in float32."""
    left, singular, right = svd(train)
    return Spectrum(jnp.square(singular), left * singular[None], einsum("mu,ku->mk", test, right))


def ridge_weights(values: jax.Array, alphas: jax.Array) -> jax.Array:
    """[alpha, direction]: 1 / (values + a)."""
    # Beyond this a penalty only scales predictions that are already negligible, until their squares underflow.
    largest = _HARDEST_SHRINKAGE * jnp.where(values.max() > 0, values.max(), 1)
    return 1 / (values[None] + jnp.minimum(alphas.astype(values.dtype), largest)[:, None])


def least_squares_weights(values: jax.Array) -> jax.Array:
    """What stands for 1 / (values + a) in the minimum-norm solution."""
    kept = values > RANK_CUTOFF**2 * values.max()
    return jnp.where(kept, 1 / jnp.where(kept, values, 1), 0)
