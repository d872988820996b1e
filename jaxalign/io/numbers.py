"""A column of text to numbers, refusing what could be read in two ways."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxalign.errors import InputError

_MISSING = {"", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_MISSING_AS_WRITTEN = pa.array([*_MISSING, *map(str.upper, _MISSING), "None"], pa.large_string())
_PLAIN = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_WHOLE = re.compile(r"\s*(-?\d+)\.0+\s*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in _MISSING


def plain_id(cell: str) -> str:
    """pandas writes 1.0 for 1 once a column has had a gap."""
    return whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell


def parse_plain(cells: pa.Array) -> np.ndarray:
    """Many at once, with NaN for missing, and infinity for a cell that needs `parse_numbers`."""
    ends, characters = np.frombuffer(cells.buffers()[1], np.int64)[: len(cells) + 1], cells.buffers()[2]
    # Looking words up is slow, so it is done only for the cells that are empty or end in no digit.
    last = np.frombuffer(characters, np.uint8)[ends[1:] - 1] if ends[-1] else np.zeros(len(cells))
    gaps = (ends[1:] == ends[:-1]) | (last < ord("0")) | (last > ord("9"))
    if gaps.any():
        gaps[gaps] = pc.is_in(cells.take(np.flatnonzero(gaps)), _MISSING_AS_WRITTEN)
        present = pa.array(~gaps).buffers()[1]  # as a mask over the same bytes, which saves copying them
        cells = pa.Array.from_buffers(cells.type, len(cells), [present, *cells.buffers()[1:]])
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        values = pc.if_else(pc.match_substring_regex(cells, _PLAIN), cells, "inf").cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


def may_be_grouped(cells: pa.Array, values: np.ndarray) -> np.ndarray:
    """[column]: whether it has points, each with three digits after it. `cells` are those of [row, column] `values`."""
    point = pc.find_substring(cells, ".").to_numpy().reshape(values.shape)
    marked = (point >= 0) & ~np.isnan(values)
    three_digits_follow = point == pc.binary_length(cells).to_numpy().reshape(values.shape) - 4
    return marked.any(axis=0) & (~marked | three_digits_follow).all(axis=0)


def parse_numbers(
    cells: Sequence[str], column: str, where: Callable[[int], str], missing: Sequence[str] = ()
) -> np.ndarray:
    """Takes decimal points or decimal commas. Empty cells, the usual words for "missing" and `missing` become NaN."""
    gaps = _MISSING.union(word.strip().casefold() for word in missing)
    cells = ["nan" if cell.strip().casefold() in gaps else cell for cell in cells]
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
        try:
            values[row] = float(text.replace(",", ".") if decimal_comma else text)
        except ValueError:
            raise InputError(f"{where(row)}: column {column!r} must hold numbers, but has {cell[:40]!r}") from None
    return values
