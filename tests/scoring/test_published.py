"""The published protocols against plain PyTorch and float64 scikit-learn loops that follow the originals."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import median_abs_deviation
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold

import jaxalign
from jaxalign.scoring.design import prepare
from jaxalign.scoring.features import hidden_states
from jaxalign.scoring.methods import regression
from jaxalign.scoring.protocols import PROTOCOLS
from jaxalign.scoring.published import adapt, declared_layer
from tests import oracles, tiny
from tests.datasets import assemblies

# On models this small a second thread only waits, and on a busy machine it waits for long.
torch.set_num_threads(1)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """A named benchmark from a file of simulated responses, and that file's contents."""
    monkeypatch.setenv("JAXALIGN_DATA", str(tmp_path / "data"))

    def load(name):
        layout = assemblies.LAYOUTS[name]()
        assemblies.install(name, layout, tmp_path / "data", monkeypatch)
        return jaxalign.load_benchmark(name), layout

    return load


@pytest.fixture
def no_control(monkeypatch):
    """Spares compiling the content-free control, which has a test of its own."""
    monkeypatch.setattr(regression, "MOST_CONTROL_ROWS", 0)


def variant(name, /, **changes):
    return dataclasses.replace(PROTOCOLS[name], **changes)


def hosseini_features(folder, texts, groups, by_word=False):
    """[layer, row, unit]: one pass for each row, over the latest tokens, with the class token put back."""
    model, tokenizer = tiny.reference(folder)
    opening = [tokenizer.cls_token_id] if model.config.model_type == "roberta" else []
    so_far, states = {}, []
    for text, group in zip(texts, groups, strict=True):
        piece = " " * (by_word and group in so_far) + text.strip()
        so_far[group] = so_far.get(group, []) + tokenizer(piece, add_special_tokens=False)["input_ids"]
        states.append(tiny.run(model, opening + so_far[group][len(opening) - tiny.CONTEXT :])[0][:, -1])
    return np.stack(states, axis=1)


def mean_ols(x, y, folds):
    return np.mean([oracles.ols_fold(x, y, train, test) for train, test in folds], axis=0)


@pytest.mark.parametrize("family", ["gpt2", "roberta"])
@pytest.mark.parametrize(
    ("name", "text", "group"),
    [("pereira2018", "stimulus", "story"), ("blank2014", "stimulus", "story"), ("futrell2018", "word", "story_id")],
)
def test_hosseini_reads_one_window_for_each_row(family, name, text, group, load, request):
    folder = request.getfixturevalue(f"{family}_folder")
    benchmark, layout = load(name)
    design = prepare(benchmark, "hosseini2022")
    ours = hidden_states(
        jaxalign.load_model(folder), design.benchmark, design.reading, [0, 1, 2, 3], cache=False, progress=False
    )
    expected = hosseini_features(folder, layout.rows[text][:70], layout.rows[group][:70], by_word=text == "word")
    assert tiny.relative_error(ours[:, :70], expected) < 1e-4


def test_hosseini_on_pereira(gpt2_folder, load):
    benchmark, layout = load("pereira2018")
    result = jaxalign.score(gpt2_folder, benchmark, variant("hosseini2022", layers=(1, 3), resamples=0))
    features = hosseini_features(gpt2_folder, layout.rows["stimulus"], layout.rows["story"])
    for index, layer in enumerate((1, 3)):
        r = pd.DataFrame(np.nan, range(len(layout.targets)), ["243sentences", "384sentences"])
        for experiment in r:
            rows = np.flatnonzero(layout.rows["experiment"] == experiment)
            complete = ~np.isnan(layout.data[rows]).any(axis=0)
            folds = KFold(5, shuffle=True, random_state=1).split(rows)
            r.loc[complete, experiment] = mean_ols(features[layer, rows], layout.data[rows][:, complete], folds)
        subjects = r.mean(axis=1).groupby(layout.targets["subject"]).median() / 0.318567
        assert result.normalised[index] == pytest.approx(subjects.median(), abs=1e-3)
        assert result.normalised_spread[index] == pytest.approx(
            median_abs_deviation(subjects, scale="normal"), abs=1e-3
        )
    assert result.labels[result.headline].layer == 3 and result.record["test_rows_trained_on"] == 0


