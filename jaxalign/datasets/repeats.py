"""What repeated presentations of the same stimuli say about the noise, and so about the best possible r."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxalign.datasets.fold_profile import fold_profile
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses, blocks, take
from jaxalign.encoding.splits import members_of, stack_padded

FEWEST_DEGREES_OF_FREEDOM = 10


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
        enough = freedom >= FEWEST_DEGREES_OF_FREEDOM
        if not enough.any():
            return None
        return cls(
            squares / np.where(enough, freedom, np.nan), freedom, counts, _ratio(by_row, mean_present(by_row, axis=0))
        )

    def ceilings(
        self, responses: Responses, tests: Sequence[np.ndarray], targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """[draw, target]: the mean over the folds' `tests` of the root of the share of variance that is not noise.

        `weights` is [draw, row]. The first draw is the estimate, and has ones.
        """
        shares, rows = np.zeros((2, len(tests), len(targets)))
        varies = np.zeros(shares.shape, bool)
        squares, weight = np.zeros((2, len(weights), len(targets)))
        signal_by_row = np.zeros(len(responses))  # summed over targets, in units of their noise
        for fold, test in enumerate(tests):
            counts = None if self.counts is None else take(self.counts, test, targets)
            for columns, values in blocks(take(responses, test, targets)):
                present = ~np.isnan(values)
                count = rows[fold, columns] = present.sum(axis=0)
                own = present / (1 if counts is None else np.maximum(counts[:, columns], 1))
                deviations = np.nan_to_num(np.square(values - mean_present(values, axis=0)))
                shares[fold, columns], varies[fold, columns] = (
                    own.sum(axis=0) / np.maximum(count, 1),
                    deviations.any(axis=0),
                )
                squares[:, columns] += weights[:, test] @ deviations
                weight[:, columns] += weights[:, test] @ present
                relative = deviations * _ratio(count, (count - 1) * self.noise[targets[columns]])
                signal_by_row[test] += np.nansum(relative - own * self.by_row[test, None], axis=1)
        freedom = np.maximum(rows - 1, 0)
        pooled = freedom.sum(axis=0)
        total = _ratio(squares, weight) * _ratio(rows.sum(axis=0), pooled)
        noise = self.noise[targets] * _noise_draws(total, pooled, self.freedom[targets])
        # One fold has too few rows for a target's own signal and noise, so how folds differ is taken from all targets.
        shares *= fold_profile(self.by_row, tests)[:, None]
        sizes = fold_profile(np.where(np.isnan(self.by_row), np.nan, signal_by_row), tests)
        signal = _ratio(np.maximum(total * pooled - noise * (shares * freedom).sum(axis=0), 0), sizes @ freedom)
        summed = np.zeros(signal.shape)
        for size, share, counted in zip(sizes, shares, varies, strict=True):
            summed += np.where(counted, np.sqrt(_ratio(size * signal, size * signal + share * noise)), 0)
        return _ratio(summed, varies.sum(axis=0))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def _noise_draws(total: np.ndarray, total_freedom: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """[draw, target] factors by which the estimate of the noise may be off: 1, and then chi-squared over its freedom.

    Single presentations are not kept, so these borrow the errors of other draws of the `total` variance, which have
    the same dependence between rows and between targets. The cube is Wilson and Hilferty's.
    """
    errors = (_ratio(total[:0:-1], total[0]) - 1) * np.sqrt(total_freedom / 2)
    variance = 2 / (9 * np.maximum(freedom, 1))
    return np.vstack([np.ones(len(freedom)), np.maximum(1 - variance + errors * np.sqrt(variance), 0) ** 3])


def spread_of_repeats(presentations: np.ndarray, offsets: bool = True) -> tuple[np.ndarray, ...]:
    """For [repeat, row, target]: the mean, the counts, each target's sum of squares about it with its freedom,
    and each response's variance between presentations, as a share of its target's whole variance.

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
    flat = values.reshape(-1, values.shape[2])
    variance = mean_present(np.square(flat - mean_present(flat, axis=0)), axis=0)
    return mean, counts, squares.sum(axis=0), freedom, _ratio(squares, (counts - 1) * variance)


def among_rows(responses: Responses, codes: np.ndarray) -> Repeats | None:
    """From rows that show the same stimulus, which have equal [row] `codes`."""
    repeated = [rows for rows in members_of(codes) if len(rows) > 1]
    if sum(len(rows) - 1 for rows in repeated) < FEWEST_DEGREES_OF_FREEDOM:
        return None
    showings = stack_padded(repeated).T
    squares, freedom = np.zeros((2, responses.shape[1]))
    for columns, values in blocks(responses):
        presentations = np.where(showings[..., None] >= 0, values[showings], np.nan)
        _, _, squares[columns], freedom[columns], _ = spread_of_repeats(presentations, offsets=False)
    # The showings of a stimulus may lie in different folds, so no fold's own noise is known.
    return Repeats.of(squares, freedom, None, np.full(len(responses), np.nan))
