"""What repeated presentations of the same stimuli say about the noise, and so about the best possible r."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxalign.datasets.fold_profile import fold_profile
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses, blocks, take
from jaxalign.encoding.splits import members_of, stack_padded

FEWEST_DEGREES_OF_FREEDOM = 10


class Spread(NamedTuple):
    """How presentations lie about their mean."""

    mean: np.ndarray  # [row, target]
    counts: np.ndarray  # [row, target]: how many presentations there are
    squares: np.ndarray  # [target]: their sum of squares about the mean
    freedom: np.ndarray  # [target]: its degrees of freedom
    noise_share: np.ndarray  # [row, target]: their variance, as a share of the target's whole variance


class _TestRows(NamedTuple):
    """What the ceiling needs to know of the responses in the folds' test rows."""

    variance: np.ndarray  # [draw, target]: within folds, pooled over them
    freedom: np.ndarray  # [fold, target]: its degrees of freedom
    noise_left: np.ndarray  # [fold, target]: the share of one presentation's noise that averaging has left
    varies: np.ndarray  # [fold, target]: whether there is anything to correlate with
    signal_by_row: np.ndarray  # [row]: summed over targets, in units of their noise


@dataclasses.dataclass(frozen=True)
class Repeats:
    noise: np.ndarray  # [target]: the variance of one presentation about the truth; NaN with too few repeats
    freedom: np.ndarray  # [target]: the degrees of freedom of `noise`
    counts: Responses | None  # [row, target]: how many presentations a response is the mean of, where more than one
    by_row: np.ndarray  # [row]: the noise there over all targets, relative to its mean; NaN where it is not known

    @classmethod
    def of(
        cls, squares: np.ndarray, freedom: np.ndarray, counts: Responses | None, by_row: np.ndarray
    ) -> "Repeats | None":
        """None if no target has enough repeats."""
        enough = freedom >= FEWEST_DEGREES_OF_FREEDOM
        if not enough.any():
            return None
        noise = squares / np.where(enough, freedom, np.nan)
        return cls(noise, freedom, counts, _ratio(by_row, mean_present(by_row, axis=0)))

    def ceilings(
        self, responses: Responses, tests: Sequence[np.ndarray], targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """[draw, target]: the mean over the folds' `tests` of the root of the share of variance that is not noise.

        `weights` is [draw, row]. The first draw is the estimate, and has ones.
        """
        tested = self._measure(responses, tests, targets, weights)
        freedom = tested.freedom.sum(axis=0)
        noise = self.noise[targets] * _noise_draws(tested.variance, freedom, self.freedom[targets])

        # One fold has too few rows for a target's own signal and noise, so how folds differ is taken from all targets.
        noise_sizes = tested.noise_left * fold_profile(self.by_row, tests)[:, None]
        signal_sizes = fold_profile(np.where(np.isnan(self.by_row), np.nan, tested.signal_by_row), tests)

        # The signal is the part of the sum of squares that noise does not account for.
        signal_squares = tested.variance * freedom - noise * (noise_sizes * tested.freedom).sum(axis=0)
        signal = _ratio(np.maximum(signal_squares, 0), signal_sizes @ tested.freedom)

        summed = np.zeros(signal.shape)
        for signal_size, noise_size, varies in zip(signal_sizes, noise_sizes, tested.varies, strict=True):
            reliability = _ratio(signal_size * signal, signal_size * signal + noise_size * noise)
            summed += np.where(varies, np.sqrt(reliability), 0)
        return _ratio(summed, tested.varies.sum(axis=0))

    def _measure(
        self, responses: Responses, tests: Sequence[np.ndarray], targets: np.ndarray, weights: np.ndarray
    ) -> _TestRows:
        """One pass over the responses, a block of targets at a time."""
        noise_left, rows = np.zeros((2, len(tests), len(targets)))
        varies = np.zeros(rows.shape, bool)
        weighted_squares, weighted_rows = np.zeros((2, len(weights), len(targets)))
        signal_by_row = np.zeros(len(responses))
        for fold, test in enumerate(tests):
            presentations = None if self.counts is None else take(self.counts, test, targets)
            for columns, values in blocks(take(responses, test, targets)):
                present = ~np.isnan(values)
                count = rows[fold, columns] = present.sum(axis=0)
                left = present / (1 if presentations is None else np.maximum(presentations[:, columns], 1))
                noise_left[fold, columns] = left.sum(axis=0) / np.maximum(count, 1)
                squares = np.nan_to_num(np.square(values - mean_present(values, axis=0)))
                varies[fold, columns] = squares.any(axis=0)
                weighted_squares[:, columns] += weights[:, test] @ squares
                weighted_rows[:, columns] += weights[:, test] @ present
                in_noise_units = squares * _ratio(count, (count - 1) * self.noise[targets[columns]])
                signal_by_row[test] += np.nansum(in_noise_units - left * self.by_row[test, None], axis=1)
        freedom = np.maximum(rows - 1, 0)
        variance = _ratio(weighted_squares, weighted_rows) * _ratio(rows.sum(axis=0), freedom.sum(axis=0))
        return _TestRows(variance, freedom, noise_left, varies, signal_by_row)


def spread_of_repeats(presentations: np.ndarray, offsets: bool = True) -> Spread:
    """For [repeat, row, target] `presentations`, with NaN for missing.

    With `offsets`, a repeat that is higher throughout adds no noise, since it changes no correlation.
    """
    values = presentations.astype(float)
    counts, mean = (~np.isnan(values)).sum(axis=0), mean_present(values, axis=0)
    deviations = np.where(counts > 1, values - mean, np.nan)
    freedom = np.maximum(counts - 1, 0).sum(axis=0)
    if offsets:
        levels = mean_present(deviations, axis=1)
        deviations -= levels[:, None]
        freedom -= np.maximum((~np.isnan(levels)).sum(axis=0) - 1, 0)
    squares = np.nansum(np.square(deviations), axis=0)
    pooled = values.reshape(-1, values.shape[2])
    whole_variance = mean_present(np.square(pooled - mean_present(pooled, axis=0)), axis=0)
    return Spread(mean, counts, squares.sum(axis=0), freedom, _ratio(squares, (counts - 1) * whole_variance))


def among_rows(responses: Responses, codes: np.ndarray) -> Repeats | None:
    """From rows that show the same stimulus, which have equal [row] `codes`."""
    repeated = [rows for rows in members_of(codes) if len(rows) > 1]
    if sum(len(rows) - 1 for rows in repeated) < FEWEST_DEGREES_OF_FREEDOM:
        return None
    showings = stack_padded(repeated).T  # [repeat, stimulus]: a row, or -1
    squares, freedom = np.zeros((2, responses.shape[1]))
    for columns, values in blocks(responses):
        spread = spread_of_repeats(np.where(showings[..., None] >= 0, values[showings], np.nan), offsets=False)
        squares[columns], freedom[columns] = spread.squares, spread.freedom
    # The showings of a stimulus may lie in different folds, so no fold's own noise is known.
    return Repeats.of(squares, freedom, None, np.full(len(responses), np.nan))


def _noise_draws(variance: np.ndarray, variance_freedom: np.ndarray, noise_freedom: np.ndarray) -> np.ndarray:
    """[draw, target] factors by which the estimate of the noise may be off: 1, and then chi-squared over its freedom.

    Single presentations are not kept, so these borrow the errors of other draws of the responses' `variance`, which
    have the same dependence between rows and between targets.
    """
    other_draws = variance[:0:-1]  # reversed, so that a draw of the noise is not tied to its own draw of the variance
    normal_errors = (_ratio(other_draws, variance[0]) - 1) * np.sqrt(variance_freedom / 2)
    # Wilson and Hilferty: the cube root of chi-squared over its freedom is nearly normal, with this variance.
    root_variance = 2 / (9 * np.maximum(noise_freedom, 1))
    cube_roots = np.maximum(1 - root_variance + normal_errors * np.sqrt(root_variance), 0)
    return np.vstack([np.ones(len(noise_freedom)), cube_roots**3])


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Quietly NaN where `below` is not positive."""
    return above / np.where(below > 0, below, np.nan)
