"""How a user's files are to be read as a benchmark."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxalign.datasets.scans import DELAYS
from jaxalign.errors import InputError


@dataclasses.dataclass(frozen=True)
class Columns:
    """The fields are the command line's flags."""

    text_column: str | None = None
    response_columns: Sequence[str] = ()
    subject_column: str | None = None
    context_column: str | None = None
    fold_column: str | None = None
    order_column: str | None = None
    repeat_column: str | None = None
    stimuli: str | Path | None = None
    key_columns: Sequence[str] = ()
    reading_times: bool = False
    responses: Sequence[str | Path] = ()
    mask: str | Path | None = None

    # With `tr`, the table lists runs of story-listening fMRI.
    tr: float | None = None
    first_scan: float | None = None
    trim: Sequence[int] = ()
    delays: Sequence[int] = DELAYS

    def given(self) -> list[str]:
        usual = vars(Columns())
        return [name for name in usual if _as_text(getattr(self, name)) != _as_text(usual[name])]

    def selection(self) -> dict[str, str]:
        """The flags that were given, as they are typed."""
        return {name: _as_text(getattr(self, name)) for name in self.given()}

    def allow_only(self, what: str, *names: str) -> None:
        for name in self.given():
            if name not in names:
                raise InputError(f"--{name} does not apply to {what}")


def listed(value: Any) -> list[Any]:
    """A list, from one path or from text with commas too."""
    return value.split(",") if isinstance(value, str) else [value] if isinstance(value, Path | int) else list(value)


def whole_numbers(value: Any, flag: str) -> tuple[int, ...]:
    try:
        return tuple(int(str(each)) for each in listed(value))
    except (TypeError, ValueError):
        raise InputError(f"--{flag} must be whole numbers between commas, not {value}") from None


def _as_text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
