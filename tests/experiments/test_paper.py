"""The named configs from end to end: the paper's with shrunken sizes, and stand-ins for all that they download."""

import copy
import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from conftest import FULL
from jaxalign.corpora.corpus import MANIFEST, load_corpora
from jaxalign.experiments.config_files import load_experiment
from jaxalign.io import figures
from tests import hub, tiny
from tests.corpora import published
from tests.corpora.published import prose
from tests.datasets import assemblies
from tests.experiments import small

_TINY = "{ depth = 3, width = 24, heads = 3, feed_forward = 96, context = 32, batch = 2, steps = 2 }"
_CHEAP = f"""
benchmarks = ["blank2014"]
protocols = [
    {{ name = "hosseini2022", resamples = 125, ceiling = false }},
    {{ name = "grouped", resamples = 125, ceiling = false }},
]
corpus = {{ words = [500], validation_words = 100 }}
initialisation = {{}}
train.GPT-2 = {{ seeds = [1234], by_size = {{}}, untrained = ["hf"], settings = {_TINY} }}

[checkpoints]
Stanford = {{ repositories = ["stanford-crfm/caprica-gpt2-small-x81"], steps = [40], untrained = ["hf"] }}
miniBERTa = {{ models = [{{ model = "nyu-mll/roberta-base-1B-1", words = "1B" }}], untrained = ["hf"] }}
"""
# Only the sizes change.
_CORPUS = "corpus = { words = [500, 1000, 2000], validation_words = 100 }"
_GPT2 = f"{_CORPUS}\ninitialisation.words = 1000\ntrain.GPT-2 = {{ by_size = {{}}, settings = {_TINY} }}"
_SHRUNKEN = {
    "paper": _GPT2,  # first, so that it starts from empty caches
    "experiment1": _GPT2,
    "experiment1-roberta": f"{_CORPUS}\ntrain.RoBERTa = {{ by_size = {{}}, settings = {_TINY} }}",
    "miniberta": "",
    "experiment2": "",
    "experiment2-2024": "",
}
_BOOKS = prose(60, 100, 0, "b")
# Every tenth article is in the perplexity text too, as WikiText's articles are in Wikipedia.
_ARTICLES = prose(205, 30, 1, "w")
_WIKITEXT = ["", " = Lamp = \n", "", f" {tiny.TEXT} \n", *(f" {text[:90]} @-@ \n" for text in _ARTICLES[::10])]


def _write_checkpoint(source, state, folder, seed):
    """Pickled weights of its own, and no tokenizer.json: as Stanford stores them, or as fairseq's converter does."""
    import torch

    folder.mkdir(parents=True)
    for name in ("config.json", "vocab.json", "merges.txt"):
        shutil.copy(source / name, folder)
    state = {name: each * (1 + seed / 100) if each.is_floating_point() else each for name, each in state.items()}
    if from_fairseq := "lm_head.bias" in state:
        state |= {"lm_head.decoder.bias": state["lm_head.bias"], "lm_head.bias": 0 * state["lm_head.bias"]}
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=not from_fairseq)
    return folder


@functools.cache
def _publish(gpt2_folder, roberta_folder, root):
    """Every repository that any of the paper's configs names, stored as the real one is, and the books' bucket."""
    import torch

    wiki = root / "wikitext" / "wikitext-103-raw-v1"
    wiki.mkdir(parents=True)
    pd.DataFrame({"text": _WIKITEXT}).to_parquet(wiki / "test-00000-of-00001.parquet")
    served = {"Salesforce/wikitext": {"main": wiki.parent}, "openai-community/gpt2": {"main": gpt2_folder}}
    served["FacebookAI/roberta-base"] = {"main": roberta_folder}
    served["deepmind/pg19"] = published.write_pg19(root / "pg19", root / "bucket", _BOOKS)
    served["wikimedia/wikipedia"] = published.write_wikipedia(root / "wikipedia", _ARTICLES)
    stanford = gpt2_folder, torch.load(tiny.write_pickled(gpt2_folder, root / "half") / "pytorch_model.bin")
    miniberta = roberta_folder, tiny.reference(roberta_folder)[0].state_dict()
    series = [each for name in ("paper", "experiment2-2024") for each in load_experiment(name).checkpoints.values()]
    for seed, name in enumerate(each.model for one in series for each in one.listed()):
        repository, _, revision = name.partition("@")
        folder = _write_checkpoint(*(stanford if revision else miniberta), root / name, seed)
        served.setdefault(repository, {})[revision or "main"] = folder
    return served, root / "bucket"


