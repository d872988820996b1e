"""Resampling stretches of neighbouring rows, to tell how certain a ceiling is."""

import math
from collections.abc import Sequence

import numpy as np

from jaxalign.scoring.design import Plan
from jaxalign.scoring.folds.target_sets import Part
from jaxalign.scoring.statistics.ceilings.agreement import standardise

DRAWS = 100
_STRETCHES = 20
_MOST_TARGETS = 100


def row_weights(plan: Plan, parts: Sequence[Part]) -> np.ndarray:
    """[draw, row] for one experiment's parts: ones, and then twice a random half of the stretches of every test fold.

    Folds keep their weight, since a real difference between them is no error.
    """
    random, weights = np.random.RandomState(parts[0].experiment), np.ones((1 + DRAWS, len(plan.responses)))
    for part in sorted(parts, key=lambda part: -len(part.rows)):
        count = _stretches_per_fold(part)
        for _, test in part.folds:
            halves = random.random_sample((DRAWS, count)).argsort(axis=1) % 2
            weights[1:, part.rows[test]] = 2 * halves[:, np.arange(len(test)) * count // len(test)]
    return weights


def widening(plan: Plan) -> float:
    """How far the draws understate an error where responses drift for longer than a stretch.

    By Bartlett's formula, the variance of a chance r is the sum of the squared autocorrelations. A stretch holds
    only the shorter lags. This is the ratio of the variances and not its root, since a drifting series also
    understates its own autocorrelation.
    """
    part = max(plan.parts, key=lambda part: len(part.rows) * len(part.targets))
    rows = part.rows[np.unique(np.concatenate([test for _, test in part.folds]))]
    targets = part.targets[:: math.ceil(len(part.targets) / _MOST_TARGETS)]
    scores = standardise(plan.responses, [part], targets)[0][:, rows]
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(scores, 2 * len(rows)))).sum(axis=0))
    if not products.any():
        return 1.0
    squares = np.square(products / products.max())
    squares[squares < min(4 / len(rows), 1)] = 0  # within two standard errors of none
    lags = np.abs(np.fft.fftfreq(len(squares), 1 / len(squares)))
    length = len(rows) / len(part.folds) / _stretches_per_fold(part)
    return float(squares.sum() / (squares @ np.maximum(1 - lags / length, 0)))


def _stretches_per_fold(part: Part) -> int:
    return 2 * math.ceil(_STRETCHES / 2 / len(part.folds))
