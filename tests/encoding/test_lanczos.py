"""Readers with gaps of their own, which ridge fits by iteration."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold

import jaxalign
from jaxalign.encoding.solvers import batched, lanczos
from tests import oracles


@pytest.fixture
def only_iterating(monkeypatch):
    monkeypatch.setattr(batched, "solve", lambda *_: pytest.fail("this problem should be iterated"))


def readers(seed, noise, count=4):
    random = np.random.default_rng(seed)
    stories = np.arange(360) // 60
    x = random.normal(size=(360, 128)) @ (random.normal(size=(128, 128)) / np.arange(1, 129)[:, None] ** 0.7) + 50
    x[:, 0] = 3
    signal = x @ random.normal(size=(128, 1))
    y = 6 + signal / signal.std() + noise * random.normal(size=(360, count))
    y[(random.random(y.shape) < 0.05) | (stories[:, None] == np.arange(count))] = np.nan
    return x.astype(np.float32), y, stories, list(GroupKFold(3).split(x, groups=stories))


def test_iterating_matches_refitting_with_scikit_learn(only_iterating):
    x, y, stories, folds = readers(0, 2, count=3)
    fit = jaxalign.ridge_scores(x, y, folds, stories)
    r, alpha, error = oracles.ridge_fold(x, y, *folds[0], stories, oracles.default_alphas(128))
    np.testing.assert_allclose(fit.r[0, 0], r, atol=1e-4)
    assert (fit.alpha[0, 0], fit.inner_error[0, 0]) == pytest.approx((alpha, error), rel=1e-4)


@pytest.mark.parametrize(("seed", "noise"), [(1, 0.01), (3, 5), (4, 1000)])
def test_iterating_matches_decomposing(seed, noise, monkeypatch):
    x, y, stories, folds = readers(seed, noise)
    y[:, 3] = np.where(stories < 2, y[:, 3], np.nan)
    options = {"cells": np.arange(360) // 30}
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


def test_iterating_over_a_few_units_matches_scikit_learn(only_iterating):
    random = np.random.default_rng(0)
    stories = np.arange(600) // 100
    x = np.column_stack([random.normal(size=(600, 4)).cumsum(axis=1), np.arange(600), np.arange(600) == 0])
    y = np.where(random.random((600, 3)) < 0.1, np.nan, x[:, :1] + random.normal(size=(600, 3)))
    fold = np.arange(200, 600), np.arange(200)
    fit = jaxalign.ridge_scores(x, y, [fold], stories)
    r, alpha, error = oracles.ridge_fold(x, y, *fold, stories, oracles.default_alphas(6))
    np.testing.assert_allclose(fit.r[0, 0], r, atol=1e-5)
    assert (fit.alpha[0, 0], fit.inner_error[0, 0]) == pytest.approx((alpha, error), rel=1e-4)


def test_only_the_wanted_folds_are_fitted(only_iterating):
    x, y, stories, folds = readers(0, 2, count=3)
    cells = np.arange(360) // 30
    whole, one = (jaxalign.ridge_scores(x, y, folds, stories, cells=cells, only_folds=each) for each in (None, [2]))
    assert np.isnan(one.r[0, :2]).all()
    np.testing.assert_allclose(one.r[0, 2], whole.r[0, 2], atol=2e-4)
    np.testing.assert_allclose(one.sums.predicted[0, 2], whole.sums.predicted[0, 2], rtol=0.01, atol=0.05)
