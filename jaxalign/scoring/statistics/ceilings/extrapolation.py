"""The published protocols' ceiling: each subject is predicted from ever larger pools of the others."""

import dataclasses
import itertools
import math

import numpy as np

import jaxalign
from jaxalign.cache import cached
from jaxalign.encoding.ceiling import extrapolate, held_out_r
from jaxalign.encoding.responses import gaps_of
from jaxalign.files import digest
from jaxalign.scoring.design import Plan
from jaxalign.scoring.folds.target_sets import Part
from jaxalign.scoring.methods.fitting import estimator_of

_CACHE_VERSION = 1
_MOST_COMBINATIONS = 10
_MOST_SIZES = 9
_LEAST_SHARE_PRESENT = 0.5


def extrapolated(plan: Plan, cache: bool, progress: bool) -> tuple[str, np.ndarray]:
    """The method's name, and [experiment, target] values."""
    experiments = sorted({part.experiment for part in plan.parts})
    values = np.full((len(experiments), plan.responses.shape[1]), np.nan)
    most_subjects = 0
    for part in plan.parts:
        gaps = gaps_of(plan.of_part(part))
        targets = part.targets[gaps.patterns.mean(axis=0)[gaps.of_target] >= _LEAST_SHARE_PRESENT]
        names, subjects = np.unique(plan.benchmark.subjects[targets], return_inverse=True)
        most_subjects = max(most_subjects, len(names))
        if len(names) > 1:
            values[experiments.index(part.experiment), targets] = _of_part(
                plan, dataclasses.replace(part, targets=targets), subjects, choose_pools(len(names)), cache, progress
            )
    return "extrapolated" if most_subjects > 2 else "the other subject, not extrapolated", values


def _of_part(
    plan: Plan, part: Part, subjects: np.ndarray, pools: np.ndarray, cache: bool, progress: bool
) -> np.ndarray:
    responses, alphas = np.asarray(plan.of_part(part)), plan.protocol.alphas
    method, groups = estimator_of(plan.protocol, part)
    if plan.protocol.per_target and method.penalty == "shared":
        method = dataclasses.replace(method, penalty="per_target")

    def compute() -> np.ndarray:
        r = held_out_r(responses, subjects, pools, part.folds, groups, alphas, method, progress)
        sizes = pools.sum(axis=1) + 1
        ceilings = np.empty(len(subjects))
        for subject in range(pools.shape[1]):
            own = r[:, :, subjects == subject]
            samples = [np.concatenate(own[(sizes == size) & ~pools[:, subject]]) for size in np.unique(sizes)]
            ceilings[subjects == subject] = extrapolate(np.unique(sizes), samples)
        return ceilings

    if not cache:
        return compute()
    settings = _CACHE_VERSION, jaxalign.__version__, alphas, dataclasses.astuple(method)
    key = digest(settings, responses, subjects, pools, groups, *itertools.chain(*part.folds))
    return cached("ceilings", key, compute)


def choose_pools(subjects: int) -> np.ndarray:
    """[pool, subject]. For each size, all combinations if they are few; or else neighbours on a shuffled ring."""
    random = np.random.RandomState(0)
    pools: list[tuple[int, ...]] = []
    for size in np.unique(np.linspace(1, subjects - 1, _MOST_SIZES).round().astype(int)).tolist():
        if math.comb(subjects, size) <= _MOST_COMBINATIONS:
            pools += itertools.combinations(range(subjects), size)
        else:
            ring = random.permutation(subjects)
            pools += [tuple(np.roll(ring, turn)[:size]) for turn in range(subjects)]
    return np.array([np.isin(np.arange(subjects), pool) for pool in pools])
