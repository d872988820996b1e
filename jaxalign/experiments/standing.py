"""How one model did on one set of data, in the terms that scores, surprisal effects and minimal pairs share."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxalign.analyses.effects import Effects
from jaxalign.analyses.pairs import PairScores
from jaxalign.report.folder_tables import ACCURACY, CHANCE, DELTA_LL, HIDDEN_STATES
from jaxalign.scoring.result import R_DIFFERENCE, Result
from jaxalign.scoring.statistics.accuracy import overall_interval
from jaxalign.scoring.statistics.estimates import Estimate, interval_of_r


@dataclasses.dataclass(frozen=True)
class Standing:
    quantities: dict[str, Estimate]  # each has a curve
    gains: dict[str, Estimate]  # by predictor; each has an answer
    measure: str  # of the gains
    about: dict[str, Any]  # the data, as the tables describe them
    interval: Callable[[Estimate], Any]  # the two ends of a quantity's
    chance: float = 0  # how far the quantities lie above the gains
    normalised: float = math.nan  # r as a share of the ceiling

    def interval_of_gain(self, gain: Estimate) -> np.ndarray:
        return np.array(self.interval(Estimate(gain.value + self.chance, gain.draws + self.chance))) - self.chance


def of_score(result: Result) -> Standing:
    gains = gains_of(result)
    quantities = {"r": result.score_estimate(result.headline)}
    quantities |= {f"gain of {predictor}": gain for predictor, gain in gains.items()}
    about = {name: result.record[name] for name in ("simulated", "subjects", "test_rows_trained_on")}
    measure = result.gain_measure if result.gains else R_DIFFERENCE
    return Standing(quantities, gains, measure, about, _interval_of_r, normalised=result.normalised[result.headline])


def of_effect(effects: Effects, response: str) -> Standing:
    delta_ll, (_, subjects, _) = effects.estimate(response), effects.sizes[effects.responses.index(response)]
    about = {"simulated": effects.record["simulated"], "subjects": subjects, "test_rows_trained_on": 0}
    return Standing({DELTA_LL: delta_ll}, {"surprisal": delta_ll}, DELTA_LL, about, Estimate.bounds)


def of_pairs(scores: PairScores) -> Standing:
    accuracy = scores.estimate()
    lead = Estimate(accuracy.value - CHANCE, accuracy.draws - CHANCE)
    about = {"simulated": scores.record["simulated"], "subjects": 0, "test_rows_trained_on": 0}
    interval = functools.partial(overall_interval, counts=np.unique(scores.paradigms, return_counts=True)[1])
    return Standing({ACCURACY: accuracy}, {"probability": lead}, "accuracy above chance", about, interval, CHANCE)


def gains_of(result: Result) -> dict[str, Estimate]:
    """By predictor, what it adds to the baselines; or, under a protocol without gains, its lead over them."""
    if result.gains:
        names = [HIDDEN_STATES if gain.of_features else gain.added for gain in result.gains]
        return {name: result.gain_estimate(index) for index, name in enumerate(names)}
    baselines = [index for index, label in enumerate(result.labels) if label.kind == "baseline"]
    strongest = max(baselines, key=lambda index: np.nan_to_num(result.r[index], nan=-1))
    name = "surprisal" if result.record["protocol"]["estimator"] == "surprisal" else HIDDEN_STATES
    return {name: result.score_estimate(result.headline) - result.score_estimate(strongest)}


def _interval_of_r(estimate: Estimate) -> np.ndarray:
    return interval_of_r(estimate.value, estimate.draws)
