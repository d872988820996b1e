"""A column of text to numbers, refusing what could be read in two ways."""

import operator
import re
from collections.abc import Callable, Sequence

import numpy as np

from jaxalign.errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_WIDE = 16
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def parse_plain_rows(rows: Sequence[Sequence[str]], indices: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """[row, column] values of a wide table, many at once, and the [column]s that need `parse_numbers` after all."""
    values = np.empty((len(rows), len(indices)))
    if len(indices) < _WIDE:
        return values, np.ones(len(indices), bool)
    import pyarrow  # slow to import, and only wide tables need it

    pick = operator.itemgetter(*indices)
    for own, row in zip(values, rows, strict=True):
        try:
            own[:] = pyarrow.array(pick(row), pyarrow.string()).cast(pyarrow.float64()).to_numpy()
        except ValueError:
            try:
                own[:] = [np.nan if cell.casefold() in _MISSING else float(cell) for cell in pick(row)]
            except ValueError:
                return values, np.ones(len(indices), bool)
    return values, (np.isinf(values) | ((values >= 100) & (values == values.round()))).any(axis=0)


def parse_numbers(cells: Sequence[str], column: str, where: Callable[[int], str]) -> np.ndarray:
    """Takes decimal points or decimal commas. Empty cells and the usual words for "missing" become NaN."""
    try:
        values = np.array(cells, dtype=float)
    except ValueError:
        values = _parse_slowly(cells, column, where)
    if np.isinf(values).any():
        raise InputError(f"{where(int(np.argmax(np.isinf(values))))}: column {column!r} holds an infinite value")

    # "1,012" could be a thousand and twelve. So could "1.012", if it stands among whole numbers in the hundreds.
    marked = (row for row, cell in enumerate(cells) if "," in cell or "." in cell)
    first = next(marked, None)
    if first is not None and _GROUPED.fullmatch(cells[first].strip()):
        among_hundreds = any(cell.strip().isdigit() and int(cell) >= 100 for cell in cells)
        if ("," in cells[first] or among_hundreds) and all(_GROUPED.fullmatch(cells[row].strip()) for row in marked):
            raise InputError(
                f"{where(first)}: {cells[first]!r} in column {column!r} could have a decimal or a thousands "
                "separator; save the numbers with decimal points and no thousands separators"
            )
    return values


def _parse_slowly(cells: Sequence[str], column: str, where: Callable[[int], str]) -> np.ndarray:
    decimal_comma = not any("." in cell for cell in cells)
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        if text.casefold() in _MISSING:
            continue
        try:
            values[row] = float(text.replace(",", ".") if decimal_comma else text)
        except ValueError:
            raise InputError(f"{where(row)}: column {column!r} must hold numbers, but has {cell[:40]!r}") from None
    return values
