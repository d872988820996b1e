"""How many layers and folds are vmapped together, and how many such tiles may run at once."""

from collections.abc import Sequence

import jax

from jaxalign.encoding.solvers.cohorts import Cohort
from jaxalign.encoding.solvers.fold import Method

# A CPU gains nothing from a tile that outgrows its cache.
_CPU_TILE_BYTES = 2**24
_WORKING_BYTES = 2**31


def choose_tiles(
    shape: tuple[int, ...], folds: int, cohorts: Sequence[Cohort], method: Method
) -> tuple[list[slice], list[slice], int]:
    """Layer tiles, fold tiles and the number to run at once. Tiles divide their axis evenly, so all have one shape."""
    layers, rows, units = shape
    train = max(cohort.splits.train.shape[1] for cohort in cohorts)
    width = max(cohort.tiled.shape[2] for cohort in cohorts)
    forms = 16 * min(train, 2 * units) if method.penalty == "per_target" else 0
    per_problem = (8 if method.float64 else 4) * (rows * units + train * (4 * min(train, units) + width + forms))
    per_fold = 4 * sum(cohort.tiled.size for cohort in cohorts)
    budget = _CPU_TILE_BYTES if jax.default_backend() == "cpu" else _WORKING_BYTES

    def tiles(length: int, most: int) -> list[slice]:
        size = max(size for size in range(1, length + 1) if length % size == 0 and size <= max(most, 1))
        return [slice(start, start + size) for start in range(0, length, size)]

    layer_tiles = tiles(layers, budget // per_problem)
    fold_tiles = tiles(folds, budget // (layer_tiles[0].stop * per_problem + per_fold))
    return layer_tiles, fold_tiles, max(_WORKING_BYTES // (per_problem + per_fold // len(layer_tiles)), 1)
