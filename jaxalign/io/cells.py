"""The body of a table, kept in Arrow or in pandas: a wide one has too many cells to make a string of each."""

import abc
import dataclasses
import datetime
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxalign.io.numbers import may_be_grouped, parse_plain

_CELLS_AT_ONCE = 2**16


class Altered(str):
    """The value of a cell whose text is lost, such as the date that a spreadsheet made of "may 5"."""

    fault: str
    has_value: bool  # if so, it still serves as a number or a label

    @classmethod
    def of(cls, value: object, fault: str, has_value: bool = True) -> "Altered":
        cell = cls(value)
        cell.fault, cell.has_value = fault, has_value
        return cell


class Cells(abc.ABC):
    """Rows of text."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, row: int) -> list[str]: ...

    def __iter__(self) -> Iterator[list[str]]:
        return (self[row] for row in range(len(self)))

    @abc.abstractmethod
    def column(self, index: int) -> list[str]: ...

    @abc.abstractmethod
    def take(self, rows: Sequence[int], columns: Sequence[int]) -> "Cells": ...

    @abc.abstractmethod
    def plain_numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """[row, column] values, many at once, and the [column]s that need `parse_numbers` after all."""


@dataclasses.dataclass(frozen=True)
class TextCells(Cells):
    flat: pa.Array  # row after row
    count: int

    @property
    def _width(self) -> int:
        return len(self.flat) // self.count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: int) -> list[str]:
        return self.flat.slice(range(self.count)[row] * self._width, self._width).to_pylist()

    def column(self, index: int) -> list[str]:
        return self.flat.take(np.arange(index, len(self.flat), self._width)).to_numpy(zero_copy_only=False).tolist()

    def take(self, rows: Sequence[int], columns: Sequence[int]) -> "TextCells":
        places = np.add.outer(np.asarray(rows, int) * self._width, np.asarray(columns, int))
        return TextCells(self.flat.take(places.ravel()), len(rows))

    def plain_numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        values, wanted = np.empty((self.count, len(columns))), np.isin(np.arange(self._width), columns)
        places, step = np.cumsum(wanted)[list(columns)] - 1, _CELLS_AT_ONCE // self._width + 1
        for start in range(0, self.count, step):
            own = values[start : start + step]
            cells = self.flat.slice(start * self._width, step * self._width).filter(np.tile(wanted, len(own)))
            own[:] = parse_plain(cells).reshape(len(own), -1).take(places, axis=1)
        doubtful = np.asarray(np.isinf(values).any(axis=0))
        if (large := values >= 100).any():  # among whole numbers in the hundreds, 1.012 could be 1012
            among = np.flatnonzero((large & (values == values.round())).any(axis=0))
            cells = self.take(range(self.count), [columns[place] for place in among.tolist()]).flat
            doubtful[among] |= may_be_grouped(cells, values[:, among])
        return values, doubtful


@dataclasses.dataclass(frozen=True)
class FrameCells(Cells):
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, row: int) -> list[str]:
        return list(map(_as_text, self.frame.iloc[row].tolist()))

    def column(self, index: int) -> list[str]:
        return list(map(_as_text, self.frame.iloc[:, index].tolist()))

    def take(self, rows: Sequence[int], columns: Sequence[int]) -> "FrameCells":
        return FrameCells(self.frame.iloc[list(rows), list(columns)])

    def plain_numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        chosen = self.frame.iloc[:, list(columns)]
        numeric = np.array([dtype.kind in "iuf" for dtype in chosen.dtypes], bool)
        values = np.zeros(chosen.shape)
        values[:, numeric] = chosen.iloc[:, numeric].to_numpy(float, na_value=np.nan)
        return values, ~numeric | np.isinf(values).any(axis=0)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return Altered.of(value, f"holds a date or time, {value}, in place of text")
    return str(value)