def test_hosseini_on_blank_divides_each_region_by_its_own_ceiling(gpt2_folder, load, no_control):
    benchmark, layout = load("blank2014")
    result = jaxalign.score(gpt2_folder, benchmark, variant("hosseini2022", layers=(2,), resamples=0))
    features = hosseini_features(gpt2_folder, layout.rows["stimulus"], layout.rows["story"])[2, layout.order]
    y, stories = layout.data[layout.order], layout.rows["story"].to_numpy(str)[layout.order]
    r = mean_ols(features, y, StratifiedKFold(5, shuffle=True, random_state=1).split(y, stories))
    np.testing.assert_allclose(result.by_target[0], r, atol=1e-3)
    assert np.ptp(result.ceiling_by_target) > 0.01
    expected = pd.Series(r / result.ceiling_by_target).groupby(layout.targets["subject_id"]).median().median()
    assert result.normalised[0] == pytest.approx(expected, abs=1e-3)


def test_hosseini_on_futrell_trains_on_its_test_rows_and_says_so(gpt2_folder, load, no_control):
    benchmark, layout = load("futrell2018")
    result = jaxalign.score(gpt2_folder, benchmark, variant("hosseini2022", resamples=0))
    features = hosseini_features(gpt2_folder, layout.rows["word"], layout.rows["story_id"], by_word=True)[-1]
    scores, overlap = [], []
    for times in layout.data.T[:3]:
        read = ~np.isnan(times)
        words, sentences = layout.rows["word"].to_numpy(str)[read], layout.rows["sentence_id"][read]
        drawn = StratifiedKFold(5, shuffle=True, random_state=1).split(words, sentences)
        folds = [[np.isin(words, words[side]) for side in fold] for fold in drawn]
        overlap += [each for train, test in folds for each in train[test]]
        scores.append(mean_ols(features[read], times[read, None], folds)[0] / 0.76)
    assert [label.layer for label in result.labels if label.kind == "layer"] == [3]
    assert result.normalised[0] == pytest.approx(np.median(scores), abs=1e-3)
    assert result.normalised_spread[0] == pytest.approx(np.std(scores), abs=1e-3)
    assert result.to_frame()["test_rows_trained_on"][0] == pytest.approx(np.mean(overlap))
    assert f"{np.mean(overlap):.0%} of test rows were also trained on" in str(result)


@pytest.mark.parametrize("name", assemblies.LAYOUTS)
def test_no_default_trains_on_test_rows(name, load):
    for target_set in prepare(load(name)[0]).target_sets:
        assert not any(np.isin(test, train).any() for train, test in target_set.folds)


@pytest.mark.parametrize(
    ("protocol", "ceilings"), [("brainscore", (0.1337, 0.1352125)), ("brainscore-shuffle", (0.35378928, 0.36343748))]
)
def test_brainscore_on_pereira(protocol, ceilings, gpt2_folder, load):
    benchmark, layout = load("pereira2018")
    result = jaxalign.score(gpt2_folder, benchmark, variant(protocol, layers=(-1,)))
    model, tokenizer = tiny.reference(gpt2_folder)
    model.transformer.ln_f = torch.nn.Identity()
    raw = []
    for _, table in layout.rows.groupby("experiment"):
        texts = table.groupby("passage_label")["stimulus"].transform(lambda own: (" " + own).cumsum().str[1:])
        tokens = (tokenizer(re.sub(r"\s+([.,!?;:])", r"\1", text))["input_ids"][-tiny.CONTEXT :] for text in texts)
        x = np.array([tiny.run(model, ids)[0][-1, -1] for ids in tokens], float)
        y = pd.DataFrame(layout.data[table.index]).dropna(axis=1).to_numpy()
        if protocol == "brainscore":
            folds = GroupKFold(10, shuffle=True, random_state=1234).split(x, groups=table["story"])
            ridge = RidgeCV(np.logspace(-3, 3, 7))
            r = [oracles.pearson(ridge.fit(x[a], y[a]).predict(x[b]), y[b]) for a, b in folds]
        else:
            r = [oracles.ols_fold(x, y, a, b) for a, b in ShuffleSplit(10, train_size=0.9, random_state=1).split(x)]
        raw.append(np.median(r, axis=1).mean())
    np.testing.assert_allclose(result.by_experiment[0], raw, atol=1e-3)
    assert result.normalised[0] == pytest.approx(np.clip(np.divide(raw, ceilings), 0, 1).mean(), abs=1e-3)


