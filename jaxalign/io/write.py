"""Tables out: to CSV files that are safe to open in a spreadsheet, and to the terminal."""

import csv
import math
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jaxalign.files import atomic

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def unguarded(cells: list[str]) -> list[str]:
    """Takes those apostrophes off again, unless a cell that lacks one shows that they are part of the text."""
    guarded = [row for row, cell in enumerate(cells) if cell[:1] == "'" and _as_text(cell) != cell]
    if not guarded or any(cell.startswith(_FORMULA_STARTS) for cell in cells):
        return cells
    cells = list(cells)
    for row in guarded:
        cells[row] = cells[row][1:]
    return cells


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    cells = [[_as_text(name), *_cells(column.infer_objects())] for name, column in frame.items()]
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator=os.linesep).writerows(zip(*cells, strict=True))


def _cells(column: pd.Series) -> Sequence[object]:
    """pandas formats one cell at a time, which takes twice as long."""
    if pd.api.types.is_float_dtype(column):
        values = tuple(column.to_numpy(float, na_value=math.nan).tolist())
        return ("%.7g " * len(values) % values).replace("nan", "").split(" ")[:-1]
    return list(map(_as_text, column.astype(object).where(column.notna(), "").tolist()))
