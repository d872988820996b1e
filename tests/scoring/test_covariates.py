"""A lab's own covariates as the baseline, and the rows that it leaves out. All responses are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxalign
from jaxalign.scoring.design import prepare
from jaxalign.scoring.identity import panel_key
from jaxalign.scoring.record import describe_data

COLUMNS = {"text_column": "word", "context_column": "sentence", "order_column": "place", "subject_column": "subject"}
WORDS, SUBJECTS = 240, 3


@pytest.fixture(scope="module")
def study():
    """Features, and trials in which the `voltage` and the response both follow the first feature."""
    random = np.random.default_rng(0)
    features, words = random.normal(size=(WORDS, 12)), np.tile(np.arange(WORDS), SUBJECTS)
    voltage = features[words, 0] + random.normal(size=len(words))
    trials = {"subject": np.arange(SUBJECTS).repeat(WORDS), "sentence": words // 4, "place": words % 4}
    trials |= {"word": [f"w{word}" for word in words], "voltage": voltage, "frequency": features[words, 2]}
    trials |= {"y": 2 * voltage + features[words, 1] + random.normal(size=len(words))}
    return features, pd.DataFrame(trials | {"bad": random.random(len(words)) < 0.1})


def load(trials, **options):
    return jaxalign.load_benchmark(trials, **COLUMNS | {"response_columns": "y"} | options)


def less(values, baseline):
    return values - LinearRegression().fit(baseline, values).predict(baseline)


def test_each_subject_has_their_own_covariates_in_the_baseline_and_the_partial_r(study):
    features, trials = study
    benchmark = load(trials, covariates="voltage,frequency", exclude="bad")
    protocol = jaxalign.Protocol(resamples=125, alphas=(100.0,), ceiling=False)
    result = jaxalign.score(np.tile(features, (SUBJECTS, 1)), benchmark, protocol, progress=False)
    (target_set,) = prepare(benchmark).target_sets
    for subject, own in trials.groupby("subject"):
        baseline, y, kept = own[["frequency", "voltage"]].to_numpy(), own["y"].to_numpy(), ~own["bad"].to_numpy()
        alone, partial, left = [], [], np.full(WORDS, np.nan)
        left[kept] = less(y[kept], baseline[kept])
        for fold in target_set.folds:
            train, test = (target_set.rows[side][kept[target_set.rows[side]]] for side in fold)
            ridge = make_pipeline(StandardScaler(), Ridge(100)).fit(features[train], left[train])
            predicted = less(ridge.predict(features[test]), baseline[test])
            partial.append(np.corrcoef(predicted, less(y[test], baseline[test]))[0, 1])
            predicted = LinearRegression().fit(baseline[train], y[train]).predict(baseline[test])
            alone.append(np.corrcoef(predicted, y[test])[0, 1])
        assert result.gain_by_subject[0, subject] == pytest.approx(np.mean(partial), abs=1e-4)
        assert result.by_subject[-1, subject] == pytest.approx(np.mean(alone), abs=1e-4)
    assert np.median(result.draws[-1]) == pytest.approx(result.r[-1], abs=0.02)
    assert np.median(result.gain_draws[0]) == pytest.approx(result.gain[0], abs=0.02)
    gain = result.gain_frame().iloc[0]
    assert gain["baseline"] == "frequency + voltage" and gain["gain_low"] < gain["gain"] < gain["gain_high"]


def test_features_that_reach_the_response_only_through_a_covariate_gain_nothing(study):
    features, trials = study
    trials = trials.assign(y=trials["y"] - np.tile(features[:, 1], SUBJECTS), z=trials["y"])
    protocol = jaxalign.Protocol(resamples=0)
    results = [
        jaxalign.score(
            np.tile(features, (SUBJECTS, 1)),
            load(trials, response_columns="y,z", covariates=names),
            protocol,
            progress=False,
        )
        for names in ("default,frequency", "default,voltage")
    ]
    without, beyond = (result.gain_by_target[0].reshape(SUBJECTS, 2).mean(axis=0) for result in results)
    assert without[0] > 0.5 and abs(beyond[0]) < 0.1 and beyond[1] > 0.5


def test_covariates_exclusions_and_spillover_are_part_of_the_identity(study):
    def key(**options):
        return panel_key(describe_data(prepare(load(study[1], **options))))

    options = [{"covariates": names} for names in ("voltage", "frequency", "default,voltage", "voltage,frequency")]
    assert len({key(), key(exclude="bad"), key(spillover=1), *(key(**each) for each in options)}) == 7
    assert key() == key(covariates="Default") == key(spillover=0)
    assert key(covariates="voltage,frequency") == key(covariates="FREQUENCY,voltage")


def test_excluded_words_still_give_context(study):
    trials = study[1].assign(bad=study[1]["place"] == 0, y=study[1]["y"].mask(study[1]["place"] == 0, -999))
    benchmark = load(trials, exclude="bad")
    assert len(benchmark.stimuli) == WORDS and np.isnan(benchmark.responses).all(axis=1).tolist() == [1, 0, 0, 0] * 60


@pytest.mark.parametrize(
    ("cells", "missing", "expected"),
    [
        (["TRUE", "false", "NA", "True"], "", {"c": [1, 0, np.nan, 1]}),
        (["1.0", "0.0", "0.0", "1.0"], "0", {"c": [1, 0, 0, 1]}),
        (["0", "2,5", "-999", "3"], "-999,0", {"c": [0, 2.5, np.nan, 3]}),
        (["Verb", "none", "", "noun"], "", {"c=noun": [0, 0, np.nan, 1], "c=verb": [1, 0, np.nan, 0]}),
        (["N", "F", "F", "N"], "", {"c=n": [1, 0, 0, 1]}),
        (["T", "F", "N", "F"], "", {"c=n": [0, 0, 1, 0], "c=t": [1, 0, 0, 0]}),
        (["F", "M", "m.", "?"], "?", {"c=m": [0, 1, 1, np.nan]}),
    ],
)
def test_kinds_of_covariates(study, cells, missing, expected):
    benchmark = load(study[1].assign(c=cells * 180), covariates="c", missing=missing)
    values = np.transpose(list(expected.values()))
    assert benchmark.covariates.columns == tuple(expected) and not benchmark.covariates.vary_by_trial
    np.testing.assert_array_equal(benchmark.covariates.values[0, :4], values)
    np.testing.assert_array_equal(np.isnan(benchmark.responses[:4, 0]), np.isnan(values[:, 0]))


@pytest.mark.parametrize("junk", ["artefact", -999, -np.inf])
def test_the_covariates_of_a_rejected_trial_may_hold_anything(study, junk):
    trials, options = study[1], {"covariates": "voltage", "exclude": "bad"}
    spoilt = trials.assign(voltage=trials["voltage"].astype(object).mask(trials["bad"], junk))
    assert load(spoilt, **options).fingerprint == load(trials, **options).fingerprint


def test_repeats_average_the_covariates_of_the_trials_that_are_kept(study):
    benchmark = load(study[1], subject_column=None, repeat_column="subject", covariates="voltage", exclude="bad")
    means = study[1][~study[1]["bad"]].groupby(["sentence", "place"])[["voltage", "y"]].mean()
    kept = ~np.isnan(benchmark.responses[:, 0])
    np.testing.assert_allclose(np.column_stack([benchmark.covariates.values[0], benchmark.responses])[kept], means)


def test_covariates_of_a_table_of_stimuli_and_of_responses_in_files(study, tmp_path):
    one = study[1][:WORDS].assign(id=range(WORDS))
    joined = load(one[["id", "subject", "y"]][::-1], stimuli=one, key_columns="id", covariates="freq*", exclude="bad")
    np.save(tmp_path / "a.npy", one[["y", "voltage"]])
    options = {"subject_column": None, "response_columns": (), "responses": tmp_path / "a.npy"}
    for benchmark in (joined, load(one, covariates="frequency", exclude="bad", **options)):
        np.testing.assert_array_equal(benchmark.covariates.values[0, :, 0], one["frequency"].mask(one["bad"]))
        np.testing.assert_allclose(benchmark.responses[:, 0], one["y"].mask(one["bad"]), rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"covariates": "voltag"}, "did you mean 'voltage'"),
        ({}, {"covariates": "Y"}, "'y' is a response"),
        ({}, {"covariates": "word"}, "at most 100 categories"),
        ({}, {"exclude": "place"}, "row 2: column 'place' must be true or false"),
        ({}, {"spillover": -1}, "spillover must be"),
        ({"bad": True}, {"exclude": "bad"}, "leaves no line"),
        ({"c": ["1", "2", "3", "3o"] * 180}, {"covariates": "c"}, "row 3: column 'c' must hold numbers"),
        ({"c": [1, 2, 3, -999] * 180}, {"covariates": "c"}, "give --missing=-999"),
    ],
)
def test_refusals(study, changes, options, message):
    with pytest.raises(jaxalign.InputError, match=message):
        load(study[1].assign(**changes), **options)


def test_what_cannot_use_covariates_says_so(study):
    features, trials = study
    benchmark = load(trials, covariates="voltage")
    with pytest.raises(jaxalign.InputError, match="simulated has no column 'voltage'"):
        jaxalign.load_benchmark("simulated", covariates="default,voltage")
    with pytest.raises(jaxalign.InputError, match="need a regression"):
        prepare(benchmark, "rsa")
    with pytest.raises(jaxalign.InputError, match="cannot vary by trial"):
        jaxalign.banded([features], benchmark)
    with pytest.raises(jaxalign.InputError, match="takes no --covariates"):
        jaxalign.fit_encoder(features, benchmark)
