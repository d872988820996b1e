import jax
import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import jaxalign
from jaxalign import InputError, encoding
from tests import oracles


def problem(rows, units, targets, groups=7, seed=0, layers=2):
    """Correlated units on unequal scales, targets of unequal noise, and groups of unequal size."""
    random = np.random.default_rng(seed)
    mixing = random.normal(size=(units, units)) * np.geomspace(1, 0.02, units)[:, None]
    x = (random.normal(size=(layers, rows, units)) @ mixing + 3) * random.uniform(0.2, 5, units)
    signal = x[0] @ random.normal(size=(units, targets))
    y = signal / signal.std(0) + random.normal(size=(rows, targets)) * np.geomspace(0.3, 3, targets) + 10
    shares = np.arange(1, groups + 1) ** 1.5
    labels = np.append(np.arange(groups), random.choice(groups, rows - groups, p=shares / shares.sum()))
    return x.astype(np.float32), y.astype(np.float32), labels


SHAPES = {
    "dual": (60, 90, 5),
    "dual, many targets": (40, 60, 1100),
    "primal, large groups": (150, 8, 4),
    "primal, large groups, many targets": (150, 8, 400),
    "primal, small groups": (90, 50, 200),
}


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_matches_refitting_in_float64(shape, per_target):
    x, y, groups = problem(*SHAPES[shape])
    fit = jaxalign.ridge_scores(x, y, GroupKFold(3), groups=groups, per_target=per_target)
    alphas = oracles.default_alphas(x.shape[2])
    for layer, fold in [(0, 0), (1, 2)]:
        ties = fit.alpha[layer, fold]
        r, alpha, error = oracles.ridge_fold(x[layer], y, *fit.folds[fold], groups, alphas, per_target, ties=ties)
        np.testing.assert_allclose(fit.alpha[layer, fold], alpha, rtol=1e-5)
        np.testing.assert_allclose(fit.inner_error[layer, fold], error, rtol=1e-4)
        np.testing.assert_allclose(fit.r[layer, fold], r, atol=1e-4)


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("units", [10, 80])
def test_unscaled_ridge_without_groups_is_ridgecv(units, per_target):
    x, y, _ = problem(50, units, 130)
    alphas = np.logspace(-3, 5, 9)
    cv = ShuffleSplit(2, test_size=0.3, random_state=0)
    fit = jaxalign.ridge_scores(x, y, cv, alphas=alphas, standardize=False, per_target=per_target, predictions=True)
    for fold, (train, test) in enumerate(cv.split(y)):
        peer = RidgeCV(alphas, alpha_per_target=per_target).fit(x[0, train].astype(float), y[train].astype(float))
        np.testing.assert_allclose(fit.alpha[0, fold], peer.alpha_)
        np.testing.assert_allclose(fit.inner_error[0, fold], -peer.best_score_, rtol=1e-4)
        np.testing.assert_allclose(fit.predictions[fold][0], peer.predict(x[0, test].astype(float)), atol=1e-3)


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("units", [6, 100])
def test_each_target_is_fitted_on_the_rows_it_has(units, per_target):
    x, y, groups = problem(80, units, 6, layers=1)
    y[::7, 1] = y[::7, 2] = y[3::5, 3] = y[::2, 4] = np.nan
    cv = KFold(2, shuffle=True, random_state=0)
    with_empty = np.column_stack([y, np.full(80, np.nan)])
    fit = jaxalign.ridge_scores(x, with_empty, cv, groups=groups, per_target=per_target, predictions=True)
    train, test = fit.folds[1]
    r, alpha, error = oracles.ridge_fold(x[0], y, train, test, groups, oracles.default_alphas(units), per_target)
    np.testing.assert_allclose(fit.r[0, 1], np.append(r, np.nan), atol=1e-4)
    np.testing.assert_allclose(fit.alpha[0, 1], np.append(alpha, np.nan) if per_target else alpha, rtol=1e-5)
    np.testing.assert_allclose(fit.inner_error[0, 1], np.append(error, np.nan) if per_target else error, rtol=1e-4)
    predicted, seen = fit.predictions[1][0], ~np.isnan(y[test, 4])
    np.testing.assert_array_equal(np.isnan(predicted), np.isnan(with_empty[test]))
    assert oracles.pearson(predicted[seen, 4], y[test, 4][seen]) == pytest.approx(r[4], abs=1e-4)


@pytest.mark.parametrize("float64", [True, False])
@pytest.mark.parametrize("units", [12, 100])
def test_least_squares_on_rank_deficient_features(units, float64):
    x, y, _ = problem(61, units, 3)
    x[:, :, 0], x[:, :, 1], x[:, 5] = 7, x[:, :, 2], x[:, 40]
    fit = jaxalign.ols_scores(x, y, KFold(3), float64=float64)
    expected = [[oracles.ols_fold(layer, y, *fold) for fold in fit.folds] for layer in x]
    np.testing.assert_allclose(fit.r, expected, atol=1e-3)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("scorer", [jaxalign.ridge_scores, jaxalign.ols_scores])
