import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr, spearmanr

import jaxalign
from jaxalign import InputError
from tests.encoding.test_scores import problem


@pytest.mark.parametrize("seed", range(3))
def test_rsa_matches_scipy(seed):
    x, y, groups = problem(40, 25, 12, seed=seed)
    apart = pdist(groups[:, None]) > 0
    observed = pdist(y, "correlation")
    for layer, distances in enumerate(pdist(each, "correlation") for each in x):
        assert jaxalign.rsa_scores(x, y)[layer] == pytest.approx(spearmanr(distances, observed)[0], abs=1e-9)
        expected = pearsonr(distances[apart], observed[apart])[0]
        assert jaxalign.rsa_scores(x, y, groups, method="pearson")[layer] == pytest.approx(expected, abs=1e-9)


def test_equal_rows_share_their_ranks():
    x, y, _ = problem(40, 25, 12, layers=1)
    x = x[0, np.arange(40) % 3]
    expected = spearmanr(pdist(x, "correlation").round(10), pdist(y, "correlation"))[0]
    assert jaxalign.rsa_scores(x, y)[0] == pytest.approx(expected, abs=1e-9)


def unbiased_hsic(a, b):
    """Song et al. 2012."""
    n, (first, second) = len(a), (each @ each.T * (1 - np.eye(len(a))) for each in (a, b))
    crossed = first @ second
    return np.trace(crossed) + first.sum() * second.sum() / (n - 1) / (n - 2) - 2 / (n - 2) * crossed.sum()


@pytest.mark.parametrize("seed", range(3))
def test_cka_matches_its_definitions(seed):
    x, y, _ = problem(30, 50, 7, seed=seed, layers=1)
    a, b = (each.astype(float) - each.mean(0, dtype=float) for each in (x[0], y))
    plain = np.linalg.norm(a.T @ b) ** 2 / np.linalg.norm(a.T @ a) / np.linalg.norm(b.T @ b)
    debiased = unbiased_hsic(a, b) / np.sqrt(unbiased_hsic(a, a) * unbiased_hsic(b, b))
    assert jaxalign.cka_scores(x, y)[0] == pytest.approx(plain, abs=1e-9)
    assert jaxalign.cka_scores(x, y, debiased=True)[0] == pytest.approx(debiased, abs=1e-9)
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(7, 7)))[0]
    assert jaxalign.cka_scores(3 * y @ rotation + 5, y)[0] == pytest.approx(1)


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_cka_of_many_rows_in_float32_does_not_depend_on_their_size(size):
    x, y, _ = problem(500, 50, 7, layers=1)
    single = [(size * each).astype(np.float32) for each in (x[0], y)]
    for debiased in (False, True):
        expected = jaxalign.cka_scores(*(each.astype(float) for each in single), debiased=debiased)
        assert jaxalign.cka_scores(*single, debiased=debiased) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("metric", [jaxalign.rsa_scores, jaxalign.cka_scores])
def test_gaps_and_constants(metric):
    x, y, _ = problem(30, 10, 8)
    gappy = y.copy()
    gappy[4] = gappy[9, 2] = np.nan
    np.testing.assert_allclose(metric(x, gappy), metric(np.delete(x, 4, 1), np.delete(np.delete(y, 4, 0), 2, 1)))
    assert np.isnan(metric(np.tile(x[0, 0], (30, 1)), y)).all()
    with pytest.raises(InputError, match="to 12,000 rows"):
        metric(np.ones((12_001, 3)), np.ones((12_001, 3)))
