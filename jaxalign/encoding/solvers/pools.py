"""Ridge with a penalty for each pool of targets. One decomposition serves any number of ways to pool them."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import jax
import numpy as np

from jaxalign.encoding.linear import Array, beside, jit_on_device, loop
from jaxalign.encoding.method import Method
from jaxalign.encoding.solvers.batched import choose_tiles, suits_host, tiled_cohorts
from jaxalign.encoding.solvers.evaluation import Evaluation, evaluate_tile
from jaxalign.encoding.solvers.inner_errors import target_errors
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.encoding.solvers.results import Fit, FittedTargets, drop_constant, empty_fit, record
from jaxalign.encoding.solvers.spectrum import direction_weights, fold_spectrum, predictor
from jaxalign.encoding.solvers.target_tiles import from_tiles, prepare_targets, without_padding
from jaxalign.encoding.splits import Split
from jaxalign.parallel import run_jobs
from jaxalign.progress import Progress, progress_bar


def solve(problem: Problem, features: np.ndarray, poolings: Sequence[np.ndarray], progress: Progress) -> list[Fit]:
    """A `Fit` for each of the `poolings`, which are [target] codes from 0. A target has its pool's alpha and error."""
    method = problem.method
    by_target = dataclasses.replace(problem, method=dataclasses.replace(method, penalty="per_target"))
    fits = [empty_fit(by_target, len(features)) for _ in poolings]
    cohorts, tiled, offsets = tiled_cohorts(problem, suits_host(problem, features.shape))

    def fit_fold(layer: int, fold: int) -> None:
        splits, outcomes = [cohort.splits.take(fold) for cohort in cohorts], []
        with jax.enable_x64(method.float64):
            alphas = problem.penalties(features[layer, None], slice(fold, fold + 1))[0, 0]
            own_features = beside(tiled, features[layer])
            errors, rows = np.zeros((len(alphas), len(offsets))), np.zeros(len(offsets))
            for (columns, _), split, values in zip(cohorts, splits, tiled, strict=True):
                found = jax.device_get(_every_penalty(own_features, split, values, alphas, method))
                errors[:, columns], outcome = without_padding(found, len(columns))
                rows[columns] = (split.train >= 0).sum()
                outcomes.append(outcome)
                bar.update()
        for fit, pools in zip(fits, poolings, strict=True):
            choice, error = _least(errors, rows, pools)
            for (columns, _), split, outcome in zip(cohorts, splits, outcomes, strict=True):
                own = choice[columns]
                chosen = jax.tree.map(functools.partial(_at_choice, own), outcome)
                record(
                    fit,
                    layer,
                    fold,
                    FittedTargets(columns, split, offsets[columns], chosen, alphas[own], error[columns]),
                )

    places = list(itertools.product(range(len(features)), problem.wanted_folds))
    workers = min(choose_tiles(features.shape, cohorts, tiled, by_target.method)[2], len(places))
    with progress_bar("Fitting", len(places) * len(cohorts), "fit", progress) as bar:
        run_jobs((functools.partial(fit_fold, *place) for place in places), workers)
    for fit in fits:
        drop_constant(fit, problem, features)
    return fits


def _least(errors: np.ndarray, rows: np.ndarray, pools: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[target]: its pool's best penalty, and the mean error there, from [alpha, target] sums over [target] `rows`."""
    pooled, counts = np.array([np.bincount(pools, each) for each in errors]), np.bincount(pools, rows)
    choice = np.nan_to_num(pooled, nan=np.inf).argmin(axis=0)
    return choice[pools], (_at_choice(choice, pooled) / np.where(counts, counts, np.nan))[pools]


def _at_choice(choice: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From [alpha, ..., target] to [..., target]."""
    return np.take_along_axis(values, np.broadcast_to(choice, (1, *values.shape[1:])), axis=0)[0]


@functools.partial(jit_on_device, static_argnames="method")
def _every_penalty(
    features: Array, split: Split, tiled: Array, alphas: Array, method: Method
) -> tuple[Array, Evaluation]:
    """Each target's summed inner error and its outcome, with a leading [alpha] axis."""
    spectrum, targets = fold_spectrum(features, split, method), prepare_targets(tiled, split, method.standardize)

    def score(weights: Array) -> Evaluation:
        predict = predictor(spectrum, weights, targets.train)
        return jax.tree.map(from_tiles, loop(lambda tile: evaluate_tile(predict(tile.train), tile, split), targets))

    outcome = loop(score, direction_weights(spectrum.values, alphas, method))
    return from_tiles(target_errors(spectrum, split, targets, alphas)), outcome
