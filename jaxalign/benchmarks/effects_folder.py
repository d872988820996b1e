"""The output folder of `jaxalign effects`: a file for each result, named by its identity, and tables of them all."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import filelock
import pandas as pd

from jaxalign.analyses.effects.design import NAME, EffectsDesign
from jaxalign.analyses.effects.estimate import check_model, estimate_effects
from jaxalign.analyses.effects.result import FORMAT_VERSION, Effects, differences_frame, effects_frame
from jaxalign.errors import InputError
from jaxalign.files import file_name, write_json
from jaxalign.io.write import write_csv
from jaxalign.models.load import check_model_name, load_model
from jaxalign.scoring.identity import Entry, Names, identity, label

FIGURES = ("shape.png", "shape.pdf")
_FILES = ("effects.csv", "differences.csv", "shape.csv", "effects.json", *FIGURES)
_LOCK = Path("effects", ".lock")


def write_effects(
    models: Sequence[str],
    designs: Sequence[EffectsDesign],
    folder: Path,
    *,
    on_result: Callable[[Effects], None],
    trials: bool,
    cache: bool,
    progress: bool,
) -> list[Effects]:
    """Checks all input first, then works with one model in memory at a time. Returns all that the folder holds."""
    _check_folder(folder)
    for name in models:
        check_model_name(name, for_surprisal=True)
    for name in models[1:]:  # the first is checked as it starts
        check_model(load_model(name), designs)
    (folder / _LOCK).parent.mkdir(parents=True, exist_ok=True)
    (folder / _LOCK).touch()
    try:
        for name in models:
            model = load_model(name)
            for design in designs:
                result = estimate_effects(model, design, cache=cache, progress=progress)
                on_result(result)
                result.save(folder / "effects" / f"{identity(result.record)}.npz")
                if trials:
                    write_csv(result.trial_frame(), folder / _trials_file(result))
            del model
    finally:
        # What was finished reaches the tables even if a later model fails.
        results = _write_tables(folder)
    return results


def _check_folder(folder: Path) -> None:
    """Refuses someone else's files of our names, and any stored result that could not join the tables."""
    if not (folder / _LOCK).exists() and (taken := [name for name in _FILES if (folder / name).exists()]):
        raise InputError(
            f"{folder / taken[0]} was not written by this command and would be replaced: choose another --out"
        )
    _load(folder)


def _trials_file(result: Effects) -> str:
    return f"trials/{file_name(Path(result.record['model']).name)}-{identity(result.record)[:8]}.csv"


def _load(folder: Path) -> list[Effects]:
    """Under labels that tell apart two results that were given the same names."""
    results = [Effects.load(path) for path in sorted((folder / "effects").glob("*.npz"))]
    labels = label([Entry(Names(each.model, each.benchmark, NAME), each.record) for each in results])
    labelled = [
        dataclasses.replace(each, model=names.model, benchmark=names.benchmark + names.protocol.removeprefix(NAME))
        for each, names in zip(results, labels, strict=True)
    ]
    return sorted(labelled, key=lambda each: (each.benchmark, each.model))


def _write_tables(folder: Path) -> list[Effects]:
    # Several jobs may share a folder; the lock keeps one that started earlier from writing last.
    with filelock.FileLock(folder / "effects" / ".tables.lock"):
        if not (results := _load(folder)):
            return []
        trials = [file if (folder / (file := _trials_file(each))).exists() else "" for each in results]
        by_row = [file for file, each in zip(trials, results, strict=True) for _ in each.responses]
        write_csv(effects_frame(results).assign(trials=by_row), folder / "effects.csv")
        write_csv(differences_frame(results), folder / "differences.csv")
        write_csv(pd.concat(each.shape_frame() for each in results), folder / "shape.csv")
        records = [
            {"file": f"effects/{identity(each.record)}.npz", "labels": [each.model, each.benchmark], **each.record}
            for each in results
        ]
        write_json(folder / "effects.json", {"version": FORMAT_VERSION, "results": records})
    return results
