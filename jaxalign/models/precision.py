"""The precision to ask of a matrix product."""

from typing import Any

import jax
import jax.numpy as jnp


def precision_of(dtype: Any) -> str | None:
    """Left to themselves, GPUs and TPUs round float32 products to 10 or 7 bits."""
    return "highest" if dtype == jnp.float32 else None


def rounded_product(inputs: jax.Array, weights: jax.Array, axes: Any, precision: None = None) -> jax.Array:
    """`dot_general` in bfloat16, to a float32 result. With a bfloat16 result, a CPU gains nothing."""
    rounded = inputs.astype(jnp.bfloat16), weights.astype(jnp.bfloat16)
    return jax.lax.dot_general(*rounded, axes, precision, preferred_element_type=jnp.float32)