def test_constant_targets_and_predictions_get_nan(scorer):
    x, y, _ = problem(40, 50, 3)
    y[:10, 0], y[:, 1], x[1] = 0.1, 0.3, 0.7
    x[0, 30:] = x[0, 30]
    r = scorer(x, y, KFold(4)).r
    expected = np.zeros((2, 4, 3), bool)
    expected[1] = expected[:, :, 1] = expected[:, 0, 0] = expected[0, 3] = True
    np.testing.assert_array_equal(np.isnan(r), expected)


def test_one_layer_and_one_target_keep_their_axes():
    x, y, _ = problem(40, 5, 1)
    assert jaxalign.ridge_scores(x[0], y[:, 0], KFold(4)).r.shape == (1, 4, 1)


@pytest.mark.parametrize("seed", range(3))
def test_scores_ignore_units_of_measurement_and_row_order(seed):
    x, y, groups = problem(60, 90, 5)
    folds = list(GroupKFold(3).split(y, groups=groups))
    random = np.random.default_rng(seed)
    order = random.permutation(60)
    moved_x = (x * 10.0 ** random.uniform(-6, 6, 90) + 1e6 * random.normal(size=90))[:, order]
    moved_y = (y * 10.0 ** random.uniform(-6, 6, 5) + 1e3)[order]
    moved_folds = [(np.argsort(order)[train], np.argsort(order)[test]) for train, test in folds]
    moved = jaxalign.ridge_scores(moved_x, moved_y, moved_folds, groups=groups[order])
    np.testing.assert_allclose(moved.r, jaxalign.ridge_scores(x, y, folds, groups=groups).r, atol=1e-3)


def test_test_rows_do_not_reach_the_penalty():
    x, y, groups = problem(60, 90, 5)
    fit = jaxalign.ridge_scores(x, y, GroupKFold(3), groups=groups)
    test = fit.folds[0][1]
    x[:, test], y[test] = 50 * x[:, test[::-1]], -y[test]
    changed = jaxalign.ridge_scores(x, y, GroupKFold(3), groups=groups)
    np.testing.assert_array_equal(changed.inner_error[:, 0], fit.inner_error[:, 0])


@pytest.mark.parametrize("units", [8, 50, 90])
def test_pure_scorers_run_inside_jit_and_vmap(units):
    x, y, groups = problem(60, units, 5)
    folds = list(GroupKFold(3).split(y, groups=groups))
    masks = np.array([np.isin(np.arange(60), train) for train, _ in folds])

    @jax.jit
    def both(features, responses, train):
        def one_layer(layer):
            return encoding.ridge(layer, responses, train, groups=groups), encoding.ols(layer, responses, train)

        return jax.vmap(one_layer)(features)

    ridge, ols = both(x, y, masks)
    r, alpha, error = oracles.ridge_fold(x[1], y, *folds[2], groups, oracles.default_alphas(units))
    np.testing.assert_allclose(ridge.r[1, 2], r, atol=1e-4)
    np.testing.assert_allclose([ridge.alpha[1, 2], ridge.inner_error[1, 2]], [alpha, error], rtol=1e-4)
    np.testing.assert_allclose(ols.r[1, 2], oracles.ols_fold(x[1], y, *folds[2]), atol=1e-3)


def test_every_product_asks_for_full_precision():
    """A GPU would otherwise use TF32, which no result on a CPU can reveal."""
    x, y, groups = problem(60, 50, 200)
    masks = np.array([groups != 6])
    for per_target in (False, True):
        for features in (x, np.tile(x, 2)):
            scorer = jax.jit(lambda x, each=per_target: encoding.ridge(x, y, masks, groups=groups, per_target=each))
            products = [line for line in scorer.lower(features).as_text().splitlines() if "dot_general" in line]
            assert products and all("HIGHEST" in line for line in products)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.full((1, 40, 5), np.inf)}, "not finite at layer 0, row 0"),
        ({"features": np.zeros((1, 0, 5))}, "non-empty"),
        ({"responses": np.zeros((39, 2))}, "40 rows"),
        ({"responses": [["high"]] * 40}, "array of numbers"),
        ({"responses": np.full(40, np.nan)}, "every response is missing"),
        ({"cv": GroupKFold(5), "groups": np.arange(40) % 3}, "number of groups"),
        ({"cv": GroupKFold(2), "groups": np.arange(40) % 2}, "trains on one group"),
        ({"cv": [(np.arange(20), [45])]}, "out of bounds"),
        ({"cv": 5}, "must be a splitter"),
        ({"groups": [np.nan] + [1.0] * 39}, "no group label"),
        ({"alphas": [0, 1]}, "positive"),
    ],
)
def test_bad_input_is_named(change, message):
    x, y, _ = problem(40, 5, 2)
    with pytest.raises(InputError, match=message):
        jaxalign.ridge_scores(**{"features": x, "responses": y, "cv": KFold(4)} | change)
