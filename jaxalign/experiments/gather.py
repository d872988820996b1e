"""From the finished steps to the tables. Only what the config now asks for is in them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxalign
from jaxalign.benchmarks.folder import GATHERED, file_of, gathered_files, write_tables
from jaxalign.datasets.catalogue import DATASETS
from jaxalign.experiments.curves import summarise
from jaxalign.experiments.design import Place
from jaxalign.experiments.steps import Steps
from jaxalign.experiments.workspace import Workspace
from jaxalign.files import read_json, read_plain_fields, write_json
from jaxalign.io.write import write_csv
from jaxalign.report.tables import FORMAT_VERSION, MANIFEST, TABLES
from jaxalign.scoring.identity import extras, most_extras, version_of
from jaxalign.scoring.result import Result
from jaxalign.training.runs import Run

_LOSS_POINTS = 200
_LIKELIHOOD = ("perplexity", "bits_per_byte", "masked", "context", "tokenizer")


def gather(steps: Steps, failures: Mapping[str, str]) -> bool:
    """Returns whether there was any score to write. The caller holds the tables."""
    workspace, folder = steps.workspace, steps.workspace.folder
    results: dict[tuple[str, str, str], Result] = {}
    measured: dict[str, dict[str, Any]] = {"perplexity": {}, "probe": {}}
    for model in steps.design.models:
        for measure, path in steps.outputs(model):
            if path and path.exists() and measure.kind == "score":
                result = dataclasses.replace(Result.load(path), model=model.name, benchmark=measure.benchmark)
                result.record.update(model=model.name, benchmark=measure.benchmark, gathered=True)
                results[model.name, measure.benchmark, result.protocol] = result
            elif path and path.exists():
                measured[measure.kind][model.name] = read_json(path)
    if not results:
        return False

    models = pd.DataFrame([_model_row(workspace, place, measured["perplexity"]) for place in steps.design.places])
    models = models.astype(dict.fromkeys(("experiment", "words", "seed", "step", "words_seen", "context"), "Int64"))
    runs = {spec.name: run for spec in steps.design.runs if (run := workspace.finished_run(spec))}
    tables = dict(zip(("curves", "answers"), summarise(models, results, workspace.config.margin), strict=True))
    tables |= {"models": models, "training": pd.DataFrame([row for each in runs.items() for row in _losses(*each)])}
    for part in ("weights", "activations"):
        probes = measured["probe"].items()
        tables[part] = pd.DataFrame([{"model": name} | row for name, probe in probes for row in probe[part]])

    _replace_results(folder, results)
    for name, columns in TABLES.items():
        write_csv(tables[name].reindex(columns=columns), folder / f"{name}.csv")
    config = workspace.config
    published = [each.name for each in config.benchmarks if not each.table and each.name.lower() in DATASETS]
    manifest = {
        "version": FORMAT_VERSION,
        "config": config.model_dump(mode="json"),
        "runs": {name: _describe(run, folder) for name, run in runs.items()},
        "citations": [DATASETS[name.lower()].citation for name in published],
        "unfinished": {name: failures.get(name, "") for name, done in steps.states().items() if not done},
    }
    write_json(folder / MANIFEST, manifest)
    return True


def _model_row(workspace: Workspace, place: Place, likelihoods: dict[str, Any]) -> dict[str, Any]:
    name, checkpoint = place.model.name, workspace.checkpoint(place.model)
    row = vars(place) | {"model": name, "source": None, "step": None, "words_seen": None}
    if checkpoint:
        source = checkpoint.folder.relative_to(workspace.folder).as_posix()
        row |= {"source": source, "step": checkpoint.step, "words_seen": checkpoint.words_seen}
        row["words"] = place.words or checkpoint.words_seen
    elif not place.model.variant:
        row["source"] = place.model.source
    return row | {column: likelihoods.get(name, {}).get(column) for column in _LIKELIHOOD}


def _losses(name: str, run: Run) -> list[dict[str, Any]]:
    """Every validation, and the training loss as its mean over stretches of steps."""
    metrics = run.metrics()
    assert run.best is not None
    batches = metrics.dropna(subset="loss")
    stretch = np.arange(len(batches)) // -(-len(batches) // min(_LOSS_POINTS, -(-len(batches) // 10)))
    training = batches.groupby(stretch).agg(step=("step", "median"), loss=("loss", "mean")).assign(split="training")
    validation = metrics.dropna(subset="validation_loss")[["step", "validation_loss"]]
    validation = validation.rename(columns={"validation_loss": "loss"}).assign(split="validation")
    rows = pd.concat([training, validation]).astype({"step": int}).assign(model=name)
    return rows.assign(chosen=(rows["split"] == "validation") & (rows["step"] == run.best.step)).to_dict("records")


def _describe(run: Run, folder: Path) -> dict[str, Any]:
    place = run.folder.relative_to(folder).as_posix()
    return {"folder": place, "words": run.corpus_words, "config": dataclasses.asdict(run.config)}


def _replace_results(folder: Path, results: dict[tuple[str, str, str], Result]) -> None:
    """Makes the folder one of `jaxalign score`'s too, with these results in place of those last gathered."""
    wanted = {file_of(folder, result.record): result for result in results.values()}
    for path in (folder / "results" / Path(name).name for name in gathered_files(folder)):
        if path not in wanted and path.exists() and _can_be_gathered_again(path):
            path.unlink()
    write_json(folder / GATHERED, {"version": FORMAT_VERSION, "files": [path.name for path in wanted]})
    for path, result in wanted.items():
        if path.exists() and not _can_be_gathered_again(path):
            stored = Result.load(path)
            # `jaxalign score` may have made the same result with more in it, such as p-values.
            if most_extras(stored.record["protocol"], result.record["protocol"]) == extras(stored.record["protocol"]):
                result = dataclasses.replace(stored, benchmark=result.benchmark, protocol=result.protocol)
        result.save(path)
    write_tables(folder)


def _can_be_gathered_again(path: Path) -> bool:
    """Whether it is only a copy of a step's output, which the config that asked for it would find again."""
    (record,) = read_plain_fields(path, Result, "record")
    return record.get("gathered", False) and version_of(record) == jaxalign.__version__
