"""Cross-validated scores for every layer, fold and target, by whichever solver suits the problem's shape."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxalign.encoding import inputs
from jaxalign.encoding.method import Method, default_float64
from jaxalign.encoding.responses import Stored
from jaxalign.encoding.solvers import batched, downdated, lanczos, streamed
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, empty_fit
from jaxalign.progress import Progress

# A solver fills in a `Fit`, given [layer, row, unit] features.
Solver = Callable[[Problem, np.ndarray, Fit, Progress], None]

_MANY_ROWS, _MANY_TARGETS = 700, 500


def ridge_scores(
    features: Any,
    responses: Any,
    cv: Any,
    groups: Any = None,
    *,
    alphas: Any = None,
    per_target: bool = False,
    equal_groups: bool = False,
    standardize: bool = True,
    predictions: bool = False,
    float64: bool | None = None,
    cells: np.ndarray | None = None,
    only_folds: Sequence[int] | None = None,
    progress: Progress = True,
) -> Fit:
    """Held-out Pearson r of ridge regression, which minimises |Y - XW - b|^2 + alpha |W|^2.

    Args:
        features: [layer, row, unit], or [row, unit] for one layer.
        responses: [row, target], with NaN for missing. Each target is fitted and scored on the rows that it has.
            Over 1 GiB, it is read a block of targets at a time, so it may be a memory map or an HDF5 dataset.
        cv: a scikit-learn splitter, or a list of (train, test) indices.
        groups: [row] labels, passed to the splitter. The penalty is the one with the least squared error when
            one group at a time, or one row without groups, is left out of the training set.
        alphas: the candidate penalties. Default: 13, from 0.01 to 10,000 times the units' summed variance.
        per_target: choose a penalty for each target instead of one for all.
        equal_groups: every left-out group counts the same in that error, as in himalaya, instead of every row.
        standardize: scale units and targets to variance 1 on the training rows.
        predictions: also return the held-out predictions.
        float64: decompose in float64. By default only for given `alphas`, which may be tiny, and never on a TPU.
        cells: [row] labels from 0, for `Fit.sums`, which a bootstrap needs.
        only_folds: the folds that are needed. The others may be left NaN.
        progress: show a bar.

    Returns:
        A `Fit`, whose `r` is [layer, fold, target].

    Example:
        Simulated responses that follow the second of three layers:

        >>> import numpy as np
        >>> from sklearn.model_selection import KFold
        >>> from jaxalign import ridge_scores
        >>> features = np.random.default_rng(0).normal(size=(3, 60, 5))
        >>> fit = ridge_scores(features, features[1, :, :2], KFold(4))
        >>> fit.r.shape, int(fit.r.mean(axis=(1, 2)).argmax())
        ((3, 4, 2), 1)
    """
    features = inputs.check_features(features)
    float64 = default_float64(alphas is not None) if float64 is None else float64
    method = Method("per_target" if per_target else "shared", standardize, float64, predictions, equal_groups)
    problem = Problem.checked(features.shape[1], responses, cv, groups, alphas, method)
    return solve(dataclasses.replace(problem, cells=cells, only_folds=only_folds), features, progress)


def ols_scores(
    features: Any,
    responses: Any,
    cv: Any,
    groups: Any = None,
    *,
    predictions: bool = False,
    float64: bool | None = None,
    cells: np.ndarray | None = None,
    progress: Progress = True,
) -> Fit:
    """Held-out Pearson r of minimum-norm least squares, like scikit-learn's `LinearRegression`.

    The arguments are as for `ridge_scores`. Decompositions are in float64, or on a TPU by a float32 SVD.

    Returns:
        A `Fit`, whose `r` is [layer, fold, target].

    Example:
        >>> import numpy as np
        >>> from sklearn.model_selection import KFold
        >>> from jaxalign import ols_scores
        >>> features = np.random.default_rng(0).normal(size=(60, 5))
        >>> fit = ols_scores(features, features.sum(axis=1), KFold(4))
        >>> fit.r.shape, round(float(fit.r.mean()), 3)
        ((1, 4, 1), 1.0)
    """
    features = inputs.check_features(features)
    float64 = default_float64(small_penalty=True) if float64 is None else float64
    method = Method("none", standardize=False, float64=float64, predictions=predictions)
    problem = Problem.checked(features.shape[1], responses, cv, groups, None, method)
    return solve(dataclasses.replace(problem, cells=cells), features, progress)


def solve(problem: Problem, features: np.ndarray, progress: Progress) -> Fit:
    """The one route from checked [layer, row, unit] features to their scores."""
    fit = empty_fit(problem, len(features))
    solver = choose_solver(problem, units=features.shape[2])
    solver(problem, inputs.for_precision(features, problem.method.float64), fit, progress)
    return fit


def choose_solver(problem: Problem, units: int) -> Solver:
    """The quickest solver for the problem's shape. The comments compare CPU time, after compilation."""
    rows, targets = problem.responses.shape
    if isinstance(problem.responses, Stored) or problem.method.equal_groups:
        return streamed.solve  # no other reads responses from disk, or weighs groups equally
    large = rows >= _MANY_ROWS and targets >= _MANY_TARGETS and len(problem.gaps.cohorts()) <= inputs.MOST_COHORTS
    if large and problem.method.penalty == "per_target":
        return streamed.solve  # twice as quick as batched, at 1,500 rows, 1,000 units and 4,000 targets
    if lanczos.suits(problem, units):
        return lanczos.solve  # over nine times as quick as batched, for 8 readers of 2,500 words with 256 units
    if downdated.suits(problem, units):
        return downdated.solve  # six times as quick as batched, for 24 subjects of 1,931 words with 768 units
    return batched.solve  # over ten times as quick as streamed, at 384 rows, 768 units and 4,000 targets
