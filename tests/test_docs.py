"""Every example of the README and the docs, page by page, in a folder with the files that they name.

Downloads come from stand-ins on loopback: a tiny model under each hub name, and simulated responses. `SMALLER` lists
all that is changed in an example, which is only ever a size.

Most of the time here is compiling. So the examples are given the same shapes where they can be: one layer of the tiny
model's 24 units, and the simulated benchmark's 240 rows in 20 groups.
"""

import dataclasses
import os
import re
import shlex
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import scipy.io

from jaxalign.datasets import grammar
from jaxalign.datasets.simulated import simulate
from jaxalign.experiments.config_files import load_experiment
from tests import tiny
from tests.datasets import assemblies
from tests.datasets.test_stories import write_textgrid
from tests.ecog import stand_in
from tests.experiments.test_paper import stand_ins, unrendered  # noqa: F401

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\(([\w./-]*)#?([\w-]*)\)")
ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in ALL_PAGES if EXAMPLE.search(page.read_text("utf-8"))]

_TINY_TRAINING = "--depth=1 --width=24 --heads=3 --context=16 --batch=2"
SMALLER = {
    r"--layers=8\b": "--layers=2",
    r"--layers=6,12": "--layers=1,3",
    r"layers=\(4,\)": "layers=(2,)",
    r"context=1024, stride=512": "context=32, stride=16",
    r"--permutations=1000": "--permutations=15",
    r"--words=\S+ --bpe=4096": "--words=1k --bpe=300 --validation_words=200",
    r"--ratio=1:3": "--ratio=1:3 --words=1k --validation_words=200",
    r'\["1M", "10M"\], tokenizer=8192': '["1k", "2k"], tokenizer=300, validation_words=200',
    r'"mixed", "10M"': '"mixed", "2k"',
    r"--benchmark=pereira2018 ": "--benchmark=pereira2018 --noceiling --nogains ",
    r"--benchmark=(pereira2018|simulated|processed_wordinfo.tsv) ": r"\g<0>--layers=2 ",
    r"--model=\S+ --benchmark=my.csv ": r"\g<0>--layers=2 ",
    r'protocol="grouped"': "protocol=jaxalign.Protocol(layers=(2,))",
    r'"corpus", "1M"': '"corpus", "1k"',
    r"train --config=laptop": f"train --config=laptop {_TINY_TRAINING} --steps=10",
    r'"laptop", seed': '"laptop", depth=1, width=24, heads=3, context=16, batch=2, steps=10, seed',
    r"jaxalign throughput": f"jaxalign throughput {_TINY_TRAINING} --vocabulary=300 --seconds=0.01",
    r"jaxalign lags": "jaxalign lags --surrogates=10",
    r"decode --recording=simulated": "decode --recording=simulated --surrogates=200 --epochs=1",
    r"decode --recording=podcast": "decode --recording=podcast --surrogates=100 --lags=250 --networks=1 --epochs=1",
    r"--config=quickstart": "--config=small-quickstart.toml",
    r"--config=experiment2": "--config=small-experiment2.toml",
}
_FEW_DRAWS = 'protocols = [{ name = "grouped", layers = [1], resamples = 125, ceiling = false }]'
FILES = {
    "small-quickstart.toml": f"""extends = "quickstart"\ninitialisation = {{}}\n{_FEW_DRAWS}
perplexity.max_words = 200
corpus = {{ words = ["2k"], validation_words = 200 }}
[train.GPT-2]
seeds = [0]
milestones = []
untrained = ["hf"]
settings = {{ depth = 1, width = 24, heads = 3, steps = 4 }}""",
    "small-experiment2.toml": f"""extends = "experiment2"\nbenchmarks = ["simulated"]
initialisation = {{}}\n{_FEW_DRAWS}
[checkpoints]
Stanford = {{ repositories = ["stanford-crfm/caprica-gpt2-small-x81"], steps = [40], untrained = ["hf"] }}""",
    "sentences.txt": "The keeper lit the lamp.\nBoats turned home.\n",
    "words.tsv": "story\tword\n1\tThe\n1\tkeeper\n2\tBoats\n",
    "story.txt": tiny.TEXT,
    "wiki.test.raw": f" \n = Lamp = \n \n {tiny.TEXT} \n",
}


