"""`score` under the default protocol."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.ndimage

import jaxalign
from jaxalign import Benchmark, InputError, Protocol
from jaxalign.datasets.own_features import Features
from jaxalign.datasets.simulated import simulate
from jaxalign.encoding.bootstrap import observed_sums, resampled_r
from jaxalign.encoding.nan_statistics import median_present
from jaxalign.scoring.baselines import position_and_length
from jaxalign.scoring.design import prepare
from jaxalign.scoring.methods import regression
from jaxalign.scoring.result import Result
from jaxalign.scoring.score import score_design
from jaxalign.scoring.statistics import bootstrap
from tests import oracles

SIMULATION = simulate()
SIMULATED = SIMULATION.benchmark
TEXTS, PASSAGES, TOPICS = SIMULATED.stimuli, SIMULATED.grouping("context"), SIMULATED.grouping("fold")
QUICK = Protocol(resamples=125, gains=False, ceiling=False)  # every r is the default's


@pytest.fixture(scope="module")
def model(gpt2_folder):
    return jaxalign.load_model(gpt2_folder)


@pytest.fixture(scope="module")
def result(model):
    return jaxalign.score(model, SIMULATED, cache=False)


def with_responses(responses):
    return dataclasses.replace(SIMULATED, responses=responses)


def scores(result):
    return result.to_frame().set_index("name")


def test_every_number_follows_from_a_plain_loop(model):
    """Two experiments, and a subject who did only one of them."""
    random = np.random.default_rng(0)
    features = jaxalign.extract(model, TEXTS, PASSAGES)
    signal = (features[2] / features[2].std(0)) @ random.normal(size=(24, 9))
    responses = signal + 6 * random.normal(size=signal.shape)
    experiments, subjects = TOPICS % 2, np.array(["018"] * 4 + ["2"] * 2 + ["10"] * 3)
    responses[experiments == 1, 6:] = np.nan
    benchmark = Benchmark.from_arrays(
        TEXTS, responses, context=PASSAGES, folds=TOPICS, experiments=experiments, subjects=subjects
    )
    result = jaxalign.score(model, benchmark, Protocol(layers=(1, 2), gains=False))

    place = np.arange(240) % 4
    baseline = np.column_stack([np.eye(8)[place], place, [len(text.split()) for text in TEXTS], list(map(len, TEXTS))])
    r = np.full((4, 2, 5, 9), np.nan)
    for experiment, target_set in enumerate(prepare(benchmark).target_sets):
        assert sorted(np.concatenate([target_set.rows[test] for _, test in target_set.folds])) == list(
            np.flatnonzero(experiments == experiment)
        )
        for fold, (train, test) in enumerate(target_set.folds):
            train, test = target_set.rows[train], target_set.rows[test]
            assert not set(TOPICS[train]) & set(TOPICS[test])
            fits = [
                oracles.ridge_fold(
                    x, responses[:, target_set.targets], train, test, TOPICS, oracles.default_alphas(x.shape[1])
                )
                for x in (features[1], features[2], baseline)
            ]
            fits.insert(2, min(fits[:2], key=lambda fit: fit[2]))
            r[:, experiment, fold][:, target_set.targets] = [fit[0] for fit in fits]
    by_target = np.nanmean(r.mean(axis=2), axis=1)
    by_subject = np.column_stack([np.median(by_target[:, subjects == each], axis=1) for each in ("2", "10", "018")])
    np.testing.assert_allclose(result.by_fold, r, atol=1e-4)
    np.testing.assert_allclose(result.by_subject, by_subject, atol=1e-4)
    frame = result.to_frame()
    np.testing.assert_allclose(frame["r"], np.median(by_subject, axis=1), atol=1e-4)
    assert list(frame["kind"]) == ["layer", "layer", "nested", "baseline"] and list(frame["layer"].dropna()) == [1, 2]
    assert list(frame["headline"]) == [False, False, True, False]
    assert ((frame["r_low"] < frame["r"]) & (frame["r"] < frame["r_high"])).all()


@pytest.mark.parametrize("smoothing", [0, 1.5])
def test_noise_scores_about_zero_even_if_smooth_within_passages(model, smoothing):
    noise = np.random.default_rng(1).normal(size=(60, 4, 240))
    noise = scipy.ndimage.gaussian_filter1d(noise, smoothing, axis=1) if smoothing else noise
    result = jaxalign.score(model, with_responses(noise.reshape(240, 240)), QUICK)
    assert scores(result)["r"].abs().max() < 0.03


def test_the_simulated_signal_is_recovered_from_its_causes():
    target_set = prepare(SIMULATED).target_sets[0]
    fit = jaxalign.ridge_scores(SIMULATION.causes, SIMULATED.responses, target_set.folds, target_set.groups)
    assert oracles.pearson(SIMULATION.signal, SIMULATED.responses).mean() == pytest.approx(np.sqrt(0.4), abs=0.01)
    assert fit.r.mean() == pytest.approx(np.sqrt(0.4), abs=0.03)


@pytest.mark.parametrize("place", [np.asarray, jax.device_put])
def test_resampled_r_is_that_of_the_repeated_rows(place):
    random = np.random.default_rng(2)
    responses, folds = SIMULATED.responses[:, :5].copy(), prepare(SIMULATED).target_sets[0].folds
    responses[::9, 0] = np.nan
    fit = jaxalign.ridge_scores(SIMULATION.causes, responses, folds, TOPICS, predictions=True, cells=TOPICS)
    counts = random.multinomial(20, np.full(20, 0.05))
    counts[TOPICS[folds[0][1]]] = 0
    observed = observed_sums(responses, folds, TOPICS, fit.sums.cells)
    actual = resampled_r(place(counts[fit.sums.cells][:, None].astype(np.float32)), observed, fit.sums.predicted, fit.r)
    for target in range(5):
        r, weights = [], []
        for (_, test), predicted in list(zip(folds, fit.predictions, strict=True))[1:]:
            present = ~np.isnan(responses[test, target])
            drawn = np.repeat(np.arange(len(test)), counts[TOPICS[test]] * present)
            r.append(oracles.pearson(predicted[0, drawn, target], responses[test[drawn], target]))
            weights.append(len(drawn) / present.sum())
        assert actual[0, 0, target] == pytest.approx(np.average(r, weights=weights), abs=1e-5)


def test_draws_are_the_same_in_compiled_tiles_and_for_subjects_of_any_size(monkeypatch):
    sizes, random = [1, 1, 2, 3, 70, 300, 1], np.random.default_rng(0)
    responses = SIMULATION.signal[:, :1] + random.normal(size=(len(TEXTS), sum(sizes)))
    subjects, protocol = np.repeat(range(len(sizes)), sizes), dataclasses.replace(QUICK, gains=False, resamples=250)

    def draws(targets):
        benchmark = Benchmark.from_arrays(TEXTS, responses[:, targets], folds=TOPICS, subjects=subjects[targets])
        return jaxalign.score(SIMULATION.causes, benchmark, dataclasses.replace(protocol, alphas=(10,))).subject_draws

    on_host = draws(subjects >= 0)
    np.testing.assert_allclose(draws(subjects > 1), on_host[..., 2:], atol=1e-5)
    monkeypatch.setattr(bootstrap, "_MOST_ON_HOST", 0)
    np.testing.assert_allclose(draws(subjects >= 0), on_host, atol=1e-5)


@pytest.mark.parametrize("subjects", [4, 5])
def test_large_subjects_take_turns_only_where_the_interval_hardly_moves(subjects, monkeypatch):
    random, targets = np.random.default_rng(1), 400 * subjects
    shared = (SIMULATION.signal[:, :1] + random.normal(size=(len(TEXTS), 1))) * random.uniform(size=targets)
    responses, labels = shared + random.normal(size=shared.shape), np.arange(targets) % subjects
    benchmark = Benchmark.from_arrays(TEXTS, responses, folds=TOPICS, subjects=labels)
    protocol = dataclasses.replace(QUICK, gains=False, resamples=500)
    with_all = jaxalign.score(SIMULATION.causes, benchmark, protocol)
    monkeypatch.setattr(bootstrap, "_FEWEST_TO_TAKE_TURNS", 400)
    in_turns = jaxalign.score(SIMULATION.causes, benchmark, protocol)
    assert np.array_equal(in_turns.draws, with_all.draws) == (subjects < 5)
    widths = (np.diff(each.score_estimate(each.headline).bounds()) for each in (in_turns, with_all))
    np.testing.assert_allclose(*widths, rtol=0.02)


@pytest.mark.parametrize("size", [1, 2, 300, 301])
def test_medians_are_those_of_numpy(size):
    values = np.random.default_rng(size).normal(size=(3, 4, size))
    np.testing.assert_allclose(median_present(values), np.median(values, axis=-1))
    values[0, 0, 1:9] = np.nan
    np.testing.assert_allclose(median_present(values), np.nanmedian(values, axis=-1))


def test_intervals_know_that_subjects_share_the_stimuli(model):
    """Copies of one subject are no more evidence than that subject, by either kind of interval."""
    one, protocol = SIMULATED.responses[:, :1], dataclasses.replace(QUICK, layers=(2,), resamples=1000)
    benchmarks = [
        Benchmark.from_arrays(TEXTS, np.tile(one, count), context=PASSAGES, folds=TOPICS, subjects=range(count))
        for count in (1, 4, 8)
    ]
    alone, few, many = (jaxalign.score(model, each, protocol).to_frame()[["r_low", "r_high"]] for each in benchmarks)
    np.testing.assert_allclose(few, alone, atol=1e-4)
    # Percentiles and a t interval differ by the draws' skew.
    np.testing.assert_allclose(np.diff(many), np.diff(alone), rtol=0.05)


@pytest.mark.parametrize("groups", [5, 20])
def test_intervals_on_noise_rarely_exclude_zero(model, groups):
    """One subject and one target is the hardest case. A plain bootstrap excludes 0 in 20 to 35 runs of 100."""
    excluded, widths, protocol = 0, [], Protocol(layers=(2,), resamples=250, gains=False)
    for noise in np.random.default_rng(0).normal(size=(100, 240)):
        benchmark = Benchmark.from_arrays(TEXTS, noise, context=PASSAGES, folds=TOPICS % groups)
        layer = jaxalign.score(model, benchmark, protocol, progress=False).to_frame().iloc[0]
        excluded += not layer["r_low"] < 0 < layer["r_high"]
        widths.append(layer["r_high"] - layer["r_low"])
    assert excluded <= 10 and np.median(widths) < 0.7


def test_another_showing_of_a_test_sentence_is_never_trained_on():
    random = np.random.default_rng(0)
    shown = np.concatenate([random.permutation(60) for _ in range(3)])
    texts, responses = [TEXTS[index] for index in shown], random.normal(size=180)
    (target_set,) = prepare(Benchmark.from_arrays(texts, responses)).target_sets
    assert all(len(train) > 30 and not set(shown[train]) & set(shown[test]) for train, test in target_set.folds)
    with pytest.raises(InputError, match="repeats its texts"):
        prepare(Benchmark.from_arrays(TEXTS[:30] * 5, responses[:150], folds=np.arange(150) // 30))


def test_without_groups_folds_are_blocks_with_a_gap():
    (target_set,) = prepare(Benchmark.from_arrays(TEXTS, SIMULATED.responses)).target_sets
    for fold, (train, test) in enumerate(target_set.folds):
        assert list(test) == list(range(48 * fold, 48 * fold + 48))
        assert np.abs(train[:, None] - test[None]).min() == 11


def test_a_subject_with_too_few_groups_gets_blocks_within_them(model):
    stories = np.arange(240) // 40
    responses = SIMULATED.responses[:, :4].copy()
    responses[stories != 2, 1] = responses[stories != 2, 2] = responses[5:, 3] = np.nan
    benchmark = Benchmark.from_arrays(TEXTS, responses, context=stories, subjects=list("abcd"))
    whole, blocks = prepare(benchmark).target_sets
    assert (list(whole.targets), whole.contiguous, list(blocks.targets), blocks.contiguous) == (
        [0],
        False,
        [1, 2],
        True,
    )
    assert set(stories[blocks.rows]) == {2} and len(blocks.folds) == 5
    result = jaxalign.score(model, benchmark, Protocol(layers=(2,), gains=False))
    assert list(np.isnan(result.by_subject[0])) == [False, False, False, True]
    assert result.record["unscored_subjects"] == 1 and result.to_frame()["r_low"].notna().all()


def test_text_without_responses_still_gives_context(model):
    kept = np.flatnonzero(np.arange(240) % 4 > 0)
    gapped = SIMULATED.responses[:, :3].copy()
    gapped[::4] = np.nan
    plain = dataclasses.replace(QUICK, resamples=0)
    subset, whole = (
        jaxalign.score(model, Benchmark.from_arrays(TEXTS, responses, context=PASSAGES, stimulus_of_row=rows), plain).r
        for responses, rows in ((gapped[kept], kept), (gapped, None))
    )
    np.testing.assert_allclose(subset, whole, atol=1e-6)


def test_a_baseline_fitted_as_one_more_layer_scores_as_it_does_alone(model):
    """With fewer rows than units and given penalties, it is padded to the layers' width."""
    benchmark = Benchmark.from_arrays(TEXTS[:20], SIMULATED.responses[:20, :3], context=PASSAGES[:20])
    result = jaxalign.score(model, benchmark, Protocol(alphas=(0.1, 10.0), gains=False, resamples=0))
    (target_set,), columns = prepare(benchmark).target_sets, position_and_length(benchmark)
    expected = [
        oracles.ridge_fold(columns, benchmark.responses, *fold, target_set.groups, (0.1, 10.0))[0]
        for fold in target_set.folds
    ]
    np.testing.assert_allclose(result.by_fold[-1, 0], expected, atol=1e-4)


