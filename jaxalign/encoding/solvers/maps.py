"""Many targets with few rows and one penalty, on the host.

Each layer and fold first becomes a [test, train] map from responses to predictions. The targets then pass once through
the maps of all layers, a tile at a time, so no copy of them is held.
"""

import functools

import jax
import numpy as np

from jaxalign.encoding.linear import loop
from jaxalign.encoding.responses import without_offsets
from jaxalign.encoding.solvers import one_kernel, penalty
from jaxalign.encoding.solvers.cohorts import form_cohorts
from jaxalign.encoding.solvers.evaluation import evaluate_tile
from jaxalign.encoding.solvers.inner_errors import shared_errors
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, FittedTargets, record
from jaxalign.encoding.solvers.spectrum import MOST_HOST_DIRECTIONS, direction_weights, fold_spectrum, prediction_map
from jaxalign.encoding.solvers.target_tiles import TargetTiles, factor_outer_product, prepare_targets
from jaxalign.encoding.splits import Split, as_slice
from jaxalign.parallel import Kept, run_jobs
from jaxalign.progress import Progress, progress_bar

_TILE_VALUES = 80_000  # of one layer's predictions


def suits(problem: Problem, features: np.ndarray) -> bool:
    if jax.default_backend() != "cpu" or problem.method.penalty == "per_target" or len(problem.gaps.cohorts()) > 1:
        return False
    rows = max(len(train) for train, _ in problem.folds)
    return (2 * rows < problem.responses.shape[1] and rows <= MOST_HOST_DIRECTIONS) or one_kernel.suits(
        problem, features
    )


def solve(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    maps, layers, folds = _Maps(problem, features), range(len(features)), problem.wanted_folds
    if one_kernel.suits(problem, features):
        making = [functools.partial(maps.make_for_all_folds, layer) for layer in layers]
    else:
        making = [functools.partial(maps.make, layer, fold) for layer in layers for fold in folds]
    scoring = [functools.partial(maps.score, fold, columns, fit) for fold in folds for columns in maps.tiles]

    @np.errstate(all="ignore")
    def run(job: functools.partial) -> None:
        job()
        bar.update()

    with progress_bar("Fitting", len(making) + len(scoring), None, progress) as bar:
        for jobs in (making, scoring):
            run_jobs((functools.partial(run, job) for job in jobs), len(jobs))


def _tile_width(test_rows: int) -> int:
    """Fewer rows take more targets, or Python's share of the time would grow."""
    return int(np.clip(_TILE_VALUES // test_rows, 256, 4096))


class _Maps:
    def __init__(self, problem: Problem, features: np.ndarray) -> None:
        self.problem, self.features, self.kept = problem, features, problem.kept or Kept()
        ((self.columns, self.splits),) = form_cohorts(problem, problem.gaps.cohorts())
        shape = len(features), self.splits.test.shape[1], self.splits.train.shape[1]
        self.tiles = np.array_split(self.columns, -(-len(self.columns) // _tile_width(shape[1])))
        self.responses, self.offsets = self.kept.get("float32", lambda: without_offsets(np.asarray(problem.responses)))
        self.maps = {fold: np.zeros(shape, np.float32) for fold in problem.wanted_folds}
        self.alphas, self.errors = np.zeros((2, len(features), len(problem.folds)))

    def make(self, layer: int, fold: int) -> None:
        split, method = self.splits.take(fold), self.problem.method
        spectrum = fold_spectrum(self.features[layer], split, method)
        alphas = self.problem.penalties(self.features[layer, None], slice(fold, fold + 1))[0, 0]
        errors = np.zeros(1)
        if method.penalty == "shared":
            summary = self.kept.get(("summary", fold), lambda: self._summarise(split))
            errors = shared_errors(spectrum, split, summary[None], alphas)
        choice, error = penalty.least(errors)
        weights = direction_weights(spectrum.values, alphas, method)[choice]
        self.maps[fold][layer] = prediction_map(spectrum, weights, np.float32)
        self.alphas[layer, fold], self.errors[layer, fold] = alphas[choice], error / (split.train >= 0).sum()

    def make_for_all_folds(self, layer: int) -> None:
        summary = self.kept.get("summary", lambda: one_kernel.summarise(self.problem))
        found = one_kernel.fit_layer(self.features[layer], summary, self.problem)
        for fold, (alpha, error, map_) in zip(self.problem.wanted_folds, found, strict=True):
            self.maps[fold][layer, : len(map_), : map_.shape[1]] = map_
            self.alphas[layer, fold], self.errors[layer, fold] = alpha, error

    def score(self, fold: int, columns: np.ndarray, fit: Fit) -> None:
        split, maps, wanted = self.splits.take(fold), self.maps[fold], self.problem.method.predictions
        tile = self._prepare(columns, split)
        predicted = (maps.reshape(-1, maps.shape[2]) @ tile.train).reshape(*maps.shape[:2], -1)
        outcome = loop(lambda own: evaluate_tile(own, tile, split, wanted), predicted)
        chosen = self.alphas[:, fold], self.errors[:, fold] / len(self.columns)
        record(fit, slice(None), fold, FittedTargets(columns, split, self.offsets[columns], outcome, *chosen))

    def _prepare(self, columns: np.ndarray, split: Split) -> TargetTiles:
        tiles = prepare_targets(self.responses[:, as_slice(columns)][None], split, self.problem.method.standardize)
        return jax.tree.map(lambda array: array[0], tiles)

    def _summarise(self, split: Split) -> np.ndarray:
        """[train, column] with the responses' outer product, which is all that a shared penalty depends on."""
        trains = (self._prepare(columns, split).train for columns in self.tiles)
        return factor_outer_product(sum(train @ train.T for train in trains), split.train >= 0)
