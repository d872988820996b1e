"""Where a corpus's documents come from. Every source gives them by number, so none is read that is not used."""

import array
import bisect
import dataclasses
import io
import itertools
import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jaxalign.corpora.words import read_words
from jaxalign.errors import InputError, first_line

_JSON_LINES = (".jsonl", ".ndjson")
_TEXT = (".txt", ".text", ".raw", ".train")
_PACKED = (".gz", ".xz", ".bz2", ".zst", ".zip", ".tar", ".parquet", ".json", ".csv", ".tsv")
_TEXT_FIELDS = ("text", "book_text")  # the second is PG-19's
_LONGEST_LINE = 1 << 28  # bytes


@dataclasses.dataclass(frozen=True)
class Source:
    """Documents, and their part in a mixture.

    Args:
        location: a text file (one document), a JSON Lines file, a folder of either, `lines:PATH` for text with a
            document on each line, or `tfds:NAME` for a prepared tensorflow-datasets dataset (`tfds:FOLDER` works too).
        share: its weight among the sources. Shares of 1 and 3 give a quarter and three quarters of the words.
        text_field: where a JSON Lines record or a dataset holds its text. Default: "text" or "book_text".

    >>> from jaxalign.training import Source
    >>> sources = [Source("books/"), Source("wiki.jsonl", share=3, text_field="body")]
    >>> [source.share for source in sources]
    [1.0, 3]
    """

    location: str | Path
    share: float = 1.0
    text_field: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "location", str(self.location))
        if not self.location:
            raise InputError("a source's location is empty")
        if not 0 < self.share < math.inf:
            raise InputError(f"the share of {self.location} must be a positive number, not {self.share}")


def mix(locations: Sequence[str], ratio: str | None, text_field: str | None = None) -> list[Source]:
    """Sources with the shares in `ratio`, such as "1:3", or equal ones."""
    try:
        shares = [float(part) for part in ratio.split(":")] if ratio else [1.0] * len(locations)
    except ValueError:
        shares = []
    if len(shares) != len(locations):
        raise InputError(f"the ratio {ratio!r} must have a number for each of the {len(locations)} sources, as in 1:3")
    return [Source(location, share, text_field) for location, share in zip(locations, shares, strict=True)]


@dataclasses.dataclass(frozen=True)
class Documents:
    count: int
    read: Callable[[int], Iterator[list[str]]]  # a document's words, in pieces


def open_source(source: Source) -> Documents:
    location = str(source.location)
    if location.startswith("tfds:"):
        return _dataset(location.removeprefix("tfds:"), source.text_field)
    by_line = location.startswith("lines:")
    files = _files(Path(location.removeprefix("lines:")).expanduser())
    parts = [
        _lines(file, source.text_field) if by_line or file.suffix.lower() in _JSON_LINES else _whole(file)
        for file in files
    ]
    starts = [0, *itertools.accumulate(part.count for part in parts)]

    def read(index: int) -> Iterator[list[str]]:
        file = bisect.bisect_right(starts, index) - 1
        return parts[file].read(index - starts[file])

    return Documents(starts[-1], read)


def _files(path: Path) -> list[Path]:
    if path.is_file():
        if path.suffix.lower() in _PACKED:
            raise InputError(f"{path}: a source is plain text or JSON Lines (.jsonl), so unpack or convert this one")
        return [path]
    if not path.is_dir():
        raise InputError(f"the source {path} is neither a file nor a folder")
    files = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _TEXT + _JSON_LINES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"{path} holds no file that ends in {', '.join(_TEXT + _JSON_LINES)}")
    return sorted(files, key=lambda file: file.parts)


def _whole(path: Path) -> Documents:
    def read(_: int) -> Iterator[list[str]]:
        with path.open(encoding="utf-8-sig") as file:
            yield from read_words(file, str(path))

    return Documents(1, read)


def _lines(path: Path, text_field: str | None) -> Documents:
    offsets, numbers = array.array("q"), array.array("q")
    with path.open("rb") as file:
        offset = 0
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{path}, line {number} is longer than {_LONGEST_LINE >> 20} MiB")
            if line.removeprefix(b"\xef\xbb\xbf").strip():
                offsets.append(offset)
                numbers.append(number)
            offset += len(line)

    def read(index: int) -> Iterator[list[str]]:
        name = f"{path}, line {numbers[index]}"
        with path.open("rb") as file:
            file.seek(offsets[index])
            text = _decode(file.readline(), name)
        if path.suffix.lower() in _JSON_LINES:
            try:
                record = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{name} is not one JSON object: {first_line(error)}") from error
            text = _text_of(record, text_field, name)
        return read_words(io.StringIO(text, newline=None), name)

    return Documents(len(offsets), read)


def _dataset(name: str, text_field: str | None) -> Documents:
    # These take seconds to import, and few sources need them.
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import read_only_builder

    # Both calls read prepared files alone: they download nothing and run no dataset's code.
    try:
        folder = Path(name).expanduser()
        if (folder / "dataset_info.json").exists():
            builder = tfds.builder_from_directory(folder)
        else:
            builder = read_only_builder.builder_from_files(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(
            f"the dataset {name} is not in TFDS_DATA_DIR: run `tfds build {name} --file_format=array_record`"
        ) from error
    try:
        records = builder.as_data_source(split="train")
    except (NotImplementedError, ValueError, KeyError) as error:
        raise InputError(f"the dataset {name} needs a train split as array_record: {first_line(error)}") from error

    def read(index: int) -> Iterator[list[str]]:
        record = f"{name}, record {index}"
        return read_words(io.StringIO(_text_of(records[index], text_field, record), newline=None), record)

    return Documents(len(records), read)


def _text_of(record: object, text_field: str | None, name: str) -> str:
    wanted = (text_field,) if text_field else _TEXT_FIELDS
    fields = record if isinstance(record, dict) else {}
    text = next((fields[field] or "" for field in wanted if field in fields), None)  # null is an empty document
    if not isinstance(text, str | bytes):
        found = ", ".join(list(fields)[:20]) or "none"
        raise InputError(f"{name} has no text in the field {wanted[0]!r} (its fields: {found}): set text_field")
    # JSON can spell half a surrogate pair, which is no character.
    return _decode(text if isinstance(text, bytes) else text.encode(errors="surrogatepass"), name)


def _decode(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text: save it as UTF-8") from error
