"""Readers with gaps of their own, and what surprisal adds to the properties of words."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold

import jaxalign
from jaxalign.encoding.solvers import lanczos
from jaxalign.scoring.baselines import with_spill_over
from jaxalign.scoring.design import plan_scoring
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from tests import oracles
from tests.datasets import assemblies


def readers(seed, noise, count=4):
    random = np.random.default_rng(seed)
    stories = np.arange(360) // 60
    x = random.normal(size=(360, 128)) @ (random.normal(size=(128, 128)) / np.arange(1, 129)[:, None] ** 0.7) + 50
    x[:, 0] = 3
    signal = x @ random.normal(size=(128, 1))
    y = 6 + signal / signal.std() + noise * random.normal(size=(360, count))
    y[(random.random(y.shape) < 0.05) | (stories[:, None] == np.arange(count))] = np.nan
    return x.astype(np.float32), y, stories, list(GroupKFold(3).split(x, groups=stories))


def test_iterating_matches_refitting_with_scikit_learn():
    x, y, stories, folds = readers(0, 2, count=3)
    assert lanczos.suits(y, x.shape[1], stories)
    fit = jaxalign.ridge_scores(x, y, folds, stories)
    r, alpha, error = oracles.ridge_fold(x, y, *folds[0], stories, oracles.default_alphas(128))
    np.testing.assert_allclose(fit.r[0, 0], r, atol=1e-4)
    assert (fit.alpha[0, 0], fit.inner_error[0, 0]) == pytest.approx((alpha, error), rel=1e-4)


@pytest.mark.parametrize(("seed", "noise"), [(1, 0.01), (3, 5), (4, 1000)])
def test_iterating_matches_decomposing(seed, noise, monkeypatch):
    x, y, stories, folds = readers(seed, noise)
    y[:, 3] = np.where(stories < 2, y[:, 3], np.nan)
    weights = np.linspace(0.2, 1.5, 128)[None]
    options = {"cells": np.arange(360) // 30, "unit_weights": weights}
    iterated = jaxalign.ridge_scores(x, y, folds, stories, **options)
    monkeypatch.setattr(lanczos, "suits", lambda *_: False)
    exact = jaxalign.ridge_scores(x, y, folds, stories, **options)
    np.testing.assert_allclose(iterated.alpha, exact.alpha, rtol=1e-5)
    np.testing.assert_allclose(iterated.r, exact.r, atol=2e-4)
    # The responses' own scale is free in the sums, so they are compared as the share of each cell.
    shares = [
        np.abs(fit.sums.predicted) / (np.abs(fit.sums.predicted).sum(2, keepdims=True) + 1e-30)
        for fit in (iterated, exact)
    ]
    np.testing.assert_allclose(*(each[..., 1:, :] for each in shares), atol=2e-3)


def test_iterating_over_a_few_units_matches_scikit_learn():
    random = np.random.default_rng(0)
    stories = np.arange(600) // 100
    x = np.column_stack([random.normal(size=(600, 4)).cumsum(axis=1), np.arange(600), np.arange(600) == 0])
    y = np.where(random.random((600, 3)) < 0.1, np.nan, x[:, :1] + random.normal(size=(600, 3)))
    assert lanczos.suits(y, x.shape[1], stories)
    fold = np.arange(200, 600), np.arange(200)
    fit = jaxalign.ridge_scores(x, y, [fold], stories)
    r, alpha, error = oracles.ridge_fold(x, y, *fold, stories, oracles.default_alphas(6))
    np.testing.assert_allclose(fit.r[0, 0], r, atol=1e-5)
    assert (fit.alpha[0, 0], fit.inner_error[0, 0]) == pytest.approx((alpha, error), rel=1e-4)


def test_spill_over_never_crosses_into_another_story():
    benchmark = jaxalign.Benchmark.from_arrays(list("abcde"), np.arange(5), context=[0, 0, 0, 1, 1])
    lagged = with_spill_over(np.array([[1.0], [2], [3], [4], [10]]), benchmark)
    np.testing.assert_array_equal(lagged, [[1, 4, 4], [2, 1, 4], [3, 2, 1], [4, 4, 4], [10, 4, 4]])


# With no effect, a partial r on 1,800 responses has a standard error of at least 0.024.
@pytest.mark.parametrize(("effect", "least", "most"), [(0, -0.05, 0.05), (1, 0.1, 1)])
def test_surprisal_gains_only_if_it_slows_the_next_word(effect, least, most, gpt2_folder):
    random = np.random.default_rng(0)
    model, stories = jaxalign.load_model(gpt2_folder), np.arange(600) // 120
    words = random.choice(assemblies.WORDS, 600).tolist()
    lengths, bits = np.char.str_len(words), jaxalign.surprisal(model, words, stories)
    causes = lengths / lengths.std() + effect * 2 * np.roll(bits - bits.mean(), 1) / bits.std()
    times = 400 * np.exp(0.1 * (causes[:, None] + random.normal(size=(600, 3))))
    benchmark = jaxalign.Benchmark.from_arrays(words, times, context=stories, subjects=list("abc"), reading_times=True)
    gains = (
        jaxalign.score(model, benchmark, jaxalign.Protocol(layers=(1,), resamples=0)).gain_frame().set_index("added")
    )
    assert gains.loc["surprisal", "baseline"] == "length, frequency and position"
    assert least < gains.loc["surprisal", "gain"] < most


def test_maze_readers_of_one_story_get_contiguous_folds(shared):
    folder = shared / "naturalstories"
    columns = {"text_column": "word", "context_column": "item", "order_column": "zone", "subject_column": "subject"}
    joined = {"stimuli": folder / "all_stories.tok", "key_columns": ["item", "zone"], "response_columns": ["rt"]}
    plan = plan_scoring(jaxalign.load_benchmark(folder / "maze_by_reader.tsv", reading_times=True, **columns, **joined))
    assert sum(len(part.targets) for part in plan.parts) == 63
    for part in plan.parts:
        assert (
            part.contiguous
            and len(np.unique(plan.benchmark.grouping("context")[plan.benchmark.stimulus_of_row[part.rows]])) == 1
        )
        assert all(
            (np.diff(test) == 1).all() and np.abs(train[:, None] - test).min() > 10 for train, test in part.folds
        )


@pytest.mark.parametrize(("readers", "drift"), [(2, 0), (3, 0), (20, 1)])
def test_the_true_signal_reaches_the_readers_ceiling(readers, drift):
    """With few readers, and with readers whose speed changes from story to story. The times are simulated."""
    random, stories = np.random.default_rng(0), np.arange(20_000) // 4000
    signal = np.sqrt(0.2) * random.normal(size=(len(stories), 1))
    noise = (
        np.sqrt(0.8) * random.normal(size=(len(stories), readers)) + drift * random.normal(size=(5, readers))[stories]
    )
    words, times = [f"w{place}" for place in range(len(stories))], np.exp(6 + 0.1 * (signal + noise))
    benchmark = jaxalign.Benchmark.from_arrays(
        words, times, context=stories, subjects=range(readers), reading_times=True
    )
    assert find_ceiling(plan_scoring(benchmark)).value == pytest.approx(np.sqrt(0.2), abs=0.02)
