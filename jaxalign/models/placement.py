"""Where a model's weights go: on the default device, or in shards over all of this host's if they would not fit."""

import math
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# The rest of a device's memory is for one block's float32 weights, the states, and the regression that follows.
_MOST_FOR_WEIGHTS = 2 / 3


def default_device() -> jax.Device:
    """On a worker of the pool, that worker's own."""
    return jax.device_put(0).device


def device_memory() -> float:
    """In bytes. A CPU reports no limit."""
    return (default_device().memory_stats() or {}).get("bytes_limit", math.inf)


def needs_sharding(model_bytes: int) -> bool:
    return jax.local_device_count() > 1 and model_bytes > _MOST_FOR_WEIGHTS * device_memory()


def placer(model_bytes: int) -> Callable[[np.ndarray], jax.Array]:
    """The function that puts each of a model's arrays in its place. XLA then splits the computation to match."""
    return _shard if needs_sharding(model_bytes) else jax.device_put


def _shard(array: np.ndarray) -> jax.Array:
    mesh = Mesh(np.array(jax.local_devices()), ("shard",))
    # The last axis is preferred, because tokens and tiles of the vocabulary are looked up along the first.
    if array.ndim == 2 and array.shape[1] % mesh.size == 0:
        split = PartitionSpec(None, "shard")
    elif array.ndim == 2 and array.shape[0] % mesh.size == 0:
        split = PartitionSpec("shard")
    else:
        split = PartitionSpec()
    return jax.device_put(array, NamedSharding(mesh, split))
