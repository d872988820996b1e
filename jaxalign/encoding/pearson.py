"""Pearson's r between predictions and responses."""

import jax
import jax.numpy as jnp

from jaxalign.encoding.linear import centre

# Equal rows can give predictions that differ in their last bits. Variation below this share of their size is that.
_ROUNDING = 2e-6


def correlation(predicted: jax.Array, observed: jax.Array, rows: jax.Array | None = None) -> jax.Array:
    """r for each target of two [row, target] arrays, over the `rows` that are true. NaN if either is constant.

    Example:
        >>> import numpy as np
        >>> from jaxalign import encoding
        >>> rising = np.arange(4.0)[:, None]
        >>> round(float(encoding.correlation(rising, -rising)[0]), 3)
        -1.0
    """
    valid = jnp.ones(len(observed), bool) if rows is None else jnp.asarray(rows, bool)
    return centred_correlation(*centre(jnp.asarray(predicted), valid), centre(jnp.asarray(observed), valid)[0], valid)


def centred_correlation(
    predicted: jax.Array, predicted_mean: jax.Array, observed: jax.Array, valid: jax.Array
) -> jax.Array:
    """The same, for arrays that `centre` has prepared."""
    predicted_norm, observed_norm = (jnp.sqrt(jnp.square(array).sum(axis=0)) for array in (predicted, observed))
    rounding = _ROUNDING * jnp.abs(predicted_mean) * jnp.sqrt(valid.sum(axis=0).astype(predicted.dtype))
    r = (predicted * observed).sum(axis=0) / predicted_norm / observed_norm
    return jnp.where((predicted_norm > rounding) & (observed_norm > 0), jnp.clip(r, -1, 1), jnp.nan)
