"""Phase-randomised copies of a long series.

A series of n1 * n2 samples, with coprime n1 and n2, is laid out with sample t at [t mod n1, t mod n2]. That array's
two-dimensional transform holds exactly the series' own Fourier coefficients (Good and Thomas), and its short
transforms stay in a CPU's cache, where one long transform does not.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft

from jaxalign.models.dropout import Dropout

_PHASE_BITS = 12

Grid = tuple[int, int]


def choose_grid(samples: int) -> Grid:
    """For at least that many samples, and at most a few percent more."""
    length = scipy.fft.next_fast_len(samples, real=True)
    power_of_two = length & -length
    return min(power_of_two, length // power_of_two), max(power_of_two, length // power_of_two)


def places(samples: np.ndarray, grid: Grid) -> np.ndarray:
    """Where samples lie in the flattened grid."""
    return samples % grid[0] * grid[1] + samples % grid[1]


def transform(series: np.ndarray, grid: Grid) -> np.ndarray:
    return scipy.fft.rfft2(series[_samples_in(grid)]).astype(np.complex64)


@functools.lru_cache(maxsize=8)
def _samples_in(grid: Grid) -> np.ndarray:
    return np.argsort(places(np.arange(grid[0] * grid[1]), grid)).reshape(grid)


def surrogate(spectrum: jax.Array, seed: jax.Array, grid: Grid) -> jax.Array:
    """The flattened grid of a series with every phase turned at random but DC's and Nyquist's. Seed 0 turns none.

    The angles are hashed and looked up in a table, as drawing them and taking sines would cost more than the transform.
    """
    rows, columns = spectrum.shape
    hashes = Dropout(0, seed[None]).row_keys(rows, columns)[0]
    # These columns hold both a frequency and its negative, which must turn in opposite directions.
    for column in {0} if grid[1] % 2 else {0, columns - 1}:
        hashes = hashes.at[:, column].set(hashes[:, column] - hashes[-np.arange(rows), column])
    steps = jnp.where(seed == 0, 0, hashes % 2**_PHASE_BITS)
    table = jnp.asarray(np.exp(2j * np.pi * np.arange(2**_PHASE_BITS) / 2**_PHASE_BITS), np.complex64)
    return jnp.fft.irfft2(spectrum * table.at[steps].get(mode="promise_in_bounds"), grid).ravel()
