"""Which solver a problem gets, and what the solvers must agree on."""

import functools

import jax
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import GroupKFold, KFold

import jaxalign
from jaxalign.encoding import scores
from jaxalign.encoding.method import Method
from jaxalign.encoding.responses import Stored
from jaxalign.encoding.solvers import batched, downdated, lanczos, maps, one_kernel, penalty, pools, streamed
from jaxalign.encoding.solvers.problem import Problem
from tests import oracles
from tests.encoding.test_scores import problem

SHARED, PER_TARGET = Method("shared", True, False), Method("per_target", True, False)
READERS = np.where(np.eye(600, 4), np.nan, 0)


@pytest.mark.parametrize(
    ("responses", "method", "alphas", "solver"),
    [
        (np.zeros((700, 500)), SHARED, None, batched),
        (np.zeros((700, 500)), PER_TARGET, None, streamed),
        (np.zeros((100, 500)), PER_TARGET, None, batched),
        (Stored.of(np.zeros((20, 2))), SHARED, None, streamed),
        (np.zeros((20, 2)), Method("shared", True, False, equal_groups=True), None, streamed),
        (READERS, SHARED, None, lanczos),
        # Iteration knows only the default method, and would silently ignore these.
        (READERS, SHARED, np.ones(1), batched),
        (READERS, PER_TARGET, None, batched),
        (READERS, Method("shared", False, False), None, batched),
        (READERS, Method("shared", True, False, predictions=True), None, batched),
    ],
)
def test_the_solver_suits_the_problem(responses, method, alphas, solver):
    groups = np.arange(len(responses)) % 5
    assert scores.choose_solver(Problem(responses, [], groups, alphas, method), units=200) is solver.solve


