"""How far the responses run on from one row to the next ones, and in what order the rows were recorded."""

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.words import places_in
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses, take
from jaxalign.encoding.splits import members_of

# Rows that correlate less than this count as independent.
_NEGLIGIBLE = 0.1
_SAMPLED_TARGETS = 256
_MARKED_PLACES = 8
_MOST_LAGS = 48


def sample_noise(benchmark: Benchmark, responses: Responses, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[row, target] for evenly spaced targets, scaled to variance 1.

    The mean for each of a text's first places is taken out, since an effect of position would hide the smoothness.
    """
    spaced = targets[:: -(-len(targets) // _SAMPLED_TARGETS)]
    values = np.array(take(responses, rows, spaced), float)
    places = places_in(benchmark.grouping("context"), len(benchmark.stimuli))[benchmark.stimulus_of_row[rows]]
    for members in members_of(np.minimum(places, _MARKED_PLACES)):
        values[members] -= mean_present(values[members], axis=0)
    spread = np.sqrt(mean_present(np.square(values), axis=0))
    return values / np.where(spread > 0, spread, np.nan)


def reach(noise: np.ndarray, most: int) -> int:
    """How many rows apart [row, target] `noise` still correlates, up to `most`."""
    reached = 0
    for lag in np.unique(np.geomspace(1, max(most, 1), _MOST_LAGS).round().astype(int)).tolist():
        if _likeness(noise[:-lag], noise[lag:]) < _NEGLIGIBLE:
            break
        reached = lag
    return reached


def order_across_borders(
    benchmark: Benchmark, rows: np.ndarray, noise: np.ndarray, groups: np.ndarray
) -> np.ndarray | None:
    """The order of `rows` in which their noise runs on from one group into the next, or None if it does so in none.

    A table's stimuli are sorted by their labels, so the order of recording may instead be that of its lines.
    """
    orders = [np.arange(len(rows)), np.argsort(rows)]
    if benchmark.listing:
        first_lines = np.unique(benchmark.listing.stimulus_of_line, return_index=True)[1]
        orders.append(np.argsort(first_lines[benchmark.stimulus_of_row[rows]], kind="stable"))

    def at_borders(order: np.ndarray) -> float:
        borders = np.flatnonzero(np.diff(groups[order]))
        # Borders are few, so all other neighbours must bear them out.
        overall = _likeness(noise[order[:-1]], noise[order[1:]])
        return min(_likeness(noise[order[borders]], noise[order[borders + 1]]), overall)

    best = max(orders, key=at_borders)
    return best if at_borders(best) >= _NEGLIGIBLE else None


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two arrays with mean 0 and one variance, over the places that both have."""
    squares = np.nansum(first * first + second * second)
    return float(2 * np.nansum(first * second) / squares) if squares else 0.0
