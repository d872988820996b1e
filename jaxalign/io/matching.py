"""Which row of an array belongs to each line of a table."""

import contextlib
import unicodedata
from collections.abc import Sequence

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io.arrays import ArrayFile, as_labels
from jaxalign.io.lazy_array import Array
from jaxalign.io.numbers import plain_id
from jaxalign.io.tables import Table


def match_rows(file: ArrayFile, array: Array, table: Table, keys: Sequence[str] = ()) -> tuple[Array, np.ndarray]:
    """`array` as [..., row, column], and each line's row in it.

    Variables named like the table's columns are ids, and `keys` must be among them. Without any, order counts.
    """
    others = file.beside(array)
    named = {
        table.names([name])[0]: each for name, each in others.items() if name and table.has(name) and each.size > 1
    }
    for name in table.names(keys):
        if name not in named:
            raise InputError(f"{file.path} has no variable {name!r} to match rows on; leave the key out to go by order")
    for name, each in named.items():
        if not each.is_vector or each.size not in array.shape:
            raise InputError(
                f"{each.source} is named like the column {name!r}, but its shape, {each.shape}, does not fit "
                f"{array.shape}; ids are a vector of numbers or text (in MATLAB a cell array, not a string array)"
            )
    sizes = [vector.size for vector in named.values()]
    rows = len(table.rows) if len(table.rows) in sizes or not sizes else sizes[0]
    ids = {name: vector for name, vector in named.items() if vector.size == rows}
    if array.ndim == 2 and any(vector.dimensions == array.dimensions[1:] != () for vector in ids.values()):
        array = array.transpose(1, 0)
    array = with_rows(array, rows, f"its {', '.join(ids)}" if ids else str(table.path))
    row_of_line = _by_ids(file, table, ids) if ids else np.arange(rows)
    used = [vector.source for vector in ids.values()]
    for vector in others.values():
        if vector.is_vector and vector.size == rows and vector.source not in used:
            _check_not_hidden_ids(table, vector, row_of_line)
    return array, row_of_line


def _by_ids(file: ArrayFile, table: Table, ids: dict[str, Array]) -> np.ndarray:
    columns = [_comparable(table, name, as_labels(vector)) for name, vector in ids.items()]
    wanted, offered = (list(zip(*side, strict=True)) for side in zip(*columns, strict=True))
    if wanted == offered:
        return np.arange(len(wanted))
    row_of, what = {key: row for row, key in enumerate(offered)}, " and ".join(ids)
    if len(row_of) < len(offered):
        raise InputError(
            f"{file.path} and {table.path} differ in {what}, whose values repeat, so rows cannot be matched"
        )
    for line, key in enumerate(wanted):
        if key not in row_of:
            raise InputError(f"{table.where(line)}: {file.path} has no row with the {what} {_shown(key)}")
    if spare := row_of.keys() - set(wanted):
        raise InputError(f"{table.path} has no line for the {what} {_shown(min(spare))} of {file.path}")
    return np.array([row_of[key] for key in wanted])


def with_rows(array: Array, rows: int, source: str) -> Array:
    """As [..., row, column]. A vector is one column, and a matrix is turned if only its other axis fits."""
    if array.ndim == 1:
        vector = array
        array = Array(array.source, (len(array), 1), array.dtype, lambda index: vector[:][:, None][index])
    if array.ndim == 2 and array.shape[0] != rows == array.shape[1]:
        return array.transpose(1, 0)
    if array.ndim not in (2, 3) or array.shape[-2] != rows:
        raise InputError(
            f"{array.source} has the shape {array.shape}, which does not fit the {rows:,} rows of {source}"
        )
    return array


def _comparable(table: Table, column: str, labels: np.ndarray) -> tuple[list, list]:
    """The table's values and the file's. Where the file has numbers, 018 and 18.0 are the same id."""
    if labels.dtype.kind == "U":
        return _folded(table.ids(column)), _folded(labels.tolist())
    kind = np.float32 if labels.dtype == np.float32 else float
    return table.complete_numbers(column).astype(kind).tolist(), labels.astype(kind).tolist()


def _folded(texts: list[str]) -> list[str]:
    return [unicodedata.normalize("NFC", plain_id(text)).casefold() for text in texts]


def _check_not_hidden_ids(table: Table, vector: Array, row_of_line: np.ndarray) -> None:
    """Ids under another name must not be passed over, if they say that the order differs."""
    labels, reordered = as_labels(vector)[row_of_line], []
    for column in table.header:
        with contextlib.suppress(InputError):  # the column is of another kind
            ours, theirs = _comparable(table, column, labels)
            if ours == theirs:
                return
            if sorted(ours) == sorted(theirs):
                reordered.append(column)
    if reordered:
        raise InputError(
            f"{vector.source} holds the values of column {reordered[0]!r} in another order: if they are ids, "
            "give the column the variable's name; if not, remove one of them"
        )


def _shown(key: tuple) -> str:
    return ", ".join(f"{value:.15g}" if isinstance(value, float) else repr(value) for value in key)
