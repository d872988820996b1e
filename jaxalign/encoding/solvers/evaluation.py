"""From a fold's predictions to what is kept of them."""

from typing import NamedTuple

from jaxalign.encoding.linear import Array, centre, namespace, product
from jaxalign.encoding.pearson import centred_correlation
from jaxalign.encoding.solvers.target_tiles import TargetTiles
from jaxalign.encoding.splits import Split


class Evaluation(NamedTuple):
    r: Array  # [target]
    sums: Array | None  # [cell, 3, target]: of p, p * p and p * y, for centred predictions p and responses y
    predictions: Array | None  # [test, target]


def evaluate(predicted: Array, observed: Array, valid: Array, cells: Array | None) -> Evaluation:
    """For [test, target] arrays, of which `observed` is centred on the `valid` rows, and a [cell, test] mask."""
    centred, mean = centre(predicted, valid)
    r = centred_correlation(centred, mean, observed, valid)
    if cells is None:
        return Evaluation(r, None, None)
    terms = (centred, centred * centred, centred * observed)
    sums = [product(cells.astype(term.dtype), term) for term in terms]
    return Evaluation(r, namespace(sums).stack(sums, axis=1), None)


def evaluate_tile(predicted: Array, tile: TargetTiles, split: Split, predictions: bool = False) -> Evaluation:
    """For [test, target] predictions of one tile's centred and scaled responses."""
    outcome = evaluate(predicted, tile.test, split.test >= 0, split.cells)
    return outcome._replace(predictions=predicted * tile.scale[None] + tile.mean[None]) if predictions else outcome
