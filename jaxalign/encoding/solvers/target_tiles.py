"""A fold's responses, prepared once for all layers and cut into tiles."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import centre, eigh, einsum, spread
from jaxalign.encoding.splits import Split

_CPU_TILE_TARGETS = 384
_ACCELERATOR_TILE_TARGETS = 8192


class TargetTiles(NamedTuple):
    train: jax.Array  # [tile, train, target], centred and perhaps scaled
    test: jax.Array  # [tile, test, target], centred on their own mean
    mean: jax.Array  # [tile, target]: with `scale`, this undoes what was done to `train`
    scale: jax.Array
    # [tile, train, column] with the same outer product as `train`, which is all that a shared penalty depends on.
    summary: jax.Array | None


def tile_shape(targets: int) -> tuple[int, int]:
    tiles = -(-targets // (_CPU_TILE_TARGETS if jax.default_backend() == "cpu" else _ACCELERATOR_TILE_TARGETS))
    return tiles, -(-targets // tiles)


def to_tiles(responses: jax.Array | np.ndarray, columns: int | None = None) -> Any:
    """[row, target] to [tile, row, target], padded with constant targets to at least `columns`.

    An array on the host stays there, which spares compiling each of these steps.
    """
    tiles, width = tile_shape(columns or responses.shape[1])
    module = np if isinstance(responses, np.ndarray) else jnp
    padded = module.pad(responses, [(0, 0), (0, tiles * width - responses.shape[1])])
    return padded.reshape(len(responses), tiles, width).swapaxes(0, 1)


def from_tiles(tiled: jax.Array) -> jax.Array:
    """[tile, ..., target] to [..., padded target]."""
    return jnp.moveaxis(tiled, 0, -2).reshape(*tiled.shape[1:-1], -1)


def without_padding(arrays: Any, targets: int) -> Any:
    """The real targets of a tree of [..., padded target] arrays."""
    return jax.tree.map(lambda array: array[..., :targets], arrays)


def prepare_targets(tiled: jax.Array, split: Split, standardize: bool, with_summary: bool = False) -> TargetTiles:
    valid = split.train >= 0

    def prepare(responses: jax.Array) -> tuple[jax.Array, ...]:
        train, mean = centre(responses[split.train], valid)
        # A target with a missing training value is left unfitted, and must not spoil the others' penalty.
        train = jnp.where(jnp.isfinite(mean)[None], train, 0)
        scale = spread(train, valid) if standardize else jnp.ones_like(mean)
        return train / scale[None], centre(responses[split.test], split.test >= 0)[0], mean, scale

    train, test, mean, scale = jax.lax.map(prepare, tiled)
    tiles, rows, width = train.shape
    if not with_summary or tiles * width <= 2 * rows:
        return TargetTiles(train, test, mean, scale, None)
    return TargetTiles(train, test, mean, scale, factor_outer_product(outer_product(train), valid)[None])


def outer_product(tiles: jax.Array) -> jax.Array:
    """[train, train], summed over the targets of [tile, train, target]."""
    nothing = jnp.zeros((tiles.shape[1], tiles.shape[1]), tiles.dtype)
    return jax.lax.scan(lambda total, tile: (total + einsum("nt,mt->nm", tile, tile), None), nothing, tiles)[0]


def factor_outer_product(outer: jax.Array, valid: jax.Array) -> jax.Array:
    values, vectors = eigh(outer)
    return centre(vectors * jnp.sqrt(jnp.maximum(values, 0))[None], valid)[0]
