"""Running, resuming and sharing an experiment."""

import re
import shutil
import signal
import socket
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import jaxalign
from jaxalign.datasets import grammar
from jaxalign.experiments.config_files import load_experiment
from jaxalign.experiments.run import run_experiment
from jaxalign.report.page import write_report
from jaxalign.training import load_run
from tests import tiny
from tests.experiments import small
from tests.training.small import status_of

pytestmark = pytest.mark.usefixtures("no_report")


def test_the_tables_hold_what_the_library_gives_for_each_checkpoint(config, finished):
    models, scores = (pd.read_csv(finished / f"{name}.csv") for name in ("models", "scores"))
    settings = load_experiment(config)
    columns = {"text_column": "text", "response_columns": ["a", "b"], "context_column": "passage"}
    benchmark = jaxalign.load_benchmark(settings.benchmarks[0].table, **columns)
    text = " ".join(grammar.documents(1, seed=0, sentences=500)[0].split()[:200])
    run = load_run(next(finished.glob("runs/gpt2-2k-*")))
    for name, source in {
        "mine 500 seed 0": next(finished.glob("runs/gpt2-500-*")),
        "mine 2k seed 0 at 4": run.milestones[0].folder,
        "mine untrained-normal": f"untrained-normal:{run.folder}",
    }.items():
        model = jaxalign.load_model(source)
        direct = jaxalign.score(model, benchmark, settings.protocols[0], cache=False, progress=False)
        np.testing.assert_allclose(scores[scores["model"] == name]["r"], direct.r, atol=1e-6)
        assert models[models["model"] == name]["perplexity"].iloc[0] == pytest.approx(jaxalign.perplexity(model, text))
    followed = models[models["experiment"] == 2]
    assert followed["words"].tolist() == run.metrics().set_index("step")["words_seen"][[4, 12]].tolist()

    states = jaxalign.extract(model, list(dict.fromkeys(benchmark.stimuli)), final_norm=False)
    probed = pd.read_csv(finished / "activations.csv").query("model == 'mine untrained-normal'")
    np.testing.assert_allclose(probed["similarity"], [1 - pdist(each, "cosine").mean() for each in states], atol=1e-5)
    gains = pd.read_csv(finished / "weights.csv").query("kind == 'norm gains' and share > 0")
    near_one = gains[gains["low"] > 0.9].groupby("model")["share"].sum()
    # Of a block's two norms and the final one, these many keep gain 1.
    assert near_one[[f"mine untrained-{name}" for name in ("hf", "ln1", "normal")]].tolist() == pytest.approx(
        [1, 2 / 3, 1 / 3]
    )


def test_only_missing_work_runs(config, finished, copy, tmp_path, command):
    def done(text):
        return run_experiment(small.extend(config, tmp_path / "c.toml", text), copy, progress=False).done

    assert done("margin = 0.2\ntrain.mine.settings.save_seconds = 9") == []
    # Another measured text asks for another corpus, whose tokens, and so whose runs, are the same here.
    assert {step.split(": ")[-1] for step in done("perplexity.max_words = 199")} == {"corpus", "perplexity"}
    second = config.read_text().splitlines()[1].replace('["a", "b"]', '["b", "a"]').replace('lab"', 'other"')
    assert {step.partition(": ")[2] for step in done(second)} == {"other, grouped (modified)"}
    assert set(pd.read_csv(copy / "scores.csv")["benchmark"]) == {"other"}

    changed = small.extend(config, tmp_path / "changed.toml", "train.mine.by_size.500.patience = 1")
    planned = command("experiment", f"--config={changed}", f"--out={copy}", "--dry_run").stdout.splitlines()
    own = ["perplexity", "lab, grouped (modified)"]
    expected = ["train mine 500 seed 0", *(f"measure mine 500 seed 0: {measure}" for measure in own)]
    assert [line.removeprefix("to do  ") for line in planned if line.startswith("to do")] == expected
    assert run_experiment(changed, copy, progress=False).done == expected
    # The runs depend on their own tokens, which this setting leaves as they were.
    assert done("corpus.ratio = '2'") == ["corpus"]
    assert done("") == [] and small.tables(copy) == small.tables(finished)


def test_a_corpus_built_without_the_measured_texts_keeps_its_runs(config, finished, copy):
    (built,) = copy.glob("corpora/*")
    built.rename(built.with_name("74d40653d333f72d"))  # this config's key in jaxalign 0.1.0
    assert run_experiment(config, copy, progress=False).done == []


def test_a_config_without_perplexity_plans_none_and_has_a_report(config, copy, tmp_path, command):
    without = small.extend(config, tmp_path / "c.toml", "perplexity = {}\ninitialisation = {}")
    planned = command("experiment", f"--config={without}", f"--out={tmp_path / 'new'}", "--dry_run").stdout
    assert "Downloads: 0." in planned and ": perplexity" not in planned
    assert not run_experiment(without, copy, progress=False).unfinished
    assert pd.read_csv(copy / "models.csv")["perplexity"].isna().all()
    assert "erplexity was" not in write_report(copy).page.read_text(encoding="utf-8")


