"""The one store on disk: arrays kept under the hash of all that went into them."""

import contextlib
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.files import atomic, cache_folder

MOST_BYTES = 20 * 2**30

Arrays = dict[str, np.ndarray]


def cached(kind: str, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """An array from the user's cache, where each `kind` may take up `MOST_BYTES`."""
    return stored(cache_folder(kind) / f"{key}.npy", compute, MOST_BYTES)


def stored[Value: (np.ndarray, Arrays)](
    path: Path, compute: Callable[[], Value], most_bytes: int | None = None
) -> Value:
    """The array in a .npy file, or the named arrays in a .npz. If it is absent or damaged, they are computed and saved.

    With `most_bytes`, the folder's longest unused files are deleted to stay within that size.
    """
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        found: Any = np.load(file, allow_pickle=False)
        if most_bytes is not None:
            with contextlib.suppress(OSError):  # a read-only cache still serves
                os.utime(path)
        if path.suffix == ".npz":
            found = dict(found)
        return found
    value = compute()
    # A full or read-only disk must not cost the user a finished computation.
    with contextlib.suppress(OSError):
        with atomic(path) as draft:
            if isinstance(value, dict):
                np.savez(draft, allow_pickle=False, **value)
            else:
                np.save(draft, value)
        if most_bytes is not None:
            _trim(path.parent, most_bytes)
    return value


def _trim(folder: Path, most_bytes: int) -> None:
    used = 0
    for file in sorted(folder.glob("*.np[yz]"), key=lambda file: -file.stat().st_mtime):
        used += file.stat().st_size
        if used > most_bytes:
            file.unlink()
