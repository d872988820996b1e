"""How a user's files are to be read as a benchmark."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, Field, InstanceOf

from jaxalign.datasets.scans import DELAYS
from jaxalign.settings import settings

MOST_SPILLOVER = 10


def _listed(value: Any) -> Any:
    """One value, or text with commas, may stand for a list."""
    if isinstance(value, str):
        return value.split(",") if value else []
    return [value] if isinstance(value, Path | int | float | pd.DataFrame) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Files = Annotated[tuple[str | Path | InstanceOf[pd.DataFrame], ...], BeforeValidator(_listed)]
ScanCounts = Annotated[tuple[int, ...], BeforeValidator(_listed)]


@settings
class Columns:
    """The options of `load_benchmark`, which explains them. They are also the command line's flags."""

    text_column: str | None = None
    response_columns: Names = ()
    subject_column: str | None = None
    target_column: str | None = None
    region_column: str | None = None
    context_column: str | None = None
    fold_column: str | None = None
    order_column: str | None = None
    repeat_column: str | None = None
    stimuli: str | Path | InstanceOf[pd.DataFrame] | None = None
    key_columns: Names = ()
    reading_times: bool = False
    responses: Files = ()
    mask: str | Path | None = None
    missing: Names = ()
    regions: str | Path | InstanceOf[pd.DataFrame] | InstanceOf[pd.Series] | InstanceOf[Mapping] | None = None

    # With `tr`, the table lists runs of story-listening fMRI.
    tr: float | None = None
    first_scan: float | None = None
    trim: ScanCounts = ()
    delays: ScanCounts = DELAYS

    covariates: Names = ()
    exclude: Names = ()
    spillover: Annotated[int, Field(ge=0, le=MOST_SPILLOVER)] | None = None


def given(options: Mapping[str, Any]) -> dict[str, str]:
    """Those of the `options` that differ from their defaults, as they would be typed. Regions select no data."""
    usual = {field.name: _as_typed(field.default) for field in dataclasses.fields(Columns)}
    typed = {name: _as_typed(options[name]) for name in usual if name in options and name != "regions"}
    return {name: text for name, text in typed.items() if text != usual[name]}


def _as_typed(value: Any) -> str:
    if isinstance(value, pd.DataFrame):
        return "DataFrame"
    return ",".join(map(_as_typed, value)) if isinstance(value, list | tuple) else str(value)
