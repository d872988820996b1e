"""From a file to its documents: text and JSON Lines, plain or compressed, and Parquet."""

import array
import bz2
import contextlib
import functools
import gzip
import io
import json
import lzma
import os
import tempfile
import weakref
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow
from pyarrow import parquet

from jaxalign.corpora.documents import Contents, Document, Part
from jaxalign.errors import InputError, first_line
from jaxalign.files import cache_folder, errors_naming

PARQUET = ".parquet"
_JSON_LINES = (".jsonl", ".ndjson")
_TEXT = (".txt", ".text", ".raw", ".train")
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREAD = (".zst", ".zip", ".tar", ".tgz", ".json", ".csv", ".tsv")
ENDINGS = f"{', '.join(_TEXT + _JSON_LINES)} (or these with {', '.join(_COMPRESSED)}) or {PARQUET}"
_TEXT_FIELDS = ("text", "book_text")  # the second is PG-19's
_LONGEST_LINE = 1 << 28  # bytes
_ROWS_AT_ONCE = 64  # a row may be a book
_BUFFER_BYTES = 1 << 23


def ending(file: PurePath) -> str:
    """The suffix that tells the format, under any compression."""
    if file.suffix.lower() not in _COMPRESSED:
        return file.suffix.lower()
    inner = PurePath(file.stem).suffix.lower()
    return ".jsonl" if inner == ".json" else inner  # as C4 and Dolma name theirs


def holds_text(file: PurePath) -> bool:
    """Whether a file, by its path within a folder, is one to read."""
    return ending(file) in (*_TEXT, *_JSON_LINES, PARQUET) and not any(part.startswith(".") for part in file.parts)


class Reader:
    """Opens one source's files. What must be unpacked goes to a file with no name, which a kill cannot leave behind."""

    def __init__(self, by_line: bool, text_field: str | None) -> None:
        self.by_line, self.text_field = by_line, text_field

    def parts(self, file: Path) -> list[Part]:
        if ending(file) in _UNREAD:
            raise InputError(f"{file}: a source is text, JSON Lines (.jsonl) or Parquet, so unpack or convert this one")
        if ending(file) != PARQUET:
            return [self.text_part(file, lambda: file)]
        with _unpacking(file):
            footer = parquet.read_metadata(file)
        return self.row_groups(str(file), footer, lambda group, column: read_rows(file, column, [group]))

    def text_part(self, name: PurePath, fetch: Callable[[], Path]) -> Part:
        if self.by_line or ending(name) in _JSON_LINES:
            return Part(lambda: self._lines(fetch()), packed=name.suffix.lower() in _COMPRESSED)
        return Part(lambda: (1, lambda _: Document(str(name), lambda: _opened(fetch(), "rt", "utf-8-sig"))), 1)

    def row_groups(
        self, name: str, footer: parquet.FileMetaData, read: Callable[[int, str], Iterator[pyarrow.RecordBatch]]
    ) -> list[Part]:
        """`read` takes a row group and a column."""
        column = _field(footer.schema.to_arrow_schema().names, self.text_field, name)

        def load(group: int) -> Contents:
            offsets, where = array.array("q"), f"{name}, row group {group}"
            with _unpacking(Path(name)):
                for batch in read(group, column):
                    offsets.extend(self._keep(_bytes_of(row, column, where)) for row in batch[column].to_pylist())
            return len(offsets), lambda row: stored_document(self._kept(offsets[row]), f"{where}, row {row}")

        groups = range(footer.num_row_groups)
        return [Part(functools.partial(load, each), footer.row_group(each).num_rows, packed=True) for each in groups]

    def _lines(self, path: Path) -> Contents:
        offsets, numbers, packed = array.array("q"), array.array("q"), path.suffix.lower() in _COMPRESSED
        with _opened(path, "rb") as file:
            offset = 0
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path}, line {number} is longer than {_LONGEST_LINE >> 20} MiB")
                if line.removeprefix(b"\xef\xbb\xbf").strip():
                    offsets.append(self._keep(line) if packed else offset)
                    numbers.append(number)
                offset += len(line)
        is_json = ending(path) in _JSON_LINES

        def read(index: int) -> Document:
            name = f"{path}, line {numbers[index]}"
            text = _decode(self._kept(offsets[index]) if packed else _line_at(path, offsets[index]), name)
            if not is_json:
                return _document(text, name)
            try:
                record = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{name} is not one JSON object: {first_line(error)}") from error
            return record_document(record, self.text_field, name)

        return len(offsets), read

    @functools.cached_property
    def _unpacked(self) -> IO[bytes]:
        folder = cache_folder("unpacked")  # the system's temporary folder is often held in memory
        folder.mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _keep(self, content: bytes) -> int:
        offset = self._unpacked.seek(0, os.SEEK_END)
        self._unpacked.write(len(content).to_bytes(8) + content)
        return offset

    def _kept(self, offset: int) -> bytes:
        self._unpacked.seek(offset)
        return self._unpacked.read(int.from_bytes(self._unpacked.read(8)))


def read_rows(
    file: Path | IO[bytes], column: str, groups: list[int] | None = None, footer: parquet.FileMetaData | None = None
) -> Iterator[pyarrow.RecordBatch]:
    """One column, a few rows at a time, however large the row groups."""
    with parquet.ParquetFile(file, metadata=footer, buffer_size=_BUFFER_BYTES, pre_buffer=False) as opened:
        yield from opened.iter_batches(_ROWS_AT_ONCE, groups, [column], use_threads=False)


def record_document(record: object, text_field: str | None, name: str) -> Document:
    fields = record if isinstance(record, dict) else {}
    field = _field(fields, text_field, name)
    return _document(_decode(_bytes_of(fields[field], field, name), name), name)


def stored_document(content: bytes, name: str) -> Document:
    """From a store that is UTF-8 by definition, where a NUL is a stray character and no sign of another encoding."""
    return _document(_decode(content, name).replace("\0", " "), name)


def _document(text: str, name: str) -> Document:
    return Document(name, lambda: io.StringIO(text, newline=None))


@contextlib.contextmanager
def _opened(path: Path, mode: str, encoding: str | None = None) -> Iterator[Any]:
    with _unpacking(path), _COMPRESSED.get(path.suffix.lower(), open)(path, mode, encoding=encoding) as file:
        yield file


@contextlib.contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        with errors_naming(cache_folder("unpacked")):
            yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, pyarrow.ArrowException) as error:
        if getattr(error, "errno", None):  # the system's fault, not the file's
            raise
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file: {first_line(error)}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def _line_at(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.readline()


def _field(fields: Collection[str], text_field: str | None, name: str) -> str:
    wanted = (text_field,) if text_field else _TEXT_FIELDS
    if not (field := next((each for each in wanted if each in fields), None)):
        found = ", ".join(list(fields)[:20]) or "none"
        raise InputError(f"{name} has no text in the field {wanted[0]!r} (its fields: {found}): set text_field")
    return field


def _bytes_of(value: object, field: str, name: str) -> bytes:
    text = value or ""  # null is an empty document
    if not isinstance(text, str | bytes):
        raise InputError(f"{name} has no text in the field {field!r}, but a {type(text).__name__}: set text_field")
    # JSON can spell half a surrogate pair, which is no character.
    return text if isinstance(text, bytes) else text.encode(errors="surrogatepass")


def _decode(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text: save it as UTF-8") from error
