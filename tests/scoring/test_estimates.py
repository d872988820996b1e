"""Intervals over subjects, against Student's and on simulated studies."""

import numpy as np
import pytest
from scipy import stats

import jaxalign
from jaxalign.scoring.statistics.estimates import BySubject, Estimate, interval_of_r, median_variance
from perf import studies


def estimate(scores, draws):
    subjects = BySubject(scores, draws, groups=24)
    return Estimate(np.median(scores), subjects.t_draws(np.median(scores), median=True), subjects)


@pytest.mark.parametrize("count", [5, 6, 9, 20])
def test_the_variance_of_a_median(count):
    medians = np.median(np.random.default_rng(0).normal(size=(100_000, count)), axis=1)
    assert median_variance(count) == pytest.approx(medians.var() * count, rel=0.02)


@pytest.mark.parametrize("count", [5, 12])
def test_where_the_stimuli_add_nothing_a_difference_has_the_paired_t_interval(count):
    random = np.random.default_rng(count)
    first, second = random.normal(size=(2, count))
    cancelling = random.normal(size=(1000, count)) + random.normal(size=(1000, 1))
    difference = estimate(first, cancelling) - estimate(second, cancelling)
    assert difference.bounds() == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()), rel=1e-3)


def test_only_what_the_stimuli_do_to_all_subjects_is_added():
    random = np.random.default_rng(0)
    own, shared = 0.1 * random.normal(size=(20_000, 8)), 0.05 * random.normal(size=(20_000, 1))
    assert estimate(np.zeros(8), own + shared).bounds()[1] == pytest.approx(0.05 * stats.t.ppf(0.975, 22), rel=0.03)


def test_seeds_stay_in_a_difference_between_subjects():
    def over_seeds(values):
        return Estimate.over_seeds([estimate(np.full(6, value), np.zeros((20_000, 6))) for value in values])

    difference = over_seeds([0.1, 0.2, 0.6]) - over_seeds([0.0])
    expected = stats.ttest_1samp([0.1, 0.2, 0.6], 0).confidence_interval()
    assert difference.bounds() == pytest.approx(tuple(expected), rel=0.03)


def test_an_interval_of_r_stays_within_one():
    assert interval_of_r(0.9, np.linspace(-3, 3, 101)).tolist() == [-1, 1]


def test_eight_subjects_get_intervals_of_the_right_width():
    """Counting each subject's noise again makes them 1.9 times too wide, and finds no difference."""
    random, protocol = np.random.default_rng(0), jaxalign.Protocol(gains=False, resamples=125)
    rows = []
    for _ in range(40):
        *features, benchmark = studies.population(random, 8)
        good, worse = (jaxalign.score(each, benchmark, protocol, progress=False) for each in features)
        rows.append([good.r[1], *good.score_estimate(1).bounds(), jaxalign.compare(good, worse).low > 0])
    r, low, high, found = np.array(rows).T
    assert ((low < r.mean()) & (r.mean() < high)).mean() >= 0.9 and found.mean() >= 0.4
    assert (high - low).mean() < 1.4 * 2 * 1.96 * r.std(ddof=1)
