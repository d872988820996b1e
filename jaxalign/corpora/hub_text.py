"""Text in a dataset on the Hugging Face hub. Only the files or row groups that are drawn are fetched, and once."""

import contextlib
import fnmatch
import functools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import pyarrow
from pyarrow import parquet

from jaxalign.corpora.documents import Contents, Documents, Part
from jaxalign.corpora.formats import ENDINGS, PARQUET, Reader, ending, holds_text, read_rows, stored_document
from jaxalign.downloads import data_folder, fetch_once, fetch_unlisted
from jaxalign.errors import InputError, first_line
from jaxalign.files import file_name, read_json, write_json

# DeepMind's dataset holds only lists of its books, which are in a bucket.
PG19 = "deepmind/pg19"
_PG19_LIST, _PG19_BUCKET = "data/train_files.txt", "https://storage.googleapis.com/deepmind-gutenberg"
_LOCATION = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)(?:@([^/]+))?(?:/(.*))?")
_TRAINING_SPLIT = re.compile(r"(^|[-._ 0-9/])train(ing)?[-._ 0-9/]")  # as the hub tells splits by their files' names
_COPY_BYTES = 1 << 24


class HubText:
    """`hf:OWNER/NAME[@REVISION][/PATH]`. A branch stays at the commit at which it was first used."""

    def __init__(self, location: str) -> None:
        if not (match := _LOCATION.fullmatch(location)):
            raise InputError(f"the source {location} is not of the form hf:OWNER/NAME[@REVISION][/PATH]")
        self.location, self.repository = location, match[1]
        self._revision, self._path = unquote(match[2] or "main"), (match[3] or "").strip("/")
        self.folder = data_folder() / "text" / self.repository
        self._record = self.folder / "revisions" / f"{file_name(self._revision)}.json"

    @property
    def is_listed(self) -> bool:
        return self._record.exists()

    def files(self) -> dict[str, int]:
        """The files to draw from, with their sizes. This writes nothing."""
        listed, path = self._listing["files"], self._path or (_PG19_LIST if self.repository == PG19 else "*")
        names = [name for name in listed if fnmatch.fnmatchcase(name, path) or fnmatch.fnmatchcase(name, f"{path}/*")]
        names = [name for name in sorted(names, key=PurePosixPath) if holds_text(PurePosixPath(name))]
        if not (names := [name for name in names if _TRAINING_SPLIT.search(name)] or names):
            raise InputError(f"{self.location} holds no file that ends in {ENDINGS}")
        folders = sorted({str(PurePosixPath(name).parent) for name in names})
        if not self._path and len(folders) > 1:
            raise InputError(f"{self.location} has several subsets: add one, such as /{folders[0]}, or /* for all")
        return {name: listed[name] for name in names}

    def documents(self, reader: Reader) -> Documents:
        self.files()
        # Another process may have been first, and then its commit holds.
        self._listing = read_json(fetch_once(self._record, lambda draft: write_json(draft, self._listing)))
        parts = [part for name in self.files() for part in self._parts(name, reader)]
        return Documents(parts, self._listing["commit"])

    @functools.cached_property
    def _listing(self) -> dict[str, Any]:
        if self.is_listed:
            return read_json(self._record)
        from huggingface_hub import HfApi  # local sources should not wait for an HTTP client

        with self._hub_errors():
            commit = HfApi().dataset_info(self.repository, revision=self._revision).sha
            tree = HfApi().list_repo_tree(self.repository, recursive=True, revision=commit, repo_type="dataset")
            return {"commit": commit, "files": {each.path: each.size for each in tree if hasattr(each, "size")}}

    def _parts(self, name: str, reader: Reader) -> list[Part]:
        kept = self.folder / file_name(self._listing["commit"]) / name
        if self.repository == PG19:
            books = self._fetch_file(name, kept).read_text("utf-8").split()
            return [Part(functools.partial(self._book, book), 1) for book in sorted(books)]
        if ending(kept) != PARQUET:
            return [reader.text_part(kept, lambda: self._fetch_file(name, kept))]

        def write_footer(draft: Path) -> None:
            with self._open(name) as remote:
                parquet.read_metadata(remote).write_metadata_file(draft)

        def write_group(group: int, column: str, draft: Path) -> None:
            schema = pyarrow.schema([footer.schema.to_arrow_schema().field(column)])
            writer = parquet.ParquetWriter(draft, schema, compression="zstd", write_statistics=False)
            with writer, self._open(name) as remote:
                for batch in read_rows(remote, column, [group], footer):
                    writer.write_batch(batch)

        def read_group(group: int, column: str) -> Iterator[pyarrow.RecordBatch]:
            file = kept / f"{file_name(column)}-{group}{PARQUET}"
            return read_rows(fetch_once(file, functools.partial(write_group, group, column)), column)

        footer = parquet.read_metadata(fetch_once(kept / "footer", write_footer))
        return reader.row_groups(f"hf:{self.repository}/{name}", footer, read_group)

    def _book(self, name: str) -> Contents:
        if not re.fullmatch(r"\w+/[\w-]+\.txt", name):
            raise InputError(f"{self.location} lists {name!r}, which is not the name of a book")
        file = fetch_unlisted(_PG19_BUCKET, name, self.folder / "books" / name)
        return 1, lambda _: stored_document(file.read_bytes(), str(file))

    def _fetch_file(self, name: str, kept: Path) -> Path:
        def write(draft: Path) -> None:
            with self._open(name) as remote, draft.open("wb") as file:
                shutil.copyfileobj(remote, file, _COPY_BYTES)

        return fetch_once(kept, write)

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        """Each read asks the hub for just those bytes."""
        path = f"datasets/{self.repository}@{self._listing['commit']}/{name}"
        with self._hub_errors(), self._file_system.open(path, "rb", cache_type="none") as remote:
            yield remote

    @functools.cached_property
    def _file_system(self) -> Any:
        from huggingface_hub import HfFileSystem

        return HfFileSystem(skip_instance_cache=True)

    @contextlib.contextmanager
    def _hub_errors(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{self.repository} has no revision {self._revision!r}") from error
        except errors.GatedRepoError as error:
            raise InputError(f"{self.repository} is gated: accept its terms on the hub and set HF_TOKEN") from error
        except errors.RepositoryNotFoundError as error:
            raise InputError(f"the Hugging Face hub has no dataset {self.repository}, or it needs HF_TOKEN") from error
        except Exception as error:  # the HTTP client's own types
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"cannot get {self.location} ({first_line(error)}): try again where there is a network"
            ) from error
