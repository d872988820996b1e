"""What a model adds to the baseline: the held-out partial r."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import jaxalign
from jaxalign.encoding import inputs
from jaxalign.scoring.design import prepare
from perf import studies
from tests import oracles

QUICK = jaxalign.Protocol(resamples=250)


def gain(study, protocol=QUICK):
    return jaxalign.score(*study, protocol, progress=False).gain_frame().iloc[0]


def less_baseline(values, baseline):
    return values - LinearRegression().fit(baseline, values).predict(baseline)


@pytest.fixture(scope="module")
def gapped():
    """Two layers, and two targets of which one has gaps."""
    random = np.random.default_rng(0)
    features, benchmark = studies.beyond_length(random, 1, layout="groups of 4", units=12)
    responses = benchmark.responses + random.normal(size=(240, 2))
    responses[::7, 1] = np.nan
    layers = np.stack([random.normal(size=features.shape), features])
    return layers, benchmark.stimuli, responses, np.arange(240) // 4


def test_the_partial_r_follows_from_scikit_learn(gapped):
    layers, texts, responses, groups = gapped
    benchmark = jaxalign.Benchmark.from_arrays(texts, responses[:, :1], context=groups)
    lengths = np.array([(len(text.split()), len(text)) for text in texts], float)
    hinges = [np.maximum(lengths - np.quantile(lengths, share, axis=0), 0) for share in (1 / 3, 2 / 3)]
    baseline, y = np.column_stack([np.eye(4)[np.arange(240) % 4], lengths, *hinges]), responses[:, :1]
    expected = []
    for train, test in prepare(benchmark).target_sets[0].folds:
        x, left = layers[1].copy(), less_baseline(y, baseline)
        x[test], left[test] = less_baseline(x[test], baseline[test]), less_baseline(y[test], baseline[test])
        expected.append(oracles.ridge_fold(x, left, train, test, groups, oracles.default_alphas(12))[0])
    found = gain((layers, benchmark))
    assert found["measure"] == "partial r" and found["gain"] == pytest.approx(np.mean(expected), abs=1e-4)


def test_responses_left_on_disk_give_the_same_gain(gapped, monkeypatch):
    layers, texts, responses, groups = gapped
    in_memory = gain((layers, jaxalign.Benchmark.from_arrays(texts, responses, context=groups)))
    monkeypatch.setattr(inputs, "MOST_BYTES_IN_MEMORY", 0)
    streamed = gain((layers, jaxalign.Benchmark.from_arrays(texts, responses, context=groups)))
    columns = ["gain", "gain_low", "gain_high"]
    np.testing.assert_allclose(streamed[columns].astype(float), in_memory[columns].astype(float), atol=1e-4)


def test_more_of_the_baseline_in_the_responses_changes_nothing():
    weak, strong = (gain(studies.beyond_length(np.random.default_rng(1), 0.35, length)) for length in (0, 30))
    assert strong["r_baseline"] > 0.99 and strong["gain"] == pytest.approx(weak["gain"], abs=1e-4)


def test_a_real_addition_is_found_and_a_curved_effect_of_length_is_not():
    random = np.random.default_rng(2)
    real = [gain(studies.beyond_length(random, 0.35)) for _ in range(20)]
    curved = [gain(studies.beyond_length(random, 0, curved=True)) for _ in range(20)]
    assert sum(each["gain_low"] > 0 for each in real) >= 15 and sum(each["gain_low"] > 0 for each in curved) <= 1
    # The cause has a partial r of 0.33, and a fit on 192 rows recovers most of it.
    assert 0.25 < np.mean([each["gain"] for each in real]) < 0.35


def test_drift_gives_a_useless_model_no_gain():
    random = np.random.default_rng(3)
    found = [gain(studies.drifting(random, 100, 360)) for _ in range(4)]
    assert abs(np.mean([each["gain"] for each in found])) < 0.01 and all(each["gain_low"] < 0 for each in found)


def test_features_that_are_the_baseline_have_no_partial_r():
    _, benchmark = studies.beyond_length(np.random.default_rng(4), 0)
    lengths = np.array([len(text) for text in benchmark.stimuli])[:, None] * np.linspace(0.1, 3, 50, dtype=np.float32)
    assert np.isnan(gain((lengths, benchmark))["gain"])
