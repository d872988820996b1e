"""A protocol's estimator on one part of a benchmark."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxalign.encoding import ols_scores, ridge_scores
from jaxalign.encoding.responses import Responses, gaps_of
from jaxalign.encoding.scores import default_float64
from jaxalign.encoding.solvers.fold import Method
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, Part
from jaxalign.scoring.protocols import Protocol
from jaxalign.scoring.statistics.aggregate import mean_present, median_present, pearson


@dataclasses.dataclass(frozen=True)
class PartFit:
    """Several scores of one part, along the first axis."""

    r: np.ndarray  # [score, fold, target]
    alpha: np.ndarray  # [score, fold]; the median if targets have their own, and NaN for least squares
    inner_error: np.ndarray  # [score, fold]
    sums: np.ndarray  # [score, fold, cell, 3, target], with no cells if no interval is wanted
    fold_cells: np.ndarray  # [fold, cell]

    def take(self, index: Any) -> Self:
        return type(self)(self.r[index], self.alpha[index], self.inner_error[index], self.sums[index], self.fold_cells)

    def pick(self, scores: np.ndarray) -> Self:
        """The one score that takes `scores[fold]` in each fold."""
        return self.take((scores[None], np.arange(len(scores))[None]))

    def best_by_fold(self, among: int | None = None) -> np.ndarray:
        """[fold]: the score with the least error on left-out training rows, of the first `among`."""
        return np.nan_to_num(self.inner_error[:among], nan=np.inf).argmin(axis=0)

    def best(self) -> Self:
        return self.pick(self.best_by_fold())

    @classmethod
    def join(cls, fits: Sequence[Self]) -> Self:
        r, alpha, error, sums = (
            np.concatenate([getattr(fit, name) for fit in fits]) for name in ("r", "alpha", "inner_error", "sums")
        )
        return cls(r, alpha, error, sums, fits[0].fold_cells)


def fit_part(
    features: np.ndarray,
    responses: Responses,
    part: Part,
    protocol: Protocol,
    cells: np.ndarray | None,
    progress: bool,
    only_folds: Sequence[int] | None = None,
) -> PartFit:
    """`features` is [layer, the part's row, unit] and `responses` [the part's row, its target]."""
    if protocol.estimator == "ols":
        fit = ols_scores(features, responses, part.folds, cells=cells, progress=progress)
    else:
        fit = ridge_scores(
            features,
            responses,
            part.folds,
            part.groups if protocol.leave_out == "groups" else None,
            alphas=protocol.alphas,
            per_target=bool(protocol.per_target),
            equal_groups=bool(protocol.equal_groups),
            standardize=protocol.standardize,
            cells=cells,
            only_folds=only_folds,
            progress=progress,
        )
    r = np.where(
        enough_tested(responses, part),
        np.nan_to_num(fit.r) if protocol.zero_if_constant else fit.r,
        np.float32(np.nan),
    )
    alpha, error = (np.full(r.shape[:2], np.nan) if each is None else each for each in (fit.alpha, fit.inner_error))
    if alpha.ndim == 3:
        alpha, error = median_present(alpha), mean_present(error, axis=2)
    if fit.sums is None:
        return PartFit(r, alpha, error, np.zeros((*r.shape[:2], 0)), np.zeros((len(part.folds), 0), int))
    return PartFit(r, alpha, error, fit.sums.predicted, fit.sums.cells)


def enough_tested(responses: Responses, part: Part) -> np.ndarray:
    """[1, fold, target]: whether r can be more than 1 or -1."""
    gaps = gaps_of(responses)
    tested = np.array([gaps.patterns[test].sum(axis=0) for _, test in part.folds])
    return tested[None, :, gaps.of_target] >= FEWEST_TEST_ROWS


def correlate_part(predictions: np.ndarray, responses: np.ndarray) -> PartFit:
    """|r| of [score, row, 1] predictions that need no fitting, as one fold."""
    return unfitted(np.abs([pearson(each, responses) for each in predictions], dtype=np.float32))


def unfitted(r: np.ndarray) -> PartFit:
    """From [score, target]."""
    nothing = np.full((len(r), 1), np.nan)
    return PartFit(r[:, None], nothing, nothing, np.zeros((len(r), 1, 0)), np.zeros((1, 0), int))


def estimator_of(protocol: Protocol, part: Part) -> tuple[Method, np.ndarray | None]:
    """The protocol's regression with a shared penalty, and the groups that are left out to choose it."""
    if protocol.estimator == "ols":
        return Method("none", standardize=False, float64=default_float64(True)), None
    method = Method("shared", protocol.standardize, default_float64(protocol.alphas is not None))
    return method, part.groups if protocol.leave_out == "groups" else np.arange(len(part.rows))
