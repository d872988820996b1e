"""Ridge for targets that each have their own gaps, such as readers, in a few groups, with no decomposition.

A decomposition would be needed for each target, fold and layer. Instead, every target is refitted without each group,
and all those regressions are iterated together by `shifted.solve`.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxalign.encoding.solvers import gappy, shifted
from jaxalign.encoding.solvers.gappy import Placement, Training, padded
from jaxalign.encoding.solvers.penalty import default_grid
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, record
from jaxalign.parallel import Job, run_jobs
from jaxalign.progress import Progress, progress_bar

_MOST_GROUPS = 16
_MANY_ROWS = 2000
# With fewer systems, a product waits for memory; more only take up room.
_FEW_SYSTEMS, _MANY_SYSTEMS = 64, 256
_ROW_STEP, _SYSTEM_STEP, _FEWEST_INNER_SYSTEMS = 256, 8, 32


class _Batch(NamedTuple):
    """Fits that are iterated together. A fit is one target on one fold."""

    rows: np.ndarray  # [row]: those that any of them trains on
    sides: np.ndarray  # [fit]: indices into the job's `Training`s
    targets: np.ndarray  # [fit]
    systems: shifted.Systems
    membership: np.ndarray  # [system, side]


def suits(problem: Problem, units: int) -> bool:
    """Whether iterating is possible and quicker: for a large problem, few groups, and few targets to a cohort."""
    if problem.groups is None or problem.groups.max() >= _MOST_GROUPS or not gappy.possible(problem):
        return False
    (rows, targets), cohorts = problem.responses.shape, len(problem.gaps.cohorts())
    large = units >= shifted.FEWEST_UNITS and rows >= _MANY_ROWS
    return 4 * cohorts >= targets and (large or gappy.many_decompositions(problem, units))


def solve(problem: Problem, features: np.ndarray, fit: Fit, progress: Progress) -> None:
    assert problem.groups is not None
    folds, groups, targets = problem.wanted_folds, problem.groups, problem.responses.shape[1]
    alphas, placement = default_grid(features.shape[2]), Placement.here()
    together = 0 < len(folds) * targets * (groups.max() + 1) <= _FEW_SYSTEMS

    def fit_layer(index: int, sides: list[Training], batches: list[_Batch]) -> None:
        errors, solved = _iterate(features[index], batches, alphas, len(sides), placement)
        best, coefficients = errors.argmin(axis=0), np.zeros((len(sides), targets, features.shape[2]), np.float32)
        for batch, found in zip(batches, solved, strict=True):
            chosen = found.coefficients[best[batch.sides], np.arange(len(batch.sides))]
            coefficients[batch.sides, batch.targets] = chosen[:, : features.shape[2]]
        for side, own, alpha, error in zip(sides, coefficients, alphas[best], errors.min(axis=0), strict=True):
            record(fit, index, side.fold, gappy.score(problem, features[index], side, own, alpha, error))
        bar.update(len(sides))

    def jobs() -> Iterator[Job]:
        for some in [folds] if together else [[fold] for fold in folds]:
            sides = [gappy.training(problem, fold) for fold in some]
            batches = list(_batches(sides, groups, placement))
            yield from (functools.partial(fit_layer, index, sides, batches) for index in range(len(features)))

    with progress_bar("Fitting", len(features) * len(folds), "fit", progress) as bar:
        run_jobs(jobs())


def _iterate(
    layer: np.ndarray, batches: list[_Batch], alphas: np.ndarray, sides: int, placement: Placement
) -> tuple[np.ndarray, list[shifted.Solved]]:
    """The [alpha, side] summed inner errors, and what each batch came to."""
    units = placement.units(layer)
    solved: dict[int, shifted.Solved] = {}
    errors = np.zeros((len(batches), len(alphas), sides))

    def finished(index: int) -> bool:
        steps, _, _, residuals = solved[index]
        pooled = errors.sum(axis=0) @ batches[index].membership.T
        return steps >= shifted.most_steps(units) or shifted.settled(pooled, residuals, units)

    # An early batch knows little of the others' errors, and may stop short of the penalty that is best in the end.
    waiting = list(range(len(batches)))
    while waiting:
        for index in waiting:
            rows, _, _, systems, membership = batches[index]
            others = ((errors.sum(axis=0) - errors[index]) @ membership.T).astype(np.float32)
            fewest_steps = int(solved[index].steps) + 1 if index in solved else 0
            own = placement.features(layer, rows)
            found = shifted.solve(own, systems, alphas.astype(np.float32), others, fewest_steps)
            solved[index] = jax.device_get(found)
            errors[index] = solved[index].errors @ membership[len(systems.responses) :]
        waiting = [index for index in solved if not finished(index)]
    return errors.sum(axis=0), list(solved.values())


def _batches(sides: list[Training], groups: np.ndarray, placement: Placement) -> Iterator[_Batch]:
    present = np.concatenate([side.present for side in sides])
    responses = np.concatenate([side.responses for side in sides])
    if not present.any():
        return
    has_group = np.column_stack([present[:, groups == group].any(axis=1) for group in range(groups.max() + 1)])
    # Targets that have the same groups go together, so that their batch needs fewer rows.
    order = np.lexsort(has_group.T)
    order = order[has_group[order].any(axis=1)]
    parts = np.array_split(order, -(-(len(order) + has_group.sum()) // _MANY_SYSTEMS))
    fits, inner = placement.size(len(parts[0]), _SYSTEM_STEP), max(has_group[part].sum() for part in parts)
    inner = placement.size(inner, _FEWEST_INNER_SYSTEMS if inner < _FEWEST_INNER_SYSTEMS else _SYSTEM_STEP)
    places = placement.size(np.bincount(groups[present.any(axis=0)]).max(), _ROW_STEP)
    for part in parts:
        rows = np.flatnonzero(present[part].any(axis=0))
        width, whole = placement.size(len(rows), _ROW_STEP), present[part][:, rows]
        of_inner, group = np.nonzero(has_group[part])
        left_out = whole[of_inner] & (groups[rows] == group[:, None])
        judged = np.full((inner, places), -1, np.int32)
        judged[np.arange(places) < padded(left_out.sum(axis=1), inner)[:, None]] = np.nonzero(left_out)[1]
        fitted = np.concatenate([padded(whole, fits, width), padded(whole[of_inner] & ~left_out, inner, width)])
        of_system = np.concatenate([np.arange(fits), padded(of_inner, inner)]).astype(np.int32)
        own_sides, targets = np.divmod(part, len(sides[0].present))
        membership = np.eye(len(sides), dtype=np.float32)[padded(own_sides, fits)[of_system]]
        own = padded(responses[part][:, rows], fits, width)
        systems = shifted.Systems(own, fitted, of_system, judged, membership[fits:] @ membership.T)
        yield _Batch(np.pad(rows, (0, width - len(rows)), "edge"), own_sides, targets, systems, membership)
