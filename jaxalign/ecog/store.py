"""Finished pieces of work, kept in the output folder under the hash of all that went into them."""

import contextlib
import dataclasses
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jaxalign
from jaxalign.files import atomic, digest

FORMAT = 1

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Store:
    out: Path | None  # without one, nothing is kept

    def __post_init__(self) -> None:
        if self.out is not None:  # an unusable folder should fail now, not after the first hour
            (self.out / "resume").mkdir(parents=True, exist_ok=True)

    def remembered(self, kind: str, inputs: Sequence[Any], compute: Callable[[], Arrays]) -> Arrays:
        if self.out is None:
            return compute()
        path = self.out / "resume" / f"{kind}-{digest(FORMAT, jaxalign.__version__, *inputs)[:32]}.npz"
        damaged = OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile
        with contextlib.suppress(*damaged), path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if stored["format"] == FORMAT:
                return {name: stored[name] for name in stored.files if name != "format"}
        arrays = compute()
        # A full disk must not cost the user a finished computation. Writing the tables reports it.
        with contextlib.suppress(OSError), atomic(path) as draft:
            np.savez(draft, allow_pickle=False, format=FORMAT, **arrays)
        return arrays
