"""The tables in an output folder, which are all that a report is drawn from."""

import dataclasses
from pathlib import Path
from typing import Any

import pandas as pd

from jaxalign.errors import InputError
from jaxalign.files import read_json
from jaxalign.io.written import read_written
from jaxalign.scoring.display.style import PANEL as PANEL
from jaxalign.scoring.display.titles import with_titles
from jaxalign.scoring.identity import Entry, Names, label

FORMAT_VERSION = 2
MANIFEST, PAGE, FIGURES = "experiment.json", "report.html", "figures"
# In `curves.csv` and `answers.csv`, the `protocol` and the `quantity` of the measures that are no scores.
EFFECT, DELTA_LL = "surprisal effect", "delta_ll"
PAIRS, ACCURACY = "minimal pairs", "accuracy"
CHANCE = 0.5  # on minimal pairs
HIDDEN_STATES = "hidden states"  # as a score's `predictor`

_CURVE = "experiment series benchmark protocol simulated test_rows_trained_on"
TABLES = {
    name: columns.split()
    for name, columns in {
        "models": "model series role experiment words seed initialisation step words_seen source "
        "perplexity bits_per_byte masked context tokenizer",
        "curves": f"{_CURVE} role name words quantity seeds value low high normalised",
        "answers": f"{_CURVE} predictor measure verdict words words_low words_high share_of_draws margin best_words "
        "best_gain best_gain_low best_gain_high fewest_tried most_tried candidates seeds subjects reference",
        "training": "model split step loss chosen",
        "weights": "model kind low high share",
        "activations": "model layer size similarity sentences",
    }.items()
}
# An experiment has these only if its config asks. They have more columns than the report needs.
_MEASURES = {
    "effects": ["model", "benchmark", "response", "slope", "delta_ll", "simulated"],
    "pairs": ["model", "input", "paradigm", "accuracy", "simulated"],
}
OWN_FILES = (MANIFEST, PAGE, FIGURES, *(f"{name}.csv" for name in TABLES))


@dataclasses.dataclass(frozen=True)
class Tables:
    """A folder of `jaxalign score` has only the first two and the last two."""

    scores: pd.DataFrame
    records: dict[Names, dict[str, Any]]  # how each result was made, by its labels
    manifest: dict[str, Any]
    models: pd.DataFrame
    curves: pd.DataFrame
    answers: pd.DataFrame
    training: pd.DataFrame
    weights: pd.DataFrame
    activations: pd.DataFrame
    effects: pd.DataFrame
    pairs: pd.DataFrame
    regions: pd.DataFrame
    region_subjects: pd.DataFrame

    def panels(self) -> list[tuple[str, str]]:
        """Each benchmark and protocol, in the config's order."""
        present = set(zip(self.scores["benchmark"], self.scores["protocol"], strict=True))
        benchmarks, protocols = ([each["name"] for each in self.manifest["config"][f"{key}s"]] for key in PANEL)
        return [(one, other) for one in benchmarks for other in protocols if (one, other) in present]

    def series(self) -> list[str]:
        """In the config's order, which gives each its colour."""
        return list(dict.fromkeys(self.models["series"]))

    def placed_scores(self) -> pd.DataFrame:
        """The scores that the config asks for, with each model's place in the experiment."""
        return self.models.merge(self.scores.merge(pd.DataFrame(self.panels(), columns=PANEL)), on="model")

    def record_of(self, panel: tuple[str, str]) -> dict[str, Any]:
        """One that stands for all models of a benchmark and protocol, since they were scored alike."""
        return next(record for names, record in self.records.items() if names[1:] == panel)


def within(frame: pd.DataFrame, panel: tuple[str, str]) -> pd.DataFrame:
    """The rows of one benchmark and protocol."""
    return frame[(frame["benchmark"] == panel[0]) & (frame["protocol"] == panel[1])]


def load_tables(folder: Path) -> Tables:
    if not ((folder / "scores.csv").is_file() or (folder / MANIFEST).is_file()):
        raise InputError(f"{folder} has no scores.csv: give the --out folder of `jaxalign experiment` or `score`")
    manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
    if manifest.get("version", 0) > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {manifest['version']}: upgrade jaxalign to read it")
    own = {
        name: _read_own(folder / f"{name}.csv", columns) if manifest else pd.DataFrame(columns=columns)
        for name, columns in TABLES.items()
    }
    for name, columns in _MEASURES.items():
        own[name] = (
            read_written(folder / f"{name}.csv", columns) if manifest.get(name) else pd.DataFrame(columns=columns)
        )
    own |= {name: _read_regions(folder / f"{name}.csv") for name in ("regions", "region_subjects")}
    scores, records = _read_scores(folder, in_experiment=bool(manifest))
    own |= {name: with_titles(own[name], scores["benchmark"].unique()) for name in ("curves", "answers")}
    return Tables(with_titles(scores), records, manifest, **own)


def _read_regions(path: Path) -> pd.DataFrame:
    if not path.exists():
        return pd.DataFrame()
    return read_written(path, ["model", *PANEL, "region", "name", "r"])


def _read_scores(folder: Path, in_experiment: bool) -> tuple[pd.DataFrame, dict[Names, dict[str, Any]]]:
    columns = ["model", *PANEL, "kind", "layer", "name", "r", "r_low", "r_high"]
    if not (folder / "scores.csv").exists():  # an experiment may measure only surprisal effects or minimal pairs
        return pd.DataFrame(columns=columns).assign(headline=False, simulated=False), {}
    scores = read_written(folder / "scores.csv", columns)
    records = read_json(folder / "record.json")["results"]
    if all("labels" in record for record in records):
        return scores, {Names(**record["labels"]): record for record in records}

    # jaxalign 0.1 kept its records in the order of the sorted names, and let one name stand for different data.
    given = sorted(set(_names(scores)), key=lambda names: (names.benchmark, names.protocol, names.model))
    if len(given) != len(records):
        raise InputError(f"{folder}: scores.csv and record.json do not list the same results")
    entries = [Entry(names, record, fixed=in_experiment) for names, record in zip(given, records, strict=True)]
    labels = dict(zip(given, label(entries), strict=True))
    scores[list(Names._fields)] = [labels[names] for names in _names(scores)]
    return scores, dict(zip(labels.values(), records, strict=True))


def _read_own(path: Path, columns: list[str]) -> pd.DataFrame:
    table = read_written(path, [column for column in columns if column != "measure"])
    # Version 1 had one measure of a gain, and no column for it.
    return table.assign(measure="difference in r") if "measure" in columns and "measure" not in table else table


def _names(scores: pd.DataFrame) -> list[Names]:
    return [Names(*row) for row in scores[list(Names._fields)].itertuples(index=False)]
