"""What the timing scripts share."""

import functools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CHECKOUT = Path(__file__).absolute().parent.parent
DATA = CHECKOUT.parent / "shared" / "data"


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds of `work`, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def run_process(command: list[str | Path], folder: Path, checkout: Path = CHECKOUT) -> float:
    """Runs it on that `checkout` with caches of its own in `folder`, and returns its peak memory in GB."""
    settings = {
        "HF_HUB_OFFLINE": "1",
        "PYTHONPATH": str(checkout),
        "JAXALIGN_CACHE": str(folder / "cache"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(log.read().decode()[-2000:])
    return usage.ru_maxrss * 1024 / 1e9


@functools.cache
def product_rate() -> float:
    """Floating-point operations a second in a large float32 matrix product, by the faster of NumPy and XLA."""
    import jax.numpy as jnp  # a timed process that imports this file must not get JAX from it

    matrices = np.ones((3000, 3000), np.float32), jnp.ones((3000, 3000))
    seconds = [timed(lambda each=each: np.asarray(each @ each))[0] for each in matrices for _ in range(4)]
    return 2 * 3000**3 / min(seconds)


def transformer_flops(tokens: int, attended: int, predicted: int = 0) -> float:
    """Of GPT-2 or RoBERTa-base, if a token attends to that many on average and `predicted` go to the output layer."""
    return 2 * 768 * (tokens * 12 * (12 * 768 + 2 * attended) + predicted * 50_257)


def share(flops: float, seconds: float) -> str:
    return f"{flops / seconds / product_rate():.0%} of {product_rate() / 1e9:.0f} GFLOP/s"


def compare(
    work: str, ours: float, peer: str, theirs: float, difference: float, tolerance: float, flops: float = 0
) -> None:
    """Prints one comparison. A timing is worthless if the answers differ, so that is an error.

    `flops` counts the matrix products of jaxalign's method alone: no decompositions, padding or elementwise work.
    """
    times = f"jaxalign {ours:.3f} s, {peer} {theirs:.3f} s, {theirs / ours:.1f}x"
    print(f"{work}: {times}{f', {share(flops, ours)}' if flops else ''} (differ by {difference:.1e})", flush=True)
    if not difference <= tolerance:
        raise SystemExit(f"the answers differ by more than {tolerance}")
