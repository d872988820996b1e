"""What a model adds to a baseline: its held-out partial r.

Within each fold's test rows, the baseline is regressed out of the features and the responses. Ridge is then
cross-validated on what is left. No fold's rows touch another's residuals, so the score is held out in full.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxalign.benchmarks.fitting import PartFit, fit_part
from jaxalign.benchmarks.parts import FEWEST_TEST_ROWS, Part
from jaxalign.benchmarks.protocols import Protocol
from jaxalign.encoding.responses import Responses, Stored, gaps_of, same_gaps
from jaxalign.encoding.splits import members_of

# Relative to a column's size. Float32 features hold only rounding below it.
_ROUNDING = 1e-6


@dataclasses.dataclass(frozen=True)
class BeyondBaseline:
    """One part with the baseline taken out of its responses. It depends on no model."""

    part: Part  # its groups are the blocks within which the baseline is regressed out
    baseline: np.ndarray  # [row, column]
    responses: Responses  # [row, target]
    freedom: np.ndarray  # [fold, target]: the test rows, less the dimensions that the baseline takes

    def fit(
        self,
        features: np.ndarray,
        layer_of_fold: Sequence[int] | np.ndarray,
        protocol: Protocol,
        cells: np.ndarray | None,
        progress: bool,
    ) -> PartFit:
        """The one score of [layer, row, unit] `features`, of which each fold uses its own layer."""
        # Residuals sum to zero within a block, which would give away anything smaller that was left out of it.
        protocol = dataclasses.replace(protocol, leave_out="groups")
        layers, place_of_fold = np.unique(layer_of_fold, return_inverse=True)
        fits = []
        for place, layer in enumerate(layers):
            left = residuals(features[layer], self.baseline, self.part.groups)
            folds = np.flatnonzero(place_of_fold == place).tolist()
            fits.append(fit_part(left[None], self.responses, self.part, protocol, cells, progress, only_folds=folds))
        fit = PartFit.join(fits).pick(place_of_fold)
        return dataclasses.replace(fit, r=np.where(self.freedom >= FEWEST_TEST_ROWS - 1, fit.r, np.float32(np.nan)))


def beyond_baseline(baseline: np.ndarray, responses: Responses, part: Part, training_blocks: int) -> BeyondBaseline:
    """`baseline` is [row, column]. Rows that no fold tests are divided into `training_blocks` of whole groups."""
    blocks = np.full(len(part.rows), -1)
    for fold, (_, test) in enumerate(part.folds):
        blocks[test] = fold
    if (untested := blocks < 0).any():
        ranks = np.unique(part.groups[untested], return_inverse=True)[1]
        blocks[untested] = len(part.folds) + ranks * training_blocks // (ranks.max() + 1)

    gaps = gaps_of(responses)
    freedom = np.zeros((len(part.folds), gaps.patterns.shape[1]), int)
    for fold, (_, test) in enumerate(part.folds):
        for patterns in same_gaps(gaps.patterns[test]):
            present = test[gaps.patterns[test, patterns[0]]]
            freedom[fold, patterns] = len(present) - _basis(baseline[present]).shape[1]

    if isinstance(responses, Stored):
        rows, targets = map(np.arange, responses.shape)
        left: Responses = Stored(_StoredResiduals(responses, baseline, blocks), rows, targets, gaps)
    else:
        left = residuals(responses, baseline, blocks)
    return BeyondBaseline(dataclasses.replace(part, groups=blocks), baseline, left, freedom[:, gaps.of_target])


def residuals(values: np.ndarray, baseline: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """[row, column] `values` less their least-squares fit by `baseline` in each block, over the rows that they have."""
    left = np.full(values.shape, np.nan, np.float32)
    for rows in members_of(blocks):
        block = values[rows]
        present = ~np.isnan(block)
        for columns in same_gaps(present):
            own = present[:, columns[0]]
            given = block[np.ix_(own, columns)].astype(float)
            given -= given.mean(axis=0)
            basis = _basis(baseline[rows[own]])
            remainder = given - basis @ (basis.T @ given)
            # Standardising would blow up the rounding that is left of a column which the baseline explains.
            remainder[:, np.square(remainder).sum(axis=0) <= _ROUNDING**2 * np.square(given).sum(axis=0)] = 0
            left[np.ix_(rows[own], columns)] = remainder
    return left


def _basis(baseline: np.ndarray) -> np.ndarray:
    """[row, dimension]: orthonormal columns that span the baseline and an intercept."""
    columns = np.column_stack([np.ones(len(baseline)), baseline - baseline[0].astype(float)])
    lengths = np.linalg.norm(columns, axis=0)
    vectors, singular, _ = np.linalg.svd(columns[:, lengths > 0] / lengths[lengths > 0], full_matrices=False)
    return vectors[:, singular > _ROUNDING * singular[0]]


@dataclasses.dataclass(frozen=True)
class _StoredResiduals:
    """Responses too large for memory have their residuals made whenever a block of targets is read."""

    responses: Stored
    baseline: np.ndarray
    blocks: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.responses.shape

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        return residuals(self.responses[:, index[1]], self.baseline, self.blocks)[index[0]]