def write_files(text):
    """The reader's own files, if the page names them. All responses are simulated."""
    random, benchmark = np.random.default_rng(0), simulate().benchmark
    for name, content in FILES.items():
        Path(name).write_text(content)
    columns = {"sentence": benchmark.stimuli, "passage": benchmark.groupings["context"]}
    columns |= {
        "topic": benchmark.groupings["fold"],
        "ifg": benchmark.responses[:, 0],
        "mfg": benchmark.responses[:, 1],
    }
    pd.DataFrame(columns).to_csv("my.csv", index=False)
    np.save("sub01.npy", benchmark.responses[:, :1])
    scipy.io.savemat("sub02.mat", {"betas": benchmark.responses[:, 40:41], "other": np.eye(3)})
    np.save("glove.npy", random.normal(size=(240, 24)))
    words = pd.DataFrame(
        {"item": np.arange(100) // 20, "zone": np.arange(100) % 20, "word": random.choice(tiny.TEXT.split(), 100)}
    )
    words.to_csv("all_stories.tok", sep="\t", index=False)
    words.assign(meanItemRT=random.uniform(200, 500, 100)).to_csv("processed_wordinfo.tsv", sep="\t", index=False)
    if "data_EEG.csv" in text:
        trials = words.rename(columns={"item": "sent_nr", "zone": "word_pos"}).assign(subj_nr=1, reject_data=False)
        trials[["N400", "baseline", "log_freq", "nr_char"]] = random.normal(size=(100, 4))
        trials.assign(reject_word=trials["word_pos"] == 0).to_csv("data_EEG.csv", sep="\t", index=False)
    if "books" in text:
        Path("books").mkdir()
        for number, book in enumerate(grammar.documents(4000, seed=1, sentences=20)):
            Path(f"books/{number}.txt").write_text(book)
        pd.DataFrame({"text": list(grammar.documents(3000, seed=2))}).to_json(
            "wiki.jsonl", orient="records", lines=True
        )
    if "mask.nii.gz" in text:
        nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 3)), np.eye(4)), "mask.nii.gz")
        for name in ("boat", "storm", "harbour-1", "harbour-2"):
            nibabel.save(nibabel.Nifti1Image(random.normal(size=(2, 2, 3, 40)), np.eye(4)), f"{name}.nii.gz")
        times = np.linspace(1, 78, 100)
        write_textgrid(Path("boat.TextGrid"), words["word"], times)
        for name in ("storm", "harbour"):
            words.sample(frac=1, random_state=len(name)).assign(onset=times).to_csv(
                f"{name}.tsv", sep="\t", index=False
            )


def small_pereira():
    """One experiment with no gaps, as each experiment and each pattern of gaps is compiled apart."""
    whole = assemblies.pereira()
    rows = whole.rows[whole.rows["experiment"] == "243sentences"]
    responses = assemblies.responses(np.random.default_rng(0), rows["stimulus"], len(whole.targets))
    return dataclasses.replace(whole, rows=rows, data=responses, order=np.arange(len(rows)))


@dataclasses.dataclass
class Reader:
    """Someone who types in a page's examples, one after another."""

    command: object
    monkeypatch: object
    names: dict = dataclasses.field(default_factory=dict)

    def follow(self, language, file, example):
        if language == "python":
            exec(smaller(example), self.names)
        elif language == "sh":
            for line in example.replace("\\\n", " ").splitlines():
                self.type(line)
        elif language == "toml":
            Path("example.toml").write_text(example)
            assert load_experiment("example.toml").train
        else:
            Path(file).write_text(example)

    def type(self, line):
        program, *arguments = shlex.split(os.path.expandvars(smaller(line)), comments=True) or ["#"]
        if program == "jaxalign":
            done = self.command(*arguments)
            assert done.returncode == 0 and done.stdout, (line, done.stderr)
        elif program == "make":
            # Installing and testing are what is going on now.
            recipe = subprocess.run(["make", "-n", *arguments], cwd=ROOT, check=True, capture_output=True, text=True)
            for command in re.findall(r"/(jaxalign .*)", recipe.stdout):
                self.type(command)
        elif program == "export":
            for setting in arguments:
                self.monkeypatch.setenv(*setting.split("="))
        elif program == "tensorboard":
            assert list(Path(arguments[0].removeprefix("--logdir=")).rglob("events.*"))
        else:
            assert program == "#", f"no way to run {line}"


def smaller(example):
    for pattern, replacement in SMALLER.items():
        example = re.sub(pattern, replacement, example)
    return example


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, stand_ins, unrendered, gpt2_folder, command, tmp_path, monkeypatch):  # noqa: F811
    stand_ins.repositories["distilbert/distilgpt2"] = stand_ins.repositories["openai-community/gpt2-xl"] = {
        "main": gpt2_folder
    }
    (tmp_path / "jaxalign-data").symlink_to(tmp_path / "data")
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    write_files(text := page.read_text("utf-8"))
    if "export --model=run" in text:
        Path("run").symlink_to(gpt2_folder)
    if "--benchmark=pereira2018" in text:
        assemblies.install("pereira2018", small_pereira(), tmp_path / "data", monkeypatch)
    if "--recording=" in text:
        stand_in.install(tmp_path / "data", monkeypatch)
    reader = Reader(command, monkeypatch)
    for example in EXAMPLE.findall(text):
        reader.follow(*example)


def test_links_lead_to_files_and_headings():
    for page in ALL_PAGES:
        for file, anchor in LINK.findall(page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", EXAMPLE.sub("", target.read_text("utf-8")), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, file, anchor)
