"""The one pool of workers: a thread for each accelerator, or for each of a CPU's cores."""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any

import jax
import scipy.linalg  # noqa: F401  JAX factorises with SciPy's BLAS, which must be loaded before it can be limited
import threadpoolctl

Job = Callable[[], object]
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_given_up: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("given_up", default=None)


def worker_devices() -> list[jax.Device]:
    """The device of each worker: all local ones, or the caller's default device alone if one is set."""
    devices = [chosen] if (chosen := jax.default_device.value) else jax.local_devices()
    if jax.default_backend() != "cpu":
        return devices
    return [devices[index % len(devices)] for index in range(max(CORES, len(devices)))]


def run_jobs(jobs: Iterable[Job], most_at_once: int | None = None) -> None:
    """Runs each job on a worker, with that worker's device as JAX's default.

    Jobs hold their inputs, so one is drawn from `jobs` only when a worker is free. An error or Ctrl-C stops the others
    after their current job, or at their next `stop_if_given_up`.
    """
    devices = worker_devices()[:most_at_once]
    remaining, drawing, given_up = iter(jobs), threading.Lock(), threading.Event()

    def draw() -> Job | None:
        with drawing:
            return None if given_up.is_set() else next(remaining, None)

    def work(device: jax.Device) -> None:
        _given_up.set(given_up)
        with jax.default_device(device):
            while job := draw():
                job()

    # A factorisation hardly uses a second core, and BLAS's idle threads would spin against the other workers.
    with _blas().limit(limits=1 if len(devices) > 1 else None), ThreadPoolExecutor(max(len(devices), 1)) as pool:
        try:
            for future in as_completed([pool.submit(work, device) for device in devices]):
                future.result()
        finally:
            given_up.set()


def stop_if_given_up() -> None:
    """For a long job to call often."""
    given_up = _given_up.get()
    if given_up and given_up.is_set():
        raise CancelledError


class Kept:
    """Values that are made once, by the first worker that needs them."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._making: dict[Hashable, threading.Lock] = {}

    def get[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._making.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = make()
        return self._values[key]


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
