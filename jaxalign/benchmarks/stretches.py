"""Resampling stretches of neighbouring rows, to tell how certain a ceiling is."""

from collections.abc import Sequence

import numpy as np

from jaxalign.benchmarks.agreement import standardise
from jaxalign.benchmarks.parts import Part
from jaxalign.benchmarks.plan import Plan

DRAWS = 100
_STRETCHES = 20
_MOST_TARGETS = 100


def row_weights(plan: Plan, parts: Sequence[Part]) -> np.ndarray:
    """[draw, row] for one experiment's parts: ones, and then a Bayesian bootstrap of stretches of their test rows."""
    stretches = np.zeros(len(plan.responses), int)
    for tested in sorted(map(_tested, parts), key=len, reverse=True):
        stretches[tested] = np.arange(len(tested)) * _STRETCHES // len(tested)
    drawn = np.random.RandomState(parts[0].experiment).exponential(size=(DRAWS, _STRETCHES))
    return np.vstack([np.ones(_STRETCHES), drawn])[:, stretches]


def widening(plan: Plan) -> float:
    """How far the draws understate an error where responses drift for longer than a stretch.

    By Bartlett's formula, the variance of a chance r is the sum of the squared autocorrelations. A stretch holds
    only the shorter lags. This is the ratio of the variances and not its root, since a drifting series also
    understates its own autocorrelation.
    """
    part = max(plan.parts, key=lambda part: len(part.rows) * len(part.targets))
    rows, targets = _tested(part), part.targets[:: -(-len(part.targets) // _MOST_TARGETS)]
    scores = standardise(plan.responses, [part], targets)[0][:, rows]
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(scores, 2 * len(rows)))).sum(axis=0))
    if not products.any():
        return 1.0
    squares = np.square(products / products.max())
    squares[squares < min(4 / len(rows), 1)] = 0  # within two standard errors of none
    lags = np.abs(np.fft.fftfreq(len(squares), 1 / len(squares)))
    return float(squares.sum() / (squares @ np.maximum(1 - lags * _STRETCHES / len(rows), 0)))


def _tested(part: Part) -> np.ndarray:
    return part.rows[np.unique(np.concatenate([test for _, test in part.folds]))]
