"""CSV, TSV and Excel files, as people save them, to cells of text."""

import csv
import dataclasses
import fnmatch
import functools
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxalign.errors import InputError, first_line, unknown
from jaxalign.io.numbers import parse_numbers, parse_plain_rows

MOST_BYTES = 2 * 2**30
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
_SEPARATORS = "\t;,|"
_HEADER_SEARCH_LINES = 50
_QUOTED = re.compile(r'"(?:""|\\"|[^"])*"')

_Record = tuple[int, list[str]]  # a line number and its cells
_Candidate = tuple[str, int, list[str]]  # for the header: a separator or a sheet, a line from 0, and its cells


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells stay text until a column is asked for as numbers, so `NA` stays a word and `018` keeps its zero."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def names(self, patterns: Iterable[str]) -> list[str]:
        """The columns that match, in any letter case. `*` stands for any text."""
        return list(dict.fromkeys(name for pattern in patterns for name in _matches(self.header, pattern)))

    def has(self, column: str) -> bool:
        return bool(_matches(self.header, column))

    def verbatim(self, column: str) -> list[str]:
        (index,) = self._indices([column])
        return [row[index] for row in self.rows]

    def text(self, column: str) -> list[str]:
        """A column with no empty cell, its spaces tidied."""
        cells = [" ".join(cell.split()) for cell in self.verbatim(column)]
        if "" in cells:
            raise InputError(f"{self.where(cells.index(''))}: column {column!r} is empty")
        return cells

    def labels(self, column: str) -> list[str]:
        """Like `text`, for names of groups and subjects, where two spellings of one name would split it."""
        cells = self.text(column)
        spellings: dict[str, str] = {}
        for cell in dict.fromkeys(cells):
            if (other := spellings.setdefault(cell.casefold(), cell)) != cell:
                raise InputError(f"{self.where(cells.index(cell))}: column {column!r} has both {other!r} and {cell!r}")
        return cells

    def numbers(self, columns: Sequence[str]) -> np.ndarray:
        """[row, column], with NaN for missing."""
        indices = self._indices(columns)
        values, doubtful = parse_plain_rows(self.rows, indices)
        for position in np.flatnonzero(doubtful).tolist():
            cells = [row[indices[position]] for row in self.rows]
            values[:, position] = parse_numbers(cells, columns[position], self.where)
        return values

    def complete_numbers(self, column: str) -> np.ndarray:
        values = self.numbers([column])[:, 0]
        if np.isnan(values).any():
            raise InputError(f"{self.where(int(np.argmax(np.isnan(values))))}: column {column!r} is empty")
        return values

    def without(self, columns: Iterable[str]) -> "Table":
        dropped = set(columns)
        kept = [index for index, name in enumerate(self.header) if name not in dropped]
        rows = [[row[index] for index in kept] for row in self.rows]
        return Table(self.path, [self.header[index] for index in kept], rows, self.lines)

    def _indices(self, columns: Sequence[str]) -> list[int]:
        places: dict[str, list[int]] = {}
        for index, name in enumerate(self.header):
            places.setdefault(_key(name), []).append(index)
        for column in columns:
            if len(found := places.get(_key(column), [])) != 1:
                raise InputError(f"{self.path} has {len(found)} columns named {column!r}")
        return [places[_key(column)][0] for column in columns]


def read_text(path: str | Path) -> str:
    check_size(path := Path(path))
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, as 'CSV UTF-8' or .xlsx)") from error


def read_table(path: str | Path, columns: Iterable[str | None]) -> Table:
    """The table whose header has all of `columns`. Finding them settles the separator and skips any title."""
    path, wanted = Path(path), [column for column in columns if column]
    in_sheet = path.suffix.lower() in (".xlsx", ".xlsm")
    records = _sheet_records(path, wanted) if in_sheet else _text_records(path, wanted)
    (_, header), *body = (record for record in records if _has_text(record[1]))
    if not body:
        raise InputError(f"{path} has a header but no rows")
    for line, cells in body:
        # A sheet's cells keep their columns, but a short line of text may have lost any one of them.
        if _has_text(cells[len(header) :]) or (not in_sheet and _has_text(header[len(cells) :])):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} headings; check quotes and separators"
            )
        cells += [""] * (len(header) - len(cells))
    return Table(path, [name.strip() for name in header], [cells for _, cells in body], [line for line, _ in body])


