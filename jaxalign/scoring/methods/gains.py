"""What a model adds to a baseline: its held-out partial r.

Ridge is fitted to what the baseline leaves of the responses. Within each fold's test rows, the baseline is then
regressed out of both the prediction and the response, and what is left is correlated.

The training features keep their baseline. Were it taken out of them too, a group that is left out to choose the penalty
could be worked out from the others, and wide layers would be fitted with far too small a penalty.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxalign.encoding.linear import column_dots
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Gaps, Responses, Stored, gaps_of, same_gaps, take
from jaxalign.encoding.splits import members_of
from jaxalign.parallel import Kept, run_jobs
from jaxalign.progress import Progress
from jaxalign.scoring.fitting import Choices, FoldScores, choose_by_fold, fit_layers
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, TargetSet
from jaxalign.scoring.protocols import Fitting

# Relative to a column's size. Float32 features hold only rounding below it.
_ROUNDING = 1e-6
_TILE_TARGETS = 1024


@dataclasses.dataclass(frozen=True)
class BeyondBaseline:
    """One target set with the baseline taken out of its responses. It depends on no model.

    Each row is there twice, first as it is trained on and then as it is tested. A prediction is linear in the
    features, so taking the baseline out of the tested features takes it out of the prediction.
    """

    target_set: TargetSet  # with twice the rows
    responses: Responses  # [2 x row, target]
    baseline: np.ndarray  # [row, column]
    fold_of_row: np.ndarray
    freedom: np.ndarray  # [fold, target]: the test rows less the baseline's dimensions; NaN if too few are left
    widening: np.ndarray  # [target]: how much that loss adds to the standard error, unseen by a bootstrap
    kept: Kept | None  # for `fit_layers`

    @property
    def tested_responses(self) -> Responses:
        rows = len(self.baseline)
        return take(self.responses, np.arange(rows, 2 * rows), np.arange(self.responses.shape[1]))

    def fit(
        self, features: np.ndarray, layers: Choices, fitting: Fitting, progress: Progress, regions: np.ndarray | None
    ) -> FoldScores:
        """The one score of [layer, row, unit] `features`, of which each fold uses its own layer."""
        fits = {}
        for layer, states in enumerate(features):
            if folds := layers.folds_of(layer):
                trained, tested = twice = np.empty((2, *states.shape), np.float32)
                np.subtract(states, states.mean(axis=0, dtype=float), out=trained, casting="same_kind")
                tested[:] = residuals(states, self.baseline, self.fold_of_row)
                twice = twice.reshape(1, -1, states.shape[1])
                (fits[layer],) = fit_layers(
                    twice, self.responses, self.target_set, fitting, progress, folds, regions, self.kept
                )
        fit = choose_by_fold(fits, layers)
        return dataclasses.replace(self._if_free(fit), regional=fit.regional and self._if_free(fit.regional))

    def _if_free(self, fit: FoldScores) -> FoldScores:
        return dataclasses.replace(fit, r=np.where(np.isnan(self.freedom), np.float32(np.nan), fit.r))


def beyond_baseline(
    baseline: np.ndarray, responses: Responses, target_set: TargetSet, kept: Kept | None = None
) -> BeyondBaseline:
    """`baseline` is [the target set's row, column], and `responses` are the target set's own."""
    rows, gaps = len(target_set.rows), gaps_of(responses)
    fold_of_row = np.full(rows, -1)
    freedom, usual_freedom = np.full((2, len(target_set.folds), gaps.patterns.shape[1]), np.nan)
    for fold, (_, test) in enumerate(target_set.folds):
        fold_of_row[test] = fold
        for patterns in same_gaps(gaps.patterns[test]):
            present = test[gaps.patterns[test, patterns[0]]]
            if (left := len(present) - _basis(baseline[present]).shape[1]) >= FEWEST_TEST_ROWS - 1:
                freedom[fold, patterns], usual_freedom[fold, patterns] = left, len(present) - 1
    widening = np.sqrt(mean_present(1 / freedom, axis=0) / mean_present(1 / usual_freedom, axis=0))

    source = _Residuals(responses, baseline, fold_of_row)
    twice: Responses
    if isinstance(responses, Stored):
        doubled_gaps = Gaps(np.tile(gaps.patterns, (2, 1)), gaps.of_target)
        twice = Stored(source, np.arange(2 * rows), np.arange(responses.shape[1]), doubled_gaps)
    else:
        twice = source.whole()
    folds = [(train, rows + test) for train, test in target_set.folds]
    doubled: dict[str, Any] = {name: np.tile(getattr(target_set, name), 2) for name in ("rows", "groups", "cells")}
    target_set = dataclasses.replace(target_set, folds=folds, **doubled)
    return BeyondBaseline(
        target_set, twice, baseline, fold_of_row, freedom[:, gaps.of_target], widening[gaps.of_target], kept
    )


def residuals(values: np.ndarray, baseline: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """[row, column] `values` less their least-squares fit by `baseline` in each block, over the rows that they have."""
    left = np.full(values.shape, np.nan, np.float32)
    for rows in members_of(blocks):
        present = ~np.isnan(values[rows])
        for columns in same_gaps(present):
            own = present[:, columns[0]]
            # Slices are several times as quick as lists of all the indices.
            place = (rows[own], slice(None)) if len(columns) == values.shape[1] else np.ix_(rows[own], columns)
            remainder = values[place].astype(float)
            remainder -= remainder.mean(axis=0)
            basis, size = _basis(baseline[rows[own]]), column_dots(remainder, remainder)
            remainder -= basis @ (basis.T @ remainder)
            # Standardising would blow up the rounding that is left of a column which the baseline explains.
            remainder[:, column_dots(remainder, remainder) <= _ROUNDING**2 * size] = 0
            left[place] = remainder
    return left


def _basis(baseline: np.ndarray) -> np.ndarray:
    """[row, dimension]: orthonormal columns that span the baseline and an intercept."""
    columns = np.column_stack([np.ones(len(baseline)), baseline - baseline[0].astype(float)])
    lengths = np.linalg.norm(columns, axis=0)
    vectors, singular, _ = np.linalg.svd(columns[:, lengths > 0] / lengths[lengths > 0], full_matrices=False)
    return vectors[:, singular > _ROUNDING * singular[0]]


@dataclasses.dataclass(frozen=True)
class _Residuals:
    """`BeyondBaseline.responses`, made a block of targets at a time."""

    responses: Responses
    baseline: np.ndarray
    fold_of_row: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * len(self.baseline), self.responses.shape[1]

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        values = self.responses[:, index[1]]
        # Test rows reach the training side only by what the baseline explains of them, and that is never scored.
        trained = residuals(values, self.baseline, np.zeros_like(self.fold_of_row))
        return np.concatenate([trained, residuals(values, self.baseline, self.fold_of_row)])[index[0]]

    def whole(self) -> np.ndarray:
        values, starts = np.empty(self.shape, np.float32), range(0, self.shape[1], _TILE_TARGETS)

        def fill(columns: slice) -> None:
            values[:, columns] = self[:, columns]

        run_jobs((functools.partial(fill, slice(start, start + _TILE_TARGETS)) for start in starts), len(starts))
        return values
