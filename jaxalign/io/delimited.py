"""Text with a separator between its cells. `csv` undoes the quoting, and Arrow cuts the lines."""

import collections
import csv
import gzip
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from jaxalign.errors import InputError, first_line
from jaxalign.io.cells import TextCells
from jaxalign.io.headings import HEADER_SEARCH_LINES, Candidate, find_header, has_text

MOST_BYTES = 2 * 2**30
_SEPARATORS = "\t;,|"
_QUOTED = re.compile(r'"(?:""|\\"|[^"])*"')
_GAP = "\0"  # between the cells of a record, since no text has it
_FILLED = re.compile(r"[^\s\0]")
_LONG_RUN = 200  # characters

_Record = tuple[int, str]  # a line number and its cells


def check_size(path: Path, size: int = 0) -> None:
    """`size` is that of what has been unpacked from it."""
    if max(size, path.stat().st_size) > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 2**30} GiB for a table or text")


def read_blocks(path: Path) -> Iterator[str]:
    """The text, some whole lines at a time."""
    check_size(path)
    size, opener = 0, gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            while block := file.read(2**16):
                block += file.readline(MOST_BYTES)
                check_size(path, size := size + len(block))
                if _GAP in block:
                    raise UnicodeError
                yield block
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, as 'CSV UTF-8' or .xlsx)") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {first_line(error)}") from error


def _lines(path: Path) -> Iterator[str]:
    return itertools.chain.from_iterable(block.removesuffix("\n").split("\n") for block in read_blocks(path))


def read_delimited(path: Path, wanted: list[str], most_rows: int | None) -> tuple[list[str], TextCells, list[int]]:
    """The header, the rows below it, and their line numbers."""
    separator, start, header = find_header(_readings(path), wanted, path)
    if len(header) == 1 and not wanted:  # no name settles it, but the first row shows whether spaces separate
        top, *below = itertools.islice(_lines(path), start, start + 2)
        if below and " " in below[0].strip():
            separator, header = " ", _split(top, " ")
    if len(header) == 1:  # with one column, commas are part of the text
        separator = "\t"
    unread = itertools.islice(_lines(path), start, None)
    lines = list(itertools.islice(unread, most_rows))
    if len(lines) == most_rows and (path.stat().st_size > most_rows * len(header) or path.suffix.lower() == ".gz"):
        _check_rows(path, start, separator, most_rows)
    lines += unread
    records = _tab_records(lines, start) if separator == "\t" else _csv_records(lines, start, separator, path)
    (_, top), *body = (record for record in records if _FILLED.search(record[1]))
    header = top.split(_GAP)
    if len(header) > 1:  # files that were joined end to end each bring their header
        body = [record for record in body if record[1].removeprefix("\ufeff") != top]
    if not body:
        raise InputError(f"{path} has a header but no rows")
    if _has_row_names(header, body, separator, quoted=lines[0].startswith('"')):
        header.insert(0, "")
    del lines

    rows = pc.split_pattern(pa.array([text for _, text in body], pa.large_string()), _GAP)
    if pc.any(pc.not_equal(pc.list_value_length(rows), len(header))).as_py():
        rows = pa.array((_fitted(record, header, path) for record in body), pa.large_list(pa.large_string()))
    return header, TextCells(rows.flatten(), len(body)), [line for line, _ in body]


def _readings(path: Path) -> Iterator[Candidate]:
    """Spaces are tried last, because they also stand between the words of a title or a heading."""
    for separators in _SEPARATORS, " ":
        for start, line in enumerate(itertools.islice(_lines(path), HEADER_SEARCH_LINES)):
            for separator in sorted(separators, key=line.count, reverse=True):
                yield separator, start, _split(line, separator)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a wide line cut at the wrong separator is one overlong field
        return []


def _check_rows(path: Path, start: int, separator: str, most: int) -> None:
    """Counts without keeping anything. Where a quoted cell may span lines, the count says nothing."""
    blank = f' "{separator}'
    count = sum(1 for line in itertools.islice(_lines(path), start + 1, None) if line.lstrip(blank))
    if count > most and (separator == "\t" or not any(line.count('"') % 2 for line in _lines(path))):
        raise InputError(f"{path} has {count:,} rows, and the limit is {most:,}")


def _has_row_names(header: list[str], body: list[_Record], separator: str, quoted: bool) -> bool:
    """R's write.table starts each row with its name, and gives these no heading."""
    if not all(text.count(_GAP) == len(header) for _, text in body) or all(text.endswith(_GAP) for _, text in body):
        return False
    names = {text.partition(_GAP)[0] for _, text in body}
    return len(names) == len(body) and (quoted or (separator in " \t" and all(map(str.isdigit, names))))


