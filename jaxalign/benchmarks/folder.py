"""An output folder: one file for each result, named by its identity, and tables that gather all of them.

`score`, `compare` and `experiment` all write their results through this module.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

import jaxalign
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.maps import write_maps
from jaxalign.errors import InputError
from jaxalign.files import file_name, read_json, read_plain_fields, write_json
from jaxalign.io.write import write_csv
from jaxalign.io.written import read_written
from jaxalign.scoring import identity
from jaxalign.scoring.identity import Entry, Names, Record
from jaxalign.scoring.protocols import SIMILARITIES
from jaxalign.scoring.result import FORMAT_VERSION, Result

_COMPARISONS, _REGION_COMPARISONS = "comparisons.csv", "region_comparisons.csv"
_GATHERED = Path("steps", "gathered.json")  # lists the results that an experiment's tables are made from
_LABELS = Path("results", "labels.json")  # those that the maps and comparisons go by
_QUESTION = ["model", "reference", "benchmark", "protocol", "measure", "margin"]  # that a comparison answers
_TABLES = {
    "scores.csv": Result.to_frame,
    "gains.csv": Result.gain_frame,
    "experiments.csv": Result.experiment_frame,
    "subjects.csv": Result.subject_frame,
    "targets.csv": Result.target_frame,
    "folds.csv": Result.fold_frame,
}
_OPTIONAL_TABLES = {  # written only if they have rows
    "regions.csv": Result.region_frame,
    "region_subjects.csv": Result.region_subject_frame,
    "units.csv": Result.unit_frame,
}


def prepare_folder(folder: Path) -> None:
    """Fails now, not after the work, if the folder cannot be written."""
    check_folder(folder)
    (folder / "results").mkdir(parents=True, exist_ok=True)
    (folder / "results" / ".lock").touch()


def check_folder(folder: Path) -> None:
    """Refuses a folder that has someone else's files of our names."""
    taken = [folder / name for name in (*_TABLES, "record.json") if (folder / name).exists()]
    if (folder / "results" / ".lock").exists():
        taken = []
    # A lab's own list of regions may well have this name, and lie beside its results.
    taken += [folder / name for name in _OPTIONAL_TABLES if (folder / name).exists() and not _is_ours(folder / name)]
    if taken:
        raise InputError(f"{taken[0]} was not written by jaxalign and would be replaced: choose another --out")


def _is_ours(table: Path) -> bool:
    with table.open("rb") as file:
        return file.readline().startswith((b"model,benchmark,protocol,region,", b"model,benchmark,protocol,layer,"))


def file_of(folder: Path, record: Record) -> Path:
    return folder / "results" / f"{identity.identity(record)}.npz"


def maps_folder(folder: Path, labels: Names) -> Path:
    return folder / "maps" / file_name(" ".join(labels))


def load_results(folder: str | Path) -> list[Result]:
    """Reads every result in an output folder.

    Args:
        folder: The `--out` folder of `jaxalign score` or `jaxalign experiment`.

    Returns:
        The results, sorted by benchmark, protocol and model. They carry the labels of `scores.csv`, which tell apart
        two results that were given the same names.

    Example:
        >>> import jaxalign
        >>> from jaxalign.cli.main import main
        >>> main("score --model=tiny-gpt2 --benchmark=simulated --out=out".split())  # doctest: +ELLIPSIS
        tiny-gpt2 on simulated ...
        >>> [(result.model, result.benchmark, result.protocol) for result in jaxalign.load_results("out")]
        [('tiny-gpt2', 'simulated', 'grouped')]
    """
    return list(_load(Path(folder), _labels(_entries(Path(folder)))).values())


def holds_all(stored: Result, protocol: Mapping[str, Any]) -> bool:
    """Whether a result has all the extras, such as p-values, that a `protocol` of the same identity asks for."""
    own = stored.record["protocol"]
    return identity.most_extras(own, protocol) == identity.extras(own)


def add_result(folder: Path, result: Result) -> Result:
    """Saves it in place of any of the same identity, and returns it under its labels in this folder."""
    path = file_of(folder, result.record)
    result.save(path)
    with _locked(folder):
        return dataclasses.replace(result, **_update_labels(folder)[path.name]._asdict())


def add_maps(folder: Path, result: Result, benchmark: Benchmark) -> list[Path]:
    """Writes a result's values by target as images, if the benchmark has a mask."""
    layers = [index for index, label in enumerate(result.labels) if label.kind == "layer"]
    maps = {"r": result.by_target[result.headline], "layers": result.by_target[layers]}
    maps["gain"] = result.gain_by_target[0] if result.gains else maps["r"] * math.nan
    maps |= {"ceiling": result.ceiling_by_target, "p": result.p, "q": result.q}
    return write_maps(benchmark, maps, maps_folder(folder, Names(result.model, result.benchmark, result.protocol)))


def replace_gathered(folder: Path, results: Iterable[Result]) -> None:
    """Puts an experiment's results in place of those that it last gathered, and keeps all others."""
    wanted = {file_of(folder, result.record): result for result in results}
    for path in (folder / "results" / Path(name).name for name in _gathered_files(folder)):
        if path not in wanted and path.exists() and _can_be_gathered_again(path):
            path.unlink()
    write_json(folder / _GATHERED, {"version": 2, "files": [path.name for path in wanted]})
    for path, result in wanted.items():
        if path.exists() and not _can_be_gathered_again(path):
            stored = Result.load(path)  # by `jaxalign score`
            if holds_all(stored, result.record["protocol"]):
                result = dataclasses.replace(stored, benchmark=result.benchmark, protocol=result.protocol)
        result.save(path)
    write_tables(folder)


