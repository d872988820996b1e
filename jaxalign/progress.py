"""Progress on standard error: one bar for each stage, or a few lines if that is a log file."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

_LOGGED_PARTS = 4
_LOG_DELAY_SECONDS = 10
_LOG_FORMAT = "{desc}: {percentage:.0f}% in {elapsed}, about {remaining} left{postfix}"


@dataclasses.dataclass(frozen=True)
class Share:
    """One step's part of its stage's bar. Passed as `progress`, it keeps the step from showing a bar of its own."""

    bar: tqdm
    size: float

    @contextlib.contextmanager
    def filled(self) -> Iterator["Share"]:
        """At the end the bar has moved by `size`, whatever the step has reported."""
        end = self.bar.n + self.size
        yield self
        self.bar.update(max(end - self.bar.n, 0))


Progress = bool | Share


def progress_bar(description: str, total: float, unit: str | None, progress: Progress) -> tqdm:
    """A bar with the time left. Jobs under a second never show it. Without a `unit`, it shows no counts."""
    if isinstance(progress, Share):
        return _PartOfBar(progress, total)
    options: dict[str, Any] = {"desc": description, "total": total, "disable": not progress, "mininterval": 1}
    if not sys.stderr.isatty():
        return _LoggedBar(delay=_LOG_DELAY_SECONDS, bar_format=_LOG_FORMAT, leave=False, **options)
    form = None if unit else "{l_bar}{bar}| {elapsed}<{remaining}"
    return tqdm(unit=unit or "", bar_format=form, delay=1, leave=False, **options)


class _LoggedBar(tqdm):
    """A line for the first estimate, and one for each further quarter."""

    logged = -1

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        part = int(_LOGGED_PARTS * self.n / max(self.total, 1))
        if msg is None and part > self.logged:
            self.logged = part
            print(self, file=sys.stderr, flush=True)
        return False


class _PartOfBar(tqdm):
    def __init__(self, share: Share, total: float) -> None:
        super().__init__(total=total, disable=True)
        self._share = share

    def update(self, n: float | None = 1) -> None:
        bar = self._share.bar
        bar.update(min(self._share.size * (n or 0) / max(self.total, 1), max(bar.total - bar.n, 0)))