def _fitted(record: _Record, header: list[str], path: Path) -> list[str]:
    """Only empty cells may be spare, and only nameless ones lacking: a short line may have lost any of its cells."""
    line, cells = record[0], record[1].split(_GAP)
    if has_text(cells[len(header) :]) or has_text(header[len(cells) :]):
        raise InputError(
            f"{path}, line {line}: {len(cells)} cells under {len(header)} headings; check quotes and separators"
        )
    return cells[: len(header)] + [""] * (len(header) - len(cells))


def _csv_records(lines: list[str], start: int, separator: str, path: Path) -> Iterator[_Record]:
    """A line needs `csv` only if its quotation marks do more than enclose whole cells."""
    mark, numbered = re.escape(separator), enumerate(lines, start + 1)
    enclosed = re.compile(rf'"(?<![^{mark}]")([^"]*)"(?![^{mark}])')
    for number, line in numbered:
        if '"' in line and separator != " ":
            pieces = enclosed.split(line)
            pieces[::2] = [piece and _unquoted_cells(piece, separator) for piece in pieces[::2]]
            text = "".join(pieces)
        else:
            text = _unquoted_cells(line, separator)
        if '"' in text:
            onward = itertools.chain([line], (later for _, later in numbered))
            text = _quoted_record(onward, separator, f"{path}, line {number}")
        yield number, text


def _quoted_record(lines: Iterable[str], separator: str, where: str) -> str:
    """The first record. Long runs of unquoted cells are held back from `csv`, which would make a string of each."""
    mark, held = re.escape(separator), collections.deque[str]()
    run = re.compile(rf'{mark}([^"]{{{_LONG_RUN},}}){mark}')

    def hold(found: re.Match) -> str:
        held.append(found[1])
        return separator + _GAP + separator

    def restore(cell: str) -> str:
        if cell != _GAP:  # any run in it was quoted text
            return re.sub(_GAP, lambda _: held.popleft(), cell) if _GAP in cell else cell
        return _unquoted_cells(held.popleft(), separator)

    fed, originals = itertools.tee(lines)
    if separator == " ":  # as R escapes quotation marks, and as columns are padded
        fed = (line.replace('\\"', '""').rstrip(" ") for line in fed)
    fed = (run.sub(hold, line) + "\n" for line in fed)
    reader = csv.reader(fed, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        text = _GAP.join(map(restore, next(reader)))
    except csv.Error as error:
        raise InputError(f"{where}: a quotation mark is unclosed or undoubled ({error})") from error
    spanned = itertools.islice(originals, reader.line_num)
    if reader.line_num > 1 and all(line.count(separator) >= text.count(_GAP) for line in spanned):
        raise InputError(f"{where}: a quotation mark joins {reader.line_num} rows into one cell")
    return text


def _unquoted_cells(text: str, separator: str) -> str:
    """Spaces that lead a cell are dropped, as `csv` drops them."""
    if separator == " ":
        return _GAP.join(filter(None, text.split(" ")))
    cells = text.lstrip(" ").replace(separator, _GAP)
    first, end = cells.find(" "), cells.rfind(" ") + 1  # to pass over the numbers on either side
    if first < 0 or _GAP + " " not in cells[first - 1 : end]:
        return cells
    return _GAP.join(cell.lstrip(" ") for cell in cells.split(_GAP))


def _tab_records(lines: list[str], start: int) -> list[_Record]:
    """In most tab-separated files a quotation mark is text. Spreadsheets and R quote cells, which shows."""
    records = [(line, text.replace("\t", _GAP)) for line, text in enumerate(lines, start + 1)]
    marked = [text[begin:end] for _, text in records for begin, end in _cells_with('"', text)]
    if not marked or not all(map(_QUOTED.fullmatch, marked)):
        return records
    with_commas = [text[begin:end] for _, text in records for begin, end in _cells_with(",", text)]
    if '"' not in lines[0] and marked != with_commas and not any('""' in cell for cell in marked):
        return records
    quoted = re.compile(r'"([^\0]*)"')
    return [(line, quoted.sub(lambda cell: re.sub(r'["\\]"', '"', cell[1]), text)) for line, text in records]


def _cells_with(mark: str, record: str) -> Iterator[tuple[int, int]]:
    """Where each cell that holds `mark` begins and ends."""
    for found in re.finditer(rf"{mark}[^\0]*", record) if mark in record else ():
        yield record.rfind(_GAP, 0, found.start()) + 1, found.end()
