"""GPT-2 on real text and real human data, against values that other programs computed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold

import jaxalign
from conftest import FULL
from jaxalign.readout.wikitext import load_text
from jaxalign.scoring.design import prepare
from jaxalign.scoring.features import hidden_states
from jaxalign.scoring.methods import regression
from tests import oracles


@pytest.fixture(scope="module")
def gpt2():
    return jaxalign.load_model("openai-community/gpt2")


@pytest.fixture(scope="module")
def features_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.fixture
def pereira(shared, features_cache, monkeypatch):
    """One experiment's sentences and mean responses. The tests share their features through the cache."""
    monkeypatch.setenv("JAXALIGN_CACHE", str(features_cache))
    columns = {"text_column": "sentence", "context_column": "passage", "fold_column": "story"}
    return lambda count: jaxalign.load_benchmark(
        shared / "pereira2018" / f"network_mean_{count}.csv", response_columns=["response"], **columns
    )


def test_surprisal_of_natural_stories(gpt2, shared):
    file = shared / "reference" / "naturalstories_gpt2_surprisal.tsv"
    table = pd.read_csv(file, sep="\t", quoting=3, keep_default_na=False, na_values={"bits": [""]})
    assert len(table) == 10256
    table = table if FULL else table[table["item"].isin([6, 10])]  # the longest story and the shortest
    bits = jaxalign.surprisal(gpt2, table["word"], table["item"], bos=False, boundary_correction=False)
    np.testing.assert_allclose(bits, table["bits"], atol=0.01)


def test_wikitext_perplexity(gpt2, shared):
    text = load_text(str(shared / "wikitext" / "wiki.test.raw"), wikitext_rows=True)
    assert len(gpt2.tokenizer.encode(text)) == 287644
    assert jaxalign.perplexity(gpt2, text, 1024, 512, max_tokens=4096) == pytest.approx(25.082, abs=0.005)


@pytest.mark.parametrize("count", [243, 384])
@pytest.mark.parametrize("protocol", ["brainscore", "brainscore-shuffle"])
def test_brain_scores_own_values_for_every_layer(protocol, count, gpt2, pereira, shared, monkeypatch):
    monkeypatch.setattr(regression, "MOST_CONTROL_ROWS", 0)  # Brain-Score has no such control
    reference = pd.read_csv(shared / "reference" / "pereira_network_mean_gpt2.csv")
    expected = reference[reference["experiment"] == f"{count}sentences"].set_index("layer")[protocol]
    result = jaxalign.score(gpt2, pereira(count), protocol)
    np.testing.assert_allclose(result.r[1:13], expected[range(1, 13)], atol=1e-3)


@pytest.mark.parametrize("units", [768, 150])
def test_real_features_match_float64_scikit_learn(units, gpt2, pereira, shared):
    """Ridge runs in float32 alone here, as on a TPU. Layer 0 is rank-deficient, and layer 12 has huge outliers."""
    table = pd.read_csv(shared / "pereira2018" / "network_mean_384.csv")
    design = prepare(pereira(384), "brainscore")
    features = hidden_states(gpt2, design.benchmark, design.reading, list(range(13)), cache=True, progress=False)
    x, topics = features[[0, 6, 12], :, :units], np.unique(table["story"], return_inverse=True)[1] // 5
    random = np.random.default_rng(0)
    signal = x[1] @ random.normal(size=(units, 3))
    y = np.column_stack([table["response"], signal / signal.std(0) + random.normal(size=signal.shape)])
    folds = list(GroupKFold(5).split(y, groups=topics))[:1]
    ridge = jaxalign.ridge_scores(x, y, folds, groups=topics, float64=False)
    shuffled = list(KFold(5, shuffle=True, random_state=1).split(y))[:2]
    for layer in range(3):
        r, alpha, _ = oracles.ridge_fold(x[layer], y, *folds[0], topics, oracles.default_alphas(units))
        np.testing.assert_allclose(ridge.r[layer, 0], r, atol=1e-3)
        assert ridge.alpha[layer, 0] == pytest.approx(alpha)
    expected = [[oracles.ols_fold(layer, y, *fold) for fold in shuffled] for layer in x]
    for float64 in (True, False):
        np.testing.assert_allclose(jaxalign.ols_scores(x, y, shuffled, float64=float64).r, expected, atol=1e-3)


def test_gpt2_recovers_much_of_the_simulated_signal(gpt2):
    frame = (
        jaxalign.score(gpt2, "simulated", jaxalign.Protocol(gains=False, ceiling=False)).to_frame().set_index("name")
    )
    assert frame.loc["position and length", "r_high"] < 0.1 < 0.35 < frame.loc["nested", "r_low"]
    assert frame["r"].max() < np.sqrt(0.4)
