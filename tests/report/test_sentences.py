"""The answer in words: each fact of a row of `answers.csv` is in its place."""

import math
import types

import pytest

from jaxalign.report.sentences import answer
from jaxalign.report.style import amount

ROW = {"verdict": "answered", "experiment": 1, "margin": 0.1, "reference": "gpt2", "test_rows_trained_on": 0}
ROW |= {"words": 1e8, "words_low": 1e7, "words_high": 1e9, "fewest_tried": 1e6, "most_tried": 1e10, "candidates": 5}
ROW |= {"best_words": 1e9, "measure": "partial r", "best_gain": 0.2, "best_gain_low": 0.15, "best_gain_high": 0.26}
ROW |= {"subjects": 9, "seeds": 3, "protocol": "grouped"}


def said(**changes):
    return answer(types.SimpleNamespace(**ROW | changes))


def test_an_answer():
    assert said() == (
        "A corpus of 100M words was enough. It is the smallest amount we tried whose gain over the baselines is within "
        "10% of the best model's. The best model was trained on 1B words. Its gain is a partial r of 0.200 (95% "
        "interval 0.150 to 0.260). Allowing for differences between groups of stimuli, subjects and seeds, the amount "
        "needed could be from 10M to 1B words (95% range)."
    )


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"experiment": 2}, "Seeing 100M words in training was enough."),
        ({"experiment": 2}, "The best model had seen 1B words."),
        ({"words_low": 1e8, "words_high": 1e8}, "stays at 100M words"),
        ({"words_high": math.inf}, "from 10M to more than 10B words"),
        ({"seeds": 1}, "groups of stimuli and subjects, the amount"),
        ({"seeds": 1, "subjects": 1}, "This holds for one subject and one seed only."),
        ({"words": 1e6}, "so less may be enough"),
        ({"words": 1e10, "best_words": 1e10}, "so more may do better"),
        ({"test_rows_trained_on": 0.94}, "94% of this protocol's test rows are also training rows"),
        ({"verdict": "not reached", "words": math.inf, "best_words": math.inf}, "A corpus of 10B words was not enough"),
        ({"verdict": "not reached", "words": math.inf, "best_words": math.inf}, "is the reference, gpt2."),
        ({"verdict": "baselines not beaten"}, "no answer. Even the best model does not reliably beat the baselines."),
        ({"verdict": "untrained not beaten"}, "beat the untrained models. The best model was trained on 1B words."),
        ({"verdict": "untrained not beaten"}, "picked from 5 candidates"),
        ({"verdict": "incomplete"}, "no score yet"),
    ],
)
def test_what_is_said_only_when_it_holds(changes, part):
    assert part in said(**changes) and part not in said()


def test_one_candidate_is_not_said_to_have_been_picked():
    assert "picked" not in said(verdict="baselines not beaten", candidates=1)


def test_amounts_keep_three_figures():
    assert [amount(words) for words in (0, 828, 999_600, 10_240, 1.5e12)] == ["0", "828", "1M", "10.2k", "1.5T"]
