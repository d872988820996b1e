"""A protocol's regression on one set of targets."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxalign.encoding import ols_scores, ridge_scores
from jaxalign.encoding.method import Method, default_float64
from jaxalign.encoding.nan_statistics import mean_present, median_present
from jaxalign.encoding.responses import Responses, gaps_of
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.progress import Progress
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, TargetSet
from jaxalign.scoring.protocols import Fitting


@dataclasses.dataclass(frozen=True)
class FoldScores:
    """How one set of features did on one set of targets."""

    r: np.ndarray  # [fold, target]
    alpha: np.ndarray  # [fold]; the median if targets have their own, and NaN if there is no penalty
    inner_error: np.ndarray  # [fold]
    sums: np.ndarray  # [fold, cell, 3, target] for the bootstrap, with no cells if no interval is wanted
    fold_cells: np.ndarray  # [fold, cell]: the labels of those cells

    @classmethod
    def unfitted(cls, r: np.ndarray) -> "FoldScores":
        """From [target] scores, as one fold."""
        return cls(r[None], np.full(1, np.nan), np.full(1, np.nan), np.zeros((1, 0)), np.zeros((1, 0), int))


def fit_layers(
    features: np.ndarray,
    responses: Responses,
    target_set: TargetSet,
    fitting: Fitting,
    progress: Progress,
    only_folds: Sequence[int] | None = None,
) -> list[FoldScores]:
    """One for each layer of [layer, row, unit] `features`. The rows, and the [row, target] responses, are the set's."""
    folds, cells = target_set.folds, target_set.cells if target_set.cells.size else None
    if fitting.estimator == "ols":
        fit = ols_scores(features, responses, folds, cells=cells, progress=progress)
    else:
        fit = ridge_scores(
            features,
            responses,
            folds,
            target_set.groups if fitting.leave_out == "groups" else None,
            alphas=fitting.alphas,
            per_target=bool(fitting.per_target),
            equal_groups=bool(fitting.equal_groups),
            standardize=fitting.standardize,
            cells=cells,
            only_folds=only_folds,
            progress=progress,
        )
    r = np.nan_to_num(fit.r) if fitting.zero_if_constant else fit.r
    r = np.where(enough_tested(responses, target_set), r, np.float32(np.nan))
    alpha, error = (np.full(r.shape[:2], np.nan) if each is None else each for each in (fit.alpha, fit.inner_error))
    if alpha.ndim == 3:
        alpha, error = median_present(alpha), mean_present(error, axis=2)
    sums = fit.sums.predicted if fit.sums else np.zeros((*r.shape[:2], 0))
    fold_cells = fit.sums.cells if fit.sums else np.zeros((len(folds), 0), int)
    return [FoldScores(*layer, fold_cells) for layer in zip(r, alpha, error, sums, strict=True)]


def best_by_fold(candidates: Sequence[FoldScores]) -> np.ndarray:
    """[fold]: the candidate with the least error on left-out training rows."""
    return np.nan_to_num([each.inner_error for each in candidates], nan=np.inf).argmin(axis=0)


def choose_by_fold(candidates: Sequence[FoldScores], choices: np.ndarray) -> FoldScores:
    """The score that takes `candidates[choices[fold]]` in each fold."""
    r, alpha, error, sums = (
        np.stack([getattr(candidates[choice], name)[fold] for fold, choice in enumerate(choices)])
        for name in ("r", "alpha", "inner_error", "sums")
    )
    return FoldScores(r, alpha, error, sums, candidates[0].fold_cells)


def enough_tested(responses: Responses, target_set: TargetSet) -> np.ndarray:
    """[fold, target]: whether r can be more than 1 or -1."""
    gaps = gaps_of(responses)
    tested = np.array([gaps.patterns[test].sum(axis=0) for _, test in target_set.folds])
    return tested[:, gaps.of_target] >= FEWEST_TEST_ROWS


def problem_of(fitting: Fitting, target_set: TargetSet, responses: Responses, per_target: bool = False) -> Problem:
    """The protocol's regression, for the permutations and the ceiling. The penalty is shared unless `per_target`."""
    if fitting.estimator == "ols":
        method = Method("none", standardize=False, float64=default_float64(small_penalty=True))
        return Problem(responses, target_set.folds, None, None, method)
    alphas = None if fitting.alphas is None else np.array(fitting.alphas, float)
    method = Method("per_target" if per_target else "shared", fitting.standardize, default_float64(alphas is not None))
    groups = target_set.groups if fitting.leave_out == "groups" else np.arange(len(target_set.rows))
    return Problem(responses, target_set.folds, groups, alphas, method)
