"""Text files, workbooks, Parquet files and DataFrames, as people have them, to one kind of table."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxalign.errors import InputError, first_line
from jaxalign.io.cells import Altered, Cells, FrameCells
from jaxalign.io.delimited import check_size, read_blocks, read_delimited
from jaxalign.io.headings import Headings, find_header
from jaxalign.io.numbers import parse_numbers, plain_id
from jaxalign.io.totals import rows_before_totals
from jaxalign.io.workbooks import read_workbook
from jaxalign.io.write import unguarded

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet")
# What pandas and R call a row index that was saved and read again. The last names may also be a user's own.
_SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)*|\.\.\.\d+|__index_level_\d+__|(?P<maybe>X(\.\d+)?|index|level_0)")
_LOST_WORDS = "; pandas takes words such as None and NA for gaps, unless it reads with keep_default_na=False"

type TableSource = str | Path | pd.DataFrame


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells stay text until a column is asked for as numbers, so `NA` stays a word and `018` keeps its zero."""

    path: Path
    header: list[str]
    rows: Cells
    lines: list[int]
    unit: str = "line"  # what `lines` counts
    notes: tuple[str, ...] = ()  # on what was left out
    _texts: dict[str, list[str]] = dataclasses.field(default_factory=dict, init=False, repr=False, compare=False)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def where(self, row: int) -> str:
        return f"{self.path}, {self.place(row)}"

    def names(self, patterns: Iterable[str]) -> list[str]:
        """The columns that match, in any letter case. `*` stands for any text, but passes over a saved row index."""
        found = ((name, "*" in pattern) for pattern in patterns for name in self._headings.matching(pattern))
        return list(dict.fromkeys(name for name, swept in found if not (swept and self.is_row_index(name))))

    def has(self, column: str) -> bool:
        return bool(self._headings.matching(column))

    def is_row_index(self, column: str) -> bool:
        if not (found := _SAVED_INDEX.fullmatch(column)) or not found["maybe"]:
            return bool(found)
        cells = self.rows.column(self._headings.named(column)[0])
        return all(plain_id(cell).isdigit() for cell in cells) and len(set(cells)) > 2  # not a 0/1 feature

    def verbatim(self, column: str) -> list[str]:
        return self._cells(column, as_typed=True)

    def cells(self, column: str) -> list[str]:
        """Like `verbatim`, for values: a spreadsheet's TRUE or percentage will do."""
        return self._cells(column, as_typed=False)

    def text(self, column: str) -> list[str]:
        """A column with no empty cell, its spaces tidied."""
        if column not in self._texts:
            self._texts[column] = self._filled([" ".join(cell.split()) for cell in self.verbatim(column)], column)
        return self._texts[column].copy()

    def ids(self, column: str) -> list[str]:
        """Like `text`, for what only identifies a row: a date will do, and 1.0 is 1."""
        cells = self.cells(column)
        plain = {cell: " ".join(plain_id(unicodedata.normalize("NFC", cell)).split()) for cell in set(cells)}
        return self._filled([plain[cell] for cell in cells], column)

    def labels(self, column: str) -> list[str]:
        """Like `ids`, for names of groups and subjects, where two spellings of one name would split it."""
        cells = self.ids(column)
        spellings: dict[str, str] = {}
        for cell in dict.fromkeys(cells):
            if (other := spellings.setdefault(spelling(cell), cell)) != cell:
                raise InputError(f"{self.where(cells.index(cell))}: column {column!r} has both {other!r} and {cell!r}")
        return cells

    def numbers(self, columns: Sequence[str], missing: Sequence[str] = ()) -> np.ndarray:
        """[row, column], with NaN for missing. `missing` are further words for that."""
        values, doubtful = self.rows.plain_numbers(list(map(self._index, columns)))
        for position in np.flatnonzero(doubtful).tolist():
            cells = self.cells(columns[position])
            values[:, position] = parse_numbers(cells, columns[position], self.where, missing)
        return values

    def complete_numbers(self, column: str) -> np.ndarray:
        values = self.numbers([column])[:, 0]
        if np.isnan(values).any():
            raise InputError(f"{self.where(int(np.argmax(np.isnan(values))))}: column {column!r} is empty")
        return values

    def without(self, columns: Iterable[str]) -> "Table":
        dropped = set(columns)
        kept = [index for index, name in enumerate(self.header) if name not in dropped]
        rows = self.rows.take(range(len(self.rows)), kept)
        return dataclasses.replace(self, header=[self.header[index] for index in kept], rows=rows)

    def only(self, rows: Sequence[int]) -> "Table":
        """With these rows, of which there must be at least one."""
        cells = self.rows.take(rows, range(len(self.header)))
        return dataclasses.replace(self, rows=cells, lines=[self.lines[row] for row in rows])

    @functools.cached_property
    def _headings(self) -> Headings:
        return Headings(self.header)

    def _index(self, column: str) -> int:
        if len(found := self._headings.named(column)) != 1:
            raise InputError(f"{self.path} has {len(found)} columns named {column!r}")
        return found[0]

    def _cells(self, column: str, as_typed: bool) -> list[str]:
        cells = self.rows.column(self._index(column))
        for row, cell in enumerate(cells):
            if isinstance(cell, Altered) and (as_typed or not cell.has_value):
                raise InputError(f"{self.where(row)}: column {column!r} {cell.fault}")
        return unguarded(cells) if self.path.suffix.lower() == ".csv" else cells

    def _filled(self, cells: list[str], column: str) -> list[str]:
        if "" in cells:
            hint = _LOST_WORDS if self.unit == "row" else ""
            raise InputError(f"{self.where(cells.index(''))}: column {column!r} is empty{hint}")
        return cells


