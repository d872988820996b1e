"""Reading each step's results a little late, to check, show and log them."""

import collections
import math
import sys
import time
from collections.abc import Callable

import jax
from tqdm import tqdm

from jaxalign.training.checkpoints import Diverged
from jaxalign.training.metrics import MetricsLog
from jaxalign.training.step import Outcome

# The host reads a step's results only once this many more are queued, so the devices never wait for it.
LAG = 2
_SPEED_WINDOW = 50  # steps


class Monitor:
    def __init__(self, seen: Callable[[int], dict], peak: float, log: MetricsLog | None, bar: tqdm) -> None:
        """`seen` gives a step's counts of text, and `peak` is the tokens a second at full utilisation."""
        self._seen, self._peak, self._log, self._bar = seen, peak, log, bar
        self._queued: collections.deque[tuple[int, Outcome]] = collections.deque()
        self._times: collections.deque[float] = collections.deque(maxlen=_SPEED_WINDOW + 1)
        self._perplexity = ""

    def queue(self, step: int, outcome: Outcome) -> None:
        self._queued.append((step, outcome))
        if len(self._queued) > LAG:
            self._record(self._read())

    def catch_up(self, step: int, validation_loss: float | None) -> float | None:
        """Checks every step up to `step`, so that its state is fit to save. Returns the validation perplexity."""
        while len(self._queued) > 1:
            self._record(self._read())
        row = self._read() if self._queued else self._seen(step)
        perplexity = None
        if validation_loss is not None:
            if not validation_loss < math.log(sys.float_info.max):
                raise Diverged("validation perplexity", step)
            perplexity = math.exp(validation_loss)
            row |= {"validation_loss": validation_loss, "validation_perplexity": perplexity}
            self._perplexity = f", validation perplexity {perplexity:,.1f}"
        self._record(row)
        if self._log:
            self._log.flush()  # a resumed run does not write these steps again
        return perplexity

    def close(self) -> None:
        self._bar.close()
        if self._log:
            self._log.close()

    def _read(self) -> dict:
        step, outcome = self._queued.popleft()
        loss, norm, rate, _ = map(float, jax.device_get(outcome))
        if not math.isfinite(loss + norm):
            raise Diverged("gradient" if math.isfinite(loss) else "loss", step)
        row = self._seen(step) | {"loss": loss, "gradient_norm": norm, "learning_rate": rate}
        self._times.append(time.perf_counter())
        status = f"loss {loss:.3f}{self._perplexity}"
        # Results that were waiting arrive together, so a few steps say nothing about speed.
        if len(self._times) > 2 * LAG + 1:
            speed = self._seen(len(self._times) - 1)["tokens_seen"] / (self._times[-1] - self._times[0])
            row |= {"tokens_per_second": speed, "utilisation": speed / self._peak}
            status += f", {speed:,.0f} tokens/s, utilisation {speed / self._peak:.0%}"
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update()
        return row

    def _record(self, row: dict) -> None:
        if self._log:
            self._log.write(row)
