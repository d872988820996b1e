"""Permutation tests, and paired comparisons."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

import jaxalign
from jaxalign.encoding.method import Method
from jaxalign.encoding.permutation import block_orders, permuted_r
from jaxalign.encoding.solvers.problem import Problem
from jaxalign.scoring.design import prepare
from jaxalign.scoring.result import Result
from jaxalign.scoring.statistics.significance import p_values, q_values
from tests import oracles
from tests.datasets import assemblies


def passages(random, rows, responses, **more):
    texts = [assemblies.phrase(random, 2, 6) for _ in range(rows)]
    return jaxalign.Benchmark.from_arrays(texts, responses, context=np.arange(rows) // 4, **more)


@pytest.mark.parametrize("seed", range(5))
def test_block_orders_move_rows_in_order_and_only_between_like_blocks(seed):
    random = np.random.default_rng(seed)
    sizes = np.concatenate([[3] * 4, [4] * 5, random.integers(20, 28, 4), [100]])
    blocks = np.repeat(random.permutation(len(sizes)), sizes)
    places = np.concatenate([np.arange(size) for size in sizes])
    orders = block_orders(blocks, 50, random)
    np.testing.assert_array_equal(orders[0], np.arange(len(blocks)))
    assert (np.sort(orders, axis=1) == orders[0]).all() and (places[orders] == places).all()
    size_of_row = np.repeat(sizes, sizes)
    assert (size_of_row[orders] == size_of_row)[:, size_of_row < 5].all()
    assert (orders != orders[0])[:, places == 0].any(axis=0).sum() == len(sizes) - 1


def test_topics_swap_only_with_those_whose_passages_line_up():
    layout = np.concatenate([[0, 1, 2, 0, 1], [0, 1, 0, 1, 2]] * 6 + [[0, 1, 2, 3, 4]])
    orders = block_orders(np.arange(len(layout)) // 5, 50, np.random.default_rng(0), layout)
    assert (layout[orders] == layout).all() and (orders != orders[0]).any(axis=0).sum() == 60


@pytest.mark.parametrize(("units", "targets"), [(60, 30), (5, 2)])
def test_each_permutation_equals_a_full_refit(units, targets):
    random = np.random.default_rng(2)
    features, groups = random.normal(size=(2, 48, units)), np.arange(48) // 8
    y = features[1] @ random.normal(size=(units, targets)) / units**0.5 + random.normal(size=(48, targets))
    y = StandardScaler().fit_transform(y)
    folds, alphas = list(GroupKFold(3).split(y, groups=groups)), (1.0, 30.0, 1000.0)
    problem = Problem(y, folds, groups, np.array(alphas), Method("shared", False, False))
    found = permuted_r(problem, features, lambda rows: block_orders(groups[rows], 4, np.random.default_rng(3)), False)
    for r, order in zip(found, block_orders(groups, 4, np.random.default_rng(3)), strict=True):
        expected = []
        for train, test in folds:
            fits = [oracles.ridge_fold(x, y[order], train, test, groups, alphas, standardize=False) for x in features]
            expected.append(min(fits, key=lambda each: each[2])[0])
        np.testing.assert_allclose(r, np.mean(expected, axis=0), atol=1e-4)


def test_permutations_keep_each_targets_gaps_and_work_for_least_squares():
    random = np.random.default_rng(4)
    x, y, blocks = random.normal(size=(48, 3)), random.normal(size=(48, 2)), np.arange(48) // 4
    y[:8, 1] = np.nan
    folds = list(GroupKFold(3).split(y, groups=blocks))
    problem, drawing = Problem(y, folds, None, None, Method("none", False, True)), np.random.default_rng(5)
    found = permuted_r(problem, x[None], lambda rows: block_orders(blocks[rows], 2, drawing), False)
    orders = np.random.default_rng(5)
    for target, first in enumerate((0, 8)):
        for r, order in zip(found[:, target], block_orders(blocks[first:], 2, orders), strict=True):
            own = np.concatenate([np.zeros(first), y[first:, target][order]])[:, None]
            expected = [oracles.ols_fold(x, own, a[a >= first], b[b >= first]) for a, b in folds]
            assert r == pytest.approx(np.mean(expected), abs=1e-4)


@pytest.mark.parametrize("smoothness", [0, 2])
def test_about_five_percent_of_noise_targets_have_p_below_five_percent(smoothness):
    random = np.random.default_rng(6)
    of_passage = np.arange(120) // 4
    features = random.normal(size=(2, 120, 150)) + random.normal(size=(2, 30, 150))[:, of_passage]
    y = random.normal(size=(120, 2020)) + smoothness * random.normal(size=(30, 2020))[of_passage]
    features[:, :, :20] += 3 * (cause := random.normal(size=(120, 1)))
    y[:, :20] += 4 * cause
    p = p_values(prepare(passages(random, 120, y), jaxalign.Protocol(permutations=199)), features)
    assert 0.035 < (p[20:] <= 0.05).mean() < 0.065 and (p[:20] <= 0.01).all()


def test_q_values_follow_benjamini_and_hochberg():
    np.testing.assert_allclose(
        q_values(np.array([0.04, np.nan, 0.01, 0.03, 0.5])), [0.16 / 3, np.nan, 0.04, 0.16 / 3, 0.5]
    )


def test_scores_keep_their_gains_and_p_values_and_compare_in_pairs(gpt2_folder, roberta_folder, tmp_path, command):
    models = f"--model={gpt2_folder},{roberta_folder}"
    scored = command("score", models, "--benchmark=simulated", "--layers=2", "--permutations=19", f"--out={tmp_path}")
    assert scored.returncode == 0 and "No ceiling" in scored.stdout and "false discovery" in scored.stdout
    first, second = (Result.load(path) for path in (tmp_path / "results").glob("*.npz"))
    gains = pd.read_csv(tmp_path / "gains.csv").set_index("model").loc[first.model]
    assert gains["gain_low"] < gains["gain"] == pytest.approx(first.gain[0], abs=1e-6)
    assert gains["r_baseline"] == pytest.approx(first.r[-1], abs=1e-6) and first.gain_draws.shape == (1, 1000)
    assert pd.read_csv(tmp_path / "targets.csv")["p"].between(0.05, 1).all()

    assert command("compare", f"--results={tmp_path}", f"--reference={second.model}", "--margin=0.9").returncode == 0
    (row,) = pd.read_csv(tmp_path / "comparisons.csv").itertuples()
    assert row.difference == pytest.approx((first.by_subject[1] - second.by_subject[1]).mean(), abs=1e-6)
    assert (row.measure, row.difference_of) == ("headline r", "subjects")
    added = jaxalign.compare(first, second, of="gain")
    assert added.measure == "partial r of the nested layer beyond position and length"
    assert added.difference == pytest.approx((first.gain_by_subject - second.gain_by_subject).mean(), abs=1e-6)
    with pytest.raises(jaxalign.InputError, match="no gain of surprisal"):
        jaxalign.compare(first, second, of="surprisal")
    assert row.low < row.difference < row.high and row.equivalent
    assert "unknown model" in command("compare", f"--results={tmp_path}", "--reference=nobody").stderr

    # Draws that differ by normal noise of 0.01, on top of a far larger spread that the pairing must cancel.
    noise = np.random.default_rng(0).normal(0, 0.01, 1000)
    first = dataclasses.replace(first, subject_draws=None)
    better = dataclasses.replace(first, r=first.r + 0.02, draws=first.draws + noise)
    compared = jaxalign.compare(better, first, 0.03)
    assert (compared.low, compared.high) == pytest.approx((0.0004, 0.0396), abs=0.002)
    assert compared.p == pytest.approx(0.046, abs=0.02) and compared.not_worse and not compared.equivalent
    assert jaxalign.compare(better, first, 0.04).equivalent and not jaxalign.compare(first, better, 0.03).not_worse
    with pytest.raises(jaxalign.InputError, match="same responses"):
        jaxalign.compare(dataclasses.replace(first, record=first.record | {"pairing": "other"}), first)


def test_groups_too_unlike_to_swap_give_way_to_stretches():
    blocks = np.repeat(range(8), [10, 13, 21, 27, 44, 55, 90, 110])
    assert len(np.unique(block_orders(blocks, 200, np.random.default_rng(0)), axis=0)) == 201
