"""Cross-validated least squares from word vectors to one electrode at every lag, and the same on its surrogates.

The fit is linear in the response, so its r follows from each fold's products of vectors and responses. What depends on
the vectors alone is factorised once, for all electrodes, lags and surrogates, and no prediction is ever formed.
"""

import dataclasses
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage

from jaxalign.ecog.encoding import surrogates
from jaxalign.encoding.linear import einsum
from jaxalign.errors import InputError
from jaxalign.parallel import CORES

LAGS_MS = np.arange(-2000, 2001, 25)
WINDOW_SECONDS = 0.2
FOLDS = 10
LEAST_WORDS = 100
_SMALLEST_SINGULAR_VALUE = 1e-6  # as a share of the largest; below it lies the rounding of float32 vectors
# On a CPU, an FFT holds a thread of XLA's pool while it waits for the others, so one must stay free.
_FFTS_AT_ONCE = threading.Semaphore(max(CORES - 1, 1))


class Operator(NamedTuple):
    """In coordinates that whiten the vectors, where float32 is safe however ill-conditioned they are."""

    centres: jax.Array  # [fold, row, lag]: places in the grid of samples
    vectors: jax.Array  # [fold, dimension + 1, row]: centred in the fold, then ones; all 0 for padding rows
    means: jax.Array  # [fold, dimension]
    training_means: jax.Array  # [fold, dimension]
    solve: jax.Array  # [fold, dimension, dimension]: from training products to coefficients
    gram: jax.Array  # [fold, dimension, dimension]: of the fold's own centred vectors
    dimensions: jax.Array  # [fold, dimension]: ones, to sum with


@dataclasses.dataclass(frozen=True, eq=False)
class LaggedDesign:
    """Words, and the stretches of a recording that their responses and surrogates come from."""

    operator: Operator
    stretches: Sequence[tuple[int, int]]
    grid: surrogates.Grid  # holds the stretches, joined and padded
    half_window: int

    def spectrum(self, series: np.ndarray) -> jax.Array | None:
        """Of the 200 ms running mean, which commutes with a change of phases. None if the series is constant."""
        joined = np.concatenate([series[start:stop] for start, stop in self.stretches])
        if joined.min() == joined.max():
            return None
        joined = np.pad((joined - joined.mean()) / joined.std(), (0, math.prod(self.grid) - len(joined)), "reflect")
        smoothed = scipy.ndimage.uniform_filter1d(joined, 2 * self.half_window + 1, mode="wrap")
        return jnp.asarray(surrogates.transform(smoothed, self.grid))

    def r(self, spectrum: jax.Array) -> np.ndarray:
        """[lag]."""
        return self.surrogate_r(spectrum, np.zeros(self.batch, np.uint32))[0]

    def surrogate_r(self, spectrum: jax.Array, seeds: np.ndarray) -> np.ndarray:
        """[seed, lag]. The seed 0 stands for the series itself."""
        with _FFTS_AT_ONCE:
            return np.asarray(_surrogate_r(self.operator, spectrum, seeds, self.grid))

    @property
    def batch(self) -> int:
        """The surrogates to compute in one call."""
        values = math.prod(self.grid) + self.operator.centres.size
        return 1 if jax.default_backend() == "cpu" else int(np.clip(2**26 // values, 1, 64))


def make_design(
    vectors: np.ndarray, onsets: np.ndarray, rate: float, stretches: Sequence[tuple[int, int]]
) -> LaggedDesign:
    """Each onset lies in one of the ascending `stretches` of samples, and its windows are slid inside that one."""
    if len(onsets) < LEAST_WORDS:
        raise InputError(f"only {len(onsets)} words have a vector to fit with, and encoding needs {LEAST_WORDS}")
    half = int(WINDOW_SECONDS / 2 * rate + 0.5)
    starts, stops = np.array(stretches).T
    grid = surrogates.choose_grid(int((stops - starts).sum()))
    samples = np.round(onsets * rate).astype(int)
    own = np.searchsorted(starts, samples, side="right")[:, None] - 1
    centres = samples[:, None] + np.trunc(LAGS_MS * rate / 1000).astype(int)
    centres = np.clip(centres, starts[own] + half, stops[own] - 1 - half) + (np.cumsum(stops - starts) - stops)[own]
    return LaggedDesign(_factorise(vectors, surrogates.places(centres, grid)), stretches, grid, half)


def _factorise(vectors: np.ndarray, centres: np.ndarray) -> Operator:
    if not np.ptp(vectors, axis=0).any():
        raise InputError("every word has the same vector")
    white, scales, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    folds = np.array_split(np.arange(len(white)), FOLDS)  # the longer ones first, as in scikit-learn's KFold
    padded_centres = np.zeros((FOLDS, len(folds[0]), centres.shape[1]), np.int32)
    padded = np.zeros((FOLDS, white.shape[1] + 1, len(folds[0])))
    factors = []
    for index, rows in enumerate(folds):
        test, train = white[rows], np.delete(white, rows, axis=0)
        means = test.mean(axis=0), train.mean(axis=0)
        test, train = test - means[0], (train - means[1]) * scales
        padded_centres[index, : len(rows)] = centres[rows]
        padded[index, :, : len(rows)] = np.vstack([test.T, np.ones(len(rows))])
        # Inverting at the vectors' own scale gives the pseudo-inverse's answer where the training rows lack a rank.
        inverse = np.linalg.pinv(train.T @ train, _SMALLEST_SINGULAR_VALUE**2, hermitian=True)
        factors.append((*means, scales[:, None] * inverse * scales, test.T @ test))
    arrays = padded, *zip(*factors, strict=True), np.ones((FOLDS, len(scales)))
    return Operator(jnp.asarray(padded_centres), *(jnp.asarray(np.array(array, np.float32)) for array in arrays))


def _lagged_r(operator: Operator, smoothed: jax.Array) -> jax.Array:
    """[lag]: r between the responses and all folds' held-out predictions, which have mean 0 in each fold."""
    responses = smoothed.at[operator.centres].get(mode="promise_in_bounds", wrap_negative_indices=False)
    moments = einsum("fdr,frl->fdl", operator.vectors, responses)
    products, sums = moments[:, :-1], moments[:, -1:]
    uncentred = products + operator.means[..., None] * sums
    training = sum(uncentred[:, None]) - uncentred - operator.training_means[..., None] * (sum(sums[:, None]) - sums)
    coefficients = einsum("fde,fel->fdl", operator.solve, training)
    covariance = _total(operator.dimensions, coefficients * products)
    predicted = _total(operator.dimensions, coefficients * einsum("fde,fel->fdl", operator.gram, coefficients))
    real = operator.vectors[:, -1]
    observed = _total(real, jnp.square(responses - sum(sums[:, None]) / real.sum()))
    return jnp.where((predicted > 0) & (observed > 0), covariance * jax.lax.rsqrt(predicted * observed), jnp.nan)


def _total(weights: jax.Array, terms: jax.Array) -> jax.Array:
    """Over all axes but the last. As a product, XLA runs it several times faster than as a sum."""
    return einsum("r,rl->l", weights.ravel(), terms.reshape(weights.size, -1))


@jax.jit(static_argnums=3)
def _surrogate_r(operator: Operator, spectrum: jax.Array, seeds: jax.Array, grid: surrogates.Grid) -> jax.Array:
    def one(seed: jax.Array) -> jax.Array:
        return _lagged_r(operator, surrogates.surrogate(spectrum, seed, grid))

    # One surrogate fills a CPU's cache.
    return jax.lax.map(one, seeds) if jax.default_backend() == "cpu" else jax.vmap(one)(seeds)
