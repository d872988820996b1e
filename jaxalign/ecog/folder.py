"""An ECoG output folder. Its tables are those of the latest run, and a different run's are moved aside whole."""

import filecmp
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import filelock

from jaxalign.files import atomic, digest, errors_naming, file_name, read_json

EARLIER = "earlier"


def write_run(out: Path, analysis: str, writers: Mapping[str, Callable[[Path], None]]) -> None:
    """`writers` has a function that writes each file, by the file's name."""
    out.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(out / ".lock"), tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
        for name, write in writers.items():
            with errors_naming(out / name):
                write(Path(scratch, name))
        present = [out / name for name in writers if (out / name).exists()]
        # The files themselves are compared, so this holds whatever made them differ. Figures follow from the tables.
        tables = [path for path in present if path.suffix != ".png"]
        if not all(filecmp.cmp(path, Path(scratch, path.name), shallow=False) for path in tables):
            _move_aside(present, out / EARLIER / f"{_describe(out, analysis)}-{digest(*tables)[:8]}")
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
