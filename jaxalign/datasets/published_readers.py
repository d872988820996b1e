"""A reader for each published source. Each gives the arguments of `Benchmark.from_arrays`.

Stimuli are put in reading order. Response rows keep the file's order, over which the published splitters run.
"""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.assembly import Assembly, read_assembly
from jaxalign.datasets.benchmark import Positions
from jaxalign.datasets.words import sentence_numbers
from jaxalign.errors import InputError, first_line

Arguments = dict[str, Any]

# The mean time for word 300 of story 3 shows whether a copy has the corpus's correction of November 2020.
_STORY_3_RELEASES = {344.8: "story 3 is corrected", 321.7: "story 3 is UNCORRECTED: off by one word after word 230"}


def read_pereira2018(path: Path) -> Arguments:
    names = ["experiment", "stimulus_num", "stimulus", "passage_index", "passage_label", "story"]
    file = read_assembly(path, names, ["subject", "neuroid_id"])
    experiments = file.rows["experiment"]
    passages, labels = (experiments + "." + file.rows[name].astype(str) for name in ("passage_index", "passage_label"))
    groupings = {"context": passages, "fold": file.rows["story"], "experiment": experiments, "passage_label": labels}
    return _arrange(path, file, "stimulus", ["experiment", "stimulus_num"], groupings)


def read_blank2014(path: Path) -> Arguments:
    order = ["story", "sentence_number_in_story", "part_number_in_sentence"]
    file = read_assembly(path, [*order, "stimulus"], ["subject_id", "neuroid_id"])
    return _arrange(path, file, "stimulus", order, {"context": file.rows["story"]})


def read_fedorenko2016(path: Path) -> Arguments:
    order = ["sentence_id", "word_num"]
    file = read_assembly(path, [*order, "stimulus"], ["subject_UID", "neuroid_id"])
    return _arrange(path, file, "stimulus", order, {"context": file.rows["sentence_id"]})


def read_tuckute2024(path: Path) -> Arguments:
    file = read_assembly(path, ["stimulus_id", "stimulus"], ["subject_UID", "roi"])
    return _arrange(path, file, "stimulus", ["stimulus_id"], {})


def read_futrell2018(path: Path) -> Arguments:
    file = read_assembly(path, ["story_id", "word_id", "word", "sentence_id"], ["subject_id"])
    stories, places = file.rows["story_id"], file.rows["word_id"]
    groupings = _story_groupings(file.rows["word"], stories, file.rows["sentence_id"])
    marker = pd.Series(file.responses[(stories == 3) & (places == 300)].ravel()).mean()
    note = _STORY_3_RELEASES.get(round(marker, 1), "story 3 matches neither release of the corpus")
    arguments = _arrange(path, file, "word", ["story_id", "word_id"], groupings)
    return arguments | {"reading_times": True, "source": note}


def read_natural_stories(words: Path, times: Path) -> Arguments:
    return _join_stories(words, times, _read_tsv(times, {"WorkerId": str, "item": int, "zone": int, "RT": float}))


def read_natural_stories_means(words: Path, means: Path) -> Arguments:
    table = _read_tsv(means, {"item": int, "zone": int, "meanItemRT": float})
    return _join_stories(words, means, table.rename(columns={"meanItemRT": "RT"}).assign(WorkerId="mean of readers"))


def _arrange(path: Path, file: Assembly, text: str, order: list[str], groupings: dict[str, np.ndarray]) -> Arguments:
    """`order` names the coordinates that sort the rows. The first target coordinate is the subject."""
    keys = pd.DataFrame({name: file.rows[name] for name in order})
    if keys.duplicated().any():
        raise InputError(f"{path} has several rows with the same {' and '.join(order)}")
    row_of_stimulus = keys.sort_values(order).index.to_numpy()
    labels = list(file.targets.values())
    return {
        "texts": file.rows[text][row_of_stimulus].tolist(),
        "responses": file.responses,
        "stimulus_of_row": np.argsort(row_of_stimulus),
        "groupings": {name: values[row_of_stimulus] for name, values in groupings.items()},
        "subjects": labels[0],
        "targets": Positions(labels[-1]),
    }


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