def test_gaps_in_many_groups_are_downdated_unless_a_row_is_trained_on_twice():
    for train, solver in ((np.arange(500), downdated), (np.arange(500) // 2, batched)):
        given = Problem(READERS, [(train, np.arange(500, 600))], np.arange(600) // 10, None, SHARED)
        assert scores.choose_solver(given, units=200) is solver.solve


def test_unscaled_penalties_follow_the_variance_of_each_folds_training_rows():
    x, y, groups = problem(60, 90, 5)
    folds = [(np.arange(20), np.arange(20, 60)), (np.arange(20, 60), np.arange(20))]
    found = Problem(y, folds, groups, None, Method("shared", False, False)).penalties(x)
    expected = [[oracles.default_alphas(layer[train].var(axis=0).sum()) for train, _ in folds] for layer in x]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_failed_penalty_is_never_chosen():
    choice, error = penalty.least(np.array([np.nan, 3, 2, 2], np.float32))
    assert (choice, error) == (2, 2)


@pytest.mark.parametrize("solver", [batched, streamed])
def test_cell_sums_are_those_of_the_predictions_where_a_target_has_gaps(solver, monkeypatch):
    monkeypatch.setattr(scores, "choose_solver", lambda *_, **__: solver.solve)
    x, y, groups = problem(60, 8, 3, layers=1)
    y[::7, 1] = np.nan
    cells = np.arange(60) // 15
    fit = jaxalign.ols_scores(x, y, GroupKFold(2), groups, cells=cells, predictions=True)
    test = fit.folds[1][1]
    p, observed = (np.nan_to_num(each - np.nanmean(each, axis=0)) for each in (fit.predictions[1][0], y[test]))
    for cell, found in zip(fit.sums.cells[1], fit.sums.predicted[0, 1], strict=True):
        expected = [terms[cells[test] == cell].sum(axis=0) for terms in (p, p * p, p * observed)]
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_a_target_with_one_training_group_gets_nan_throughout():
    x, y, _ = problem(40, 5, 2, layers=1)
    groups, folds = np.arange(40) // 10, [(np.arange(30), np.arange(30, 40))]
    y[10:30, 1] = np.nan
    fit = jaxalign.ridge_scores(x, y, folds, groups, per_target=True, predictions=True)
    for values in (fit.r[0, 0], fit.alpha[0, 0], fit.inner_error[0, 0], *fit.predictions[0][0]):
        assert np.isnan(values).tolist() == [False, True]


@pytest.mark.parametrize("solver", [batched, streamed])
def test_predictions_of_float64_responses_keep_their_offsets(solver, monkeypatch):
    monkeypatch.setattr(scores, "choose_solver", lambda *_, **__: solver.solve)
    x, y, groups = problem(60, 20, 5, layers=1)
    y = y + np.arange(5.0) * 100
    fit = jaxalign.ols_scores(x, y, GroupKFold(3), groups, predictions=True)
    train, test = fit.folds[1]
    expected = LinearRegression().fit(x[0, train].astype(float), y[train]).predict(x[0, test].astype(float))
    np.testing.assert_allclose(fit.predictions[1][0], expected, atol=1e-3)


@pytest.mark.parametrize(("shape", "per_target"), [((40, 60, 100), False), ((150, 8, 2), True), ((90, 6, 40), False)])
def test_the_compiled_steps_give_what_they_give_on_the_host(shape, per_target, monkeypatch):
    x, y, groups = problem(*shape)
    y[::7] = np.nan
    options = {"per_target": per_target, "cells": groups, "predictions": True}
    with monkeypatch.context() as patched:
        patched.delattr(jax, "device_put")
        on_host = jaxalign.ridge_scores(x, y, GroupKFold(3), groups, **options)
    monkeypatch.setattr(batched, "_MOST_HOST_FITS", 0)
    monkeypatch.setattr(maps, "suits", lambda *_: False)
    compiled = jaxalign.ridge_scores(x, y, GroupKFold(3), groups, **options)
    for found, expected in zip(*([fit.r, fit.alpha, fit.inner_error] for fit in (compiled, on_host)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(compiled.sums.predicted, on_host.sums.predicted, atol=1e-3)
    np.testing.assert_allclose(compiled.predictions[1], on_host.predictions[1], atol=1e-3)


@pytest.mark.parametrize(("targets", "least_alpha"), [(3, 1e-3), (130, 1e-3), (3, 1e-12)])
def test_one_kernel_for_all_folds_is_ridgecv_on_each(targets, least_alpha):
    x, y, _ = problem(53, 80, targets, layers=3)
    x[0, 50], x[0, 20], x[2] = x[0, 1], x[0, 21], 0.7  # equal rows in two folds and in one, and a constant layer
    y[11:, 0] = 0.3  # constant where the first fold trains
    alphas, folds = np.geomspace(least_alpha, 1e5, 9), [(train[1:], test) for train, test in KFold(5).split(y)]
    method = Method("shared", False, True, predictions=True)
    assert one_kernel.suits(Problem.checked(53, y, folds, None, alphas, method), x) == (least_alpha > 1e-12)
    fit = jaxalign.ridge_scores(x, y, folds, alphas=alphas, standardize=False, predictions=True)
    assert np.isnan(fit.r[2]).all() and np.isnan(fit.r[:, 0, 0]).all()
    for layer in range(2):
        for fold, (train, test) in enumerate(folds):
            peer = RidgeCV(alphas).fit(x[layer, train].astype(float), y[train].astype(float))
            predicted = peer.predict(x[layer, test].astype(float))
            assert fit.inner_error[layer, fold] == pytest.approx(-peer.best_score_, rel=1e-4)
            np.testing.assert_allclose(fit.predictions[fold][layer], predicted, atol=1e-3)
            r = oracles.pearson(predicted[:, 1:], y[test, 1:])
            np.testing.assert_allclose(fit.r[layer, fold, 1:], r, atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_maps_give_what_separate_fits_give_and_change_no_input(seed, monkeypatch):
    random = np.random.default_rng(seed)
    x, y, groups = problem(45, random.choice([4, 25, 70]), 300, seed=seed)
    y = y.astype(random.choice([np.float32, np.float64]))
    y[:, 7], y[:, 9] = np.nan, 2
    y[random.random(45) < 0.1] = np.nan
    x.flags.writeable = y.flags.writeable = False
    scorer = jaxalign.ols_scores
    if seed % 4:
        scorer = functools.partial(jaxalign.ridge_scores, standardize=seed % 2 == 1, only_folds=[0, 2])
    with monkeypatch.context() as patched:
        patched.delattr(batched, "tiled_cohorts")
        mapped = scorer(x, y, GroupKFold(3), groups, predictions=True)
    monkeypatch.setattr(maps, "suits", lambda *_: False)
    apart = scorer(x, y, GroupKFold(3), groups, predictions=True)
    np.testing.assert_allclose(mapped.r[:, ::2], apart.r[:, ::2], atol=1e-4)
    np.testing.assert_allclose(mapped.predictions[2], apart.predictions[2], rtol=1e-4, atol=1e-3)
    assert np.isnan(mapped.r[:, 0]).sum() == 2 * len(x)
    if seed % 4:
        np.testing.assert_allclose(mapped.inner_error[:, ::2], apart.inner_error[:, ::2], rtol=1e-4)


@pytest.mark.parametrize("route", ["tiles", "maps", "pools"])
def test_test_rows_that_differ_in_no_trained_unit_have_no_r(route):
    random, groups = np.random.default_rng(0), np.arange(52) // 13
    x, y = random.normal(size=(2, 52, 77)).astype(np.float32), random.normal(size=(52, 2000))
    x[0, :13], x[1, :13, 1:], x[1, 13:, 0] = x[0, 0], x[1, 0, 1:], 0
    folds = list(KFold(4).split(y))
    if route == "pools":
        (fit,) = pools.solve(Problem.checked(52, y, folds, groups, None, SHARED), x, [np.arange(2000) % 2], False)
    else:
        fit = jaxalign.ridge_scores(x, y, folds, groups, per_target=route == "tiles")
    assert np.isnan(fit.r[:, 0]).all() and not np.isnan(fit.r[:, 1:]).any()


def test_one_kernel_keeps_r_under_a_vast_penalty():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(48, 70)), random.normal(size=(48, 5))
    large, vast = (jaxalign.ridge_scores(x, y, KFold(4), alphas=[alpha], standardize=False) for alpha in (1e8, 1e25))
    np.testing.assert_allclose(vast.r, large.r, atol=1e-4)
