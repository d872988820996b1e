"""A score with its uncertainty, in a form that can be averaged over seeds and subtracted from another model's."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.special

LEVEL = 0.95
# With fewer, the spread between subjects is too poorly known to build an interval on.
FEWEST_SUBJECTS = 5


@dataclasses.dataclass(frozen=True)
class BySubject:
    """Each subject's score, and how it moves when the stimuli are drawn again."""

    scores: np.ndarray  # [subject]
    draws: np.ndarray  # [draw, subject]
    groups: int  # how many were drawn

    def t_draws(self, value: float, *, median: bool) -> np.ndarray:
        """[draw] values whose percentiles are the t interval about `value`, the subjects' mean or `median`.

        The spread between subjects already holds each one's own noise. Only what the stimuli do to all of them alike
        is added to it: the mean covariance between two subjects' draws.
        """
        scored = ~np.isnan(self.scores)
        count = int(scored.sum())
        if count < 2:
            return np.full(len(self.draws), np.nan)
        deviations = self.scores[scored] - self.scores[scored].mean(dtype=float)
        deviations *= np.sqrt((median_variance(count) if median else 1) / (count * (count - 1)))
        between = np.square(deviations).sum()

        drawn = self.draws[:, scored].astype(float)
        drawn = np.nan_to_num(drawn - np.nansum(drawn, axis=0) / np.maximum((~np.isnan(drawn)).sum(axis=0), 1))
        total = drawn.sum(axis=1)
        shared = max((total.var() - drawn.var(axis=0).sum()) / (count * (count - 1)), 0)
        if between + shared == 0:
            return np.full(len(self.draws), value)
        freedom = (between + shared) ** 2 / (between**2 / (count - 1) + shared**2 / max(self.groups - 2, 1))

        # The order comes from draws that are the same for every model, so that their values still pair.
        paired = np.random.default_rng(1).normal(size=self.draws.shape)[:, scored] @ deviations
        if shared:
            paired += total * np.sqrt(shared) / total.std()
        last = max(len(paired) - 1, 1)
        shares = np.clip(paired.argsort().argsort(), 0.25, last - 0.25) / last
        return value + np.sqrt(between + shared) * scipy.special.stdtrit(freedom, shares)


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value and its draws, which pair with those of any other model on the same data."""

    value: float
    draws: np.ndarray
    subjects: BySubject | None = None  # if there are enough of them
    of_seeds: np.ndarray | float = 0.0  # the part of `draws` that comes from training with other seeds

    @classmethod
    def over_seeds(cls, seeds: Sequence[Self]) -> Self:
        """The mean, whose draws also hold the standard error over seeds."""
        values, count = np.array([seed.value for seed in seeds]), len(seeds)
        mean, subjects = float(values.mean()), _weighted_sum(seeds, [1 / count] * count)
        if subjects:
            draws = subjects.t_draws(mean, median=True)
        else:
            draws = np.mean([seed.draws for seed in seeds], axis=0, dtype=float)
        if count < 2 or not np.isfinite(draws).any() or not (variance := values.var(ddof=1) / count) > 0:
            return cls(mean, draws, subjects)

        # A few seeds tell their variance badly, so the total is widened to Welch's t interval.
        total = np.nanvar(draws) + variance
        widening = t_over_z((count - 1) * (total / variance) ** 2) ** 2
        # One stream for all, since the checkpoints of one run share its seed.
        noise = (values - mean) @ np.random.default_rng(0).normal(size=(count, len(draws)))
        noise *= np.sqrt((1 + max(widening - 1, 0) * total / variance) / (count * (count - 1)))
        return cls(mean, draws + noise, subjects, noise)

    def minus(self, other: Self, times: float = 1) -> Self:
        """This less a multiple of `other`. With enough subjects, it is the mean of their own differences."""
        subjects = _weighted_sum([self, other], [1, -times])
        if subjects is None or np.isnan(subjects.scores).all():
            return type(self)(self.value - times * other.value, self.draws - times * other.draws)
        value, of_seeds = float(np.nanmean(subjects.scores)), self.of_seeds - times * other.of_seeds
        return type(self)(value, subjects.t_draws(value, median=False) + of_seeds, subjects, of_seeds)

    def __sub__(self, other: Self) -> Self:
        return self.minus(other)

    def bounds(self, level: float = LEVEL) -> tuple[float, float]:
        low, high = interval(self.value, self.draws, level)
        return float(low), float(high)


def interval(estimate: np.ndarray | float, draws: np.ndarray, level: float = LEVEL) -> np.ndarray:
    """[..., 2] percentiles of the draws, moved to be about the estimate: repeating rows biases r towards 0."""
    if not draws.size:
        return np.full((*np.shape(estimate), 2), np.nan)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")
        low, middle, high = np.nanquantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=-1)
    return np.stack([estimate + low - middle, estimate + high - middle], axis=-1)


def interval_of_r(estimate: np.ndarray | float, draws: np.ndarray) -> np.ndarray:
    """The 95% `interval` of a correlation, which cannot pass 1 or -1."""
    return np.clip(interval(estimate, draws), -1, 1)


def median_variance(count: int) -> float:
    """The variance of the median of that many normal values, as a multiple of their mean's. It tends to pi / 2."""
    return np.pi / 2 * count / (count + (0.5 if count % 2 else 1.35))


def t_over_z(freedom: Any) -> Any:
    """How much wider Student's 95% interval is than the normal one."""
    upper = (1 + LEVEL) / 2
    return scipy.special.stdtrit(freedom, upper) / scipy.special.ndtri(upper)


def _weighted_sum(estimates: Sequence[Estimate], weights: Sequence[float]) -> BySubject | None:
    each = [estimate.subjects for estimate in estimates if estimate.subjects]
    if len(each) < len(estimates):
        return None
    scores = np.tensordot(weights, [subjects.scores for subjects in each], axes=1)
    return BySubject(scores, np.tensordot(weights, [subjects.draws for subjects in each], axes=1), each[0].groups)
