"""Where cached files live, how files are written safely, and how contents are hashed."""

import contextlib
import dataclasses
import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs

from jaxalign.errors import InputError, first_line

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder(kind: str) -> Path:
    """A folder of things that can be made again. `JAXALIGN_CACHE` moves it."""
    return Path(os.environ.get("JAXALIGN_CACHE") or platformdirs.user_cache_dir("jaxalign")) / kind


def file_name(text: str) -> str:
    """The text itself if that is safe. Otherwise something like it, with a hash to keep it apart from others."""
    safe = re.sub(r"[^A-Za-z0-9-]+", "_", text).strip("_-")[-80:]
    return text if safe == text else f"{safe}_{digest(text)[:6]}"


@contextlib.contextmanager
def errors_naming(path: str | Path) -> Iterator[None]:
    """A full disk is reported with `path`, where the system would name a scratch file or none."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextlib.contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yields a scratch path, at which to make a file or folder that appears at `path` whole or not at all.

    A file replaces an older one. A folder never replaces one that has contents.
    """
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with errors_naming(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=_scratch_prefix(path)) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.replace(path)


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Waits for any other process that is making `path`, and removes what a killed one left of its `atomic` draft."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.parent / f"{_scratch_prefix(path)}.lock"
    with filelock.FileLock(lock):
        try:
            for scratch in path.parent.glob(f"{_scratch_prefix(path)}*"):
                if scratch != lock:
                    shutil.rmtree(scratch)
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows cannot remove an open file
                lock.unlink()


def _scratch_prefix(path: Path) -> str:
    return f".partial-{digest(path.name)[:12]}-"


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {first_line(error)}") from error


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def write_fields(path: str | Path, fields: Mapping[str, Any], version: int) -> None:
    """An .npz with the arrays under their own names, and all else as JSON."""
    arrays: dict[str, Any] = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    rest = {name: value for name, value in fields.items() if name not in arrays}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, json=json.dumps({"version": version, **rest}).encode(), **arrays)


def _wrong_file(path: str | Path, kind: type) -> InputError:
    return InputError(f"{path} is damaged, or is not a jaxalign {kind.__name__.lower()}")


@contextlib.contextmanager
def _opened(path: str | Path, kind: type) -> Iterator[Any]:
    try:
        with np.load(path, allow_pickle=False) as file:
            yield file
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise _wrong_file(path, kind) from error


def read_plain_fields(path: str | Path, kind: type, *names: str) -> list[Any]:
    """Some fields that are not arrays, without the cost of reading the arrays."""
    with _opened(path, kind) as file:
        fields = json.loads(file["json"].item())
        return [fields[name] for name in names]


def read_fields(path: str | Path, kind: type, newest: int) -> dict[str, Any]:
    """What `write_fields` wrote for a dataclass of this `kind`. Fields with a default came in a later version."""
    with _opened(path, kind) as file:
        fields: dict[str, Any] = dict(file)
        fields |= json.loads(fields.pop("json").item())
        version = fields.pop("version")
    if version > newest:
        raise InputError(f"{path} has format version {version}: upgrade jaxalign to read it")
    known = dataclasses.fields(kind)
    required = {field.name for field in known if field.default is dataclasses.MISSING}
    if not required <= fields.keys() <= {field.name for field in known}:
        raise _wrong_file(path, kind)
    return fields


def digest(*parts: Any) -> str:
    """SHA-256 over arrays (type, shape and values), files (contents) and anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        elif isinstance(part, Path):
            with part.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        else:
            total.update(json.dumps(part, sort_keys=True).encode())
        total.update(b"\0")
    return total.hexdigest()
