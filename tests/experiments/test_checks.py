"""What is found before training, and staying on a hub model's commit."""

import hashlib
import shutil

import huggingface_hub.constants
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import safetensors.torch
import torch

from jaxalign.benchmarks.folder import load_results
from jaxalign.errors import InputError
from jaxalign.experiments import run, workspace
from jaxalign.experiments.config_files import load_experiment
from jaxalign.experiments.run import run_experiment
from jaxalign.files import read_json
from jaxalign.models.hub import resolve_commit
from tests import hub
from tests.experiments import small

pytestmark = pytest.mark.usefixtures("no_report")

_NO_TRAINING = "train = {}\ncorpus = {}\ninitialisation = {}\nperplexity = {}\n"


def saved_again(source, folder, shift=0.0, pickled=False, note=""):
    """`source`'s model, with one of its numbers moved by `shift`, in a file whose other bytes differ."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("model.safetensors"))
    tensors = safetensors.torch.load_file(source / "model.safetensors")
    tensors["transformer.h.1.mlp.c_fc.weight"][3, 5] += shift
    if pickled:
        torch.save(tensors, folder / f"{folder.name}.bin")  # the archive's entries are named after the file
        (folder / f"{folder.name}.bin").rename(folder / "pytorch_model.bin")
    else:
        safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt", "note": note})
    return folder


@pytest.fixture
def with_series(config, tmp_path):
    def write(*names, text=""):
        models = ", ".join(f"{{ model = '{name}', words = {words} }}" for words, name in enumerate(names, 1))
        text += f"\n[checkpoints.theirs]\nuntrained = ['hf']\nmodels = [{models}]"
        return small.extend(config, tmp_path / "series.toml", text)

    return write


@pytest.fixture
def loaded(monkeypatch):
    """The names of the models that are loaded."""
    names, load = [], workspace.Workspace.load
    monkeypatch.setattr(workspace.Workspace, "load", lambda self, spec: names.append(spec.name) or load(self, spec))
    return names


def test_one_checkpoint_of_each_kind_is_read(with_series, gpt2_folder, loaded, tmp_path):
    folders = [saved_again(gpt2_folder, tmp_path / f"step{n}", shift=n, pickled=n > 2) for n in range(5)]
    run._checked_steps(load_experiment(with_series(*folders)), tmp_path / "out", False)
    assert loaded == [str(folders[2]), str(folders[4]), "theirs untrained-hf"]


@pytest.mark.parametrize("fault", ["truncated or damaged", "lack the tensor", "non-finite"])
def test_a_checkpoint_that_cannot_be_read_stops_it_before_training(fault, with_series, gpt2_folder, tmp_path):
    bad = saved_again(gpt2_folder, tmp_path / "bad", shift=np.nan, note="of another kind")
    tensors = safetensors.numpy.load_file(bad / "model.safetensors")
    if fault == "lack the tensor":
        del tensors["transformer.h.2.ln_1.bias"]
        safetensors.numpy.save_file(tensors, bad / "model.safetensors")
    elif fault == "truncated or damaged":
        (bad / "model.safetensors").write_bytes((bad / "model.safetensors").read_bytes()[:-4])
    with pytest.raises(InputError, match=f"bad.*{fault}"):
        run_experiment(with_series(bad, gpt2_folder), tmp_path / "out", progress=False)
    assert not (tmp_path / "out").exists()


def test_a_measure_that_a_model_to_be_trained_cannot_give_stops_it_before_training(config, tmp_path):
    deep = small.extend(config, tmp_path / "c.toml", "protocols = [{ name = 'grouped', layers = [5] }]")
    with pytest.raises(InputError, match=r"mine 2k seed 0.*layers must be"):
        run_experiment(deep, tmp_path / "out", progress=False)
    assert not (tmp_path / "out" / "runs").exists()


@pytest.mark.parametrize(("pickled", "note"), [(False, ""), (False, "saved again"), (True, "")])
def test_twins_stop_it_before_training(pickled, note, with_series, gpt2_folder, tmp_path):
    early = saved_again(gpt2_folder, tmp_path / "early", pickled=pickled)
    near = saved_again(gpt2_folder, tmp_path / "near", shift=1e-3, pickled=pickled)
    late = saved_again(gpt2_folder, tmp_path / "late", pickled=pickled, note=note)
    with pytest.raises(InputError, match=f"^{early} and {late} hold the same weights.* theirs"):
        run_experiment(with_series(early, near, late), tmp_path / "out", progress=False)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("measures", ["", "benchmarks = []\neffects = ['simulated-reading']\n"])
def test_twins_in_two_formats_stop_it_once_both_are_scored(measures, with_series, gpt2_folder, loaded, tmp_path):
    twin = saved_again(gpt2_folder, tmp_path / "bin", pickled=True)
    config = with_series(gpt2_folder, twin, text=_NO_TRAINING + measures)
    for _ in range(2):
        loaded.clear()
        with pytest.raises(InputError, match="bin hold the same weights"):
            run_experiment(config, tmp_path / "out", progress=False)
    assert not loaded and not (tmp_path / "out" / "answers.csv").exists()


@pytest.fixture
def branch(gpt2_folder, tmp_path, monkeypatch):
    """Moves the main branch of `lab/model` to the commit "first" or "second", and returns that commit's hash."""
    second = saved_again(gpt2_folder, tmp_path / "second", shift=1)
    with hub.serve({"lab/model": {"first": gpt2_folder, "second": second}}, tmp_path / "home") as (_, environment):
        hub.redirect(environment, monkeypatch)
        ask, head = huggingface_hub.HfApi.repo_info, []

        def repo_info(self, repo_id, revision, **options):
            return ask(self, repo_id, revision=head[-1] if revision == "main" else revision, **options)

        def move(commit):
            head.append(commit)
            return hashlib.sha1(commit.encode()).hexdigest()

        monkeypatch.setattr(huggingface_hub.HfApi, "repo_info", repo_info)
        yield move


