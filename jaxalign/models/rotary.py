"""Rotary positions: each pair of a head's units is turned by an angle that grows with the token's position."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.models.architecture import Architecture


def rotate(vectors: jax.Array, positions: jax.Array, shape: Architecture) -> jax.Array:
    """Turns [batch, token, head, size] queries or keys. `positions`, [batch, token], are below the line's length."""
    # The angles are rounded to float32 as they were in training. Their sines come from NumPy, alike on every device.
    angles = np.outer(np.arange(vectors.shape[1], dtype=np.float32), _frequencies(shape))
    cosines, sines = (jnp.asarray(wave(angles))[positions][:, :, None] for wave in (np.cos, np.sin))
    pairs = angles.shape[1]
    first, second, rest = jnp.split(vectors, [pairs, 2 * pairs], axis=-1)
    turned = [first * cosines - second * sines, second * cosines + first * sines, rest]
    return jnp.concatenate(turned, axis=-1).astype(vectors.dtype)


def _frequencies(shape: Architecture) -> np.ndarray:
    """[pair], in radians a token."""
    exponents = np.arange(0, shape.rotary_units, 2, dtype=np.float32) / shape.rotary_units
    frequencies = 1 / (shape.rotary_base ** exponents.astype(float)).astype(np.float32)
    if not shape.rotary_ramp:
        return frequencies / shape.rotary_stretch
    # Llama 3 slows only the pairs that turned few times within the context that it was first trained on.
    fewest, most, first_context = shape.rotary_ramp
    kept = np.clip((first_context * frequencies / (2 * np.pi) - fewest) / (most - fewest), 0, 1)
    return (1 - kept) * frequencies / shape.rotary_stretch + kept * frequencies
