"""How far the responses run on from one row to the next ones, and in what order the rows were recorded."""

import math
from typing import NamedTuple

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.words import places_in
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses, take
from jaxalign.encoding.splits import members_of

_CLEAR = 0.1  # a correlation between neighbours that counts however few they are
_FAINT = 0.05  # one that counts if chance does not explain it
_STANDARD_ERRORS = 3.5
_WINDOW = 5  # rows on either side of a border, in whose mean a faint drift stands out from white noise
# Noise reaches as far as its correlation keeps this share of what neighbours have, within these limits.
_SHARE_AT_REACH, _AT_REACH = 1 / 8, (0.02, _CLEAR)
_SAMPLED_TARGETS = 256
_MARKED_PLACES = 8
_MOST_LAGS = 48


class Noise(NamedTuple):
    values: np.ndarray  # [row, target], with mean 0 and variance 1
    subjects: np.ndarray  # [target] codes


def sample_noise(benchmark: Benchmark, responses: Responses, rows: np.ndarray, targets: np.ndarray) -> Noise:
    """Evenly spaced targets, less their means at a text's first places: an effect of position would hide smoothness."""
    spaced = targets[:: math.ceil(len(targets) / _SAMPLED_TARGETS)]
    values = np.array(take(responses, rows, spaced), float)
    places = places_in(benchmark.grouping("context"), len(benchmark.stimuli))[benchmark.stimulus_of_row[rows]]
    for members in members_of(np.minimum(places, _MARKED_PLACES)):
        values[members] -= mean_present(values[members], axis=0)
    spread = np.sqrt(mean_present(np.square(values), axis=0))
    subjects = np.unique(benchmark.subjects[spaced], return_inverse=True)[1]
    return Noise(values / np.where(spread > 0, spread, np.nan), subjects)


def possible_orders(benchmark: Benchmark, rows: np.ndarray) -> list[np.ndarray]:
    """How `rows`, which are in reading order, may have been recorded: so, as the responses lie, or as a table says."""
    orders = [np.arange(len(rows)), np.argsort(rows)]
    if listing := benchmark.listing:
        lines = np.unique(listing.stimulus_of_line, return_index=True)[1][benchmark.stimulus_of_row[rows]]
        orders.append(np.argsort(lines, kind="stable"))
        # An order column that does not start anew in each text may count the trials.
        if listing.order_of_line is not None and len(np.unique(listing.order_of_line[lines])) == len(rows):
            orders.append(np.argsort(listing.order_of_line[lines]))
    return list({order.tobytes(): order for order in orders}.values())


def run_on(noise: Noise, groups: np.ndarray, orders: list[np.ndarray], most: int) -> tuple[np.ndarray, int]:
    """The order in which the noise runs on most from one group into the next, and its reach; or the first, and 0.

    One subject's smooth noise is enough, since it would make that subject's scores too high.
    """
    samples = [np.arange(len(noise.subjects)), *members_of(noise.subjects)]  # all targets, and each subject's
    best, strongest = (orders[0], 0), 0.0
    for order in orders:
        values, borders = noise.values[order], np.flatnonzero(np.diff(groups[order])) + 1
        before, after = _beside(values, borders)
        # Borders may be few, so all other neighbours must bear them out.
        clear = min(_correlation(values[borders - 1], values[borders]), _correlation(values[:-1], values[1:]))
        found = [(clear, values)]
        if not clear >= _CLEAR:
            found = [(_beyond_chance(before[:, own], after[:, own]), values[:, own]) for own in samples]
        strength, smoothest = max(found, key=lambda each: each[0])
        if strength > strongest:
            best, strongest = (order, max(reach(smoothest, most), 1)), strength
    return best


def reach(values: np.ndarray, most: int) -> int:
    """How many rows apart [row, target] noise still correlates, up to `most`."""
    reached, least = 0, None
    for lag in np.unique(np.geomspace(1, max(most, 1), _MOST_LAGS).round().astype(int)).tolist():
        correlation = _correlation(values[:-lag], values[lag:])
        if np.isnan(correlation):  # no target has two rows this far apart
            continue
        least = least or np.clip(_SHARE_AT_REACH * correlation, *_AT_REACH)
        if correlation < least:
            break
        reached = lag
    return reached


def _beside(values: np.ndarray, borders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[border, target] sums of the last few rows before each border and of the first few after it."""
    so_far = np.vstack([np.zeros(values.shape[1]), np.nancumsum(values, axis=0)])
    edges = np.concatenate([[0], borders, [len(values)]])
    starts, stops = np.maximum(borders - _WINDOW, edges[:-2]), np.minimum(borders + _WINDOW, edges[2:])
    return so_far[borders] - so_far[starts], so_far[stops] - so_far[borders]


def _beyond_chance(before: np.ndarray, after: np.ndarray) -> float:
    """Their correlation if it is at least faint and far above that of borders paired at random; otherwise 0."""
    chance = np.sqrt(max(((before.T @ before) * (after.T @ after)).sum(), 0) / max(len(before), 1))
    correlation = _correlation(before, after)
    return correlation if correlation >= _FAINT and (before * after).sum() > _STANDARD_ERRORS * chance else 0.0


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of two arrays with mean 0 and one variance, over the places that both have. NaN if there are none."""
    squares = np.nansum(first * first + second * second)
    return float(2 * np.nansum(first * second) / squares) if squares else np.nan
