"""What `lanczos` and `downdated` share. Both are for targets with gaps of their own, which they treat as masks."""

from typing import NamedTuple

import jax
import numpy as np

from jaxalign.encoding.linear import Array, centre, column_dots
from jaxalign.encoding.method import Method
from jaxalign.encoding.solvers.evaluation import evaluate
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import FittedTargets
from jaxalign.encoding.solvers.shifted import FEWEST_UNITS
from jaxalign.encoding.splits import Split, cell_membership

METHOD = Method("shared", standardize=True, float64=False)  # the only one that they implement
_FEWEST_COHORTS, _FEW_ROWS = 3, 500
_UNIT_STEP = 16


class Training(NamedTuple):
    """One fold's training side, over all of the problem's rows."""

    fold: int
    present: np.ndarray  # [target, row]: what each target is trained on
    responses: np.ndarray  # [target, row], standardised there and 0 elsewhere


def possible(problem: Problem) -> bool:
    """Whether the method is theirs, and no fold trains on a row twice, which a mask cannot say."""
    if problem.alphas is not None or problem.method != METHOD:
        return False
    return all(np.bincount(train, minlength=1).max() <= 1 for train, _ in problem.folds)


def many_decompositions(problem: Problem, units: int) -> bool:
    """Whether one for each pattern of gaps would take long."""
    sizeable = units >= FEWEST_UNITS or len(problem.responses) >= _FEW_ROWS
    return sizeable and len(problem.gaps.cohorts()) >= _FEWEST_COHORTS


def training(problem: Problem, fold: int) -> Training:
    assert problem.groups is not None
    responses, train = np.asarray(problem.responses), problem.folds[fold][0]
    own, groups = responses[train].astype(float), problem.groups[train, None]
    observed = ~np.isnan(own)
    # With nothing to leave out, no penalty can be judged. Such a target is not trained, and scores NaN.
    observed &= (observed & (groups != groups[observed.argmax(axis=0), 0])).any(axis=0)
    centred = centre(own, observed)[0]
    variance = column_dots(centred, centred) / np.maximum(observed.sum(axis=0), 1)
    present, values = np.zeros(responses.T.shape, bool), np.zeros(responses.T.shape, np.float32)
    present[:, train], values[:, train] = observed.T, (centred / np.sqrt(np.where(variance > 0, variance, 1))).T
    return Training(fold, present, values)


class Placement(NamedTuple):
    """Where a problem is fitted. On a device, sizes are rounded up, since each shape takes a compilation."""

    on_host: bool

    @classmethod
    def here(cls) -> "Placement":
        """On a CPU, NumPy has fitted these problems sooner than XLA at every size tried."""
        return cls(jax.default_backend() == "cpu")

    def size(self, count: int, step: int) -> int:
        return count if self.on_host else count + -count % max(step, 2 ** int(count).bit_length() // 32)

    def units(self, layer: np.ndarray) -> int:
        return self.size(layer.shape[1], _UNIT_STEP)

    def features(self, layer: np.ndarray, rows: np.ndarray) -> Array:
        units = self.units(layer)
        own = layer[rows] if units == layer.shape[1] else padded(layer[rows], len(rows), units)
        return own if self.on_host else jax.device_put(own)


def padded(array: np.ndarray, *shape: int, fill: int = 0) -> np.ndarray:
    larger = np.full(shape, fill, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def score(
    problem: Problem, layer: np.ndarray, side: Training, coefficients: np.ndarray, alpha: float, error: float
) -> FittedTargets:
    """Tests [target, unit] coefficients of the [row, unit] `layer`. `error` is their summed inner error."""
    (train, test), cells = problem.folds[side.fold], None
    if problem.cells is not None and problem.fold_cells is not None:
        cells = cell_membership(problem.cells, test, problem.fold_cells[side.fold])
    observed = np.asarray(problem.responses)[test].astype(float)
    predicted, valid = ((layer[test] - layer[test[:1]]) @ coefficients.T).astype(float), ~np.isnan(observed)
    with np.errstate(divide="ignore", invalid="ignore"):
        outcome = evaluate(predicted, centre(observed, valid)[0], valid, cells)
    columns, mean_error = np.arange(len(coefficients)), error / (side.present.sum() or np.nan)
    return FittedTargets(columns, Split(train, test), 0 * columns, outcome, np.array(alpha), np.array(mean_error))