def test_another_seed_trains_and_is_measured_without_compiling(config, copy, tmp_path, caplog):
    def with_seeds(seeds):
        text = f"train.mine.seeds = {seeds}\ntrain.mine.words = ['2k']\ntrain.mine.untrained = ['hf']"
        return run_experiment(small.extend(config, tmp_path / "c.toml", text), copy, progress=False).done

    assert all(" seed 1" in step for step in with_seeds([0, 1]))
    with jax.log_compiles():
        assert with_seeds([0, 1, 2])[0] == "train mine 2k seed 2"
    assert "Compiling" not in caplog.text
    curves, scores = (pd.read_csv(copy / f"{name}.csv") for name in ("curves", "scores"))
    point = curves.query("experiment == 1 and role == 'trained' and quantity == 'r'").squeeze()
    seeds = scores[scores["headline"] & scores["model"].str.fullmatch(r"mine 2k seed \d")]["r"]
    assert point["seeds"] == seeds.nunique() == 3 and point["value"] == pytest.approx(seeds.mean(), abs=1e-6)


def test_a_failed_model_loses_no_other(config, finished, copy, gpt2_folder, tmp_path, command):
    damaged = shutil.copytree(gpt2_folder, tmp_path / "damaged")
    # Of the same size as the next checkpoint, which is the one that is tried before training.
    (damaged / "model.safetensors").write_bytes(bytes((damaged / "model.safetensors").stat().st_size))
    models = f"[{{ model = '{damaged}', words = 1 }}, {{ model = '{gpt2_folder}', words = 2 }}]"
    text = f"checkpoints.theirs.models = {models}\ntrain.mine.by_size.500.learning_rate = 1e30"
    for file in copy.glob("steps/*/*.json"):
        file.unlink()
    result = command("experiment", f"--config={small.extend(config, tmp_path / 'c.toml', text)}", f"--out={copy}")
    assert result.returncode == 1
    assert "FAILED train mine 500 seed 0" in result.stdout and "truncated or damaged" in result.stdout
    before, after = (pd.read_csv(each / "models.csv").dropna(subset="perplexity") for each in (finished, copy))
    after = after[after["series"] == "mine"]
    assert after["perplexity"].tolist() == before[before["model"] != "mine 500 seed 0"]["perplexity"].tolist()
    incomplete = pd.read_csv(copy / "answers.csv").query("verdict == 'incomplete'")
    assert set(zip(incomplete["series"], incomplete["experiment"], strict=True)) == {("mine", 1), ("theirs", 2)}


def test_a_missing_extra_is_reported_before_training(config, gpt2_folder, tmp_path, command, monkeypatch):
    text = f"train.mine.reference = '{tiny.write_pickled(gpt2_folder, tmp_path / 'pickled')}'"
    monkeypatch.setitem(sys.modules, "torch", None)
    result = command("experiment", f"--config={small.extend(config, tmp_path / 'c.toml', text)}", f"--out={tmp_path}/o")
    assert result.returncode == 2 and "needs PyTorch" in result.stderr and not (tmp_path / "o").exists()


def test_killed_in_each_kind_of_step_it_resumes_to_the_same_tables(config, finished, tmp_path):
    for moment in ("corpus", "latest/step-000000006", "steps/*/*.npz", "curves.csv"):
        assert status_of(small.start(config, tmp_path, tmp_path / "log", kill_at=moment)) == -signal.SIGKILL
    assert run_experiment(config, tmp_path, progress=False).done == []
    assert small.tables(tmp_path) == small.tables(finished)


def test_two_workers_split_the_work(config, finished, tmp_path):
    workers = [small.start(config, tmp_path, tmp_path / name) for name in "ab"]
    assert [status_of(worker) for worker in workers] == [0, 0]
    logs = [(tmp_path / name).read_text().splitlines() for name in "ab"]
    first, second = ([line for line in log if line.startswith(("train mine", "measure "))] for log in logs)
    outputs = [*finished.glob("runs/*"), *finished.glob("steps/*/*.npz"), *finished.glob("steps/*/*.json")]
    assert first and second and len(first) + len(second) == len(outputs)
    assert small.tables(tmp_path) == small.tables(finished)


def test_two_hosts_of_two_devices_train_together_and_share_the_scoring(config, finished, copy, tmp_path):
    shutil.rmtree(next(copy.glob("runs/gpt2-500-*")))
    for file in copy.glob("steps/*/*.json"):
        if "perplexity" in file.read_text():
            file.unlink()
    with socket.create_server(("127.0.0.1", 0)) as server:
        coordinator = f"127.0.0.1:{server.getsockname()[1]}"
    hosts = [small.start(config, copy, tmp_path / "log", host=(coordinator, index)) for index in (0, 1)]
    statuses, log = [status_of(host) for host in hosts], (tmp_path / "log").read_text()
    assert statuses == [0, 0] and "on 4 x cpu" in log and "train mine 2k" not in log, log
    assert len(set(re.findall(r"<device (\d+)>", log))) > 2
    expected, actual = (pd.read_csv(each / "models.csv")["perplexity"] for each in (finished, copy))
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_another_version_keeps_the_earlier_scores_under_its_name(config, finished, copy, monkeypatch):
    earlier = f"grouped (modified) (jaxalign {jaxalign.__version__})"
    monkeypatch.setattr(jaxalign, "__version__", "99.0.0")
    run_experiment(config, copy, progress=False)
    before, after = (pd.read_csv(each / "scores.csv") for each in (finished, copy))
    assert after.groupby("protocol").size().to_dict() == dict.fromkeys([earlier, "grouped (modified)"], len(before))
    assert after[after["protocol"] == earlier]["r"].tolist() == before["r"].tolist()
    assert set(pd.read_csv(copy / "curves.csv")["protocol"]) == {"grouped (modified)"}
