"""A row of `answers.csv` in words."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

from jaxalign.report.folder_tables import CHANCE, EFFECT, PAIRS
from jaxalign.report.style import amount
from jaxalign.scoring.display.titles import benchmark_label

AMOUNT_OF = {1: "corpus size", 2: "words seen"}  # by the tables' `experiment`


@dataclasses.dataclass(frozen=True)
class _Wording:
    beaten: str = "the baselines"
    best: str = "Its gain is a {measure} of {value:.3f} (95% interval {low:.3f} to {high:.3f})."
    drawn: tuple[str, ...] = ("groups of stimuli",)
    chance: float = 0


_WORDINGS = {
    EFFECT: _Wording(
        "the covariates", "Its surprisal gains {value:.3g} nats per observation (95% interval {low:.3g} to {high:.3g})."
    ),
    PAIRS: _Wording(
        "chance", "Its accuracy is {value:.1%} (95% interval {low:.1%} to {high:.1%}).", ("paradigms", "pairs"), CHANCE
    ),
}
_WHY_NO_ANSWER = {
    "incomplete": "Some of the models have no score yet.",
    "undefined": "One model has no score, because its features are the same for every row.",
    "no intervals": "This protocol has no intervals, so it cannot tell a model from the baselines.",
    "baselines not beaten": "Even the best model does not reliably beat {beaten}.",
    "untrained not beaten": "Even the best model does not reliably beat the untrained models.",
}


def listed(items: Iterable[object]) -> str:
    """As in "a, b and c", without repeats."""
    *most, last = map(str, dict.fromkeys(items))
    return f"{', '.join(most)} and {last}" if most else last


def question(row: Any) -> str:
    predictor = ", by surprisal" if row.predictor == "surprisal" and row.protocol != EFFECT else ""
    return f"{row.series} on {measured_on(row)}{predictor} ({AMOUNT_OF[row.experiment]})"


def measured_on(row: Any) -> str:
    """The data and the protocol of a row of `answers.csv` or `curves.csv`."""
    if row.protocol not in (EFFECT, PAIRS):
        return f"{benchmark_label(row.title, row.simulated)}, {row.protocol}"
    unmarked = row.simulated and "simulated" not in row.title
    return f"{row.title}{' (simulated)' if unmarked else ''}, {row.protocol}"


def answer(row: Any) -> str:
    sentences = list(_no_answer(row) if row.verdict in _WHY_NO_ANSWER else _amount_needed(row))
    if row.test_rows_trained_on:
        sentences.append(f"Beware: {row.test_rows_trained_on:.0%} of this protocol's test rows are also training rows.")
    return " ".join(sentences)


def _wording(row: Any) -> _Wording:
    return _WORDINGS.get(row.protocol, _Wording())


def _no_answer(row: Any) -> Iterator[str]:
    yield f"These data give no answer. {_WHY_NO_ANSWER[row.verdict].format(beaten=_wording(row).beaten)}"
    if row.verdict.endswith("not beaten"):
        yield _best(row)
        if row.candidates > 1:
            yield f"The best was picked from {row.candidates:.0f} candidates, so the test is stricter than 95%."


def _amount_needed(row: Any) -> Iterator[str]:
    close = f"whose gain over {_wording(row).beaten} is within {100 * row.margin:g}% of the best model's"
    if row.verdict == "not reached":
        yield f"{_training(row, row.most_tried)} was not enough. We tried no amount {close}."
    else:
        yield f"{_training(row, row.words)} was enough. It is the smallest amount we tried {close}."
    yield _best(row)
    yield from _uncertainty(row)
    if row.words == row.fewest_tried:
        yield "We tried nothing smaller, so less may be enough."
    elif row.words == row.best_words == row.most_tried:
        yield "We tried nothing larger, so more may do better."


def _training(row: Any, words: float) -> str:
    return f"A corpus of {amount(words)} words" if row.experiment == 1 else f"Seeing {amount(words)} words in training"


def _best(row: Any) -> str:
    if not math.isfinite(row.best_words):
        which = f"is the reference, {row.reference}"
    elif row.experiment == 1:
        which = f"was trained on {amount(row.best_words)} words"
    else:
        which = f"had seen {amount(row.best_words)} words"
    wording = _wording(row)
    value, low, high = (wording.chance + gain for gain in (row.best_gain, row.best_gain_low, row.best_gain_high))
    return f"The best model {which}. {wording.best.format(measure=row.measure, value=value, low=low, high=high)}"


def _uncertainty(row: Any) -> Iterator[str]:
    low, high = (
        amount(words) if math.isfinite(words) else f"more than {amount(row.most_tried)}"
        for words in (row.words_low, row.words_high)
    )
    counts = {"subject": row.subjects, "seed": row.seeds}
    varied = listed([*_wording(row).drawn, *(f"{noun}s" for noun, count in counts.items() if count > 1)])
    spread = f"stays at {low}" if low == high else f"could be from {low} to {high}"
    yield f"Allowing for differences between {varied}, the amount needed {spread} words (95% range)."
    if single := [f"one {noun}" for noun, count in counts.items() if count == 1]:
        yield f"This holds for {listed(single)} only."