def _text_records(path: Path, wanted: list[str]) -> Iterable[_Record]:
    """From the header on."""
    lines = [line + "\n" for line in read_text(path).split("\n")]
    head = enumerate(lines[:_HEADER_SEARCH_LINES])
    readings = ((separator, start, _split(line, separator)) for start, line in head for separator in _SEPARATORS)
    separator, start, header = _find_header(readings, wanted, path)
    if separator == "\t" or len(header) == 1:  # with one column, commas are part of the text
        return _tab_records(lines, start)
    return _csv_records(lines, start, separator, path)


def _sheet_records(path: Path, wanted: list[str]) -> Iterable[_Record]:
    """From the header on, in the one sheet that has it."""
    sheets = _read_sheets(path)
    tops = [(name, line - 1, cells) for name, rows in sheets.items() for line, cells in rows[:_HEADER_SEARCH_LINES]]
    sheet, start, _ = _find_header(sorted(tops, key=lambda top: top[1]), wanted, path)
    alike = list(dict.fromkeys(name for name, _, cells in tops if _has_all(cells, wanted)))
    if len(alike) > 1:
        raise InputError(
            f"{path}: the sheets {alike[0]!r} and {alike[1]!r} both have these columns; put all rows on one"
        )
    return sheets[sheet][start:]


def _has_text(cells: Iterable[str]) -> bool:
    return any(cell.strip() for cell in cells)


@functools.lru_cache(maxsize=2**18)
def _key(name: str) -> str:
    """Letter case and the mark between words are a matter of taste. A hyphen before a digit may be a minus sign."""
    return re.sub(r"\s+|-(?!\d)", "_", name.strip().casefold())


def _matches(header: Sequence[str], pattern: str) -> list[str]:
    wanted = _key(pattern)
    exact = [name for name in header if _key(name) == wanted]
    return exact or [name for name in header if "*" in wanted and fnmatch.fnmatchcase(_key(name), wanted)]


def _has_all(header: Sequence[str], columns: Sequence[str]) -> bool:
    return all(_matches(header, column) for column in columns)


def check_size(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 2**30} GiB for a table or text")


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a wide line cut at the wrong separator is one overlong field
        return []


def _find_header(candidates: Iterable[_Candidate], wanted: list[str], path: Path) -> _Candidate:
    """The earliest that has the wanted columns, since the text further down may hold the same words."""
    seen = []
    for name, start, cells in candidates:
        if _has_text(cells):
            if _has_all(cells, wanted):
                return name, start, cells
            seen.append((start, cells))
    if not seen:
        raise InputError(f"{path} is empty")

    def merit(candidate: tuple[int, list[str]]) -> tuple[int, int, int]:
        start, cells = candidate
        return sum(bool(_matches(cells, column)) for column in wanted), sum(map(bool, cells)) > 1, -start

    header = max(seen, key=merit)[1]
    missing = next(column for column in wanted if not _matches(header, column))
    raise InputError(f"{path}: {unknown('column', missing, (cell.strip() for cell in header))}")


def _csv_records(lines: list[str], start: int, separator: str, path: Path) -> Iterator[_Record]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            spanned = lines[line - 1 : start + reader.line_num]
            if len(spanned) > 1 and all(each.count(separator) >= len(cells) - 1 for each in spanned):
                raise InputError(f"{path}, line {line}: a quotation mark joins {len(spanned)} rows into one cell")
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quotation mark is unclosed or undoubled ({error})") from error


def _tab_records(lines: list[str], start: int) -> list[_Record]:
    """In most tab-separated files a quotation mark is text. Spreadsheets and R quote cells, which shows."""
    records = [(line, text.rstrip("\n").split("\t")) for line, text in enumerate(lines[start:], start + 1)]
    marked = [cell for _, cells in records for cell in cells if '"' in cell]
    if not marked or not all(map(_QUOTED.fullmatch, marked)):
        return records
    with_commas = [cell for _, cells in records for cell in cells if "," in cell]
    if '"' not in lines[start] and marked != with_commas and not any('""' in cell for cell in marked):
        return records
    return [
        (line, [re.sub(r'["\\]"', '"', cell[1:-1]) if '"' in cell else cell for cell in cells])
        for line, cells in records
    ]


def _read_sheets(path: Path) -> dict[str, list[_Record]]:
    import openpyxl  # slow to import, and only workbooks need it

    check_size(path)
    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        return {
            sheet.title: [
                (line, ["" if cell is None else str(cell) for cell in cells])
                for line, cells in enumerate(sheet.iter_rows(values_only=True), 1)
            ]
            for sheet in book.worksheets
        }
    except Exception as error:  # zip, XML and openpyxl each have their own types
        raise InputError(f"{path} is not a readable Excel workbook: {first_line(error)}") from error
