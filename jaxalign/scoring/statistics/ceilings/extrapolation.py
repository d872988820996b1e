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
from jaxalign.progress import Share, progress_bar
from jaxalign.scoring.fitting import problem_of
from jaxalign.scoring.folds.target_sets import FoldedData, TargetSet
from jaxalign.scoring.protocols import Fitting

_CACHE_VERSION = 1
_MOST_COMBINATIONS = 10
_MOST_SIZES = 9
_LEAST_SHARE_PRESENT = 0.5


def extrapolated(data: FoldedData, fitting: Fitting, cache: bool, progress: bool) -> tuple[str, np.ndarray]:
    """The method's name, and [experiment, target] values."""
    values = np.full((len(data.experiments), data.responses.shape[1]), np.nan)
    most_subjects = 0
    with progress_bar("Estimating the ceiling", len(data.target_sets), None, progress) as bar:
        for of_experiment, target_sets in zip(values, data.experiments.values(), strict=True):
            for target_set in target_sets:
                gaps = gaps_of(data.responses_of(target_set))
                targets = target_set.targets[gaps.patterns.mean(axis=0)[gaps.of_target] >= _LEAST_SHARE_PRESENT]
                subjects = len(np.unique(data.benchmark.subjects[targets]))
                most_subjects = max(most_subjects, subjects)
                if subjects > 1:
                    usable = dataclasses.replace(target_set, targets=targets)
                    of_experiment[targets] = _of_set(data, usable, fitting, cache, Share(bar, 1))
    return "extrapolated" if most_subjects > 2 else "the other subject, not extrapolated", values


def _of_set(data: FoldedData, target_set: TargetSet, fitting: Fitting, cache: bool, progress: Share) -> np.ndarray:
    responses = np.asarray(data.responses_of(target_set))
    subjects = np.unique(data.benchmark.subjects[target_set.targets], return_inverse=True)[1]
    pools = choose_pools(subjects.max() + 1)
    problem = problem_of(fitting, target_set, responses, bool(fitting.per_target))

    def compute() -> np.ndarray:
        r = held_out_r(problem, subjects, pools, progress)
        sizes = pools.sum(axis=1) + 1
        ceilings = np.empty(len(subjects))
        for subject in range(pools.shape[1]):
            own = r[:, :, subjects == subject]
            samples = [np.concatenate(own[(sizes == size) & ~pools[:, subject]]) for size in np.unique(sizes)]
            ceilings[subjects == subject] = extrapolate(np.unique(sizes), samples)
        return ceilings

    if not cache:
        return compute()
    settings = _CACHE_VERSION, jaxalign.__version__, fitting.alphas, dataclasses.astuple(problem.method)
    key = digest(settings, responses, subjects, pools, problem.groups, *itertools.chain(*target_set.folds))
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
