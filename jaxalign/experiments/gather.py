"""From the finished steps to the tables. Only what the config now asks for is in them."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.analyses.effects import effects_frame
from jaxalign.analyses.pairs import pairs_frame
from jaxalign.benchmarks.folder import replace_gathered
from jaxalign.corpora import corpus
from jaxalign.datasets.catalogue import DATASETS, LOCALISER, STIMULI
from jaxalign.experiments.curves import summarise
from jaxalign.experiments.measured import Measured
from jaxalign.experiments.measures import takes_default_localiser
from jaxalign.experiments.roster import Place
from jaxalign.experiments.steps import Steps
from jaxalign.experiments.workspace import Workspace
from jaxalign.files import read_json, write_json
from jaxalign.io.write import write_csv
from jaxalign.report.folder_tables import FORMAT_VERSION, MANIFEST, TABLES
from jaxalign.training.runs import Run

_LOSS_POINTS = 200
_OF_EFFECTS = ("covariates", "spillover", "reading_times", "simulated", "notes")
_LIKELIHOOD = ("perplexity", "bits_per_byte", "masked", "context", "tokenizer")


def gather(steps: Steps, failures: Mapping[str, str]) -> bool:
    """Returns whether there was any result to write. The caller holds the tables."""
    workspace, folder, measured = steps.workspace, steps.workspace.folder, Measured.read(steps)
    if not (standings := measured.standings()):
        return False

    models = pd.DataFrame([_model_row(workspace, place, measured.likelihoods) for place in steps.roster.places])
    models = models.astype(dict.fromkeys(("experiment", "words", "seed", "step", "words_seen", "context"), "Int64"))
    runs = {spec.name: run for spec in steps.roster.runs if (run := workspace.finished_run(spec))}
    curves, answers = summarise(models, standings, workspace.config.margin)
    training = pd.DataFrame([row for name, run in runs.items() for row in _losses(name, run)])
    tables = {"models": models, "curves": curves, "answers": answers, "training": training}
    for part in ("weights", "activations"):
        probes = measured.probes.items()
        tables[part] = pd.DataFrame([{"model": name} | row for name, probe in probes for row in probe[part]])

    if measured.scores:
        replace_gathered(folder, measured.scores)
    _write_effects_and_pairs(measured, folder)
    for name, columns in TABLES.items():
        write_csv(tables[name].reindex(columns=columns), folder / f"{name}.csv")
    config = workspace.config
    published = [each.name for each in config.data if not each.table and each.name.lower() in DATASETS]
    citations = [DATASETS[name.lower()].citation for name in published]
    citations += [each.record["citation"] for each in measured.pairs]
    if any(map(takes_default_localiser, config.protocols)):
        citations.append(STIMULI[LOCALISER].citation)
    used = {model.source for model in steps.roster.models} | {config.corpus.tokenizer if config.corpus else None}
    manifest = {
        "version": FORMAT_VERSION,
        "config": config.model_dump(mode="json"),
        "runs": {name: _describe(run, folder) for name, run in runs.items()},
        "commits": {name: commit for name, commit in workspace.commits.items() if name in used},
        "corpus": _describe_corpus(workspace) if runs else None,
        "effects": {each.benchmark: {name: each.record[name] for name in _OF_EFFECTS} for each in measured.effects},
        "pairs": {
            each.input: {"pairs": len(each.good), "paradigms": len(set(each.paradigms))} for each in measured.pairs
        },
        "citations": list(dict.fromkeys(filter(None, citations))),
        "unfinished": {name: failures.get(name, "") for name, done in steps.states().items() if not done},
    }
    write_json(folder / MANIFEST, manifest)
    return True


def _write_effects_and_pairs(measured: Measured, folder: Path) -> None:
    """A table that only an earlier config asked for goes, as its models' names may now stand for others."""
    earlier = read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
    for name, results, frame in (("effects", measured.effects, effects_frame), ("pairs", measured.pairs, pairs_frame)):
        if results:
            write_csv(frame(results), folder / f"{name}.csv")  # type: ignore[arg-type]
        elif earlier.get(name):
            (folder / f"{name}.csv").unlink(missing_ok=True)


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
    points = min(_LOSS_POINTS, math.ceil(len(batches) / 10))
    stretch = np.arange(len(batches)) // math.ceil(len(batches) / points)
    training = batches.groupby(stretch).agg(step=("step", "median"), loss=("loss", "mean")).assign(split="training")
    validation = metrics.dropna(subset="validation_loss")[["step", "validation_loss"]]
    validation = validation.rename(columns={"validation_loss": "loss"}).assign(split="validation")
    rows = pd.concat([training, validation]).astype({"step": int}).assign(model=name)
    return rows.assign(chosen=(rows["split"] == "validation") & (rows["step"] == run.best.step)).to_dict("records")


def _describe_corpus(workspace: Workspace) -> dict[str, Any]:
    built = read_json(workspace.corpus_folder / corpus.MANIFEST)
    return {
        "commits": {each["location"]: each["commit"] for each in built["sources"] if each.get("commit")},
        "left_out": built["sizes"][-1].get("left_out"),
        "kept_out_texts": built.get("kept_out", {}).get("texts"),
    }


def _describe(run: Run, folder: Path) -> dict[str, Any]:
    place = run.folder.relative_to(folder).as_posix()
    return {"folder": place, "words": run.corpus_words, "config": dataclasses.asdict(run.config)}
