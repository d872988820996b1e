"""Pearson's r between predictions and responses."""

import jax
import jax.numpy as jnp

from jaxalign.encoding.linear import Array, centre, column_dots, namespace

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


def centred_correlation(predicted: Array, predicted_mean: Array, observed: Array, valid: Array) -> Array:
    """The same, for arrays that `centre` has prepared."""
    xp = namespace(predicted, observed)
    predicted_norm, observed_norm = (xp.sqrt(column_dots(array, array)) for array in (predicted, observed))
    rounding = _ROUNDING * xp.abs(predicted_mean) * xp.sqrt(valid.sum(axis=0).astype(predicted.dtype))
    r = column_dots(predicted, observed) / predicted_norm / observed_norm
    return xp.where((predicted_norm > rounding) & (observed_norm > 0), xp.clip(r, -1, 1), xp.nan)
