"""A reader for each published source. Each gives the arguments of `Benchmark.from_arrays`.

Stimuli are put in reading order. Response rows keep the file's order, over which the published splitters run.
"""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.benchmark import Positions
from jaxalign.datasets.words import sentence_numbers
from jaxalign.errors import InputError, first_line
from jaxalign.io.arrays import open_file

Arguments = dict[str, Any]

_ROWS = "presentation"  # the dimension's name in Brain-Score's files
# The mean time for word 300 of story 3 shows whether a copy has the corpus's correction of November 2020.
_STORY_3_RELEASES = {344.8: "story 3 is corrected", 321.7: "story 3 is UNCORRECTED: off by one word after word 230"}


class _Assembly:
    """A netCDF file of Brain-Score's: responses, with coordinates along their rows and their targets."""

    def __init__(self, path: Path) -> None:
        self.path, self._variables = path, open_file(path).variables
        data = self._variables.get("data")
        if data is None or data.ndim != 2 or _ROWS not in data.dimensions:
            raise InputError(f"{path} has no variable 'data' over '{_ROWS}' and one other dimension")
        (self._targets,) = set(data.dimensions) - {_ROWS}
        self.responses = data[:] if data.dimensions[0] == _ROWS else data[:].T

    def coordinate(self, name: str, dimension: str = _ROWS) -> np.ndarray:
        if name not in self._variables or self._variables[name].dimensions != (dimension,):
            raise InputError(f"{self.path} has no coordinate {name!r} along {dimension!r}")
        values = self._variables[name][:]
        return values.astype(str) if values.dtype.kind in "OS" else values

    def arrange(
        self, order: list[str], subject: str, target: str, text: str = "stimulus", **groupings: np.ndarray
    ) -> Arguments:
        """The arguments name coordinates, of which those in `order` sort the rows. `groupings` are [row] labels."""
        keys = pd.DataFrame({name: self.coordinate(name) for name in order})
        if keys.duplicated().any():
            raise InputError(f"{self.path} has several rows with the same {' and '.join(order)}")
        row_of_stimulus = keys.sort_values(order).index.to_numpy()
        return {
            "texts": self.coordinate(text)[row_of_stimulus].tolist(),
            "responses": self.responses,
            "stimulus_of_row": np.argsort(row_of_stimulus),
            "groupings": {name: labels[row_of_stimulus] for name, labels in groupings.items()},
            "subjects": self.coordinate(subject, self._targets),
            "targets": Positions(self.coordinate(target, self._targets)),
        }


def read_pereira2018(path: Path) -> Arguments:
    file = _Assembly(path)
    experiments = file.coordinate("experiment")
    groupings = {
        "context": experiments + "." + file.coordinate("passage_index").astype(str),
        "fold": file.coordinate("story"),
        "experiment": experiments,
        "passage_label": experiments + "." + file.coordinate("passage_label").astype(str),
    }
    return file.arrange(["experiment", "stimulus_num"], "subject", "neuroid_id", "stimulus", **groupings)


def read_blank2014(path: Path) -> Arguments:
    file, order = _Assembly(path), ["story", "sentence_number_in_story", "part_number_in_sentence"]
    return file.arrange(order, "subject_id", "neuroid_id", context=file.coordinate("story"))


def read_fedorenko2016(path: Path) -> Arguments:
    file, order = _Assembly(path), ["sentence_id", "word_num"]
    return file.arrange(order, "subject_UID", "neuroid_id", context=file.coordinate("sentence_id"))


def read_tuckute2024(path: Path) -> Arguments:
    return _Assembly(path).arrange(["stimulus_id"], "subject_UID", "roi")


def read_futrell2018(path: Path) -> Arguments:
    file = _Assembly(path)
    stories, places, words, sentences = map(file.coordinate, ["story_id", "word_id", "word", "sentence_id"])
    marker = pd.Series(file.responses[(stories == 3) & (places == 300)].ravel()).mean()
    note = _STORY_3_RELEASES.get(round(marker, 1), "story 3 matches neither release of the corpus")
    groupings = _story_groupings(words, stories, sentences)
    arguments = file.arrange(["story_id", "word_id"], "subject_id", "subject_id", "word", **groupings)
    return arguments | {"reading_times": True, "source": note}


def read_natural_stories(words: Path, times: Path) -> Arguments:
    return _join_stories(words, times, _read_tsv(times, {"WorkerId": str, "item": int, "zone": int, "RT": float}))


def read_natural_stories_means(words: Path, means: Path) -> Arguments:
    table = _read_tsv(means, {"item": int, "zone": int, "meanItemRT": float})
    return _join_stories(words, means, table.rename(columns={"meanItemRT": "RT"}).assign(WorkerId="mean of readers"))


def _story_groupings(words: np.ndarray, stories: np.ndarray, sentences: np.ndarray) -> dict[str, np.ndarray]:
    return {"context": stories, "sentence": sentences, "word": words, "corpus": np.zeros(len(words), int)}


def _join_stories(words_path: Path, times_path: Path, times: pd.DataFrame) -> Arguments:
    key = ["item", "zone"]
    text = _read_tsv(words_path, {"word": str, "item": int, "zone": int}).set_index(key).sort_index()
    by_reader = times.pivot_table("RT", key, "WorkerId", aggfunc="mean")
    if len(strays := by_reader.index.difference(text.index)):
        raise InputError(f"{times_path} has a time for story {strays[0][0]}, word {strays[0][1]}, which has no text")
    words, stories = text["word"].to_numpy(str), text.index.get_level_values("item").to_numpy()
    repeats = times.duplicated(["WorkerId", *key]).sum()
    return {
        "texts": words.tolist(),
        "responses": by_reader.reindex(text.index).to_numpy(),
        "groupings": _story_groupings(words, stories, sentence_numbers(words.tolist(), stories)),
        "subjects": by_reader.columns.to_numpy(str),
        "targets": by_reader.columns.to_numpy(str),
        "reading_times": True,
        "source": f"{repeats:,} repeated readings averaged" if repeats else "",
    }


def _read_tsv(path: Path, types: dict[str, type]) -> pd.DataFrame:
    try:
        missing = {name: ["NA", ""] for name, kind in types.items() if kind is float}
        options = {"keep_default_na": False, "na_values": missing, "quoting": csv.QUOTE_NONE}
        return pd.read_csv(path, sep="\t", usecols=list(types), dtype=types, **options)
    except ValueError as error:
        raise InputError(f"{path} is not laid out as expected: {first_line(error)}") from error
