"""Where text comes from: local files, hub datasets and tensorflow-datasets."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path

from jaxalign.corpora.documents import Document, Documents, Part
from jaxalign.corpora.formats import ENDINGS, Reader, holds_text, record_document
from jaxalign.corpora.hub_text import HubText
from jaxalign.errors import InputError, first_line


@dataclasses.dataclass(frozen=True)
class Source:
    """Documents, and their part in a mixture.

    Args:
        location: a text file (one document) or JSON Lines file, plain or compressed; a Parquet file; a folder of these;
            `hf:OWNER/NAME[@REVISION][/PATH]` for such files in a hub dataset; `lines:` before any of them, for text
            with a document on each line; or `tfds:NAME` or `tfds:FOLDER` for a prepared tensorflow-datasets dataset.
        share: its weight among the sources. Shares of 1 and 3 give a quarter and three quarters of the words.
        text_field: where a record or a Parquet file holds its text. Default: "text" or "book_text".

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


def hub_text(source: Source) -> HubText | None:
    """The hub dataset that the source names, if it names one."""
    location = str(source.location).removeprefix("lines:")
    return HubText(location) if location.startswith("hf:") else None


def open_source(source: Source) -> Documents:
    location = str(source.location)
    if location.startswith("tfds:"):
        return _dataset(location.removeprefix("tfds:"), source.text_field)
    reader = Reader(location.startswith("lines:"), source.text_field)
    if remote := hub_text(source):
        return remote.documents(reader)
    files = _files(Path(location.removeprefix("lines:")).expanduser())
    return Documents([part for file in files for part in reader.parts(file)])


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"the source {path} is neither a file nor a folder")
    if not (files := [file for file in path.rglob("*") if holds_text(file.relative_to(path)) and file.is_file()]):
        raise InputError(f"{path} holds no file that ends in {ENDINGS}")
    return sorted(files, key=lambda file: file.parts)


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

    def read(index: int) -> Document:
        return record_document(records[index], text_field, f"{name}, record {index}")

    return Documents([Part(lambda: (len(records), read))])
