"""The candidate ridge penalties, and the choice among them."""

from typing import Any

import numpy as np

from jaxalign.encoding.linear import Array, centre, loop, namespace

# Multiples of the features' summed variance. The best penalty is that sum times the ratio of noise to signal,
# however many rows there are.
RELATIVE_ALPHAS = tuple(10 ** (exponent / 2) for exponent in range(-4, 9))


def default_grid(summed_variance: Any) -> Any:
    """[alpha], for a number on the host or a traced one."""
    return summed_variance * np.array(RELATIVE_ALPHAS)


def default_grids(features: Array, trains: Array, standardize: bool) -> Array:
    """[layer, fold, alpha], for [layer, row, unit] features and [fold, train] indices."""
    xp = namespace(features, trains)
    if standardize:
        return xp.tile(default_grid(features.shape[2]), (len(features), len(trains), 1))

    def for_fold(layer: Array, train: Array) -> Array:
        valid = train >= 0
        variance = xp.square(centre(layer[train], valid)[0]).sum() / xp.maximum(valid.sum(), 1)
        return default_grid(xp.where(variance > 0, variance, 1))

    return loop(lambda layer: loop(lambda train: for_fold(layer, train), trains), features)


def least(errors: Array) -> tuple[Array, Array]:
    """The index and value of the least error along the first axis: the first of equals, and never a failed one."""
    xp = namespace(errors)
    choice = xp.argmin(xp.where(xp.isnan(errors), xp.inf, errors), axis=0)
    return choice, xp.take_along_axis(errors, choice[None], axis=0)[0]
