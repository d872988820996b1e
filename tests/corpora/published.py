"""Made-up text, laid out as PG-19 and Wikipedia are published."""

import textwrap

import numpy as np
import pyarrow
from pyarrow import parquet

PG19_COMMIT = "4d28bd77e66947ad3835cf78ed7aaeb4dd87ad8b"
PG19, WIKIPEDIA = f"hf:deepmind/pg19@{PG19_COMMIT}", "hf:wikimedia/wikipedia/20231101.en"


def prose(count, words, seed, tag="d"):
    """Documents that share no passage. Each opens with a word of its own, such as "d7"."""
    random = np.random.default_rng(seed)
    stock = ["".join(random.choice(list("etaoinshrdlu"), random.integers(2, 8))) for _ in range(300)]
    return [" ".join([f"{tag}{index}", *random.choice(stock, words - 1)]) for index in range(count)]


def write_pg19(folder, bucket, books):
    """The dataset has a loading script and lists of names. Returns its revisions."""
    (folder / "data").mkdir(parents=True)
    (folder / "pg19.py").write_text("raise SystemExit('a loading script must never run')")
    for split, texts in {"train": books, "validation": ["Not for training."], "test": ["Nor is this."]}.items():
        (bucket / split).mkdir(parents=True)
        names = [f"{split}/{10 + index}.txt" for index in range(len(texts))]
        (folder / "data" / f"{split}_files.txt").write_text("\n".join(names) + "\n")
        for name, text in zip(names, texts, strict=True):
            (bucket / name).write_text(f"\n\n\n{textwrap.fill(text)}\n\n")
    return {"main": PG19_COMMIT, PG19_COMMIT: folder}


def write_wikipedia(folder, articles, files=41, rows_in_a_group=1000):
    """A folder for each language, of Parquet files. Returns the dataset's revisions."""
    for language, texts, count in (("en", articles, files), ("de", ["Nicht englisch."], 1)):
        (folder / f"20231101.{language}").mkdir(parents=True)
        for number, rows in enumerate(np.array_split(np.arange(len(texts)), count)):
            columns = {name: [f"{name} {row}" for row in rows] for name in ("id", "url", "title")}
            file = folder / f"20231101.{language}" / f"train-{number:05}-of-{count:05}.parquet"
            parquet.write_table(pyarrow.table(columns | {"text": [texts[row] for row in rows]}), file, rows_in_a_group)
    (folder / "README.md").write_text("# Dataset Card")
    return {"main": folder}
