"""How much of a device's arithmetic a training run turns into learning."""

import functools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.models.architecture import Architecture
from jaxalign.models.precision import precision_of


def flops_per_token(shape: Architecture, mask_rate: float) -> float:
    """The operations in the products that the forward and backward passes cannot do without."""
    predicting = 1.0 if shape.causal else mask_rate
    attention = 4 * shape.width**2 + shape.width * shape.context * (1 if shape.causal else 2)
    feed_forward = (3 if shape.gated else 2) * shape.width * shape.feed_forward
    head = shape.width * (shape.vocabulary + (0 if shape.causal else shape.width))
    return 6 * (shape.depth * attention + (shape.depth - 1 + predicting) * feed_forward + predicting * head)


@functools.cache
def peak_flops(dtype: Any) -> float:
    """Operations a second in a large matrix product on one device: measured, so that any hardware has a figure."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.asarray(np.random.default_rng(0).random((size, size), np.float32), dtype)
    square = jax.jit(lambda matrix: jnp.matmul(matrix, matrix, precision=precision_of(dtype)))
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        square(matrix).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
