"""How long an analysis will take, from a moment's timing of its inner loops on this hardware."""

import sys
import time
from collections.abc import Callable, Iterator

from jaxalign.parallel import run_jobs, worker_devices

_TIMED_SECONDS = 0.3


def duration(seconds: float) -> str:
    if seconds >= 1.5 * 3600:
        return f"{round(seconds / 3600):,} h"
    return f"{round(seconds / 60)} min" if seconds >= 90 else f"{max(round(seconds), 1)} s"


def announce(*estimates: str) -> None:
    print(f"Estimate: {'; '.join(estimates)}. Finished work in the output folder is reused.", file=sys.stderr)


def seconds_each(start: Callable[[], Iterator[object]]) -> float:
    """For one item, with every worker drawing items from an endless `start()` of its own."""
    rates = []

    def measure() -> None:
        items = start()
        next(items)  # compiles
        began, done = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < _TIMED_SECONDS or not done:
            next(items)
            done += 1
        rates.append(done / seconds)

    run_jobs(measure for _ in worker_devices())
    return 1 / sum(rates)
