"""Arrays kept on disk under the hash of all that went into them."""

import contextlib
import os
from collections.abc import Callable

import numpy as np

from jaxalign.files import atomic, cache_folder

MOST_BYTES = 20 * 2**30


def cached(kind: str, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The stored array for `key`, or else a computed one, stored at the cost of those longest unused."""
    path = cache_folder(kind) / f"{key}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        array = np.load(path, allow_pickle=False)
        os.utime(path)
        return array
    array = compute()
    # A full or read-only cache must not cost the user a finished computation.
    with contextlib.suppress(OSError):
        with atomic(path) as draft:
            np.save(draft, array)
        used = 0
        for file in sorted(path.parent.glob("*.npy"), key=lambda file: -file.stat().st_mtime):
            used += file.stat().st_size
            if used > MOST_BYTES:
                file.unlink()
    return array
