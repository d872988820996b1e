"""The word decoder of Goldstein et al. (2022), with the numerical conventions of the Keras that they used.

Activations are lists of [row, channel] matrices, in place of one array with a time axis. On a CPU, slicing and summing
over such an axis took twice as long as all the products.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxalign.encoding.linear import einsum
from jaxalign.models.dropout import Dropout, drop

BINS = 10
FILTERS = 160
DROPOUT = 0.21
PENALTIES = {"first": 0.003, "second": 0.003, "local": 0.003, "dense": 0.0005}
_EPSILON = 1e-3
_MOMENTUM = 0.99

Variables = dict[str, Any]  # "params" and "batch_stats"


class BatchNorm(nn.Module):
    """Over all rows of several matrices. Its sums are written as products, which XLA runs many times faster."""

    @nn.compact
    def __call__(self, states: list[jax.Array], real: jax.Array | None) -> list[jax.Array]:
        scale = self.param("scale", nn.initializers.ones, (FILTERS,))
        offset = self.param("bias", nn.initializers.zeros, (FILTERS,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, FILTERS)
        running_variance = self.variable("batch_stats", "var", jnp.ones, FILTERS)
        if real is None:
            gain = scale * jax.lax.rsqrt(running_variance.value + _EPSILON)
            return [(each - running_mean.value[None]) * gain[None] + offset[None] for each in states]

        weights = jnp.tile(real, len(states[0]) // len(real))
        shares = weights / (len(states) * jnp.maximum(weights.sum(), 1))
        mean = einsum("r,rc->c", shares, sum(states))
        variance = einsum("r,rc->c", shares, sum(jnp.square(each - mean[None]) for each in states))
        running_mean.value = _MOMENTUM * running_mean.value + (1 - _MOMENTUM) * mean
        running_variance.value = _MOMENTUM * running_variance.value + (1 - _MOMENTUM) * variance
        gain = scale * jax.lax.rsqrt(variance + _EPSILON)
        # An outer product broadcasts, and its gradient is again a product.
        gains, offsets = (einsum("r,c->rc", weights, each) for each in (gain, offset - mean * gain))
        return [each * gains + offsets for each in states]


class WordDecoder(nn.Module):
    """From [row, 10 time bins, electrode] to a word vector, [row, dimension]. A Flax module.

    Args:
        dimensions: of a word vector.

    >>> import jax, jax.numpy as jnp
    >>> from jaxalign import ecog
    >>> predicted, _ = jax.eval_shape(ecog.WordDecoder().init_with_output, jax.random.key(0), jnp.zeros((4, 10, 16)))
    >>> predicted.shape
    (4, 50)
    """

    dimensions: int = 50

    @nn.compact
    def __call__(self, signal: jax.Array, real: jax.Array | None = None, seeds: jax.Array | None = None) -> jax.Array:
        """In training, `real` is 1 for each row but padding, and `seeds`, uint32 [row], fix the dropout masks."""
        glorot = nn.initializers.glorot_normal()
        first = self.param("first", glorot, (3, signal.shape[2], FILTERS))
        second = self.param("second", glorot, (2, FILTERS, FILTERS))
        local = self.param("local", glorot, (2, 2 * FILTERS, FILTERS))
        local_bias = self.param("local_bias", nn.initializers.zeros, (2, FILTERS))
        dense = self.param("dense", nn.initializers.glorot_uniform(), (FILTERS, self.dimensions))
        dense_bias = self.param("dense_bias", nn.initializers.zeros, (self.dimensions,))

        states = [nn.relu(each) for each in _even_and_odd_outputs(signal, first)]
        pooled = _larger(*_dropout(BatchNorm(name="first_norm")(states, real), seeds, site=0))
        # Without the barrier, XLA computes the pool and its dropout again for each slice.
        states = jnp.split(jax.lax.optimization_barrier(pooled), 4)
        states = [nn.relu(_product(pair, second.reshape(-1, FILTERS))) for pair in _neighbours(states)]
        states = _dropout(BatchNorm(name="second_norm")(states, real), seeds, site=1)
        states = [_product(pair, local[time]) + local_bias[time][None] for time, pair in enumerate(_neighbours(states))]
        pooled = _larger(*map(nn.relu, BatchNorm(name="local_norm")(states, real)))
        output = jnp.tanh(_product(pooled, dense) + dense_bias[None])
        return nn.LayerNorm(epsilon=_EPSILON, use_fast_variance=False, name="output_norm")(output)


def loss(params: dict[str, Any], predicted: jax.Array, vectors: jax.Array, real: jax.Array) -> jax.Array:
    """The mean squared error over the `real` rows, plus the L2 penalties."""
    error = (real * jnp.square(predicted - vectors).mean(axis=1)).sum() / jnp.maximum(real.sum(), 1)
    return error + sum(weight * jnp.square(params[name]).sum() for name, weight in PENALTIES.items())


def _even_and_odd_outputs(signal: jax.Array, kernel: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A convolution of width 3 at times 0, 2, 4, 6 and at 1, 3, 5, 7, each [time and row, channel].

    Winograd's F(2, 3) gets a pair of outputs from four products in place of six, and the pool wants just these pairs.
    """
    a, b, c, d = (signal.swapaxes(0, 1)[tap : tap + 7 : 2].reshape(-1, signal.shape[2]) for tap in range(4))
    left, middle, right = kernel
    shared, opposed = _product(b + c, (left + middle + right) / 2), _product(c - b, (left - middle + right) / 2)
    return _product(a - c, left) + shared + opposed, shared - opposed - _product(b - d, right)


def _dropout(states: list[jax.Array], seeds: jax.Array | None, site: int) -> list[jax.Array]:
    if seeds is None:
        return states
    times = len(states) * len(states[0]) // len(seeds)
    keys = Dropout(DROPOUT, seeds).at(site).row_keys(times).T.reshape(len(states), -1)
    return [drop(each, row_keys, DROPOUT) for each, row_keys in zip(states, keys, strict=True)]


def _neighbours(states: list[jax.Array]) -> list[jax.Array]:
    return [jnp.concatenate(states[time : time + 2], axis=1) for time in range(len(states) - 1)]


def _product(states: jax.Array, kernel: jax.Array) -> jax.Array:
    return einsum("rc,cf->rf", states, kernel)


def _larger(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.where(left >= right, left, right)
