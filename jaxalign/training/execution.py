"""How a batch is computed on the devices at hand. A plan changes speed and rounding, and nothing else."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxalign.models.architecture import Architecture
from jaxalign.models.kernels import choose_kernel
from jaxalign.models.transformer import count_parameters
from jaxalign.training.config import TrainingConfig
from jaxalign.training.cross_entropy import Tiling

# Larger micro-batches than these are no faster.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 1024, 65_536
_CPU_LOGITS, _ACCELERATOR_LOGITS = 2**26, 2**29


@dataclasses.dataclass(frozen=True)
class Plan:
    precision: str
    attention: str
    devices: int  # over all hosts
    accumulation: int  # micro-batches in a step, on each device
    micro_batch: int  # lines
    tiling: Tiling

    @property
    def dtype(self) -> Any:
        return getattr(jnp, self.precision)

    @property
    def lines(self) -> int:
        """The batch, and any empty lines that make it divide evenly."""
        return self.devices * self.accumulation * self.micro_batch

    def __str__(self) -> str:
        return (
            f"{self.devices} x {jax.local_devices()[0].device_kind}, {self.precision}, {self.attention} attention, "
            f"{self.accumulation} x {self.micro_batch} lines a device"
        )


def make_plan(config: TrainingConfig, architecture: Architecture) -> Plan:
    device = jax.local_devices()[0]
    on_cpu = device.platform == "cpu"
    precision = config.precision
    if precision == "auto":
        before_ampere = device.platform == "gpu" and str(device.compute_capability).startswith(("5.", "6.", "7."))
        precision = "float32" if on_cpu or before_ampere else "bfloat16"
    attention = choose_kernel(config.attention, architecture, getattr(jnp, precision), config.dropout)

    # A narrow model gains more from staying in a CPU's cache than from larger products.
    tokens, logits = min(max(2 * architecture.width, 256), _CPU_TOKENS), _CPU_LOGITS
    if not on_cpu:
        memory = (device.memory_stats() or {}).get("bytes_limit", 2**33) // 2**30 * 2**30
        logits = min(_ACCELERATOR_LOGITS, memory // 64)
        tokens = min(_ACCELERATOR_TOKENS, _tokens_that_fit(memory - 10 * logits, architecture, precision, attention))
    share = math.ceil(config.batch / jax.device_count())
    accumulation = math.ceil(share / (config.micro_batch or max(tokens // config.context, 1)))
    # One more micro-batch or two is cheaper than computing empty lines.
    evenly = (count for count in range(accumulation, 2 * accumulation) if share % count == 0)
    accumulation = next(evenly, accumulation)
    # Tensor cores run at full speed only on round sizes, which 50,257 is not.
    tiling = Tiling(2 ** int(math.log2(max(logits // architecture.vocabulary, 1))), 1 if on_cpu else 128)
    return Plan(precision, attention, jax.device_count(), accumulation, math.ceil(share / accumulation), tiling)


def _tokens_that_fit(memory: int, shape: Architecture, precision: str, attention: str) -> int:
    """A cautious estimate, from what the backward pass keeps of each block."""
    state = 24 * count_parameters(shape)  # weights, two moments, two gradients and a rounded copy
    size = 2 if precision == "bfloat16" else 4
    weights = 0 if attention != "plain" else (4 + 2 * size) * shape.heads * shape.context
    inner = shape.feed_forward * (2 if shape.gated else 1)
    block = (16 + 8 * size) * shape.width + (4 + 2 * size) * inner + weights
    return int(0.8 * (memory - state)) // ((shape.depth + 2) * block)
