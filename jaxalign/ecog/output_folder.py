"""An ECoG output folder. Its tables are those of the latest run, and a different run's are moved aside whole."""

import filecmp
import functools
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

import jaxalign
from jaxalign.cache import Arrays, stored
from jaxalign.files import atomic, digest, errors_naming, file_name, read_json, write_json
from jaxalign.io.write import write_csv

FORMAT = 1
EARLIER = "earlier"


def resume_folder(out: str | Path | None) -> Path | None:
    """Made at once, so that an unusable folder fails before the first hour of work."""
    if out is None:
        return None
    Path(out, "resume").mkdir(parents=True, exist_ok=True)
    return Path(out, "resume")


def resumed(folder: Path | None, kind: str, inputs: Sequence[Any], compute: Callable[[], Arrays]) -> Arrays:
    """A piece of work, which is kept in `folder`, if there is one, under the hash of its `inputs`."""
    if folder is None:
        return compute()
    path = folder / f"{kind}-{digest(FORMAT, jaxalign.__version__, *inputs)[:32]}.npz"
    return stored(path, lambda: {"format": np.array(FORMAT), **compute()})


def write_run(out: Path, analysis: str, fields: Mapping[str, Any], figures: Mapping[str, Callable]) -> None:
    """`fields` has a result's tables and its record. `figures` has a function that draws each file, by its name."""
    writers: dict[str, Callable] = {
        f"{analysis}_{name}.csv": functools.partial(write_csv, fields[name]) for name in fields if name != "record"
    }
    writers |= {f"{analysis}_record.json": functools.partial(write_json, content=fields["record"]), **figures}
    out.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(out / ".lock"), tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
        for name, write in writers.items():
            with errors_naming(out / name):
                write(Path(scratch, name))
        existing = [out / name for name in writers if (out / name).exists()]
        # The files themselves are compared, so this holds whatever made them differ. Figures follow from the tables.
        tables = [path for path in existing if path.suffix != ".png"]
        if not all(filecmp.cmp(path, Path(scratch, path.name), shallow=False) for path in tables):
            _move_aside(existing, out / EARLIER / f"{_describe(out, analysis)}-{digest(*tables)[:8]}")
        for draft in Path(scratch).iterdir():
            draft.replace(out / draft.name)


def _describe(out: Path, analysis: str) -> str:
    path = out / f"{analysis}_record.json"
    recording = read_json(path).get("recording") if path.exists() else None
    return f"{analysis}-{file_name(Path(recording).stem)}" if recording else analysis


def _move_aside(files: list[Path], folder: Path) -> None:
    if not folder.exists():
        with atomic(folder) as draft:
            draft.mkdir()
            for path in files:
                shutil.copyfile(path, draft / path.name)
    # All go before any new one comes, so that an interruption never leaves two runs' tables side by side.
    for path in files:
        path.unlink()
