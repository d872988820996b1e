"""Tables out: to CSV files that are safe to open in a spreadsheet, and to the terminal."""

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
    texts = {name: frame[name].map(_as_text) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])}
    with atomic(path) as draft:
        frame.assign(**texts).rename(columns=_as_text).to_csv(draft, index=False, float_format="%.7g")
