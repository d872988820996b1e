"""Columns that describe a trial: numbers, true and false, or categories."""

import re
from collections.abc import Sequence

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io.missing_codes import blank_far_codes
from jaxalign.io.numbers import is_missing, plain_id
from jaxalign.io.tables import Table, spelling

MOST_CATEGORIES = 100

_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0) | dict.fromkeys(["false", "f", "no", "n", "0"], 0.0)
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


def read_marks(table: Table, column: str) -> np.ndarray:
    """[line]: where the column is true. An empty cell is no mark."""
    cells = table.cells(column)
    truths = {cell: 0.0 if is_missing(cell) else _truth(cell) for cell in dict.fromkeys(cells)}
    if odd := [cell for cell, truth in truths.items() if truth is None]:
        raise InputError(
            f"{table.where(cells.index(odd[0]))}: column {column!r} must be true or false (or 1 or 0, yes or no), but "
            f"has {odd[0][:40]!r}"
        )
    return np.array([truths[cell] for cell in cells], bool)


def read_variable(table: Table, column: str, missing: Sequence[str]) -> dict[str, np.ndarray]:
    """[line] numbers by name, with NaN for missing: the column's own, or a 0 or 1 for each category but the first."""
    cells = table.cells(column)
    words = [word.strip().casefold() for word in missing if not _NUMBER.fullmatch(word.strip())]
    given = [cell for cell in dict.fromkeys(cells) if not (is_missing(cell) or cell.strip().casefold() in words)]
    if not given:
        raise InputError(f"{table.path} has no values in {column}")
    truths = {cell: _truth(cell) for cell in given}
    # N and F may well be near and far, and would both count as false.
    letters = {cell.strip().casefold() for cell in given}
    if None not in truths.values() and not (letters >= {"n", "f"} or letters >= {"t", "y"}):
        return {column: np.array([truths.get(cell, np.nan) for cell in cells])}
    # By the majority, so that a slip among numbers is refused and does not turn them all into categories.
    if 2 * sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in given) > len(given):
        values = table.numbers([column], words)[:, 0]
        blank_far_codes(values, missing, lambda line: f"{table.where(line)}: column {column!r}")
        return {column: values}
    return _categories(table, column, cells, missing)


def _truth(cell: str) -> float | None:
    return _TRUTHS.get(plain_id(cell).strip().casefold())


def _categories(table: Table, column: str, cells: list[str], missing: Sequence[str]) -> dict[str, np.ndarray]:
    declared = {spelling(word.strip()) for word in missing}
    keys = np.array([spelling(" ".join(cell.split())) for cell in cells])
    # "none" is a usual name for a control condition.
    levels = [key for key in np.unique(keys).tolist() if key == "none" or not (is_missing(key) or key in declared)]
    if len(levels) > MOST_CATEGORIES:
        raise InputError(
            f"{table.path}: column {column!r} has {len(levels):,} different texts, and a covariate may have at most "
            f"{MOST_CATEGORIES} categories"
        )
    known = np.isin(keys, levels)
    return {f"{column}={level}": np.where(known, keys == level, np.nan) for level in levels[1:] or levels}
