"""A fold's responses, prepared once for all layers and cut into tiles."""

from typing import Any, NamedTuple

import jax

from jaxalign.encoding.linear import Array, centre, eigh, loop, masked, namespace, product, spread, total
from jaxalign.encoding.splits import Split

_CPU_TILE_TARGETS = 384
_ACCELERATOR_TILE_TARGETS = 8192


class TargetTiles(NamedTuple):
    train: Array  # [tile, train, target], centred and perhaps scaled
    test: Array  # [tile, test, target], centred on their own mean
    mean: Array  # [tile, target]: with `scale`, this undoes what was done to `train`
    scale: Array
    # [tile, train, column] with the same outer product as `train`, which is all that a shared penalty depends on.
    summary: Array | None


def tile_shape(targets: int, widest: int | None = None) -> tuple[int, int]:
    usual = _CPU_TILE_TARGETS if jax.default_backend() == "cpu" else _ACCELERATOR_TILE_TARGETS
    tiles = -(-targets // (widest or usual))
    return tiles, -(-targets // tiles)


def to_tiles(responses: Array, columns: int | None = None, widest: int | None = None) -> Any:
    """[row, target] to [tile, row, target], padded with constant targets to at least `columns`.

    An array on the host stays there, which spares compiling each of these steps.
    """
    tiles, width = tile_shape(columns or responses.shape[1], widest)
    padded = namespace(responses).pad(responses, [(0, 0), (0, tiles * width - responses.shape[1])])
    return padded.reshape(len(responses), tiles, width).swapaxes(0, 1)


def from_tiles(tiled: Array) -> Array:
    """[tile, ..., target] to [..., padded target]."""
    return namespace(tiled).moveaxis(tiled, 0, -2).reshape(*tiled.shape[1:-1], -1)


def without_padding(arrays: Any, targets: int) -> Any:
    """The real targets of a tree of [..., padded target] arrays."""
    return jax.tree.map(lambda array: array[..., :targets], arrays)


def prepare_targets(tiled: Array, split: Split, standardize: bool, with_summary: bool = False) -> TargetTiles:
    xp, valid = namespace(tiled, split), split.train >= 0

    def prepare(responses: Array) -> tuple[Array, ...]:
        train, mean = centre(responses[split.train], valid)
        # A target with a missing training value is left unfitted, and must not spoil the others' penalty.
        train = masked(train, xp.isfinite(mean)[None])
        scale = spread(train, valid) if standardize else xp.ones_like(mean)
        return train / scale[None], centre(responses[split.test], split.test >= 0)[0], mean, scale

    train, test, mean, scale = loop(prepare, tiled)
    tiles, rows, width = train.shape
    if not with_summary or tiles * width <= 2 * rows:
        return TargetTiles(train, test, mean, scale, None)
    return TargetTiles(train, test, mean, scale, factor_outer_product(outer_product(train), valid)[None])


def outer_product(tiles: Array) -> Array:
    """[train, train], summed over the targets of [tile, train, target]."""
    nothing = namespace(tiles).zeros((tiles.shape[1], tiles.shape[1]), tiles.dtype)
    return total(lambda tile: product(tile, tile.T), tiles, nothing)


def factor_outer_product(outer: Array, valid: Array) -> Array:
    xp, (values, vectors) = namespace(outer), eigh(outer)
    return centre(vectors * xp.sqrt(xp.maximum(values, 0))[None], valid)[0]
