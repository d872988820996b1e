"""The named configs from end to end: the paper's with shrunken sizes, and stand-ins for all that they download."""

import numpy as np
import pandas as pd
import pytest

from conftest import FULL
from jaxalign.datasets import grammar
from jaxalign.experiments.config_files import load_experiment
from jaxalign.io import figures
from tests import hub, tiny
from tests.datasets import assemblies
from tests.experiments import small

_TINY = "{ depth = 3, width = 24, heads = 3, feed_forward = 96, context = 32, batch = 2, steps = 2 }"
_CHEAP = f"""
benchmarks = ["blank2014"]
protocols = [
    {{ name = "hosseini2022", resamples = 125, ceiling = false }},
    {{ name = "grouped", resamples = 125, ceiling = false }},
]
corpus = {{ sources = ["lines:books.txt", "lines:books.txt"], words = [500], validation_words = 100 }}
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
    "experiment1": _GPT2,
    "experiment1-roberta": f"{_CORPUS}\ntrain.RoBERTa = {{ by_size = {{}}, settings = {_TINY} }}",
    "miniberta": "",
    "experiment2": "",
    "experiment2-2024": "",
    "paper": _GPT2,
}


@pytest.fixture
def stand_ins(gpt2_folder, roberta_folder, tmp_path, monkeypatch):
    """Every repository that any of the paper's configs names, stored as the real one is."""
    wiki = tmp_path / "wiki" / "wikitext-103-raw-v1"
    wiki.mkdir(parents=True)
    pd.DataFrame({"text": ["", f" {tiny.TEXT} \n"]}).to_parquet(wiki / "test-00000-of-00001.parquet")
    served = {"Salesforce/wikitext": {"main": wiki.parent}, "openai-community/gpt2": {"main": gpt2_folder}}
    served["FacebookAI/roberta-base"] = {"main": roberta_folder}
    stanford = tiny.write_pickled(gpt2_folder, tmp_path / "stanford")
    miniberta = tiny.write_pickled(roberta_folder, tmp_path / "miniberta", zipped=False)
    for series in (
        *load_experiment("paper").checkpoints.values(),
        *load_experiment("experiment2-2024").checkpoints.values(),
    ):
        for each in series.listed():
            repository, _, revision = each.model.partition("@")
            served.setdefault(repository, {})[revision or "main"] = stanford if revision else miniberta
    for name in ("pereira2018", "blank2014", "futrell2018"):
        assemblies.install(name, assemblies.LAYOUTS[name](), tmp_path / "data", monkeypatch)
    monkeypatch.setenv("JAXALIGN_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    with hub.serve(served, tmp_path / "home") as (server, environment):
        hub.redirect(environment, monkeypatch)
        monkeypatch.setenv("JAXALIGN_MIRROR", environment["HF_ENDPOINT"])
        yield server


@pytest.fixture
def unrendered(monkeypatch):
    """The panels are drawn, but not laid out and rendered, which is slow."""
    monkeypatch.setattr(figures.Figure, "savefig", lambda _, path, **options: path.touch())


def test_the_papers_config_runs_through(stand_ins, unrendered, tmp_path, command):
    (tmp_path / "books.txt").write_text("\n".join(grammar.documents(2000, seed=1)))
    flags = f"--config={small.extend('paper', tmp_path / 'paper.toml', _CHEAP)}", "--out=out", "--noprogress"
    planned = command("experiment", *flags, "--dry_run").stdout
    assert f"checkpoint-40 ({(tmp_path / 'stanford' / 'pytorch_model.bin').stat().st_size / 1000:.1f}kB)" in planned
    assert "download  wikitext-103" in planned and not stand_ins.fetched and not (tmp_path / "out").exists()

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


@pytest.mark.skipif(not FULL, reason="takes minutes: set JAXALIGN_FULL_TESTS=1")
def test_all_the_papers_configs_on_all_their_benchmarks(stand_ins, unrendered, tmp_path, command, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    tiny.write_dataset(tmp_path / "tfds", "pg19", "book_text", grammar.documents(3000, seed=1))
    tiny.write_dataset(tmp_path / "tfds", "wikipedia", "text", grammar.documents(6000, seed=2), config="20230601.en")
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
