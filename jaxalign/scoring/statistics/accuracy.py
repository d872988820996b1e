"""The share of pairs that a model gets right, with its uncertainty."""

import numpy as np
import scipy.special

from jaxalign.scoring.statistics.estimates import LEVEL, Estimate

_Z = scipy.special.ndtri((1 + LEVEL) / 2)
_DRAWS = 4000
_MOST_LOTS = 500  # pairs are drawn in this many random lots, so that the cost does not grow with their number


def wilson_interval(accuracy: np.ndarray, count: np.ndarray) -> np.ndarray:
    """[2, ...]. Unlike a bootstrap, it keeps a width where every pair is right."""
    prior = _Z**2 / count
    reach = np.sqrt(prior * accuracy * (1 - accuracy) + prior**2 / 4)
    return np.clip((accuracy + prior / 2 + np.stack([-reach, reach])) / (1 + prior), 0, 1)


def mean_accuracy(right: np.ndarray, paradigm_of_pair: np.ndarray) -> Estimate:
    """The mean over paradigms of `right`, [pair], with draws that give the t interval over paradigms.

    Their spread already holds the noise of their pairs. Where it falls short of that, as with one paradigm, draws of
    the pairs make up the rest. Both are fixed weights times the scores, so they pair across models.
    """
    counts = np.bincount(paradigm_of_pair)
    accuracies, paradigms = np.bincount(paradigm_of_pair, right) / counts, len(counts)
    value, freedom, random = float(accuracies.mean()), max(paradigms - 1, 1), np.random.default_rng(0)
    of_paradigms = (accuracies - value) / np.sqrt(paradigms * freedom)
    of_pairs = (right - accuracies[paradigm_of_pair]) / (paradigms * counts[paradigm_of_pair])
    of_lots = np.bincount(random.permutation(len(right)) % _MOST_LOTS, of_pairs)

    draws = _weights(random, paradigms) @ of_paradigms
    draws *= np.tile(np.sqrt(freedom / random.chisquare(freedom, _DRAWS // 2)), 2)
    if (lacking := np.square(of_pairs).sum() - np.square(of_paradigms).sum()) > 0 and of_lots.any():
        draws += _weights(random, len(of_lots)) @ of_lots * np.sqrt(lacking / np.square(of_lots).sum())
    return Estimate(value, value + draws)


def overall_interval(estimate: Estimate, counts: np.ndarray) -> np.ndarray:
    """[2], for paradigms with these `counts` of pairs.

    It is Wilson's, for as many independent pairs as would give the draws' spread, so that it leans away from 0 and 1.
    """
    value, count, reach = estimate.value, len(counts) ** 2 / (1 / counts).sum(), np.ptp(estimate.bounds()) / 2
    if len(counts) > 1 and reach > 0:
        count = min(count, value * (1 - value) * (_Z / reach) ** 2)
    return wilson_interval(np.array(value), count)


def _weights(random: np.random.Generator, count: int) -> np.ndarray:
    """[draw, count] normal values, each beside its negative, so that an interval is symmetric."""
    half = random.normal(size=(_DRAWS // 2, count))
    return np.concatenate([half, -half])