def test_it_stays_on_a_commit_when_the_branch_moves(branch, with_series, tmp_path, monkeypatch):
    def weights():
        (result,) = [each for each in load_results(out) if each.model == "lab/model"]
        return result.record["weights_sha256"]

    config, out, first = with_series("lab/model", text=_NO_TRAINING), tmp_path / "out", branch("first")
    run_experiment(config, out, progress=False)
    before = weights()
    assert read_json(out / "experiment.json")["commits"] == {"lab/model": first}
    assert pd.read_csv(out / "models.csv")["model"].tolist() == ["lab/model", "theirs untrained-hf"]

    second = branch("second")
    assert resolve_commit("lab/model") == second  # so the cache's branch has moved too
    for offline in (False, True):
        with monkeypatch.context() as patch:
            patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", offline)
            for score in out.glob("steps/*/*.npz"):
                score.unlink()
            assert len(run_experiment(config, out, progress=False).done) == 2 and weights() == before

    (out / "commits.json").unlink()
    assert len(run_experiment(config, out, progress=False).done) == 2 and weights() != before
    assert read_json(out / "commits.json")["commits"] == {"lab/model": second}


def test_workers_follow_the_first_to_record_a_tokenizers_commit(branch, config, tmp_path, monkeypatch):
    settings = load_experiment(small.extend(config, tmp_path / "c.toml", "corpus.tokenizer = 'lab/model'"))
    first, out, others = branch("first"), tmp_path / "out", []

    def overtake(_):
        monkeypatch.setattr(run, "check_inputs", lambda _: None)
        branch("second")
        others.append(run._checked_steps(settings, out, False).workspace)

    monkeypatch.setattr(run, "check_inputs", overtake)
    slow = run._checked_steps(settings, out, False).workspace
    assert slow.corpus_settings.tokenizer == f"lab/model@{branch('second')}" != f"lab/model@{first}"
    assert slow.corpus_folder == others[0].corpus_folder
