"""A row of `answers.csv` in words."""

import math
from collections.abc import Iterable
from typing import Any

from jaxalign.report.style import amount, benchmark_label

_NO_ANSWER = {
    "incomplete": "some of the models have no score yet",
    "undefined": "a model's features are the same for every row, so it has no score",
    "no intervals": "this protocol has no intervals by which to tell a model from the baselines",
}
_RIVALS = {"baselines not beaten": "the baselines", "untrained not beaten": "the untrained models"}


def listed(items: Iterable[object]) -> str:
    *most, last = map(str, dict.fromkeys(items))
    return f"{', '.join(most)} and {last}" if most else last


def sampled(subjects: int, seeds: int) -> str:
    """What an interval is over, and what it leaves out for want of more than one."""
    over = listed([*["subjects"] * int(subjects > 1), "groups", *["seeds"] * int(seeds > 1)])
    single = [f"one {noun}" for noun, count in (("subject", subjects), ("seed", seeds)) if count == 1]
    return f"{over}, for {listed(single)}" if single else over


def subject(row: Any) -> str:
    predictor = ", by surprisal" if row.predictor == "surprisal" else ""
    benchmark = benchmark_label(row.benchmark, row.simulated)
    return f"Experiment {row.experiment}, {row.series} on {benchmark}, {row.protocol}{predictor}"


def sentence(row: Any) -> str:
    leak = f" Beware: {row.test_rows_trained_on:.0%} of this protocol's test rows are also its training rows."
    return _verdict(row) + leak * bool(row.test_rows_trained_on)


def _verdict(row: Any) -> str:
    if row.verdict in _NO_ANSWER:
        return f"These data give no answer: {_NO_ANSWER[row.verdict]}."

    def words(count: float) -> str:
        return amount(count) if math.isfinite(count) else f"more than {amount(row.most_tried)}"

    unit = "words" if row.experiment == 1 else "words seen"
    best = f"{amount(row.best_words)} {unit}" if math.isfinite(row.best_words) else row.reference
    gain = f"{row.measure} {row.best_gain:.3f}, 95% interval {row.best_gain_low:.3f} to {row.best_gain_high:.3f}"
    if row.verdict in _RIVALS:
        return (
            f"These data give no answer: the best model ({best}; {gain}) does not reliably beat "
            f"{_RIVALS[row.verdict]}, allowing for its being the best of {row.candidates:.0f}."
        )

    close = f"the gain over the baselines within {100 * row.margin:g}% of the best ({best}: {gain})"
    low, high = words(row.words_low), words(row.words_high)
    spread = f"95% range over {sampled(row.subjects, row.seeds)}: {low if low == high else f'{low} to {high}'}"
    if row.verdict == "not reached":
        return f"No amount tried, up to {amount(row.most_tried)} {unit} ({spread}), brings {close}."
    edge = ""
    if row.words == row.fewest_tried:
        edge = " Nothing smaller was tried, so less may do."
    elif row.words == row.best_words == row.most_tried:
        edge = " Nothing larger was tried, so more may do better."
    return f"{amount(row.words)} {unit} ({spread}) is the least tried that brings {close}.{edge}"
