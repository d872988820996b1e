"""Dropout whose masks are a hash of where each value is.

A mask then depends on its line's seed and not on the device or micro-batch that holds the line. It also costs five
integer operations a value, where JAX's generator costs about a hundred.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True)
class Dropout:
    rate: float
    seeds: jax.Array  # [batch], uint32

    def at(self, site: int) -> "Dropout":
        """Independent masks for another place in the network."""
        return Dropout(self.rate, _derive(self.seeds, jnp.uint32(site)))

    def row_keys(self, *shape: int) -> jax.Array:
        """[batch, *shape]: a key for each row of values."""
        rows = jnp.arange(np.prod(shape), dtype=jnp.uint32)
        return _derive(self.seeds[:, None], rows[None]).reshape(-1, *shape)

    def __call__(self, states: jax.Array) -> jax.Array:
        return drop(states, self.row_keys(*states.shape[1:-1]), self.rate)


def drop(values: jax.Array, row_keys: jax.Array, rate: float) -> jax.Array:
    """Zeroes a share `rate` of `values` and scales up the rest. `row_keys` has their shape without the last axis."""
    column_keys = np.random.default_rng(0).integers(2**32, size=values.shape[-1], dtype=np.uint32)
    hashes = _scramble(row_keys[..., None] ^ jnp.expand_dims(column_keys, range(row_keys.ndim)))
    return jnp.where(hashes >= np.uint32(rate * 2**32), values * (1 / (1 - rate)), 0)


def _scramble(bits: jax.Array) -> jax.Array:
    # The multipliers of MurmurHash3's finaliser. The high bits, which `drop` compares, depend on all the input's.
    bits *= np.uint32(0x85EBCA6B)
    return (bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35)


def _derive(seeds: jax.Array, indices: jax.Array) -> jax.Array:
    bits = seeds + (indices + np.uint32(1)) * np.uint32(0x9E3779B9)
    bits = _scramble(bits ^ (bits >> np.uint32(16)))
    return bits ^ (bits >> np.uint32(16))
