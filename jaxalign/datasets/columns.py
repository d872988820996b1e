"""How a user's files are to be read as a benchmark."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from jaxalign.datasets.scans import DELAYS
from jaxalign.settings import settings


def _listed(value: Any) -> Any:
    """One value, or text with commas, may stand for a list."""
    if isinstance(value, str):
        return value.split(",") if value else []
    return [value] if isinstance(value, Path | int) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Files = Annotated[tuple[str | Path, ...], BeforeValidator(_listed)]
ScanCounts = Annotated[tuple[int, ...], BeforeValidator(_listed)]


@settings
class Columns:
    """The options of `load_benchmark`, which explains them. They are also the command line's flags."""

    text_column: str | None = None
    response_columns: Names = ()
    subject_column: str | None = None
    context_column: str | None = None
    fold_column: str | None = None
    order_column: str | None = None
    repeat_column: str | None = None
    stimuli: str | Path | None = None
    key_columns: Names = ()
    reading_times: bool = False
    responses: Files = ()
    mask: str | Path | None = None

    # With `tr`, the table lists runs of story-listening fMRI.
    tr: float | None = None
    first_scan: float | None = None
    trim: ScanCounts = ()
    delays: ScanCounts = DELAYS


def given(options: Mapping[str, Any]) -> dict[str, str]:
    """Those of the `options` that differ from their defaults, as they would be typed."""
    usual = {field.name: _as_typed(field.default) for field in dataclasses.fields(Columns)}
    typed = {name: _as_typed(options[name]) for name in usual if name in options}
    return {name: text for name, text in typed.items() if text != usual[name]}


def _as_typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
