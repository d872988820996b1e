"""Ridge for large problems: one decomposition at a time, past which the targets stream in tiles."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from jaxalign.encoding.inputs import check_cohorts
from jaxalign.encoding.linear import einsum
from jaxalign.encoding.method import Method
from jaxalign.encoding.responses import block_width, without_offsets
from jaxalign.encoding.solvers import inner_errors_large, penalty, target_tiles
from jaxalign.encoding.solvers.cohorts import form_cohorts
from jaxalign.encoding.solvers.evaluation import evaluate_tile
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, FittedTargets, record
from jaxalign.encoding.solvers.spectrum import Spectrum, decompose, direction_weights, scale_features
from jaxalign.encoding.solvers.target_tiles import TargetTiles, from_tiles, prepare_targets, to_tiles
from jaxalign.encoding.splits import Split, as_slice
from jaxalign.parallel import Job, run_jobs
from jaxalign.progress import Progress, progress_bar

_WORKING_BYTES = 2**32
_BYTES_A_FEATURE, _BYTES_A_RESPONSE = 40, 32  # with all that is made of them

_scale_features = jax.jit(scale_features, static_argnames="method")
_decompose = jax.jit(decompose, static_argnames="method")
_outer_product = jax.jit(target_tiles.outer_product)
_factor_outer_product = jax.jit(target_tiles.factor_outer_product)
# Made once, because a `Finish` is compiled anew for each function object.
_EVALUATE = {wanted: functools.partial(evaluate_tile, predictions=wanted) for wanted in (False, True)}

# A fold's scaled [train, unit] features, and [probe, unit] rows at which to predict: usually the test rows.
Sides = Callable[[Split], tuple[jax.Array, jax.Array]]
# What to keep of one tile, given the [probe, target] predictions, the tile and the split. It is compiled.
Finish = Callable[[jax.Array, TargetTiles, Split], Any]


class _Solved(NamedTuple):
    basis: jax.Array  # [direction, train]
    probes: jax.Array  # [probe, direction]
    weights: jax.Array  # [alpha, direction]
    left_out: Any  # from `inner_errors_large.prepare`


@dataclasses.dataclass(frozen=True, eq=False)
class _Cohort:
    columns: np.ndarray
    split: Split
    labels: np.ndarray  # [train], without padding


def solve(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    total = len(features) * len(problem.wanted_folds) * problem.responses.shape[1]
    with progress_bar("Fitting", total, "target", progress) as bar:
        streamer, finish = Streamer(problem, bar), _EVALUATE[problem.method.predictions]

        def fit_layer(fold: int, index: int) -> None:
            sides = functools.partial(_scale_features, features[index], method=problem.method)
            alphas = problem.penalties(features[index, None], slice(fold, fold + 1))[0, 0]
            streamer.fit(fold, sides, alphas, finish, functools.partial(record, fit, index, fold))

        places = itertools.product(problem.wanted_folds, range(len(features)))
        streamer.overlap([functools.partial(fit_layer, *place) for place in places], features.shape[2])


class Streamer:
    """Fits any number of feature sets to one problem. Banded ridge and `fit_ridge` differ only in their probes."""

    def __init__(self, problem: Problem, bar: tqdm) -> None:
        self.responses, self.method, self.bar = problem.responses, problem.method, bar
        self.cohorts: list[list[_Cohort]] = [[] for _ in problem.folds]
        for columns, splits in form_cohorts(problem, check_cohorts(problem.gaps), with_blocks=False):
            for fold, train in enumerate(own[own >= 0] for own in splits.train):
                if len(train):
                    labels = train if problem.groups is None else problem.groups[train]
                    self.cohorts[fold].append(_Cohort(columns, splits.take(fold), labels))
        self._widest_chunk = max(block_width(len(self.responses)), 4 * target_tiles.tile_shape(2**20)[1])
        self._summary = functools.lru_cache(maxsize=4)(self._summarise)
        self._bytes_a_fit = _WORKING_BYTES

    def overlap(self, fits: Sequence[Job], units: int) -> None:
        """Runs jobs that each call `fit`. A decomposition leaves a CPU's cores idle, so several may run at once."""
        rows, targets = self.responses.shape
        each = rows * (_BYTES_A_FEATURE * units + 2 * _BYTES_A_RESPONSE * min(targets, self._widest_chunk))
        if (at_once := min(_WORKING_BYTES // each, len(fits))) > 1 and jax.default_backend() == "cpu":
            self._bytes_a_fit = _WORKING_BYTES // at_once
            run_jobs(fits, at_once)
        else:
            for fit in fits:
                fit()

    def fit(
        self, fold: int, sides: Sides, alphas: np.ndarray, finish: Finish, keep: Callable[[FittedTargets], None]
    ) -> None:
        """Calls `keep`, from several threads, until it has had every target that can be fitted."""
        solved = functools.lru_cache(maxsize=1)(functools.partial(self._solve, sides, alphas))
        cohorts, per_target = self.cohorts[fold], self.method.penalty == "per_target"
        choice, error = np.array(0), np.array(np.nan)
        if self.method.penalty == "shared" and cohorts:
            errors = np.sum([self._shared_errors(cohort, solved(cohort)) for cohort in cohorts], axis=0)
            choice = np.asarray(penalty.least(errors)[0])
            error = errors[choice] / sum(len(each.labels) * len(each.columns) for each in cohorts)

        def fit_chunk(cohort: _Cohort, operator: _Solved | jax.Array, columns: np.ndarray, width: int) -> None:
            values, offsets = without_offsets(self.responses[:, as_slice(columns)])
            outputs = _fit_tiles(operator, to_tiles(values, width), cohort.split, self.method.standardize, finish)
            outcome, choices, errors = target_tiles.without_padding(jax.device_get(outputs), len(columns))
            chosen = (alphas[choices], errors / len(cohort.labels)) if per_target else (alphas[choice], error)
            keep(FittedTargets(columns, cohort.split, offsets, outcome, *chosen))
            self.bar.update(len(columns))

        for cohort in reversed(cohorts):  # the last one's decomposition may still be at hand
            operator = solved(cohort) if per_target else _shared_map(solved(cohort), choice)
            chunks, width = self._chunks(cohort)
            at_once = min(max(self._bytes_a_fit // (_BYTES_A_RESPONSE * len(self.responses) * width), 2), len(chunks))
            run_jobs((functools.partial(fit_chunk, cohort, operator, columns, width) for columns in chunks), at_once)

    def _solve(self, sides: Sides, alphas: np.ndarray, cohort: _Cohort) -> _Solved:
        with jax.enable_x64(self.method.float64):
            spectrum = _decompose(*sides(cohort.split), cohort.split, self.method)
            left_out = None
            if self.method.penalty != "none":
                left_out = inner_errors_large.prepare(spectrum, cohort.labels, alphas, self.method.equal_groups)
            basis, probes, weights = _in_float32(spectrum, alphas, self.method)
            return _Solved(basis, probes, weights, left_out)

    def _shared_errors(self, cohort: _Cohort, solved: _Solved) -> np.ndarray:
        if len(cohort.columns) > 2 * len(cohort.labels):
            return np.asarray(_summed_errors(solved, self._summary(cohort)), float)
        return self._total(cohort, functools.partial(_summed_errors, solved))

    def _summarise(self, cohort: _Cohort) -> jax.Array:
        outer = self._total(cohort, _outer_product).astype(np.float32)
        return to_tiles(np.asarray(_factor_outer_product(outer, cohort.split.train >= 0)), len(outer))

    def _total(self, cohort: _Cohort, term: Callable[[jax.Array], jax.Array]) -> np.ndarray:
        """The sum of `term` over the prepared [tile, train, target] responses, in an order that never varies."""
        total: Any = 0
        chunks, width = self._chunks(cohort)
        for columns in chunks:
            tiled = to_tiles(without_offsets(self.responses[:, as_slice(columns)])[0], width)
            total += np.asarray(term(_training_side(tiled, cohort.split, self.method.standardize)), float)
        return total

    def _chunks(self, cohort: _Cohort) -> tuple[list[np.ndarray], int]:
        """Targets to read together, and the width to pad them to. Few widths occur, since each is compiled."""
        count = len(cohort.columns)
        chunks = np.array_split(cohort.columns, 1 if count <= 512 else -(-count // (2 * self._widest_chunk)) * 2)
        return chunks, 16 if count <= 16 else 128 if count <= 128 else len(chunks[0])


@jax.jit(static_argnames="method")
def _in_float32(spectrum: Spectrum, alphas: jax.Array, method: Method) -> tuple[jax.Array, jax.Array, jax.Array]:
    weights = direction_weights(spectrum.values, alphas, method)
    return spectrum.train.T.astype(jnp.float32), spectrum.test.astype(jnp.float32), weights.astype(jnp.float32)


@jax.jit
def _shared_map(solved: _Solved, choice: jax.Array) -> jax.Array:
    return einsum("mk,kn->mn", solved.probes * solved.weights[choice][None], solved.basis)


@jax.jit(static_argnames="standardize")
def _training_side(tiled: jax.Array, split: Split, standardize: bool) -> jax.Array:
    return prepare_targets(tiled, split, standardize).train


@jax.jit
def _summed_errors(solved: _Solved, tiles: jax.Array) -> jax.Array:
    def for_tile(tile: jax.Array) -> jax.Array:
        return inner_errors_large.errors(solved.left_out, tile, einsum("kn,nt->kt", solved.basis, tile))

    return jax.lax.map(for_tile, tiles).sum(axis=(0, 2))


@jax.jit(static_argnames=("standardize", "finish"))
def _fit_tiles(operator: _Solved | jax.Array, tiled: jax.Array, split: Split, standardize: bool, finish: Finish) -> Any:
    """With a [probe, train] map for `operator`, the penalty is already chosen."""

    def for_tile(responses: jax.Array) -> Any:
        tile = jax.tree.map(lambda array: array[0], prepare_targets(responses[None], split, standardize))
        if not isinstance(operator, _Solved):
            return finish(einsum("mn,nt->mt", operator, tile.train), tile, split), None, None
        projected = einsum("kn,nt->kt", operator.basis, tile.train)
        choice, error = penalty.least(inner_errors_large.errors(operator.left_out, tile.train, projected))
        predicted = einsum("mk,kt->mt", operator.probes, operator.weights[choice].T * projected)
        return finish(predicted, tile, split), choice, error

    return jax.tree.map(from_tiles, jax.lax.map(for_tile, tiled))
