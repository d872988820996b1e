"""Reading back the tables that jaxalign wrote."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jaxalign.errors import InputError, first_line

_NAMES = (
    "model",
    "series",
    "benchmark",
    "protocol",
    "name",
    "reference",
    "source",
    "tokenizer",
    "initialisation",
    "region",
    "subject",
    "response",
    "input",
    "paradigm",
)


def read_written(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    """It must have these `columns`."""
    try:
        # A series may be called "NA" or "007".
        frame = pd.read_csv(path, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""])
    except ValueError as error:
        raise InputError(f"{path} is damaged: {first_line(error)}") from error
    if missing := [column for column in columns if column not in frame]:
        raise InputError(f"{path} has no column {missing[0]!r}")
    # This undoes the guard that keeps a spreadsheet from running a name as a formula.
    names = {name: frame[name].str.replace(r"^'(?='*[-=+@\t\r])", "", regex=True) for name in _NAMES if name in frame}
    return frame.assign(**names)
