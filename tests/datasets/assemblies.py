"""Files in the layouts of Brain-Score's netCDF assemblies, with made-up text and simulated responses."""

import dataclasses
import hashlib

import h5netcdf
import h5py
import numpy as np
import pandas as pd

from jaxalign.datasets.catalogue import DATASETS
from tests import tiny

WORDS = [word.strip(".,").lower() for word in tiny.TEXT.split()]


@dataclasses.dataclass
class Layout:
    """`rows` is in reading order. The file holds them in `order`."""

    rows: pd.DataFrame
    targets: pd.DataFrame
    data: np.ndarray
    order: np.ndarray
    dimension: str = "neuroid"

    def write(self, path, transposed=False):
        data = self.data[self.order]
        tables = {"presentation": self.rows.iloc[self.order], self.dimension: self.targets}
        with h5netcdf.File(path, "w") as file:
            file.dimensions = {dimension: len(table) for dimension, table in tables.items()}
            dimensions = tuple(tables)[:: -1 if transposed else 1]
            file.create_variable("data", dimensions, data=data.T if transposed else data, compression="gzip")
            for dimension, table in tables.items():
                for name, column in table.items():
                    kind = column.dtype if pd.api.types.is_numeric_dtype(column) else h5py.string_dtype()
                    file.create_variable(name, (dimension,), kind)[:] = column.to_numpy()
        return path


def install(name, layout, folder, monkeypatch, **options):
    """Writes the file into `folder`, and makes its checksum the one that `name` expects."""
    (file,) = DATASETS[name].files
    folder.mkdir(exist_ok=True)
    path = layout.write(folder / file.name, **options)
    file = dataclasses.replace(file, sha1=hashlib.sha1(path.read_bytes()).hexdigest())
    monkeypatch.setitem(DATASETS, name, dataclasses.replace(DATASETS[name], files=(file,)))
    return path


def phrase(random, fewest, most):
    return " ".join(random.choice(WORDS, random.integers(fewest, most + 1)))


def responses(random, texts, targets, reliability=0.5):
    """Every target mixes the text's length with two causes that no model knows, plus noise."""
    causes = np.column_stack([[len(text) for text in texts], random.normal(size=(len(texts), 2))])
    signal = (causes - causes.mean(0)) / causes.std(0) @ random.normal(size=(3, targets))
    return signal / signal.std(0) * reliability**0.5 + (1 - reliability) ** 0.5 * random.normal(size=signal.shape)


def pereira():
    random = np.random.default_rng(0)
    rows = []
    for experiment, passages in (("243sentences", 2), ("384sentences", 3)):
        for number in range(11 * passages * 3):
            topic, passage = number // (3 * passages), number // 3
            rows.append(
                {
                    "experiment": experiment,
                    "stimulus_num": number,
                    "stimulus_id": f"{experiment}.{number}",
                    "stimulus": phrase(random, 2, 5).capitalize() + ".",
                    "passage_index": passage + 1,
                    "passage_label": WORDS[2 * topic] + str(topic) if passages == 2 else f"Label{passage}",
                    "story": f"{experiment}.topic{topic}",
                }
            )
    table = pd.DataFrame(rows)
    subjects = np.repeat(["018", "199", "215", "288"], 5)
    targets = pd.DataFrame({"subject": subjects, "neuroid_id": [f"{each}.{n}" for n, each in enumerate(subjects)]})
    data = responses(random, table["stimulus"], len(subjects))
    first = (table["experiment"] == "243sentences").to_numpy()
    data[np.ix_(first, subjects == "199")] = data[np.ix_(~first, subjects == "215")] = np.nan
    data[-4:, 0] = np.nan
    return Layout(table, targets, data, np.argsort(table["stimulus_num"].to_numpy(), kind="stable"))


def blank():
    random = np.random.default_rng(1)
    stories = ["Aqua", "Boar", "Elvis", "HighSchool", "KingOfBirds", "MatchstickSeller", "MrSticky", "Tulips"]
    table = pd.DataFrame(
        [(story, scan // 12, scan % 12, phrase(random, 1, 3) + " ") for story in stories for scan in range(15)],
        columns=["story", "sentence_number_in_story", "part_number_in_sentence", "stimulus"],
    )
    table["stimulus_id"] = table.iloc[:, :3].astype(str).agg(".".join, axis=1)
    subjects = np.tile(["061", "085", "088", "090"], 3)
    targets = pd.DataFrame({"subject_id": subjects, "neuroid_id": [f"{s}.{n // 4}" for n, s in enumerate(subjects)]})
    return Layout(table, targets, responses(random, table["stimulus"], 12, 0.7), random.permutation(len(table)))


def fedorenko():
    random = np.random.default_rng(2)
    index = np.arange(12 * 8)
    words = np.char.upper(random.choice(WORDS, len(index)))
    table = pd.DataFrame({"stimulus_id": index, "stimulus": words, "word_num": index % 8, "sentence_id": index // 8})
    targets = pd.DataFrame({"subject_UID": np.repeat([1, 2, 3], [6, 3, 4]), "neuroid_id": np.arange(13)})
    return Layout(table, targets, responses(random, words, 13, 0.7), index)


def tuckute():
    random = np.random.default_rng(3)
    table = pd.DataFrame({"stimulus_id": np.arange(80), "stimulus": [phrase(random, 3, 6) + "." for _ in range(80)]})
    targets = pd.DataFrame({"neuroid_id": [1], "subject_UID": ["848-853-865-875-876"], "roi": ["lang_LH_netw"]})
    return Layout(table, targets, responses(random, table["stimulus"], 1), np.arange(80))


def futrell():
    random = np.random.default_rng(4)
    index = np.arange(5 * 40)
    words = [word + "." * (place % 10 == 9) for place, word in enumerate(random.choice(WORDS, len(index)))]
    table = pd.DataFrame({"word": words, "story_id": index // 40 + 1, "word_id": index % 40 + 1})
    table = table.assign(word_within_sentence_id=index % 10 + 1, sentence_id=index // 10 + 1, stimulus_id=index + 1)
    readers = ["A1", "A2", "A3", "A2VG5S4UL5UGRS"]
    times = 250 + 20 * np.array([len(word) for word in words])[:, None] + 30 * random.normal(size=(len(index), 4))
    times[:40, 1] = times[40:80, 2] = times[10:, 3] = np.nan
    return Layout(table, pd.DataFrame({"subject_id": readers}), times, index, "subject")


LAYOUTS = {
    "pereira2018": pereira,
    "blank2014": blank,
    "fedorenko2016": fedorenko,
    "tuckute2024": tuckute,
    "futrell2018": futrell,
}
