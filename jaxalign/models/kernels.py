"""The attention kernels, and the check that cuDNN's fused one must pass on this hardware before it trains anything."""

import functools
import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.errors import InputError, first_line
from jaxalign.models.architecture import Architecture
from jaxalign.models.attention import attend
from jaxalign.models.dropout import Dropout

# Rounding to bfloat16 gives a relative error under 1%. A wrong mask or tile gives tens of percent.
_TOLERANCE = 0.03


def attend_with(
    kernel: str,
    queries: jax.Array,
    keys: jax.Array,
    values: jax.Array,
    segments: jax.Array | None,
    causal: bool,
    dropout: Dropout | None,
    window: int = 0,
) -> jax.Array:
    """`attend`, by "plain" XLA or by "cudnn", which takes one whole text a line and no dropout."""
    if kernel == "plain" or segments is not None or window:
        return attend(queries, keys, values, segments, causal=causal, dropout=dropout, window=window)
    if dropout:
        raise ValueError("its dropout cannot be resumed")
    return jax.nn.dot_product_attention(queries, keys, values, scale=1.0, is_causal=causal, implementation="cudnn")


@functools.cache
def choose_kernel(wanted: str, architecture: Architecture, dtype: Any, rate: float) -> str:
    """The fastest kernel that agrees with plain attention here. If `wanted` names one, that one or an error."""
    suits_cudnn = jax.default_backend() == "gpu" and dtype == jnp.bfloat16 and not rate
    if wanted == "plain" or (wanted == "auto" and not suits_cudnn):
        return "plain"
    try:
        if (error := _cudnn_error(architecture, dtype, rate)) < _TOLERANCE:
            return "cudnn"
        fault = f"it differs from plain attention by {error:.1%}"
    except Exception as failure:  # compilers and drivers raise many types
        fault = first_line(failure)
    if wanted != "auto":
        raise InputError(f"cannot use cudnn attention: {fault}")
    logging.getLogger(__name__).warning("Not using cudnn attention, so training will be slower: %s", fault)
    return "plain"


def _cudnn_error(architecture: Architecture, dtype: Any, rate: float) -> float:
    """The worst relative error, against plain float32, of any head's output or gradient on random inputs."""
    size = architecture.units_in_head
    draws = np.random.default_rng(0).standard_normal((4, 2, architecture.context, architecture.heads, size), np.float32)
    draws[0] *= 2 / size**0.5
    inputs = jnp.asarray(draws, dtype)

    @jax.jit(static_argnums=0)
    def results(kernel: str, inputs: jax.Array, seeds: jax.Array) -> jax.Array:
        dropout = Dropout(rate, seeds) if rate else None
        run = functools.partial(attend_with, kernel, segments=None, causal=architecture.causal, dropout=dropout)
        mixed, backward = jax.vjp(run, *inputs[:3])
        return jnp.stack([mixed, *backward(inputs[3])]).astype(jnp.float32)

    seeds = np.array([1, 2], np.uint32)
    actual, expected = results("cudnn", inputs, seeds), results("plain", inputs.astype(jnp.float32), seeds)
    norm = functools.partial(np.linalg.norm, axis=(2, 4))
    return float(np.max(norm(np.asarray(actual - expected)) / norm(np.asarray(expected))))