@pytest.fixture
def stand_ins(gpt2_folder, roberta_folder, tmp_path, tmp_path_factory, monkeypatch):
    """Servers with all that the paper's configs download, and empty caches."""
    served, bucket = _publish(gpt2_folder, roberta_folder, tmp_path_factory.getbasetemp() / "published")
    for name in ("pereira2018", "blank2014", "futrell2018"):
        assemblies.install(name, assemblies.LAYOUTS[name](), bucket, monkeypatch)
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("JAXALIGN_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    with hub.serve(copy.deepcopy(served), tmp_path / "home", bucket) as (server, environment):
        hub.redirect(environment, monkeypatch)
        yield server


@pytest.fixture
def unrendered(monkeypatch):
    """The panels are drawn, but not laid out and rendered, which is slow."""
    monkeypatch.setattr(figures.Figure, "savefig", lambda _, path, **options: path.touch())


def test_the_papers_config_is_fetched_and_then_runs_with_no_network(stand_ins, unrendered, tmp_path, command):
    flags = f"--config={small.extend('paper', tmp_path / 'paper.toml', _CHEAP)}", "--out=out", "--noprogress"
    planned = command("experiment", *flags, "--dry_run").stdout
    weights = stand_ins.repositories["stanford-crfm/caprica-gpt2-small-x81"]["checkpoint-40"] / "pytorch_model.bin"
    assert f"checkpoint-40 ({weights.stat().st_size / 1000:.1f}kB)" in planned and "missing" not in planned
    for name in ("wikitext-103", "blank2014", f"the text for 150 words of {published.PG19}", "the text for 450 words"):
        assert f"download  {name}" in planned
    assert not stand_ins.fetched and not (tmp_path / "out").exists() and not list((tmp_path / "data").iterdir())

    fetched = command("fetch", flags[0], "--noprogress")
    assert fetched.returncode == 0, fetched
    stand_ins.stop()
    assert "Downloads: 0." in command("experiment", *flags, "--dry_run").stdout
    result = command("experiment", *flags)
    assert result.returncode == 0, result
    scores = pd.read_csv("out/scores.csv").query("headline").set_index(["protocol", "model"])
    # Layers 10 and 7 of twelve, scaled to the stand-ins' three.
    assert scores["layer"]["hosseini2022 (modified)"].tolist() == [2] * 8
    assert (scores["kind"]["grouped (modified)"] == "nested").all()
    # The stand-in responses follow each row's length, which the baseline has.
    assert result.stdout.count("These data give no answer") == 6
    assert (tmp_path / "out" / "figures" / "score-by-perplexity-masked.csv").exists()
    assert "Steps: 0 to do" in command("experiment", *flags, "--dry_run").stdout

    (manifest,) = Path("out/corpora").glob(f"*/corpus/{MANIFEST}")
    books, articles = json.loads(manifest.read_text())["sources"]
    assert (books["commit"], articles["commit"]) == (published.PG19_COMMIT, hub.commit_of("main"))
    (corpus,) = load_corpora(manifest.parent)
    trained = corpus.tokenizer.backend.decode(corpus.train.read().tolist())
    assert articles["left_out"]["measured"] == corpus.left_out > 0
    assert f"measured text: {corpus.left_out}." in result.stdout
    page = Path("out/report.html").read_text("utf-8")
    assert f"{corpus.left_out} in drawing the largest corpus" in page and hub.commit_of("main") in page
    assert "Compressive transformers" in page
    assert not any(text[:90] in trained for text in _ARTICLES[::10]) and any(text in trained for text in _ARTICLES)


@pytest.mark.skipif(not FULL, reason="takes minutes: set JAXALIGN_FULL_TESTS=1")
def test_all_the_papers_configs_on_all_their_benchmarks(stand_ins, unrendered, tmp_path, command):
    # They share a folder, and so the measures of the models that they have in common.
    for name, text in _SHRUNKEN.items():
        config = small.extend(name, tmp_path / "shrunken.toml", text)
        result = command("experiment", f"--config={config}", "--out=out", "--noprogress")
        assert result.returncode == 0 and "Unfinished: 0" in result.stdout, result
        settings, headlines = load_experiment(config), pd.read_csv("out/scores.csv").query("headline")
        models = pd.read_csv("out/models.csv")
        assert len(headlines) == models["model"].nunique() * len(settings.benchmarks) * 2
        assert np.isfinite(headlines["r"]).all() and np.isfinite(models["perplexity"]).all()
        assert "incomplete" not in set(pd.read_csv("out/answers.csv")["verdict"])


def test_in_the_quickstart_more_text_gives_a_lower_perplexity_and_a_higher_score(unrendered, tmp_path, command):
    fewer = "initialisation = {}\ntrain.GPT-2 = { seeds = [0], words = ['2k', '20k'], milestones = [] }"
    fewer += "\nprotocols = [{ name = 'grouped', resamples = 250, ceiling = false }]"
    config = small.extend("quickstart", tmp_path / "quickstart.toml", "" if FULL else fewer)
    result = command("experiment", f"--config={config}", f"--out={tmp_path / 'out'}", "--noprogress")
    assert (
        result.returncode == 0 and "simulated responses" in result.stdout and "of 20k words was enough" in result.stdout
    )
    models, scores = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("models", "scores"))
    models = models.merge(scores.query("headline"), on="model")
    assert models.query("role == 'untrained'")["r"].max() < 0.1
    for _, sizes in models.query("experiment == 1").sort_values("words").groupby("seed"):
        assert sizes["perplexity"].is_monotonic_decreasing and sizes["r"].iloc[0] < 0.1 < 0.5 < sizes["r"][1:].min()