def test_a_design_serves_a_second_model_without_fitting_its_baselines_again(result, monkeypatch):
    design, features = (
        prepare(SIMULATED),
        Features("noise", np.random.default_rng(0).normal(size=(4, 240, 24)), [0, 1, 2, 3]),
    )
    first = score_design(features, design)
    monkeypatch.delattr(regression, "beyond_baseline")
    monkeypatch.delattr(regression.baselines, "folds_cut_contexts")
    second = score_design(features, design)
    assert second.to_frame().equals(first.to_frame()) and second.gain_frame().equals(first.gain_frame())
    np.testing.assert_array_equal(second.draws[-1], result.draws[-1])


@pytest.mark.parametrize("setting", [{"seed": -1}, {"resamples": -5}, {"stride": 0}, {"alphas": (-1,)}, {"layers": ()}])
def test_a_setting_out_of_range_is_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Protocol(**setting)


def test_stray_spaces_change_no_score(model, result):
    untidy = dataclasses.replace(SIMULATED, stimuli=[text.replace(" the", "  the") + " " for text in TEXTS])
    np.testing.assert_array_equal(jaxalign.score(model, untidy, QUICK).r, result.r)


def test_a_result_is_stored_whole(model, result, tmp_path):
    result.save(tmp_path / "result.npz")
    loaded = Result.load(tmp_path / "result.npz")
    for table in ("to_frame", "subject_frame", "target_frame", "fold_frame"):
        assert getattr(loaded, table)().equals(getattr(result, table)())
    assert loaded.record["weights_sha256"] == model.fingerprint and loaded.record["simulated"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": np.arange(240) % 4}, "4 fold groups, and 5 folds"),
        ({"responses": np.ones(240)}, "constant"),
        ({"responses": np.append(np.arange(9.0), np.full(231, np.nan))}, "too few responses"),
        ({"responses": np.linspace(0.2, 0.9, 240), "reading_times": True}, "in seconds"),
        ({"context": [1, 2]}, "expected 240 context labels"),
        ({"stimulus_of_row": np.arange(1, 241)}, "indices from 0 to 239"),
    ],
)
def test_bad_benchmarks_are_refused_before_the_model_is_loaded(arguments, message):
    with pytest.raises(InputError, match=message):
        jaxalign.score(None, Benchmark.from_arrays(TEXTS, **{"responses": np.arange(240.0)} | arguments))
