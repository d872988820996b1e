"""An output folder: one file for each result, named by its identity, and tables that gather all of them."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from jaxalign.benchmarks.maps import maps_folder
from jaxalign.errors import InputError
from jaxalign.files import read_json, read_plain_fields, write_json
from jaxalign.io.write import write_csv
from jaxalign.io.written import read_written
from jaxalign.scoring.identity import Entry, Names, Record, identity, is_filed_by_name, label
from jaxalign.scoring.result import FORMAT_VERSION, Result

COMPARISONS = "comparisons.csv"
GATHERED = Path("steps", "gathered.json")  # lists the results that an experiment's tables are made from
_LABELS = Path("results", "labels.json")  # those that the maps and comparisons go by
_TABLES = {
    "scores.csv": Result.to_frame,
    "gains.csv": Result.gain_frame,
    "experiments.csv": Result.experiment_frame,
    "subjects.csv": Result.subject_frame,
    "targets.csv": Result.target_frame,
    "folds.csv": Result.fold_frame,
}


def prepare_folder(folder: Path) -> None:
    """Fails now, not after the work, if the folder cannot be written or has someone else's files of our names."""
    if not (folder / "results" / ".lock").exists():
        for name in (*_TABLES, "record.json"):
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name} was not written by jaxalign and would be replaced: choose another --out"
                )
    (folder / "results").mkdir(parents=True, exist_ok=True)
    (folder / "results" / ".lock").touch()


def file_of(folder: Path, record: Record) -> Path:
    return folder / "results" / f"{identity(record)}.npz"


def locked(folder: Path) -> filelock.FileLock:
    """Several jobs may share a folder; the lock keeps one that started earlier from writing last."""
    return filelock.FileLock(folder / "results" / ".tables.lock")


def load_results(folder: str | Path) -> list[Result]:
    """Every result in an output folder, under the labels that tell them apart."""
    return list(_load(Path(folder), _labels(_entries(Path(folder)))).values())


def gathered_files(folder: Path) -> Collection[str]:
    return read_json(folder / GATHERED)["files"] if (folder / GATHERED).exists() else []


def add_result(folder: Path, result: Result) -> Result:
    """Saves it in place of any of the same identity, and returns it under its labels in this folder."""
    path = file_of(folder, result.record)
    result.save(path)
    with locked(folder):
        return dataclasses.replace(result, **update_labels(folder)[path.name]._asdict())


def write_tables(folder: Path) -> list[Result]:
    with locked(folder):
        labels = update_labels(folder)
        results = _load(folder, labels)
        for name, frame in _TABLES.items():
            write_csv(pd.concat(map(frame, results.values()), ignore_index=True), folder / name)
        records = [
            {"file": f"results/{file}", "labels": labels[file]._asdict(), **result.record}
            for file, result in results.items()
        ]
        write_json(folder / "record.json", {"version": FORMAT_VERSION, "results": records})
    return list(results.values())


def update_labels(folder: Path) -> dict[str, Names]:
    """By file. A new result can change the labels of others, and their maps and comparisons follow. Needs the lock."""
    entries = _entries(folder)
    labels = _labels(entries)
    before = {file: entry.names for file, entry in entries.items() if is_filed_by_name(entry.record)}
    if (folder / _LABELS).exists():
        before = {file: Names(*names) for file, names in read_json(folder / _LABELS)["labels"].items()}
    if labels == before:
        return labels
    renamed = {before[file]: names for file, names in labels.items() if before.get(file, names) != names}
    for old, new in renamed.items():
        if maps_folder(folder, old).exists() and not maps_folder(folder, new).exists():
            maps_folder(folder, old).rename(maps_folder(folder, new))
    if renamed and (folder / COMPARISONS).exists():
        rows = read_comparisons(folder).to_dict("records")
        write_csv(pd.DataFrame([_relabelled(row, renamed) for row in rows]), folder / COMPARISONS)
    write_json(folder / _LABELS, {"version": 1, "labels": labels})
    return labels


def read_comparisons(folder: Path) -> pd.DataFrame:
    return read_written(folder / COMPARISONS, [*Names._fields, "reference"])


def _relabelled(row: dict[Any, Any], renamed: Mapping[Names, Names]) -> dict[Any, Any]:
    own, other = (Names(row[column], row["benchmark"], row["protocol"]) for column in ("model", "reference"))
    return row | renamed.get(own, own)._asdict() | {"reference": renamed.get(other, other).model}


def _entries(folder: Path) -> dict[str, Entry]:
    entries, gathered = {}, gathered_files(folder)
    for path in sorted((folder / "results").glob("*.npz")):
        *names, record = read_plain_fields(path, Result, *Names._fields, "record")
        entries[path.name] = Entry(Names(*names), record, fixed=path.name in gathered)
    if not entries:
        raise InputError(f"{folder} holds no jaxalign results")
    return entries


def _labels(entries: Mapping[str, Entry]) -> dict[str, Names]:
    return dict(zip(entries, label(list(entries.values())), strict=True))


def _load(folder: Path, labels: Mapping[str, Names]) -> dict[str, Result]:
    order = sorted(labels, key=lambda file: (labels[file].benchmark, labels[file].protocol, labels[file].model))
    return {
        file: dataclasses.replace(Result.load(folder / "results" / file), **labels[file]._asdict()) for file in order
    }
