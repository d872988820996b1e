"""Resampling stretches of neighbouring rows, to tell how certain a ceiling is."""

import math
from collections.abc import Sequence

import numpy as np

from jaxalign.encoding.splits import contiguous_blocks
from jaxalign.scoring.folds.target_sets import FoldedData, TargetSet
from jaxalign.scoring.statistics.ceilings.agreement import standardise

DRAWS = 100
_STRETCHES = 20
_MOST_TARGETS = 100


def row_weights(data: FoldedData, target_sets: Sequence[TargetSet]) -> np.ndarray:
    """[draw, row] for one experiment's sets: ones, and then twice a random half of the stretches of every test fold.

    Folds keep their weight, since a real difference between them is no error.
    """
    random, weights = np.random.RandomState(target_sets[0].experiment), np.ones((1 + DRAWS, len(data.responses)))
    for target_set in sorted(target_sets, key=lambda target_set: -len(target_set.rows)):
        count = _stretches_per_fold(target_set)
        for _, test in target_set.folds:
            halves = random.random_sample((DRAWS, count)).argsort(axis=1) % 2
            weights[1:, target_set.rows[test]] = 2 * halves[:, contiguous_blocks(len(test), count)]
    return weights


def widening(data: FoldedData) -> float:
    """How far the draws understate an error where responses drift for longer than a stretch.

    By Bartlett's formula, the variance of a chance r is the sum of the squared autocorrelations. A stretch holds
    only the shorter lags. This is the ratio of the variances and not its root, since a drifting series also
    understates its own autocorrelation.
    """
    target_set = max(data.target_sets, key=lambda target_set: len(target_set.rows) * len(target_set.targets))
    rows = target_set.rows[np.unique(np.concatenate([test for _, test in target_set.folds]))]
    targets = target_set.targets[:: math.ceil(len(target_set.targets) / _MOST_TARGETS)]
    scores = standardise(data.responses, [target_set], targets)[0][:, rows]
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(scores, 2 * len(rows)))).sum(axis=0))
    if not products.any():
        return 1.0
    squares = np.square(products / products.max())
    squares[squares < min(4 / len(rows), 1)] = 0  # within two standard errors of none
    lags = np.abs(np.fft.fftfreq(len(squares), 1 / len(squares)))
    length = len(rows) / len(target_set.folds) / _stretches_per_fold(target_set)
    return float(squares.sum() / (squares @ np.maximum(1 - lags / length, 0)))


def _stretches_per_fold(target_set: TargetSet) -> int:
    return 2 * math.ceil(_STRETCHES / 2 / len(target_set.folds))
