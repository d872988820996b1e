"""A protocol's regression on one set of targets."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxalign.encoding import inputs
from jaxalign.encoding.method import Method, default_float64
from jaxalign.encoding.nan_statistics import mean_present, median_present
from jaxalign.encoding.responses import Responses, gaps_of, take
from jaxalign.encoding.scores import choose_solver, solve
from jaxalign.encoding.solvers import batched, pools
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, empty_fit
from jaxalign.encoding.splits import members_of
from jaxalign.parallel import Kept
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
    # The same with each region's own penalty and layer. Its `alpha` and `inner_error` are [fold, target].
    regional: "FoldScores | None" = None

    @classmethod
    def unfitted(cls, r: np.ndarray) -> "FoldScores":
        """From [target] scores, as one fold."""
        return cls(r[None], np.full(1, np.nan), np.full(1, np.nan), np.zeros((1, 0)), np.zeros((1, 0), int))


class Choices(NamedTuple):
    """Indices into some candidates, such as layers."""

    overall: np.ndarray  # [fold]
    regional: np.ndarray | None = None  # [fold, target]: the choice of the target's region

    def folds_of(self, candidate: int) -> list[int]:
        """Those in which it is chosen at all."""
        chosen = self.overall[:, None] if self.regional is None else np.column_stack([self.overall, self.regional])
        return np.flatnonzero((chosen == candidate).any(axis=1)).tolist()


def fit_layers(
    features: np.ndarray,
    responses: Responses,
    target_set: TargetSet,
    fitting: Fitting,
    progress: Progress,
    only_folds: Sequence[int] | None = None,
    regions: np.ndarray | None = None,
    kept: Kept | None = None,
) -> list[FoldScores]:
    """One for each layer of [layer, row, unit] `features`. The rows, and the [row, target] responses, are the set's.

    `regions` has a code for each target, with -1 for none. `kept` is for calls that differ only in their features.
    """
    features = inputs.check_features(features)
    usual = problem_of(fitting, target_set, responses, bool(fitting.per_target))
    method = dataclasses.replace(usual.method, equal_groups=bool(fitting.equal_groups) and fitting.estimator != "ols")
    problem = Problem.checked(len(responses), responses, usual.folds, usual.groups, usual.alphas, method)
    cells = target_set.cells if target_set.cells.size else None
    problem = dataclasses.replace(problem, cells=cells, only_folds=only_folds, kept=kept)
    if regions is None:
        return _overall(_by_layer(solve(problem, features, progress), responses, target_set, fitting))
    codes = np.unique(regions, return_inverse=True)[1]
    if method.penalty != "shared":
        overall = solve(problem, features, progress)
        regional = _with_errors_by_region(overall, codes)
    elif choose_solver(problem, features.shape[2]) is batched.solve:
        checked = inputs.for_precision(features, method.float64)
        overall, regional = pools.solve(problem, checked, [np.zeros_like(codes), codes], progress)
    else:  # these solvers spend their time on the targets, so fitting the regions apart only doubles it
        overall = solve(problem, features, progress)
        regional = empty_fit(dataclasses.replace(problem, method=Method("per_target", False, False)), len(features))
        for own in (each for each in members_of(regions) if regions[each[0]] >= 0):
            part = dataclasses.replace(problem, responses=take(responses, np.arange(len(responses)), own), kept=None)
            _put(solve(part, features, False), regional, own)
    whole, parts = (_by_layer(each, responses, target_set, fitting) for each in (overall, regional))
    return [dataclasses.replace(each, regional=own) for each, own in zip(_overall(whole), parts, strict=True)]


def _by_layer(fit: Fit, responses: Responses, target_set: TargetSet, fitting: Fitting) -> list[FoldScores]:
    r = np.nan_to_num(fit.r) if fitting.zero_if_constant else fit.r
    r = np.where(enough_tested(responses, target_set), r, np.float32(np.nan))
    alpha, error = (np.full(r.shape[:2], np.nan) if each is None else each for each in (fit.alpha, fit.inner_error))
    sums = fit.sums.predicted if fit.sums else np.zeros((*r.shape[:2], 0))
    fold_cells = fit.sums.cells if fit.sums else np.zeros((len(fit.folds), 0), int)
    return [FoldScores(*layer, fold_cells) for layer in zip(r, alpha, error, sums, strict=True)]


def _overall(layers: list[FoldScores]) -> list[FoldScores]:
    """With one penalty and error for each fold, where there was one for each target."""
    if layers[0].alpha.ndim == 1:
        return layers
    return [
        dataclasses.replace(each, alpha=median_present(each.alpha), inner_error=mean_present(each.inner_error, axis=1))
        for each in layers
    ]


def _with_errors_by_region(fit: Fit, codes: np.ndarray) -> Fit:
    if fit.inner_error is None:
        return fit
    means = np.stack([mean_present(fit.inner_error[..., own], axis=-1) for own in members_of(codes)], axis=-1)
    return dataclasses.replace(fit, inner_error=means[..., codes])


def _put(part: Fit, whole: Fit, targets: np.ndarray) -> None:
    """Copies the fit of some `targets`, which share a penalty, into one with a penalty for each target."""
    whole.r[..., targets] = part.r
    for into, values in ((whole.alpha, part.alpha), (whole.inner_error, part.inner_error)):
        assert into is not None and values is not None
        into[..., targets] = values[..., None]
    if whole.sums and part.sums:
        whole.sums.predicted[..., targets] = part.sums.predicted


def best_by_fold(candidates: Sequence[FoldScores]) -> Choices:
    """In each fold, the candidate with the least error on left-out training rows."""
    overall = np.nan_to_num([each.inner_error for each in candidates], nan=np.inf).argmin(axis=0)
    regional = [each.regional for each in candidates if each.regional]
    return Choices(overall, best_by_fold(regional).overall if regional else None)


def choose_by_fold(candidates: Mapping[int, FoldScores], choices: Choices) -> FoldScores:
    """The score that takes the chosen candidate in each fold."""
    chosen = _choose(candidates, choices.overall)
    if choices.regional is None:
        return chosen
    regional = {index: each.regional for index, each in candidates.items() if each.regional}
    return dataclasses.replace(chosen, regional=_choose(regional, choices.regional))


def _choose(candidates: Mapping[int, FoldScores], choices: np.ndarray) -> FoldScores:
    """`choices` is [fold], or [fold, target]."""
    first = next(iter(candidates.values()))
    fields = {name: getattr(first, name).copy() for name in ("r", "alpha", "inner_error", "sums")}
    for index in np.unique(choices).tolist():
        folds, *targets = np.nonzero(choices == index)
        for name, values in fields.items():
            if values.size:
                values[folds, ..., *targets] = getattr(candidates[index], name)[folds, ..., *targets]
    return FoldScores(**fields, fold_cells=first.fold_cells)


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
