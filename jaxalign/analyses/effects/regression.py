"""Least squares with an intercept for each subject, where subjects and items are crossed. Arrays to arrays.

It is NumPy in float64: the columns are few, and a gain in log-likelihood is a small difference of large sums.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse

from jaxalign.encoding.splits import members_of
from jaxalign.scoring.statistics.estimates import Estimate, t_over_z

DRAWS = 2000
_ROUNDING = 1e-6  # relative to a column's size; surprisal is float32


class Slopes(NamedTuple):
    values: np.ndarray  # [column], with NaN for one that the covariates explain
    influence: np.ndarray  # [trial, column]: each trial's part in the slopes' error
    information: np.ndarray  # [column, column]: the curvature of the log-likelihood of one trial


@dataclasses.dataclass(frozen=True, eq=False)
class Regression:
    """One response and its covariates. All but `covariates`, which is [trial, column], are [trial]."""

    response: np.ndarray
    covariates: np.ndarray
    # Codes from 0, with none unused.
    subjects: np.ndarray
    items: np.ndarray
    groups: np.ndarray  # of items that are held out, and drawn, together
    folds: np.ndarray

    @functools.cached_property
    def basis(self) -> np.ndarray:
        """[trial, dimension]: orthonormal columns that span what the covariates add to the subjects' intercepts."""
        centred = self.covariates - self.covariates[0]
        sizes = np.linalg.norm(centred, axis=0)
        within = self._within_subjects(centred[:, sizes > 0] / sizes[sizes > 0])
        squares, vectors = np.linalg.eigh(within.T @ within)
        kept = squares > _ROUNDING**2
        return within @ (vectors[:, kept] / np.sqrt(squares[kept]))

    @functools.cached_property
    def unexplained(self) -> np.ndarray:
        """[trial]: what the covariates leave of the response."""
        return self.beyond_covariates(self.response[:, None])[:, 0]

    @property
    def parameters(self) -> int:
        return int(self.subjects.max()) + 1 + self.basis.shape[1]

    @property
    def freedom(self) -> int:
        """Of the slopes' t statistics: the fewer of the two kinds of cluster, less one."""
        subjects, items = int(self.subjects.max()), int(self._clusters.max())
        return min(subjects, items) if subjects else items

    @property
    def _clusters(self) -> np.ndarray:
        """The items. Of one subject, often a mean of many, each is a single trial, and neighbours share their noise."""
        return self.items if self.subjects.any() else self.groups

    def beyond_covariates(self, values: np.ndarray) -> np.ndarray:
        """[trial, column] residuals. A column of which only rounding is left becomes 0."""
        left = self._within_subjects(values)
        left -= self.basis @ (self.basis.T @ left)
        return np.where(np.linalg.norm(left, axis=0) > _ROUNDING * np.linalg.norm(values, axis=0), left, 0)

    def slopes(self, predictors: np.ndarray) -> Slopes:
        """Of [trial, column] `predictors`, fitted together with the covariates."""
        x = self.beyond_covariates(predictors)
        gram = x.T @ x
        inverse = np.linalg.pinv(gram, _ROUNDING**2, hermitian=True)
        values = inverse @ (x.T @ self.unexplained)
        errors = self.unexplained - x @ values
        identified = np.isclose(np.diag(inverse @ gram), 1)
        return Slopes(np.where(identified, values, np.nan), x @ inverse * errors[:, None], gram / (errors @ errors))

    def standard_errors(self, influence: np.ndarray, predictors: int) -> np.ndarray:
        """[column], clustered by subject and by item (Cameron, Gelbach and Miller 2011), as statsmodels has them."""
        by_subject, by_item, by_both = self._variances(influence, self._clusters)
        variance = by_subject + by_item - by_both
        variance = np.where(variance > 0, variance, np.maximum(by_subject, by_item))  # a difference may be negative
        return np.sqrt(variance * (len(influence) - 1) / (len(influence) - self.parameters - predictors))

    def gains(self, predictors: np.ndarray) -> np.ndarray:
        """[trial]: the held-out log-likelihood with the predictors less that without. NaN if the subject is unseen."""
        x = self.beyond_covariates(predictors)
        sizes = np.linalg.norm(x, axis=0)
        columns = np.column_stack([self.basis, x[:, sizes > 0] / sizes[sizes > 0], self.unexplained])
        all_products, all_sums, all_counts = (
            columns.T @ columns,
            _sums(columns, self.subjects),
            np.bincount(self.subjects),
        )
        gains = np.empty(len(columns))
        for test in members_of(self.folds):
            tested, subjects = columns[test], self.subjects[test]
            sums = all_sums - _sums(tested, subjects, len(all_counts))
            counts = all_counts - np.bincount(subjects, minlength=len(all_counts))
            means = sums / np.maximum(counts, 1)[:, None]
            products, centred = all_products - tested.T @ tested - means.T @ sums, tested - means[subjects]
            without, with_them = (
                _log_likelihood(products, counts.sum(), centred, used)
                for used in (self.basis.shape[1], columns.shape[1] - 1)
            )
            gains[test] = np.where(counts[subjects] > 0, with_them - without, np.nan)
        return gains

    def mean_gain(self, gains: np.ndarray, slopes: Slopes) -> Estimate:
        """With draws that weigh subjects and groups at random, in a way that is the same for every model.

        Each draw moves the mean gain, and the slopes too. The gain grows with the square of a slope, so without that
        second part the interval would reach too far down and not far enough up.
        """
        tested, mean = ~np.isnan(gains), float(np.nanmean(gains))
        influence = np.column_stack([np.where(tested, gains - mean, 0) / tested.sum(), slopes.influence])
        random, moves = np.random.default_rng(0), np.zeros((DRAWS, influence.shape[1]))
        for codes in (self.groups, self.subjects):
            if freedom := codes.max():
                weights = random.standard_normal((DRAWS, freedom + 1)) * np.sqrt(1 + 1 / freedom) * t_over_z(freedom)
                moves += weights @ _sums(influence, codes)
        # Drawing both ways counts twice the noise that is neither a subject's nor a group's.
        by_subject, by_group, by_both = self._variances(influence[:, :1], self.groups)[:, 0]
        if by_subject > 0:
            moves *= np.sqrt(1 - min(by_both, by_subject, by_group) / (by_subject + by_group))
        draws = moves[:, 0] + ((moves[:, 1:] @ slopes.information) * moves[:, 1:]).sum(axis=1) / 2
        return Estimate(mean, mean + draws - np.median(draws))

    def _within_subjects(self, values: np.ndarray) -> np.ndarray:
        return values - (_sums(values, self.subjects) / np.bincount(self.subjects)[:, None])[self.subjects]

    def _variances(self, influence: np.ndarray, items: np.ndarray) -> np.ndarray:
        """[3, column]: clustered by subject, by item and by both. With one subject only the second is not 0."""
        variances = np.zeros((3, influence.shape[1]))
        both = np.unique(self.subjects * (items.max() + 1) + items, return_inverse=True)[1]
        for index, codes in enumerate((self.subjects, items, both)):
            if self.subjects.any() or index == 1:
                variances[index] = np.square(_sums(influence, codes)).sum(axis=0) * (1 + 1 / codes.max())
        return variances


def _sums(values: np.ndarray, codes: np.ndarray, count: int | None = None) -> np.ndarray:
    """[code, column], from [trial, column]."""
    shape = count or codes.max() + 1, len(codes)
    return scipy.sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape) @ values


def _log_likelihood(products: np.ndarray, trials: int, tested: np.ndarray, used: int) -> np.ndarray:
    """[tested trial], less a constant. The last column is fitted by the first `used`, from their training products."""
    # The columns have size 1, so the ridge matters only for one that the training trials lack, such as a rare category.
    slopes = np.linalg.solve(products[:used, :used] + 1e-10 * np.eye(used), products[:used, -1])
    variance = (products[-1, -1] - products[:used, -1] @ slopes) / trials
    return -(np.log(variance) + np.square(tested[:, -1] - tested[:, :used] @ slopes) / variance) / 2
