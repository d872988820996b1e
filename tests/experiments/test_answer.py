"""The answer's rule and its uncertainty, on gains whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from jaxalign.experiments.answer import find_answer
from jaxalign.scoring.statistics.estimates import Estimate


def gain(value, error=0.001, seed=0, draws=4000):
    return Estimate(value, value + error * np.random.default_rng([seed, round(abs(value) * 1e6)]).normal(size=draws))


def ask(values, untrained=0.0, reference=None, error=0.001):
    by_words = {10 ** (6 + index): gain(value, error, index) for index, value in enumerate(values)}
    return find_answer(by_words, [gain(untrained, error, 9)], reference and gain(reference, error, 8), margin=0.1)


@pytest.mark.parametrize(
    ("values", "options", "verdict", "words", "best"),
    [
        ([0.02, 0.17, 0.19, 0.2], {}, "answered", 1e8, 1e9),
        ([0.2, 0.1, 0.21], {}, "answered", 1e6, 1e8),
        ([0.02, 0.2, 0.1], {}, "answered", 1e7, 1e7),
        ([0.02, 0.19, 0.2], {"reference": 0.3}, "not reached", np.inf, np.inf),
        ([-0.02, 0.001, 0.0], {}, "baselines not beaten", None, 1e7),
        ([0.02, 0.1, 0.2], {"untrained": 0.1995}, "untrained not beaten", None, 1e8),
    ],
)
def test_verdicts(values, options, verdict, words, best):
    row = ask(values, **options)
    assert (row["verdict"], row.get("words"), row["best_words"]) == (verdict, words, best)
    assert (row["fewest_tried"], row["most_tried"]) == (1e6, 10 ** (5 + len(values)))
    assert row["candidates"] == len(values) + ("reference" in options)


def test_every_untrained_model_must_be_beaten():
    assert find_answer({1: gain(0.2)}, [gain(0.0), gain(0.21)], None, 0.1)["verdict"] == "untrained not beaten"


def test_the_margin_is_a_share_of_the_best_gain():
    assert [ask([small, 0.5])["words"] for small in (0.449, 0.451)] == [1e7, 1e6]


def test_no_answer_without_a_score_or_without_draws():
    assert find_answer({1: Estimate(np.nan, np.full(9, np.nan))}, [], None, 0.1)["verdict"] == "undefined"
    assert find_answer({1: Estimate(0.3, np.zeros(0))}, [], None, 0.1)["verdict"] == "no intervals"


def test_the_share_of_draws_is_the_chance_of_clearing_the_margin():
    row = ask([0.0, 0.185, 0.2], error=0.005)
    # 10M words suffice when their gain exceeds nine tenths of the best.
    chance = stats.norm.cdf((0.185 - 0.18) / (0.005 * np.hypot(1, 0.9)))
    assert row["share_of_draws"] == pytest.approx(chance, abs=0.025)
    assert (row["words"], row["words_low"], row["words_high"]) == (1e7, 1e7, 1e8)


def test_picking_the_best_of_useless_models_seldom_gives_an_answer():
    random = np.random.default_rng(0)

    def noise():
        value = random.normal()
        return Estimate(value, value + random.normal(size=1000))

    verdicts = [find_answer({words: noise() for words in range(1, 9)}, [], None, 0.1)["verdict"] for _ in range(300)]
    # Without the correction for eight candidates it would be 18%.
    assert np.mean(np.array(verdicts) == "answered") < 0.06


@pytest.mark.parametrize("values", [[0.1, 0.3], [0.1, 0.2, 0.6]])
def test_seeds_alone_give_students_interval(values):
    mean = Estimate.over_seeds([Estimate(value, np.full(20_000, value)) for value in values])
    assert mean.bounds() == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()), rel=0.03)


@pytest.mark.parametrize(("seeds", "seed_error"), [(2, 0.1), (2, 1), (3, 1), (3, 10), (5, 3)])
def test_intervals_over_a_few_seeds_cover_the_truth(seeds, seed_error):
    """Where the seeds' spread dominates, resampling three of them would cover it in under 80 cases of 100."""
    random, covered = np.random.default_rng(1), []
    shared = random.normal(size=1000)
    for sample in random.normal(size=1000):
        values = sample + seed_error * random.normal(size=seeds)
        low, high = Estimate.over_seeds([Estimate(value, value + shared) for value in values]).bounds()
        covered.append(low < 0 < high)
    assert 0.91 < np.mean(covered) < 0.98


def test_what_a_seed_adds_to_all_its_checkpoints_cancels_between_them():
    early, late = (Estimate.over_seeds([gain(each + more, error=0) for each in (0, 1, 3)]) for more in (0, 2))
    assert (late - early).bounds() == pytest.approx((2, 2))
