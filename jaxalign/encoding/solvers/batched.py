"""Many small problems at once: layers and folds are vmapped in tiles, and the responses stay on the device.

On a CPU, a few small ones are over before they would be compiled, so the same steps run on NumPy's arrays.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxalign.encoding.linear import Array, beside, jit_on_device, namespace
from jaxalign.encoding.method import Method
from jaxalign.encoding.responses import without_offsets
from jaxalign.encoding.solvers import maps
from jaxalign.encoding.solvers.cohorts import Cohort, form_cohorts
from jaxalign.encoding.solvers.fold_fit import FoldFit, fit_folds, prepare_folds
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, FittedTargets, drop_constant, record
from jaxalign.encoding.solvers.spectrum import MOST_HOST_DIRECTIONS
from jaxalign.encoding.solvers.target_tiles import TargetTiles, to_tiles, without_padding
from jaxalign.encoding.splits import Split
from jaxalign.parallel import Kept, run_jobs
from jaxalign.progress import Progress, progress_bar

# Cohorts with at least this share of another's rows are padded to its shape: compiling costs more than the padding.
_SHARE_OF_ROWS = 0.8
_FEW_TARGETS = 16
# A CPU gains nothing from a tile that outgrows its cache.
_CPU_TILE_BYTES = 2**24
_WORKING_BYTES = 2**31
_MOST_HOST_FITS = 400  # each costs a few milliseconds more there
_MOST_HOST_CHOICES = 300_000  # of a target's own penalty, which compiled code makes nearly twice as quickly
_HOST_TILE_TARGETS = 1536

_fit_folds = jit_on_device(fit_folds, static_argnames="method")
_prepare_folds = jit_on_device(prepare_folds, static_argnames="method")


class Tiled(NamedTuple):
    cohorts: tuple[Cohort, ...]  # in ascending number of targets
    responses: tuple[Array, ...]  # for each of them, [tile, row, target]
    offsets: np.ndarray  # [target]: what was taken off those


def solve(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    route = maps.solve if maps.suits(problem, features) else _solve_in_tiles
    route(problem, features, fit, progress)
    drop_constant(fit, problem, features)


def _solve_in_tiles(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    method = problem.method
    cohorts, tiled, offsets = tiled_cohorts(problem, suits_host(problem, features.shape))
    layer_tiles, fold_tiles, workers = choose_tiles(features.shape, cohorts, tiled, method)
    fold_tiles = [tile for tile in fold_tiles if any(tile.start <= fold < tile.stop for fold in problem.wanted_folds)]
    tiles = len(layer_tiles) * len(fold_tiles)

    def prepare(folds: slice) -> list[tuple[Split, TargetTiles]]:
        splits = [beside(tiled, cohort.splits.take(folds)) for cohort in cohorts]
        return [(own, _prepare_folds(values, own, method)) for own, values in zip(splits, tiled, strict=True)]

    def jobs() -> Iterator[Callable[[], None]]:
        for folds in fold_tiles:
            kept = problem.kept or Kept()
            yield from (functools.partial(fit_tile, layers, folds, kept) for layers in layer_tiles)

    def fit_tile(layers: slice, folds: slice, kept: Kept) -> None:
        prepared = kept.get((namespace(tiled), folds.start, folds.stop), lambda: prepare(folds))
        fits: list[FoldFit] = []
        with jax.enable_x64(method.float64):
            own_features, alphas = beside(tiled, features[layers]), problem.penalties(features[layers], folds)
            errors: Any = np.zeros_like(alphas)
            for splits, targets in prepared:
                # A shared penalty is known only at the last and largest cohort. The others score them all.
                undecided = method.penalty == "shared" and len(fits) + 1 < len(cohorts)
                own_method = dataclasses.replace(method, penalty="every") if undecided else method
                fits.append(jax.device_get(_fit_folds(own_features, splits, targets, alphas, errors, own_method)))
                errors = fits[-1].shared_errors
                bar.update()
        for index, fold in enumerate(range(folds.start, folds.stop)):
            own_fits = jax.tree.map(operator.itemgetter(np.s_[:, index]), fits)
            for fitted in _settle(cohorts, fold, own_fits, offsets, method):
                record(fit, layers, fold, fitted)

    with progress_bar("Fitting", tiles * len(cohorts), "fit", progress) as bar:
        run_jobs(jobs(), min(workers, tiles))


def suits_host(problem: Problem, shape: tuple[int, ...]) -> bool:
    """Whether NumPy is quicker than compiling, for [layer, row, unit] features."""
    fits = shape[0] * len(problem.wanted_folds) * len(problem.gaps.cohorts())
    directions = min(shape[2], max(len(train) for train, _ in problem.folds))
    choices = shape[0] * len(problem.wanted_folds) * problem.responses.shape[1]
    if problem.method.penalty == "per_target" and choices > _MOST_HOST_CHOICES:
        return False
    return jax.default_backend() == "cpu" and fits <= _MOST_HOST_FITS and directions <= MOST_HOST_DIRECTIONS


def _settle(
    cohorts: tuple[Cohort, ...], fold: int, fits: list[FoldFit], offsets: np.ndarray, method: Method
) -> Iterator[FittedTargets]:
    """Each cohort's results on one fold, under the penalty that was chosen in the end."""
    rows = [(cohort.splits.train[fold] >= 0).sum() for cohort in cohorts]
    values = sum(count * len(cohort.columns) for count, cohort in zip(rows, cohorts, strict=True))
    last = fits[-1]
    for (columns, splits), own, count in zip(cohorts, fits, rows, strict=True):
        outcome = without_padding(own.outcome, len(columns))
        if method.penalty == "shared" and own is not last:
            outcome = jax.tree.map(lambda array: array[np.arange(len(array)), last.choice], outcome)
        if method.penalty == "per_target":
            alpha, error = without_padding((own.alpha, own.error), len(columns))
            alpha, error = np.where(count, alpha, np.nan), error / (count or np.nan)
        else:
            alpha, error = last.alpha, last.error / (values or np.nan)
        yield FittedTargets(columns, splits.take(fold), offsets[columns], outcome, alpha, error)


