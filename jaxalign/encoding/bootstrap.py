"""Cross-validated r under a resampling of the test rows' groups, from sums that the fit has kept."""

import jax
import numpy as np

from jaxalign.encoding.linear import Array, jit_on_device, loop, masked, namespace, product
from jaxalign.encoding.responses import Responses, blocks
from jaxalign.encoding.splits import Fold

# A draw in which a fold keeps less than this share of its variance, such as a single row, has no r there.
_LEAST_VARIANCE = 1e-4
_FEWEST_CELLS = 8  # XLA is three times as slow at a product over fewer


def draw_counts(random: np.random.Generator, items: int, draws: int) -> np.ndarray:
    """[draw, item]: how often each item comes up when as many are drawn with replacement."""
    return random.multinomial(items, np.full(items, 1 / items), size=draws).astype(np.float32)


def observed_sums(responses: Responses, folds: list[Fold], cells: np.ndarray, fold_cells: np.ndarray) -> np.ndarray:
    """[fold, cell, 3, target]: the count of responses and their sums of y and y * y, with y centred in the fold."""
    sums = np.empty((*fold_cells.shape, 3, responses.shape[1]), np.float32)
    for columns, block in blocks(responses):
        for index, (_, test) in enumerate(folds):
            present = ~np.isnan(tested := block[test])
            mean = masked(tested, present).sum(axis=0, dtype=float) / np.maximum(present.sum(axis=0), 1)
            values = masked(tested - mean, present)
            membership = (fold_cells[index][:, None] == cells[test]).astype(float)
            for moment, terms in enumerate((present, values, values * values)):
                sums[index, :, moment, columns] = membership @ terms
    return sums


@jit_on_device
def resampled_r(counts: Array, observed: Array, predicted: Array, r: Array) -> Array:
    """[score, draw, target]: the mean r over folds, in which a fold weighs as much as the share of its rows drawn.

    Args:
        counts: [fold, draw, cell].
        observed: [fold, cell, 3, target], from `observed_sums`.
        predicted: [score, fold, cell, 3, target], from `CellSums`.
        r: [score, fold, target]. Folds that have none stay out.
    """
    xp = namespace(counts, observed, predicted)
    padding = 0, max(_FEWEST_CELLS - counts.shape[2], 0)
    counts = xp.pad(counts, [(0, 0), (0, 0), padding])

    def by_moment(sums: Array) -> list[Array]:
        return [xp.pad(sums[..., moment, :], [(0, 0)] * (sums.ndim - 3) + [padding, (0, 0)]) for moment in range(3)]

    rows, y, yy = (product(counts, each) for each in by_moment(observed))
    per_row, share = 1 / rows, rows / observed[:, None, :, 0].sum(axis=2)
    mean_y, variance_y = y * per_row, yy - y * y * per_row
    scale_y = xp.where(variance_y > _LEAST_VARIANCE * yy, share / xp.sqrt(variance_y), xp.nan)

    def for_score(sums: list[Array]) -> Array:
        p, pp, py = (product(counts, each) for each in sums)
        variance_p = pp - p * p * per_row
        weighted = xp.where(
            variance_p > _LEAST_VARIANCE * pp, (py - p * mean_y) * scale_y / xp.sqrt(variance_p), xp.nan
        )
        # Fused with the sums over folds, all of the above would be computed twice.
        weighted = weighted if xp is np else jax.lax.optimization_barrier(weighted)
        usable = [~xp.isnan(of_fold) for of_fold in weighted]
        return sum(map(masked, weighted, usable)) / sum(map(masked, share, usable))

    return loop(for_score, by_moment(masked(predicted, ~xp.isnan(r[:, :, None, None]))))
