"""Language-selective units, with made-up localiser stimuli and simulated responses."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jaxalign
from jaxalign.datasets.localiser import load_localiser
from jaxalign.models.flax_model import FlaxModel
from jaxalign.scoring.protocols import PROTOCOLS, Reading
from jaxalign.scoring.units import choose_units
from tests import tiny

COUNT = 24  # the tiny model's width, so that its compiled fits serve


@pytest.fixture
def stimuli(tmp_path):
    random, words = np.random.default_rng(0), tiny.TEXT.lower().replace(".", "").replace(",", "").split()
    sentences = [words[start : start + 12] for start in range(0, 40, 4)]
    non_words = [["".join(random.permutation(list(word))) for word in each] for each in sentences[:8]]
    table = pd.DataFrame({"Text": map(" ".join, sentences + non_words), "Condition": ["S"] * 10 + ["non-words"] * 8})
    table.to_csv(tmp_path / "stimuli.csv", index=False)
    return tmp_path / "stimuli.csv"


@pytest.mark.parametrize("protocol", ["grouped", "brainscore"])
def test_the_units_are_those_of_pytorch_and_scipy(protocol, gpt2_folder, stimuli):
    (model, tokenizer), published = tiny.reference(gpt2_folder), protocol == "brainscore"
    if published:
        model.transformer.ln_f.register_forward_hook(lambda _, given, __: given[0])
    start = [] if published else [tokenizer.bos_token_id]
    cut = [start + tokenizer(text).input_ids[len(start) - 12 :] for text in pd.read_csv(stimuli)["Text"]]
    states = np.array([tiny.run(model, ids)[0][:, -1] for ids in cut], float)
    t = scipy.stats.ttest_ind(states[:10], states[10:], equal_var=False).statistic
    if published:
        t[0] = -np.inf

    reading = dataclasses.replace(PROTOCOLS[protocol], units=COUNT, localiser=stimuli).only(Reading)
    units = choose_units(jaxalign.load_model(gpt2_folder), reading, cache=False, progress=False)
    np.testing.assert_array_equal(units[:, :2] @ [24, 1], np.argsort(-t, axis=None)[:COUNT])
    np.testing.assert_allclose(units[:, 2], np.sort(t, axis=None)[::-1][:COUNT], atol=1e-3)


def test_they_score_as_the_same_columns_given_as_features(gpt2_folder, stimuli):
    benchmark, protocol = jaxalign.load_benchmark("simulated"), jaxalign.Protocol(resamples=125, ceiling=False)
    result = jaxalign.score(gpt2_folder, benchmark, dataclasses.replace(protocol, units=COUNT, localiser=stimuli))
    states = jaxalign.extract(gpt2_folder, benchmark.stimuli, benchmark.groupings["context"])
    columns = np.column_stack([states[each.layer, :, each.unit] for each in result.unit_frame().itertuples()])
    expected = jaxalign.score(columns, benchmark, protocol)
    np.testing.assert_allclose([*result.r, *result.gain], [*expected.r[1:], *expected.gain], atol=1e-5)
    np.testing.assert_allclose(result.draws, expected.draws[1:], atol=1e-4)
    assert result.labels[result.headline] == ("units", "24 units", None)
    assert "one space of 24 units" in result.plot().axes[0].get_xlabel().lower()


def test_a_folder_tells_them_apart_by_their_stimuli_and_not_its_path(command, gpt2_folder, stimuli, tmp_path):
    def score(localiser, model=gpt2_folder):
        flags = f"--units={COUNT}", f"--localiser={localiser}", "--noceiling", f"--out={tmp_path / 'out'}"
        return command("score", f"--model={model}", "--benchmark=simulated", *flags).stdout

    assert "one space, not a layer" in score(stimuli)
    score(shutil.copy(stimuli, tmp_path / "copy.csv"), f"{gpt2_folder},untrained-hf:{gpt2_folder}")
    compared = command("compare", f"--results={tmp_path / 'out'}", f"--reference={gpt2_folder}", "--of=gain")
    assert "partial r of the units" in compared.stdout
    pd.read_csv(stimuli)[1:].to_csv(stimuli, index=False)
    score(stimuli)
    units, scores = (pd.read_csv(tmp_path / "out" / name) for name in ("units.csv", "scores.csv"))
    assert units.groupby(["model", "protocol"]).size().tolist() == [COUNT] * 3 and units["protocol"].nunique() == 2
    assert set(scores["kind"]) == {"units", "baseline"} and scores["layer"].isna().all()


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        ("--units=97", None, "has 96 units in 4 layer(s)"),
        ("--units=5 --headline_layer=1", None, "no headline layer"),
        ("", None, "give --units"),
        ("--units=5", "text,condition\na b,S\nc d,X\n", "line 3: column 'condition' must be S"),
        ("--units=5", "text,condition\na b,S\n", "1 sentences and 0 strings"),
    ],
)
def test_bad_input_is_refused_before_the_model_runs(
    flags, content, message, command, gpt2_folder, stimuli, tmp_path, monkeypatch
):
    monkeypatch.delattr(FlaxModel, "_layers")
    if content:
        stimuli.write_text(content)
    usual = f"--model={gpt2_folder}", "--benchmark=simulated", f"--localiser={stimuli}", f"--out={tmp_path / 'out'}"
    failed = command("score", *usual, *flags.split())
    assert failed.returncode == 2 and message in failed.stderr


def test_what_cannot_use_units_refuses_them(gpt2_folder, stimuli):
    protocol = jaxalign.Protocol(units=5, localiser=stimuli, layers=(1, 2))
    with pytest.raises(jaxalign.InputError, match="only features"):
        jaxalign.score(np.ones((240, 8)), "simulated", protocol)
    with pytest.raises(jaxalign.InputError, match="whole layers"):
        jaxalign.fit_encoder(gpt2_folder, "simulated", protocol)
    with pytest.raises(jaxalign.InputError, match="whole layers"):
        jaxalign.banded([gpt2_folder], "simulated", protocol)


def test_the_published_stimuli_pass_their_checksums(shared, monkeypatch):
    monkeypatch.setenv("JAXALIGN_DATA", str(shared))
    published = load_localiser(None)
    assert published == load_localiser(str(shared / "localiser"))
    assert len(published.sentences) == len(published.non_words) == 240
    assert "just the barest suggestion of a heel is found on teenage pumps" in published.sentences
