"""Excel workbooks, with the cells marked whose text Excel has replaced."""

import io
from pathlib import Path
from typing import Any

import pandas as pd

from jaxalign.errors import InputError, first_line
from jaxalign.io.cells import Altered, FrameCells
from jaxalign.io.delimited import check_size
from jaxalign.io.headings import HEADER_SEARCH_LINES, find_header, has_all, has_text

_Sheets = dict[str, list[list[str]]]


def read_workbook(path: Path, wanted: list[str]) -> tuple[list[str], FrameCells, list[int]]:
    """The header, the rows below it and their numbers, from the one sheet that has the wanted columns."""
    sheets = _read_sheets(path)
    tops = [(name, *top) for name, rows in sheets.items() for top in enumerate(rows[:HEADER_SEARCH_LINES])]
    sheet, start, header = find_header(sorted(tops, key=lambda top: top[1]), wanted, path)
    alike = list(dict.fromkeys(name for name, _, cells in tops if has_all(cells, wanted)))
    if len(alike) > 1:
        raise InputError(
            f"{path}: the sheets {alike[0]!r} and {alike[1]!r} both have these columns; put all rows on one"
        )
    below = enumerate(sheets[sheet][start + 1 :], start + 2)
    body = {line: cells for line, cells in below if has_text(cells) and (cells != header or len(header) == 1)}
    for line, cells in body.items():
        if has_text(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under {len(header)} headings")
    frame = pd.DataFrame(body.values(), dtype=object).reindex(columns=range(len(header)))
    return header, FrameCells(frame), list(body)


def _read_sheets(path: Path) -> _Sheets:
    import openpyxl  # slow to import, and only workbooks need it

    def load(stored_values: bool) -> dict[str, list[tuple]]:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=stored_values)
        return {sheet.title: list(sheet.iter_rows()) for sheet in book.worksheets}

    check_size(path)
    try:
        typed = load(stored_values=False)
        formulas = any(cell.data_type == "f" for rows in typed.values() for row in rows for cell in row)
        stored = load(stored_values=True) if formulas else typed
        return {
            name: [list(map(_as_text, *pair)) for pair in zip(rows, stored[name], strict=True)]
            for name, rows in typed.items()
        }
    except Exception as error:  # zip, XML and openpyxl each have their own types
        raise InputError(f"{path} is not a readable Excel workbook: {first_line(error)}") from error


def _as_text(typed: Any, cell: Any) -> str:
    if cell.value is None:
        if typed.data_type != "f" or cell.data_type == "str":  # "str" marks a formula whose result is empty text
            return ""
        fault = f"has a formula with no stored value in cell {typed.coordinate}: open and save the file in Excel"
        return Altered.of("=", fault, has_value=False)
    kind = {"d": "a date or time", "b": "a logical value", "e": "an error"}.get(cell.data_type)
    if cell.data_type == "n" and "%" in cell.number_format:
        kind = "a percentage"
    elif cell.data_type == "n" and any(sign in cell.number_format for sign in "$£€¥"):
        kind = "an amount of money"
    if kind is None:
        return str(cell.value)
    fault = f"has {kind}, {cell.value}, in cell {cell.coordinate}: format the column as Text, and type the word again"
    return Altered.of(cell.value, fault)