def spelling(label: str) -> str:
    """The same for all ways to write one label."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def is_table(source: object) -> bool:
    """Whether it is a DataFrame, or has the name of a table."""
    if isinstance(source, str | Path):
        return str(source).lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)
    return isinstance(source, pd.DataFrame)


def name_of(source: TableSource) -> str:
    return str(source.attrs.get("name", "DataFrame") if isinstance(source, pd.DataFrame) else source)


def read_text(path: str | Path) -> str:
    return "".join(read_blocks(Path(path)))


def read_table(source: TableSource, columns: Iterable[str | None], most_rows: int | None = None) -> Table:
    """The table whose header has all of `columns`. Finding them settles the separator and skips any title.

    A text file with more than `most_rows` is refused before it is parsed.
    """
    path, wanted = Path(name_of(source)), [column for column in columns if column]
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, path, wanted)
    elif path.suffix.lower() == ".parquet":
        table = _from_frame(_read_parquet(path), path, wanted)
    elif path.suffix.lower() in (".xlsx", ".xlsm"):
        table = Table(path, *read_workbook(path, wanted))
    else:
        table = Table(path, *read_delimited(path, wanted, most_rows))
    if not table.lines:
        raise InputError(f"{path} has a header but no rows")
    table = dataclasses.replace(table, header=unguarded([name.strip() for name in table.header]))
    if (kept := rows_before_totals(table.rows)) == len(table.lines):
        return table
    note = f"Left out {len(table.lines) - kept} row(s) of totals or means, from {table.place(kept)} of {path.name}."
    return dataclasses.replace(table.only(range(kept)), notes=(note,))


def _from_frame(frame: pd.DataFrame, path: Path, wanted: list[str]) -> Table:
    """An index with a name is a column like the others. Rows are counted from 0, as `iloc` does."""
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    header = ["_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame]
    find_header([("", 0, header)], wanted, path)
    filled = np.flatnonzero(frame.notna().any(axis=1))
    return Table(path, header, FrameCells(frame.iloc[filled]), filled.tolist(), "row")


def _read_parquet(path: Path) -> pd.DataFrame:
    check_size(path)
    try:
        return pd.read_parquet(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error).rpartition(': ')[2]}") from error
