"""Ceilings against a plain float64 version of the published method, and against simulations with a known signal."""

import dataclasses
import itertools

import h5netcdf
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import jaxalign
from jaxalign.encoding.ceiling import extrapolate
from jaxalign.encoding.responses import Stored
from jaxalign.scoring.design import prepare
from jaxalign.scoring.protocols import PROTOCOLS
from jaxalign.scoring.statistics.ceilings import extrapolation
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from jaxalign.scoring.statistics.ceilings.extrapolation import choose_pools, extrapolated
from perf import studies
from perf.ceiling import DESIGNS, measure_ceilings, simulate_study
from tests import oracles
from tests.datasets import assemblies


def subjects_benchmark(widths, rows=60, reliability=0.5, seed=0):
    random = np.random.default_rng(seed)
    texts = [assemblies.phrase(random, 2, 6) for _ in range(rows)]
    responses = assemblies.responses(random, texts, sum(widths), reliability)
    subjects = np.repeat(np.arange(len(widths)), widths)
    return jaxalign.Benchmark.from_arrays(texts, responses, context=np.arange(rows) * 6 // rows, subjects=subjects)


def plain_asymptote(sizes, samples):
    random = np.random.RandomState(0)
    fitted = []
    for _ in range(100):
        means = [random.choice(each, len(each)).mean() for each in samples]
        bounds = [0, -np.inf], [1, np.inf]
        fitted.append(curve_fit(lambda k, v0, tau: v0 * (1 - np.exp(-k / tau)), sizes, means, bounds=bounds)[0][0])
    return np.median(fitted)


@pytest.mark.parametrize(
    ("protocol", "widths", "per_target"),
    [
        ("hosseini2022", (2, 3, 2, 4), False),
        ("hosseini2022", (20, 30, 25, 20), False),
        ("grouped", (2, 3, 2), False),
        ("grouped", (20, 30, 25), False),
        ("brainscore", (2, 3, 2), True),
        ("grouped", (20, 30, 25), True),
    ],
)
def test_extrapolated_ceilings_match_the_plain_method(protocol, widths, per_target):
    benchmark = subjects_benchmark(widths)
    if per_target:
        # Noisier targets want another penalty than their subject's.
        benchmark.responses[:, ::2] += 2 * np.random.default_rng(1).normal(size=benchmark.responses[:, ::2].shape)
    design = prepare(benchmark, dataclasses.replace(PROTOCOLS[protocol], folds=5, ceiling=True, per_target=per_target))
    (target_set,) = design.target_sets
    found = (
        find_ceiling(design).by_target
        if design.protocol.original
        else extrapolated(design, design.fitting, False, False)[1][0]
    )
    subjects, y = benchmark.subjects.astype(int), benchmark.responses

    def r(pool, own, train, test):
        if protocol == "hosseini2022":
            return oracles.ols_fold(pool, own, train, test)
        groups = np.arange(len(pool)) if protocol == "brainscore" else target_set.groups
        alphas = design.protocol.alphas or oracles.default_alphas(pool.shape[1])
        return oracles.ridge_fold(pool, own, train, test, groups, alphas, per_target, design.protocol.standardize)[0]

    sizes, held_out = np.arange(2, len(widths) + 1), 1
    samples = []
    for size in sizes:
        pools = itertools.combinations(np.setdiff1d(subjects, held_out), size - 1)
        own = y[:, subjects == held_out]
        samples.append(
            np.array([r(y[:, np.isin(subjects, pool)], own, *fold) for pool in pools for fold in target_set.folds])
        )
    expected = [plain_asymptote(sizes, [each[:, target] for each in samples]) for target in range(2)]
    np.testing.assert_allclose(found[subjects == held_out][:2], expected, atol=0.01)


def test_curve_fits_match_scipy_from_noise_to_saturation():
    random = np.random.default_rng(0)
    sizes = np.arange(2, 10)
    heights, constants = np.array([-0.05, 0.1, 0.4, 0.9]), np.array([1, 1, 6, 2])
    samples = [heights * (1 - np.exp(-size / constants)) + 0.05 * random.normal(size=(20, 4)) for size in sizes]
    expected = [plain_asymptote(sizes, [each[:, target] for each in samples]) for target in range(4)]
    np.testing.assert_allclose(extrapolate(sizes, samples), expected, atol=0.01)


@pytest.mark.parametrize("subjects", [2, 3, 5, 6, 9, 30])
def test_every_subject_is_held_out_at_every_pool_size(subjects):
    pools = choose_pools(subjects)
    sizes = pools.sum(axis=1)
    assert sizes.min() == 1 and sizes.max() == subjects - 1
    assert all((~pools[sizes == size]).any(axis=0).all() for size in sizes)


def lower_bound(benchmark, **settings):
    return find_ceiling(prepare(benchmark, jaxalign.Protocol(ceiling=True, **settings))).lower_bound


def test_a_few_missing_responses_hardly_move_the_extrapolation():
    whole = subjects_benchmark((20, 30, 25), rows=120)
    gaps = np.random.default_rng(1).random(whole.responses.shape) < 0.03
    holed = dataclasses.replace(whole, responses=np.where(gaps, np.nan, whole.responses))
    values = [lower_bound(each) for each in (whole, holed)]
    assert values[0] == pytest.approx(0.5**0.5, abs=0.05) and values[1] == pytest.approx(values[0], abs=0.02)


def test_the_cache_is_used_only_for_the_same_data_folds_and_penalties(monkeypatch):
    benchmark = subjects_benchmark((2, 3, 2))
    first = lower_bound(benchmark)
    assert lower_bound(subjects_benchmark((2, 3, 2), seed=1)) != first
    assert first not in (lower_bound(benchmark, seed=1), lower_bound(benchmark, per_target=True))
    monkeypatch.delattr(extrapolation, "held_out_r")
    assert lower_bound(benchmark) == first


def test_the_extrapolation_has_to_be_asked_for_and_normalises_nothing(monkeypatch):
    benchmark = subjects_benchmark((2, 3, 2))
    protocol = jaxalign.Protocol(ceiling=True, gains=False, resamples=0)
    result = jaxalign.score(np.random.default_rng(0).normal(size=(60, 3)), benchmark, protocol)
    assert result.record["ceiling"]["lower_bound"] > 0.3 and "ceiling" not in result.target_frame()
    assert result.to_frame()[["ceiling", "normalised"]].isna().all(axis=None)
    monkeypatch.delattr(extrapolation, "cached")
    unasked = find_ceiling(prepare(benchmark))
    assert (unasked.value, unasked.lower_bound) == (None, None) and "same names" in unasked.method
    alone = find_ceiling(prepare(subjects_benchmark((4,)), protocol))
    assert (alone.value, alone.lower_bound) == (None, None) and "repeated presentations" in alone.method


@pytest.mark.parametrize(
    "design",
    [
        "Reliability 0.1",
        "Reliability 0.5",
        "Reliability 0.05, 1,320 rows",
        "30% missing",
        "Subjects from 0.02 to 0.6",
        "3 subjects, at 0.05, 0.2 and 0.5",
        "20 readers, each of one of 4 texts",
        "Signal 5 times larger in some folds",
        "Noise twice as large in some folds",
        "2 repeats, at 0.1",
        "2 repeats, signal 5 times larger in some folds",
        "2 repeats, noise twice as large in some folds",
    ],
)
def test_a_ceiling_is_the_score_of_the_true_signal(design):
    found, true = measure_ceilings(8, **DESIGNS[design])
    assert np.isfinite(found).sum() >= 6 and np.nanmean(found) == pytest.approx(true, rel=0.06)


@pytest.mark.parametrize(
    "design",
    [name for name in DESIGNS if not np.median(DESIGNS[name]["reliability"])]
    + ["3 subjects of 2 targets, at 0.1", "200 skewed targets, mostly weak"],
)
def test_an_uncertain_ceiling_is_withheld(design):
    assert np.isnan(measure_ceilings(10, **DESIGNS[design])[0]).all()


def test_each_subject_has_the_ceiling_of_their_own_noise():
    reliability = np.array([[0.1], [0.3], [0.7]])
    benchmark, _ = simulate_study(0, reliability, rows=4800, subjects=3, targets=4, gaps=0.2)
    found = find_ceiling(prepare(benchmark)).by_target.reshape(3, 4)
    np.testing.assert_allclose(found.mean(axis=1), np.sqrt(reliability[:, 0]), rtol=0.05)


def test_certain_targets_keep_their_ceilings_among_many_of_noise():
    benchmark, _ = simulate_study(0, np.repeat([0, 0.5], [40, 10]), subjects=1, targets=50, repeats=3)
    ceiling = find_ceiling(prepare(benchmark))
    assert ceiling.value is None and np.isnan(ceiling.by_target[:40]).all()
    np.testing.assert_allclose(ceiling.by_target[40:], 0.75**0.5, rtol=0.1)


def test_targets_are_matched_by_name_and_never_by_position(tmp_path):
    benchmark, _ = simulate_study(0, 0.5, subjects=3, targets=4)
    expected = find_ceiling(prepare(benchmark)).value
    table = pd.DataFrame({"text": benchmark.stimuli, "passage": benchmark.groupings["context"]})
    table.to_csv(tmp_path / "stimuli.csv", index=False)
    own, names = np.split(benchmark.responses, 3, axis=1), np.array(list("abcd"))

    def ceiling(name, **columns):
        loaded = jaxalign.load_benchmark(tmp_path / name, text_column="text", context_column="passage", **columns)
        return find_ceiling(prepare(loaded)).value

    def of_files(ending):
        return ceiling("stimuli.csv", responses=[str(tmp_path / f"{subject}{ending}") for subject in range(3)])

    for subject, responses in enumerate(own):
        order = np.roll(np.arange(4), subject)
        np.save(tmp_path / f"{subject}.npy", responses)
        np.savez(tmp_path / f"{subject}.npz", responses=responses[:, order], target=names[order])
        np.savez(tmp_path / f"{subject}.regions.npz", responses=responses, target=list("aabb"))
        with h5netcdf.File(tmp_path / f"{subject}.nc", "w") as file:
            file.dimensions = {"row": len(responses), "voxel": 4}
            file.create_variable("voxel", ("voxel",), data=np.arange(4))
            file.create_variable("responses", ("row", "voxel"), data=responses)
    long = [table.assign(reader=subject, **dict(zip(names, each.T, strict=True))) for subject, each in enumerate(own)]
    pd.concat(long).to_csv(tmp_path / "long.csv", index=False)
    assert ceiling("long.csv", subject_column="reader", response_columns=list("abcd")) == pytest.approx(
        expected, rel=1e-4
    )
    assert of_files(".npz") == pytest.approx(expected, rel=1e-4)
    assert [of_files(ending) for ending in (".npy", ".regions.npz", ".nc")] == [None] * 3


def test_voxels_of_stories_are_not_matched_by_position():
    random, times = np.random.default_rng(0), np.arange(200.0)
    responses = random.normal(size=(200, 4)) + random.normal(size=(3, 200, 4))
    runs = [
        jaxalign.Run("story", ["word"] * 200, times, each, times, str(subject))
        for subject, each in enumerate(responses)
    ]
    assert find_ceiling(prepare(jaxalign.story_benchmark(runs))).value is None


def test_subjects_who_share_no_rows_have_no_ceiling():
    ceiling = find_ceiling(prepare(simulate_study(0, 0.5, subjects=3, texts=3)[0]))
    assert ceiling.value is None and "same rows" in ceiling.method


@pytest.mark.parametrize(("readers_per_story", "reliability"), [(40, 0.05), (6, 0.3)])
def test_the_readers_ceiling_recovers_their_correlation_with_the_signal(readers_per_story, reliability):
    random = np.random.default_rng(0)
    stories, story_of_reader = np.arange(5000) // 1000, np.arange(5 * readers_per_story) % 5
    noise = random.normal(size=(5000, len(story_of_reader))) * (1 - reliability) ** 0.5
    logs = 6 + 0.2 * (random.normal(size=(5000, 1)) * reliability**0.5 + noise + random.normal(size=noise.shape[1]))
    times = np.where(stories[:, None] == story_of_reader, np.exp(logs), np.nan)
    benchmark = jaxalign.Benchmark.from_arrays(
        np.arange(5000).astype(str).tolist(),
        times,
        context=stories,
        subjects=np.arange(times.shape[1]),
        reading_times=True,
    )
    assert find_ceiling(prepare(benchmark)).value == pytest.approx(reliability**0.5, abs=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("repeats", [1, 2])
def test_dead_targets_experiments_test_groups_and_stored_responses(repeats):
    whole, _ = simulate_study(0, 0.5, rows=480, repeats=repeats)
    responses = whole.responses.copy()
    responses[:, 0], responses[:, 13], responses[240:, 24:36] = 0.1, np.nan, np.nan
    groupings = {**whole.groupings, "experiment": (np.arange(480) // 240).astype(str)}
    damaged = dataclasses.replace(whole, responses=responses, groupings=groupings)
    stored = dataclasses.replace(damaged, responses=Stored.of(responses))
    held_out = prepare(whole, jaxalign.Protocol(test_groups=tuple("012345")))
    first, second, third = map(find_ceiling, (prepare(damaged), prepare(stored), held_out))
    assert first.value == pytest.approx(second.value) and np.isnan(first.by_target[13])
    assert [first.value, third.value] == pytest.approx([(1 + 1 / repeats) ** -0.5] * 2, rel=0.04)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("repeats", [1, 2])
def test_responses_without_noise_have_a_ceiling_of_one(repeats):
    assert find_ceiling(prepare(simulate_study(0, 1, repeats=repeats)[0])).value == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("kind", ["a level for each run", "drift"])
def test_noise_between_folds_does_not_lower_the_ceiling_from_repeats(kind):
    random, runs = np.random.default_rng(0), np.arange(300) // 60
    signal, noise = random.normal(size=(300, 30)), random.normal(size=(3, 300, 30))
    if kind == "drift":
        noise = 2 * np.stack([studies.smooth(random, (300, 30), 0.95) for _ in range(3)])
    else:
        noise += 1.5 * random.normal(size=(3, 5, 30))[:, runs]
    design = prepare(jaxalign.Benchmark.from_arrays(studies.texts(random, 300), signal + noise, folds=runs))
    true = [oracles.pearson(signal[rows], design.responses[rows]) for rows in design.target_sets[0].tested_rows]
    assert find_ceiling(design).value == pytest.approx(np.median(np.mean(true, axis=0)), rel=0.05)
