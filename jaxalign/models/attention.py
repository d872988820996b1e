"""Scaled dot-product attention over packed rows."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxalign.models.dropout import Dropout, drop
from jaxalign.models.precision import precision_of

# Causal queries go in stretches of this many, each against the keys up to its own end, which skips most masked pairs.
_QUERY_STRETCH = 256
# Past this length, training on a CPU takes two heads at a time, which keeps their logits in its cache.
_LONGEST_ALL_HEADS = 256


class Trees(NamedTuple):
    """Texts that share their beginnings. Each tree's tokens are listed depth first, from its root at depth 0."""

    depths: jax.Array  # [batch, token]

    def visible(self, window: int) -> jax.Array:
        """[batch, 1, query, key]: whether the key is the query or an ancestor of it, within any `window`."""
        places = jnp.arange(self.depths.shape[1])
        later, deeper = places[None, :, None] - places[None, None], self.depths[:, :, None] - self.depths[:, None]
        # A token's descendants run up to the next token that is no deeper than it.
        ends = jnp.where((later > 0) & (deeper <= 0), later, len(places)).min(axis=1, keepdims=True)
        return ((later >= 0) & (later < ends) & (deeper < (window or len(places))))[:, None]


def attend(
    queries: jax.Array,
    keys: jax.Array,
    values: jax.Array,
    segments: jax.Array | Trees | None,
    *,
    causal: bool,
    dropout: Dropout | None = None,
    window: int = 0,
) -> jax.Array:
    """Mixes `values` for already scaled `queries`. All are [batch, token, head, size], as is the result.

    Tokens see only those with the same number in `segments`, [batch, token]; None means one text a row. In
    `Trees` they see their ancestors. With a `window`, they see only that many, themselves included.
    """
    length, heads = queries.shape[1:3]
    stretch = _QUERY_STRETCH if causal else length
    product = functools.partial(jnp.einsum, precision=precision_of(values.dtype), preferred_element_type=jnp.float32)

    def attend_heads(inputs: list[Any]) -> jax.Array:
        queries, keys, values, row_keys = inputs
        mixed = []
        for start in range(0, length, stretch):
            end = min(start + stretch, length)
            visible = (jnp.tri(end - start, end, start, dtype=bool) if causal else jnp.ones((1, 1), bool))[None, None]
            if window:
                visible &= ~jnp.tri(end - start, end, start - window, dtype=bool)[None, None]
            if isinstance(segments, Trees):
                visible = segments.visible(window)[:, :, start:end, :end]
            elif segments is not None:
                visible &= segments[:, None, start:end, None] == segments[:, None, None, :end]
            logits = product("bhqs,bhks->bhqk", queries[:, :, start:end], keys[:, :, :end])
            logits += jnp.where(visible, 0, -1e30)
            weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
            # The softmax's division waits until after the product, where there is far less to divide.
            total = weights.sum(axis=-1, keepdims=True)
            if dropout:
                weights = drop(weights, row_keys[:, :, start:end], dropout.rate)
            weighted = product("bhqk,bhks->bhqs", weights.astype(values.dtype), values[:, :, :end])
            mixed.append((weighted / total).astype(values.dtype))
        return jnp.concatenate(mixed, axis=2)

    by_head: list[Any] = [array.swapaxes(1, 2) for array in (queries, keys, values)]
    by_head.append(dropout and dropout.row_keys(heads, length))
    reading_out = segments is not None  # which has no backward pass, and is quicker with all heads at once
    if reading_out or jax.default_backend() != "cpu" or length <= _LONGEST_ALL_HEADS:
        return attend_heads(by_head).swapaxes(1, 2)
    together = 2 - heads % 2
    sets = jax.tree.map(lambda array: array.reshape(len(array), -1, together, *array.shape[2:]).swapaxes(0, 1), by_head)
    # A backward pass computes the logits again, in the cache, which is quicker than storing them.
    mixed = jax.lax.map(jax.checkpoint(attend_heads, prevent_cse=False), sets)
    return mixed.swapaxes(0, 1).reshape(by_head[0].shape).swapaxes(1, 2)
