"""Targets with gaps of their own, which ridge fits by iteration or by downdating."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold

import jaxalign
from jaxalign.encoding import scores
from jaxalign.encoding.solvers import batched, gappy, lanczos
from tests import oracles

ROWS = np.arange(360)
STORIES = ROWS // 60
SENTENCES = np.repeat(np.arange(40), np.tile([3, 7, 12, 14], 10))
FOLDS = list(GroupKFold(3).split(ROWS, groups=STORIES))
either_grouping = pytest.mark.parametrize("groups", [STORIES, SENTENCES], ids=["stories", "sentences"])


@pytest.fixture
def never_batched(monkeypatch):
    monkeypatch.setattr(batched, "solve", lambda *_: pytest.fail("this problem has a quicker solver"))


def readers(seed, noise, count=4):
    """The first lacks a few rows, the second a third of them, and the others a story too."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(360, 128)) @ (random.normal(size=(128, 128)) / np.arange(1, 129)[:, None] ** 0.7) + 50
    x[:, 0] = 3
    signal = x @ random.normal(size=(128, 1))
    y = 6 + signal / signal.std() + noise * random.normal(size=(360, count))
    y[random.random(y.shape) < np.where(np.arange(count) == 1, 0.35, 0.03)] = np.nan
    y[:, 2:][STORIES[:, None] == np.arange(2, count) % 6] = np.nan
    return x.astype(np.float32), y


def decomposed(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(scores, "choose_solver", lambda *_, **__: batched.solve)
        return jaxalign.ridge_scores(*arguments, **options)


@pytest.mark.parametrize("groups", [STORIES, SENTENCES // 2], ids=["stories", "sentences"])
@pytest.mark.parametrize("on_host", [True, False], ids=["as on a CPU", "as on an accelerator"])
def test_scores_match_refitting_with_scikit_learn(groups, on_host, never_batched, monkeypatch):
    monkeypatch.setattr(gappy.Placement, "here", lambda: gappy.Placement(on_host))
    x, y = readers(0, 2, count=3)
    fit = jaxalign.ridge_scores(x, y, FOLDS[:1], groups)
    r, alpha, error = oracles.ridge_fold(x, y, *FOLDS[0], groups, oracles.default_alphas(128))
    np.testing.assert_allclose(fit.r[0, 0], r, atol=1e-4)
    assert (fit.alpha[0, 0], fit.inner_error[0, 0]) == pytest.approx((alpha, error), rel=1e-4)


@either_grouping
@pytest.mark.parametrize(("seed", "noise"), [(1, 0.01), (3, 5), (4, 1000)])
def test_scores_match_a_decomposition_for_each_target(groups, seed, noise, monkeypatch):
    x, y = readers(seed, noise)
    y[:, 3] = np.where(STORIES < 2, y[:, 3], np.nan)
    fit = jaxalign.ridge_scores(x, y, FOLDS, groups, cells=ROWS // 30)
    exact = decomposed(monkeypatch, x, y, FOLDS, groups, cells=ROWS // 30)
    np.testing.assert_allclose(fit.alpha, exact.alpha, rtol=1e-5)
    np.testing.assert_allclose(fit.inner_error, exact.inner_error, rtol=3e-4)
    np.testing.assert_allclose(fit.r, exact.r, atol=1e-4)
    # Sums of p cancel over the cells, so each kind of sum is compared with its largest.
    sizes = np.abs(exact.sums.predicted).max(axis=2, keepdims=True) + 1e-30
    np.testing.assert_allclose(fit.sums.predicted / sizes, exact.sums.predicted / sizes, atol=5e-3)


@pytest.mark.parametrize("without_responses", [0, 1])
def test_a_strong_signal_in_wide_features_gets_the_best_penalty(without_responses, monkeypatch):
    """With the gaps filled in, the smaller penalties look far worse here than they are."""
    random, groups = np.random.default_rng(1), np.arange(240) // 6
    x = random.normal(size=(240, 200)).astype(np.float32)
    y = 0.15 * x @ random.normal(size=(200, 5)) + random.normal(size=(240, 5))
    y[random.random(y.shape) < 0.2] = np.nan
    y[:, :without_responses] = np.nan
    folds = [(np.flatnonzero(groups % 4 != fold), np.flatnonzero(groups % 4 == fold)) for fold in range(4)]
    fit, exact = jaxalign.ridge_scores(x, y, folds, groups), decomposed(monkeypatch, x, y, folds, groups)
    np.testing.assert_allclose(fit.alpha, exact.alpha, rtol=1e-5)
    np.testing.assert_allclose(fit.r, exact.r, atol=1e-4)


@pytest.mark.parametrize("size", [100, 25])
def test_a_few_units_match_scikit_learn(size, never_batched):
    random = np.random.default_rng(0)
    groups = np.arange(600) // size
    x = np.column_stack([random.normal(size=(600, 4)).cumsum(axis=1), np.arange(600), np.arange(600) == 0])
    y = np.where(random.random((600, 3)) < 0.1, np.nan, x[:, :1] + random.normal(size=(600, 3)))
    fold = np.arange(200, 600), np.arange(200)
    fit = jaxalign.ridge_scores(x, y, [fold], groups)
    r, alpha, error = oracles.ridge_fold(x, y, *fold, groups, oracles.default_alphas(6))
    np.testing.assert_allclose(fit.r[0, 0], r, atol=1e-5)
    assert (fit.alpha[0, 0], fit.inner_error[0, 0]) == pytest.approx((alpha, error), rel=1e-4)


@either_grouping
def test_only_the_wanted_folds_are_fitted(groups, never_batched):
    x, y = readers(0, 2, count=3)
    whole, one = (jaxalign.ridge_scores(x, y, FOLDS, groups, cells=ROWS // 30, only_folds=each) for each in (None, [2]))
    assert np.isnan(one.r[0, :2]).all()
    np.testing.assert_allclose(one.r[0, 2], whole.r[0, 2], atol=1e-4)
    np.testing.assert_allclose(one.sums.predicted[0, 2], whole.sums.predicted[0, 2], rtol=0.01, atol=0.05)


@either_grouping
def test_what_cannot_be_trained_scores_nan(groups, never_batched):
    x, y = readers(0, 2)
    y[STORIES < 2] = np.nan
    y[groups != groups[-1], 3] = np.nan
    untrainable, usual = (ROWS[STORIES < 2], ROWS[STORIES >= 2]), (ROWS[STORIES != 2], ROWS[STORIES == 2])
    fit = jaxalign.ridge_scores(x, y, [untrainable, usual], groups)
    assert np.isnan(fit.r[0, 0]).all() and np.isnan(fit.inner_error[0, 0])
    assert np.isnan(fit.r[0, 1]).tolist() == [False, False, True, True]


def test_a_batch_of_noisy_readers_is_iterated_again_for_the_penalty_of_the_rest(monkeypatch):
    x, y = readers(5, 0.05, count=8)
    y[:, 2:4] += 100 * np.random.default_rng(0).normal(size=(360, 2))
    whole = jaxalign.ridge_scores(x, y, FOLDS, STORIES)
    monkeypatch.setattr(lanczos, "_MANY_SYSTEMS", 6)
    in_batches = jaxalign.ridge_scores(x, y, FOLDS, STORIES)
    np.testing.assert_array_equal(in_batches.alpha, whole.alpha)
    np.testing.assert_allclose(in_batches.r, whole.r, atol=1e-4)