def test_brainscore_on_futrell_correlates_surprisal(gpt2_folder, load):
    benchmark, layout = load("futrell2018")
    result = jaxalign.score(gpt2_folder, benchmark, "brainscore")
    model, tokenizer = tiny.reference(gpt2_folder)
    ids, bits = tokenizer(layout.rows["word"][0])["input_ids"], [np.nan]
    for word in layout.rows["word"][1:]:
        own = tokenizer(" " + word)["input_ids"]
        ids = (ids + own)[-tiny.CONTEXT :]
        logs = torch.log_softmax(torch.tensor(tiny.run(model, ids)[1]), -1).numpy()
        bits.append(-logs[np.arange(-len(own) - 1, -1), own].sum() / np.log(2))
    inside = layout.rows["word_within_sentence_id"] > 1
    r = abs(np.corrcoef(np.array(bits)[inside], np.nanmean(layout.data, axis=1)[inside])[0, 1])
    assert result.r[result.headline] == pytest.approx(r, abs=1e-5)
    assert result.normalised[result.headline] == pytest.approx(r / 0.85804302, abs=1e-5)


@pytest.mark.parametrize(("protocol", "layers"), [("hosseini2022", (1, 3)), ("brainscore-shuffle", (-1,))])
def test_the_control_scores_high_on_noise_that_is_smooth_within_passages(protocol, layers, gpt2_folder, load):
    benchmark, _ = load("pereira2018")
    random = np.random.default_rng(0)
    passages = benchmark.grouping("context")[benchmark.stimulus_of_row]
    noise = random.normal(size=(passages.max() + 1, 20))[passages] + 0.5 * random.normal(size=(len(passages), 20))
    smooth = dataclasses.replace(benchmark, responses=noise + 0 * benchmark.responses)
    result = jaxalign.score(gpt2_folder, smooth, variant(protocol, layers=layers, resamples=0))
    r = result.to_frame().set_index("name")["r"]
    assert r["content-free control"] > 0.6 and r["layer 3"] < 0.25


def test_changes_to_a_protocol_stay_and_void_its_published_ceiling(load):
    benchmark, _ = load("pereira2018")
    renamed = prepare(benchmark, variant("hosseini2022", name="mine", context=None)).protocol
    assert renamed.context is None and renamed.published_ceilings == (0.318567,)
    refolded = prepare(benchmark, variant("hosseini2022", folds=4)).protocol
    assert refolded.context == "fold" and refolded.published_ceilings == ()


@pytest.mark.parametrize(
    ("protocol", "name", "model", "layer"),
    [
        ("hosseini2022", "blank2014", ("mine", 12, True), 10),
        ("hosseini2022", "pereira2018", ("mine", 12, False), 2),
        ("hosseini2022", "blank2014", ("mine", 6, True), 5),
        ("brainscore", "blank2014", ("openai-community/gpt2-xl@main", 48, True), 44),
        ("brainscore", "blank2014", ("mine", 48, True), 48),
    ],
)
def test_declared_layers(protocol, name, model, layer):
    described = type("Model", (), dict(zip(("name", "depth", "causal"), model, strict=True)))
    assert declared_layer(protocol, name, described.name, described.depth, described.causal) == layer


def test_a_pinned_setting_is_not_adapted():
    benchmark = jaxalign.Benchmark.from_arrays(["a b"], [1], name="pereira2018")
    assert adapt(PROTOCOLS["hosseini2022"], benchmark).context == "fold"
    assert adapt(variant("hosseini2022", pinned=("context",)), benchmark).context == "context"