def add_comparisons(folder: Path, comparisons: pd.DataFrame, by_region: pd.DataFrame) -> list[Path]:
    """Keeps the folder's earlier rows, but for those that answer the same question. Returns the files."""
    tables = {folder / _COMPARISONS: comparisons} | (
        {folder / _REGION_COMPARISONS: by_region} if len(by_region) else {}
    )
    with _locked(folder):
        _update_labels(folder)
        for path, rows in tables.items():
            if path.exists():
                earlier = _with_measure(_read_comparisons(path))
                rows = pd.concat([earlier[~_questions(earlier).isin(_questions(rows))], rows])
            write_csv(rows, path)
    return list(tables)


def _questions(rows: pd.DataFrame) -> pd.MultiIndex:
    """A relative margin has been rounded in the file."""
    margins = rows["margin"].astype(float).map("{:.7g}".format)
    return pd.MultiIndex.from_frame(rows[_QUESTION].assign(margin=margins))


def write_tables(folder: Path) -> list[Result]:
    with _locked(folder):
        labels = _update_labels(folder)
        results = _load(folder, labels)
        for name, frame in _TABLES.items():
            write_csv(pd.concat(map(frame, results.values()), ignore_index=True), folder / name)
        for name, frame in _OPTIONAL_TABLES.items():
            if frames := [rows for rows in map(frame, results.values()) if len(rows)]:
                write_csv(pd.concat(frames, ignore_index=True), folder / name)
            elif (folder / name).exists() and _is_ours(folder / name):
                (folder / name).unlink()
        records = [
            {"file": f"results/{file}", "labels": labels[file]._asdict(), **result.record}
            for file, result in results.items()
        ]
        write_json(folder / "record.json", {"version": FORMAT_VERSION, "results": records})
    return list(results.values())


def _locked(folder: Path) -> filelock.FileLock:
    """Several jobs may share a folder; the lock keeps one that started earlier from writing last."""
    return filelock.FileLock(folder / "results" / ".tables.lock")


def _gathered_files(folder: Path) -> list[str]:
    return read_json(folder / _GATHERED)["files"] if (folder / _GATHERED).exists() else []


def _can_be_gathered_again(path: Path) -> bool:
    """Whether it is only a copy of a step's output, which the config that asked for it would find again."""
    (record,) = read_plain_fields(path, Result, "record")
    return record.get("gathered", False) and identity.version_of(record) == jaxalign.__version__


def _update_labels(folder: Path) -> dict[str, Names]:
    """By file. A new result can change the labels of others, and their maps and comparisons follow. Needs the lock."""
    entries = _entries(folder)
    labels = _labels(entries)
    before = {file: entry.names for file, entry in entries.items() if identity.is_filed_by_name(entry.record)}
    if (folder / _LABELS).exists():
        before = {file: Names(*names) for file, names in read_json(folder / _LABELS)["labels"].items()}
    if labels == before:
        return labels
    renamed = {before[file]: names for file, names in labels.items() if before.get(file, names) != names}
    for old, new in renamed.items():
        if maps_folder(folder, old).exists() and not maps_folder(folder, new).exists():
            maps_folder(folder, old).rename(maps_folder(folder, new))
    for path in (folder / _COMPARISONS, folder / _REGION_COMPARISONS):
        if renamed and path.exists():
            rows = _read_comparisons(path).to_dict("records")
            write_csv(pd.DataFrame([_relabelled(row, renamed) for row in rows]), path)
    write_json(folder / _LABELS, {"version": 1, "labels": labels})
    return labels


def _read_comparisons(path: Path) -> pd.DataFrame:
    return read_written(path, [*Names._fields, "reference"])


def _with_measure(rows: pd.DataFrame) -> pd.DataFrame:
    """jaxalign 0.1 compared only headline scores, as medians over subjects."""
    if "measure" in rows:
        return rows
    names = rows["protocol"].str.split().str[0]
    return rows.assign(measure="headline " + names.where(names.isin(SIMILARITIES), "r"), difference_of="medians")


def _relabelled(row: dict[Any, Any], renamed: Mapping[Names, Names]) -> dict[Any, Any]:
    own, other = (Names(row[column], row["benchmark"], row["protocol"]) for column in ("model", "reference"))
    return row | renamed.get(own, own)._asdict() | {"reference": renamed.get(other, other).model}


def _entries(folder: Path) -> dict[str, Entry]:
    entries, gathered = {}, _gathered_files(folder)
    for path in sorted((folder / "results").glob("*.npz")):
        *names, record = read_plain_fields(path, Result, *Names._fields, "record")
        entries[path.name] = Entry(Names(*names), record, fixed=path.name in gathered)
    if not entries:
        raise InputError(f"{folder} holds no jaxalign results")
    return entries


def _labels(entries: Mapping[str, Entry]) -> dict[str, Names]:
    return dict(zip(entries, identity.label(list(entries.values())), strict=True))


def _load(folder: Path, labels: Mapping[str, Names]) -> dict[str, Result]:
    order = sorted(labels, key=lambda file: (labels[file].benchmark, labels[file].protocol, labels[file].model))
    return {
        file: dataclasses.replace(Result.load(folder / "results" / file), **labels[file]._asdict()) for file in order
    }
