"""The least training that is as good as the best, with its uncertainty over subjects, groups and seeds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxalign.scoring.statistics.estimates import LEVEL, Estimate


def find_answer(
    by_words: Mapping[int, Estimate],
    untrained: Sequence[Estimate],
    reference: Estimate | None,
    margin: float,
    interval: Callable[[Estimate], Any] = Estimate.bounds,
) -> dict[str, Any]:
    """A row of `answers.csv`, from gains. Infinite words stand for the reference, and so for "more than was tried"."""
    candidates: dict[float, Estimate] = {words: by_words[words] for words in sorted(by_words)}
    candidates |= {np.inf: reference} if reference else {}
    amounts, values = np.array(list(candidates), float), np.array([each.value for each in candidates.values()])
    row = {"margin": margin, "fewest_tried": min(by_words), "most_tried": max(by_words), "candidates": len(amounts)}
    if np.isnan(values).any():
        return row | {"verdict": "undefined"}
    best = candidates[amounts[values.argmax()]]
    row |= {"best_words": amounts[values.argmax()], "best_gain": best.value}
    if not best.draws.size:
        return row | {"verdict": "no intervals"}
    row["best_gain_low"], row["best_gain_high"] = interval(best)

    # The best was picked on these same data, so its tests allow for the number of candidates (Bonferroni).
    level = 1 - (1 - LEVEL) / len(amounts)
    if not best.bounds(level)[0] > 0:
        return row | {"verdict": "baselines not beaten"}
    # Features that are the same for every row have no score, and so nothing to beat.
    if not all(np.isnan(each.value) or (best - each).bounds(level)[0] > 0 for each in untrained):
        return row | {"verdict": "untrained not beaten"}

    def least(gains: np.ndarray) -> np.ndarray:
        top = gains.max(axis=0, keepdims=True)
        return amounts[(gains >= top - margin * np.abs(top)).argmax(axis=0)]

    # Subjects differ far less in how two models compare than in how well either scores.
    draws = np.array([best.draws + (each - best).draws for each in candidates.values()], float)
    draws = draws[:, ~np.isnan(draws).any(axis=0)]
    # As for every interval, the draws are moved to be about the estimate.
    drawn = np.sort(least(values[:, None] + draws - np.median(draws, axis=1, keepdims=True)))
    tail, words = int((1 - LEVEL) / 2 * len(drawn)), least(values)
    spread = {"words_low": drawn[tail], "words_high": drawn[-1 - tail], "share_of_draws": np.mean(drawn == words)}
    return row | {"verdict": "answered" if np.isfinite(words) else "not reached", "words": float(words), **spread}
