"""All that a regression needs apart from its features."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxalign.encoding import inputs
from jaxalign.encoding.method import Method
from jaxalign.encoding.responses import Gaps, Responses, gaps_of
from jaxalign.encoding.solvers import penalty
from jaxalign.encoding.splits import Fold, cells_by_fold, stack_padded
from jaxalign.parallel import Kept


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    responses: Responses  # [row, target]
    folds: list[Fold]
    groups: np.ndarray | None  # [row] codes of what is left out together to choose the penalty; None for least squares
    alphas: np.ndarray | None  # None for the default grid
    method: Method
    cells: np.ndarray | None = None  # [row] labels from 0, if `Fit.sums` is wanted
    only_folds: Sequence[int] | None = None
    kept: Kept | None = None  # for what a solver makes of the responses, if other features are to follow

    @classmethod
    def checked(cls, rows: int, responses: Any, cv: Any, groups: Any, alphas: Any, method: Method) -> Self:
        """From the arguments of `ridge_scores`, as a user gave them."""
        responses = inputs.check_responses(responses, rows)
        folds = inputs.check_folds(cv, rows, groups)
        codes = None if method.penalty == "none" else inputs.inner_groups(groups, rows, folds)
        return cls(responses, folds, codes, None if alphas is None else inputs.check_alphas(alphas), method)

    @property
    def wanted_folds(self) -> list[int]:
        return list(range(len(self.folds)) if self.only_folds is None else self.only_folds)

    @functools.cached_property
    def gaps(self) -> Gaps:
        return gaps_of(self.responses)

    @functools.cached_property
    def fold_cells(self) -> np.ndarray | None:
        return None if self.cells is None else cells_by_fold(self.cells, self.folds)

    def penalties(self, features: Any, folds: slice = slice(None)) -> np.ndarray:
        """The [layer, fold, alpha] candidates for [layer, row, unit] features. Least squares has one, which is 0."""
        trains = stack_padded([train for train, _ in self.folds])[folds]
        given = np.zeros(1) if self.method.penalty == "none" else self.alphas
        if given is not None:
            return np.tile(given.astype(float), (len(features), len(trains), 1))
        return np.asarray(penalty.default_grids(np.asarray(features), trains, self.method.standardize), float)
