"""Ridge for large problems: one decomposition at a time, past which the targets stream in tiles."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from jaxalign.encoding.inputs import check_cohorts
from jaxalign.encoding.linear import einsum, jit
from jaxalign.encoding.responses import Responses, block_width, gaps_of, without_offsets
from jaxalign.encoding.solvers import left_out, penalty
from jaxalign.encoding.solvers.cohorts import restrict_fold
from jaxalign.encoding.solvers.fold import Method, decompose_sides, default_alphas
from jaxalign.encoding.solvers.spectrum import Spectrum, least_squares_weights, ridge_weights
from jaxalign.encoding.solvers.targets import (
    Targets,
    from_tiles,
    outer_product,
    prepare_targets,
    summarise,
    tile_shape,
    to_tiles,
)
from jaxalign.encoding.splits import Fold, Split, cell_membership, stack_folds
from jaxalign.parallel import run_jobs

_WORKING_BYTES = 2**32

_decompose = jit(decompose_sides, static_argnames="method")
_default_alphas = jit(default_alphas, static_argnames="standardize")
_outer_product = jit(outer_product)
_summarise = jit(summarise)

# A fold's scaled [train, unit] features, and [probe, unit] rows at which to predict: usually the test rows.
Sides = Callable[[Split], tuple[jax.Array, jax.Array]]
# What to keep of one tile, given the [probe, target] predictions, the tile and the split. It is compiled.
Finish = Callable[[jax.Array, Targets, Split], Any]


class Fitted(NamedTuple):
    """Some targets of one cohort."""

    columns: np.ndarray
    split: Split
    finished: Any  # what `Finish` gave, with the targets last
    offsets: np.ndarray  # [target], to be added to predictions
    alpha: np.ndarray  # [target], or [] if they share it
    inner_error: np.ndarray  # the same shape: the mean over training rows


class _Solved(NamedTuple):
    basis: jax.Array  # [direction, train]
    probes: jax.Array  # [probe, direction]
    weights: jax.Array  # [alpha, direction]
    left_out: Any


@dataclasses.dataclass(frozen=True, eq=False)
class _Cohort:
    columns: np.ndarray
    split: Split
    labels: np.ndarray  # [train], without padding


class Streamer:
    """Fits any number of feature sets to the same responses and folds. `groups` is None for least squares."""

    def __init__(
        self,
        responses: Responses,
        folds: list[Fold],
        groups: np.ndarray | None,
        method: Method,
        bar: tqdm,
        cells: np.ndarray | None = None,
        fold_cells: np.ndarray | None = None,
    ) -> None:
        self.responses, self.folds, self.method, self.bar = responses, folds, method, bar
        gaps = gaps_of(responses)
        cohorts = check_cohorts(gaps)
        own_folds = [
            restrict_fold(fold, gaps.patterns[:, gaps.of_target[columns[0]]], groups)
            for fold in folds
            for columns in cohorts
        ]
        splits = stack_folds(own_folds, None)
        self.cohorts: list[list[_Cohort]] = [[] for _ in folds]
        for index, (train, _) in enumerate(own_folds):
            if len(train):
                labels = train if groups is None else groups[train]
                fold, cohort = divmod(index, len(cohorts))
                split = splits.take(index)
                if cells is not None and fold_cells is not None:
                    split = split._replace(cells=cell_membership(cells, split.test, fold_cells[fold]))
                self.cohorts[fold].append(_Cohort(cohorts[cohort], split, labels))
        self._terms: set[int] = set()
        self._summary = functools.lru_cache(maxsize=4)(self._summarise)

    def alphas(self, features: np.ndarray, fold: int, given: np.ndarray | None) -> np.ndarray:
        """The candidate penalties for [row, unit] features."""
        if given is not None:
            return given.astype(float)
        grid = _default_alphas(features[None], self.folds[fold][0][None], self.method.standardize)
        return np.asarray(grid, float)[0, 0]

    def fit(self, fold: int, sides: Sides, alphas: np.ndarray, finish: Finish, keep: Callable[[Fitted], None]) -> None:
        """Calls `keep`, from several threads, until it has had every target that can be fitted."""
        solve = functools.lru_cache(maxsize=1)(functools.partial(self._solve, sides, alphas))
        cohorts, choice, error = self.cohorts[fold], np.array(0), np.array(np.nan)
        if self.method.penalty == "shared" and cohorts:
            errors = np.sum([self._shared_errors(cohort, solve(cohort)) for cohort in cohorts], axis=0)
            choice = np.asarray(penalty.least(errors))
            error = errors[choice] / sum(len(each.labels) * len(each.columns) for each in cohorts)
        for cohort in reversed(cohorts):
            self._fit_cohort(cohort, solve(cohort), alphas, choice, error, finish, keep)

    def _fit_cohort(
        self,
        cohort: _Cohort,
        solved: _Solved,
        alphas: np.ndarray,
        choice: np.ndarray,
        error: np.ndarray,
        finish: Finish,
        keep: Callable[[Fitted], None],
    ) -> None:
        per_target = self.method.penalty == "per_target"
        operator = solved if per_target else _shared_map(solved.probes, solved.weights[choice], solved.basis)

        def job(columns: np.ndarray, tiled: np.ndarray, offsets: np.ndarray) -> None:
            outputs = _fit_tiles(operator, tiled, cohort.split, self.method.standardize, finish)
            finished, choices, errors = jax.tree.map(lambda each: np.asarray(each)[..., : len(columns)], outputs)
            chosen = (alphas[choices], errors / len(cohort.labels)) if per_target else (alphas[choice], error)
            keep(Fitted(columns, cohort.split, finished, offsets, *chosen))
            self.bar.update(len(columns))

        self._stream(cohort, job)

    def _solve(self, sides: Sides, alphas: np.ndarray, cohort: _Cohort) -> _Solved:
        with jax.enable_x64(self.method.float64):
            spectrum = _decompose(*sides(cohort.split), cohort.split, self.method)
            ridge, equal = self.method.penalty != "none", self.method.equal_groups
            prepared = left_out.prepare(spectrum, cohort.labels, alphas, equal, self._terms) if ridge else None
            basis, probes, weights = _in_float32(spectrum, alphas if ridge else None)
            return _Solved(basis, probes, weights, prepared)

    def _shared_errors(self, cohort: _Cohort, solved: _Solved) -> np.ndarray:
        if len(cohort.columns) > 2 * len(cohort.labels):
            return np.asarray(_summed_errors(solved, self._summary(cohort)), float)
        return self._total(cohort, functools.partial(_summed_errors, solved))

    def _summarise(self, cohort: _Cohort) -> jax.Array:
        outer = self._total(cohort, _outer_product).astype(np.float32)
        return to_tiles(np.asarray(_summarise(outer, cohort.split.train >= 0)), len(outer))

    def _total(self, cohort: _Cohort, term: Callable[[jax.Array], jax.Array]) -> np.ndarray:
        """The sum of `term` over the prepared [tile, train, target] responses, in an order that never varies."""
        total: Any = 0
        for columns, width in self._chunks(cohort):
            tiled = to_tiles(without_offsets(self.responses[:, columns])[0], width)
            total += np.asarray(term(_training_side(tiled, cohort.split, self.method.standardize)), float)
        return total

    def _chunks(self, cohort: _Cohort) -> Iterator[tuple[np.ndarray, int]]:
        """Targets to read together, and the width to pad them to. Few widths occur, since each is compiled."""
        count = len(cohort.columns)
        most = max(block_width(len(self.responses)), 4 * tile_shape(2**20)[1])
        chunks = np.array_split(cohort.columns, 1 if count <= 512 else -(-count // (2 * most)) * 2)
        width = 16 if count <= 16 else 128 if count <= 128 else len(chunks[0])
        return ((columns, width) for columns in chunks)

    def _stream(self, cohort: _Cohort, job: Callable[[np.ndarray, np.ndarray, np.ndarray], None]) -> None:
        def read_and_run(columns: np.ndarray, width: int) -> None:
            values, offsets = without_offsets(self.responses[:, columns])
            job(columns, to_tiles(values, width), offsets)

        chunks = list(self._chunks(cohort))
        at_once = max(_WORKING_BYTES // (32 * len(self.responses) * chunks[0][1]), 2)
        run_jobs((functools.partial(read_and_run, *chunk) for chunk in chunks), min(at_once, len(chunks)))


@jit
def _in_float32(spectrum: Spectrum, alphas: jax.Array | None) -> tuple[jax.Array, jax.Array, jax.Array]:
    values = spectrum.values
    weights = least_squares_weights(values)[None] if alphas is None else ridge_weights(values, alphas)
    return spectrum.train.T.astype(jnp.float32), spectrum.test.astype(jnp.float32), weights.astype(jnp.float32)


@jit
def _shared_map(probes: jax.Array, weights: jax.Array, basis: jax.Array) -> jax.Array:
    return einsum("mk,kn->mn", probes * weights[None], basis)


@functools.partial(jit, static_argnames="standardize")
def _training_side(tiled: jax.Array, split: Split, standardize: bool) -> jax.Array:
    return prepare_targets(tiled, split, standardize, False).train


@jit
def _summed_errors(solved: _Solved, tiles: jax.Array) -> jax.Array:
    def for_tile(tile: jax.Array) -> jax.Array:
        return left_out.errors(solved.left_out, tile, einsum("kn,nt->kt", solved.basis, tile))

    return jax.lax.map(for_tile, tiles).sum(axis=(0, 2))


@functools.partial(jit, static_argnames=("standardize", "finish"))
def _fit_tiles(operator: _Solved | jax.Array, tiled: jax.Array, split: Split, standardize: bool, finish: Finish) -> Any:
    """With a [probe, train] map for `operator`, the penalty is already chosen."""

    def for_tile(responses: jax.Array) -> Any:
        tile = jax.tree.map(lambda array: array[0], prepare_targets(responses[None], split, standardize, False))
        if not isinstance(operator, _Solved):
            return finish(einsum("mn,nt->mt", operator, tile.train), tile, split), None, None
        projected = einsum("kn,nt->kt", operator.basis, tile.train)
        errors = left_out.errors(operator.left_out, tile.train, projected)
        choice = penalty.least(errors)
        raw = einsum("mk,kt->mt", operator.probes, operator.weights[choice].T * projected)
        return finish(raw, tile, split), choice, jnp.take_along_axis(errors, choice[None], axis=0)[0]

    return jax.tree.map(from_tiles, jax.lax.map(for_tile, tiled))
