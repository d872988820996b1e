"""How many layers and folds are vmapped together, and how many such tiles run at once."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import scipy.linalg  # noqa: F401  JAX factorises with SciPy's BLAS, which must be loaded before it can be limited
import threadpoolctl

from jaxalign.encoding.cohorts import Cohort
from jaxalign.encoding.fold import Method

# A CPU gains nothing from a tile that outgrows its cache.
_CPU_TILE_BYTES = 2**24
_WORKING_BYTES = 2**31


def choose_tiles(
    shape: tuple[int, ...], folds: int, cohorts: Sequence[Cohort], method: Method
) -> tuple[list[slice], list[slice], int]:
    """Layer tiles, fold tiles and the number to run at once. Tiles divide their axis evenly, so all have one shape."""
    layers, rows, units = shape
    train = max(cohort.splits.train.shape[1] for cohort in cohorts)
    width = max(cohort.tiled.shape[2] for cohort in cohorts)
    forms = 16 * min(train, 2 * units) if method.penalty == "per_target" else 0
    per_problem = (8 if method.float64 else 4) * (rows * units + train * (4 * min(train, units) + width + forms))
    per_fold = 4 * sum(cohort.tiled.size for cohort in cohorts)
    budget = _CPU_TILE_BYTES if jax.default_backend() == "cpu" else _WORKING_BYTES

    def tiles(length: int, most: int) -> list[slice]:
        size = max(size for size in range(1, length + 1) if length % size == 0 and size <= max(most, 1))
        return [slice(start, start + size) for start in range(0, length, size)]

    layer_tiles = tiles(layers, budget // per_problem)
    fold_tiles = tiles(folds, budget // (layer_tiles[0].stop * per_problem + per_fold))
    return layer_tiles, fold_tiles, max(_WORKING_BYTES // (per_problem + per_fold // len(layer_tiles)), 1)


def run_jobs(jobs: Iterable[Callable[[], None]], most_at_once: int) -> None:
    """Runs a job on each local device, or on the caller's default device alone if one is set.

    On a CPU it is a job on each core: factorisations hardly use a second, and BLAS's idle threads spin.
    """
    devices = [chosen] if (chosen := jax.default_device.value) else jax.local_devices()
    if jax.default_backend() == "cpu":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(cores, most_at_once)
    else:
        workers = len(devices)

    def run(job: Callable[[], None], device: jax.Device) -> None:
        with jax.default_device(device):
            job()

    running: collections.deque[Future[None]] = collections.deque()
    with _blas().limit(limits=1 if workers > 1 else None), ThreadPoolExecutor(workers) as pool:
        for job, device in zip(jobs, itertools.cycle(devices)):
            running.append(pool.submit(run, job, device))
            # Jobs hold their inputs, so they are drawn only as fast as they finish.
            if len(running) > workers:
                running.popleft().result()
        for future in running:
            future.result()


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
