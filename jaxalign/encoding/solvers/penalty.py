"""The candidate ridge penalties, and the choice among them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import centre

# Multiples of the features' summed variance. The best penalty is that sum times the ratio of noise to signal,
# however many rows there are.
RELATIVE_ALPHAS = tuple(10 ** (exponent / 2) for exponent in range(-4, 9))


def default_grid(summed_variance: Any) -> Any:
    """[alpha], for a number on the host or a traced one."""
    return summed_variance * np.array(RELATIVE_ALPHAS)


def default_grids(features: jax.Array, trains: jax.Array, standardize: bool) -> jax.Array:
    """[layer, fold, alpha], for [layer, row, unit] features and [fold, train] indices."""
    if standardize:
        return jnp.tile(default_grid(features.shape[2]), (len(features), len(trains), 1))

    def for_fold(layer: jax.Array, train: jax.Array) -> jax.Array:
        valid = train >= 0
        variance = jnp.square(centre(layer[train], valid)[0]).sum() / jnp.maximum(valid.sum(), 1)
        return default_grid(jnp.where(variance > 0, variance, 1))

    return jax.lax.map(lambda layer: jax.lax.map(lambda train: for_fold(layer, train), trains), features)


def least(errors: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The index and value of the least error along the first axis: the first of equals, and never a failed one."""
    choice = jnp.argmin(jnp.where(jnp.isnan(errors), jnp.inf, errors), axis=0)
    return choice, jnp.take_along_axis(errors, choice[None], axis=0)[0]
