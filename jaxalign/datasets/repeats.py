"""What repeated presentations of the same stimuli say about the noise, and so about the best possible r."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxalign.datasets.fold_profile import fold_profile
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses, blocks, take
from jaxalign.encoding.splits import members_of, stack_padded

FEWEST_DEGREES_OF_FREEDOM = 10
_FEWEST_COPIES, _MOST_COPIED_ROWS, _MOST_COPIED_TARGETS = 10, 0.2, 0.05
_TARGETS_SEARCHED = 256


class Spread(NamedTuple):
    """How presentations lie about their mean."""

    mean: np.ndarray  # [row, target]
    counts: np.ndarray  # [row, target]: how many presentations there are
    squares: np.ndarray  # [target]: their sum of squares about the mean
    freedom: np.ndarray  # [target]: its degrees of freedom
    variance: np.ndarray  # [row, target]


class Presentations(NamedTuple):
    """Responses as they were before they were averaged."""

    rows: np.ndarray
    targets: np.ndarray
    values: Any  # [repeat x row, target], perhaps on disk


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
    presentations: Sequence[Presentations] = ()
    copied: bool = False  # whether presentations are copies of others, and so say nothing of the noise

    @classmethod
    def of(
        cls,
        squares: np.ndarray,
        freedom: np.ndarray,
        counts: Responses | None,
        presentations: Sequence[Presentations] = (),
    ) -> "Repeats | None":
        """None if no target has enough repeats."""
        if not (freedom >= FEWEST_DEGREES_OF_FREEDOM).any():
            return None
        samples = (
            np.stack(np.split(each.values[:, _sample(len(each.targets))], each.values.shape[0] // len(each.rows)))
            for each in presentations
        )
        copied = not squares.any() or any(map(_has_copies, samples))
        return cls(_noise(squares, freedom), freedom, counts, presentations, copied)

    def ceilings(
        self, responses: Responses, tests: Sequence[np.ndarray], targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """[draw, target]: the mean over the folds' `tests` of the root of the share of variance that is not noise.

        `weights` is [draw, row]. The first draw is the estimate, and has ones.
        """
        within, by_row = self._within_folds(tests, targets, len(responses))
        tested = within._measure(responses, tests, targets, weights, by_row)
        freedom = tested.freedom.sum(axis=0)
        noise = within.noise[targets] * _noise_draws(tested.variance, freedom, within.freedom[targets])

        # One fold has too few rows for a target's own signal and noise, so how folds differ is taken from all targets.
        noise_sizes = tested.noise_left * fold_profile(by_row, tests)[:, None]
        signal_sizes = fold_profile(np.where(np.isnan(by_row), np.nan, tested.signal_by_row), tests)

        # The signal is the part of the sum of squares that noise does not account for.
        signal_squares = tested.variance * freedom - noise * (noise_sizes * tested.freedom).sum(axis=0)
        signal = _ratio(np.maximum(signal_squares, 0), signal_sizes @ tested.freedom)

        summed = np.zeros(signal.shape)
        for signal_size, noise_size, varies in zip(signal_sizes, noise_sizes, tested.varies, strict=True):
            reliability = _ratio(signal_size * signal, signal_size * signal + noise_size * noise)
            summed += np.where(varies, np.sqrt(reliability), 0)
        return _ratio(summed, tested.varies.sum(axis=0))

    def _within_folds(
        self, tests: Sequence[np.ndarray], targets: np.ndarray, rows: int
    ) -> tuple["Repeats", np.ndarray]:
        """The noise that is left once each repeat has its own level in each fold, since a level changes no r.

        Also returns each row's noise over all targets, relative to the mean; NaN where it is not known.
        """
        summed, known = np.zeros((2, rows))
        if not self.presentations:  # repeats among the rows lie in different folds
            return self, _ratio(summed, known)
        squares, freedom = np.zeros((2, len(self.noise)))
        for kept in (each for each in self.presentations if np.isin(each.targets, targets).any()):
            for columns, values in blocks(kept.values):
                own = kept.targets[columns]
                for tested in (np.isin(kept.rows, test) for test in tests):
                    spread = spread_of_repeats(values.reshape(-1, len(kept.rows), len(own))[:, tested])
                    squares[own] += spread.squares
                    freedom[own] += spread.freedom
                    relative = _ratio(spread.variance, self.noise[own])
                    summed[kept.rows[tested]] += np.nansum(relative, axis=1)
                    known[kept.rows[tested]] += (~np.isnan(relative)).sum(axis=1)
        by_row = _ratio(summed, known)
        # Where only untested rows were repeated, such as another story's, their noise stands in.
        measured = freedom >= FEWEST_DEGREES_OF_FREEDOM
        noise, freedom = np.where(measured, (_noise(squares, freedom), freedom), (self.noise, self.freedom))
        return Repeats(noise, freedom, self.counts), _ratio(by_row, mean_present(by_row, axis=0))

    def _measure(
        self,
        responses: Responses,
        tests: Sequence[np.ndarray],
        targets: np.ndarray,
        weights: np.ndarray,
        by_row: np.ndarray,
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
                signal_by_row[test] += np.nansum(in_noise_units - left * by_row[test, None], axis=1)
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
    return Spread(mean, counts, squares.sum(axis=0), freedom, _ratio(squares, counts - 1))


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
    if (repeats := Repeats.of(squares, freedom, None)) is None or repeats.copied:
        return repeats
    sample = np.asarray(take(responses, np.arange(len(responses)), _sample(responses.shape[1])))
    shown = np.where(showings[..., None] >= 0, sample[showings], np.nan)
    return dataclasses.replace(repeats, copied=_has_copies(shown))


def _sample(targets: int) -> np.ndarray:
    return np.arange(0, targets, -(-targets // _TARGETS_SEARCHED))


def _has_copies(presentations: np.ndarray) -> bool:
    """Whether, in more than a few targets of [repeat, row, target], one repeat is copied from another."""
    present, copied = ~np.isnan(presentations), set()
    for repeat, values in enumerate(presentations):
        same = (presentations[:repeat] == values).sum(axis=1)
        both = (present[:repeat] & present[repeat]).sum(axis=1)
        for other, target in np.argwhere((same >= _FEWEST_COPIES) & (same > _MOST_COPIED_ROWS * both)).tolist():
            rows = present[other, :, target] & present[repeat, :, target]
            if _is_copy(values[rows, target], presentations[other, rows, target]):
                copied.add(target)
    return len(copied) >= _MOST_COPIED_TARGETS * presentations.shape[2]


def _is_copy(one: np.ndarray, other: np.ndarray) -> bool:
    """Ratings and counts often agree, so it takes agreement throughout, or on many values that occur only once."""
    _, value_of_row, counts = np.unique(one, return_inverse=True, return_counts=True)
    if (one == other).all():
        return len(one) - counts.max() >= _FEWEST_COPIES or len(counts) >= _FEWEST_COPIES
    telling = ((one == other) & (counts[value_of_row] == 1)).sum()
    return bool(telling >= max(_FEWEST_COPIES, _MOST_COPIED_ROWS * len(one)))


def _noise(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    return squares / np.where(freedom >= FEWEST_DEGREES_OF_FREEDOM, freedom, np.nan)


def _noise_draws(variance: np.ndarray, variance_freedom: np.ndarray, noise_freedom: np.ndarray) -> np.ndarray:
    """[draw, target] factors by which the estimate of the noise may be off: 1, and then chi-squared over its freedom.

    These borrow the errors of other draws of the responses' `variance`, which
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