def tiled_cohorts(problem: Problem, on_host: bool) -> Tiled:
    return (problem.kept or Kept()).get(on_host, lambda: _tile_cohorts(problem, on_host))


def _tile_cohorts(problem: Problem, on_host: bool) -> Tiled:
    responses, offsets = without_offsets(np.ascontiguousarray(problem.responses))

    def rows(columns: np.ndarray) -> int:
        return problem.gaps.observed(columns[0]).sum()

    def alike(columns: np.ndarray, first: np.ndarray) -> bool:
        width_ratio = max(len(columns), _FEW_TARGETS) / max(len(first), _FEW_TARGETS)
        return rows(columns) >= _SHARE_OF_ROWS * rows(first) and 0.5 <= width_ratio <= 2

    waiting, found = sorted(problem.gaps.cohorts(), key=rows, reverse=True), []
    while waiting:
        batch = [columns for columns in waiting if alike(columns, waiting[0])]
        waiting = [columns for columns in waiting if not alike(columns, batch[0])]
        for cohort in form_cohorts(problem, batch):
            own = responses if len(cohort.columns) == responses.shape[1] else responses[:, cohort.columns]
            tiles = to_tiles(own, max(map(len, batch)), _HOST_TILE_TARGETS if on_host else None)
            found.append((cohort, tiles if on_host else jax.device_put(tiles)))
    cohorts, tiled = zip(*sorted(found, key=lambda each: len(each[0].columns)), strict=True)
    return Tiled(cohorts, tiled, offsets)


def choose_tiles(
    shape: tuple[int, ...], cohorts: tuple[Cohort, ...], tiled: tuple[Array, ...], method: Method
) -> tuple[list[slice], list[slice], int]:
    """Layer tiles, fold tiles and the number to run at once. Tiles divide their axis evenly, so all have one shape."""
    layers, rows, units = shape
    folds, train = max(cohort.splits.train.shape for cohort in cohorts)
    width = max(values.shape[2] for values in tiled)
    forms = 16 * min(train, 2 * units) if method.penalty == "per_target" else 0
    per_problem = (8 if method.float64 else 4) * (rows * units + train * (4 * min(train, units) + width + forms))
    per_fold = 4 * sum(values.size for values in tiled)
    budget = _CPU_TILE_BYTES if jax.default_backend() == "cpu" else _WORKING_BYTES

    def tiles(length: int, most: int) -> list[slice]:
        size = max(size for size in range(1, length + 1) if length % size == 0 and size <= max(most, 1))
        return [slice(start, start + size) for start in range(0, length, size)]

    if namespace(tiled) is np:
        budget = 0
    layer_tiles = tiles(layers, budget // per_problem)
    fold_tiles = tiles(folds, budget // (layer_tiles[0].stop * per_problem + per_fold))
    return layer_tiles, fold_tiles, max(_WORKING_BYTES // (per_problem + per_fold // len(layer_tiles)), 1)
