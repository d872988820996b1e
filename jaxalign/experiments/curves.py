"""From each model's results to each series' curves and answers, with seeds taken together."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.experiments.answer import find_answer, gains_of
from jaxalign.scoring.result import R_DIFFERENCE, Result
from jaxalign.scoring.statistics.estimates import Estimate, interval_of_r

Results = Mapping[tuple[str, str, str], Result]  # by model, benchmark and protocol
_Point = tuple[dict[str, Any], list[Result]]  # where it stands on a curve, and its seeds


def summarise(models: pd.DataFrame, results: Results, margin: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`curves.csv` and `answers.csv`."""
    curves, answers = [], []
    panels = dict.fromkeys(name[1:] for name in results)
    trained = models[models["role"] == "trained"]
    for panel, ((experiment, series), own) in itertools.product(
        panels, trained.groupby(["experiment", "series"], sort=False)
    ):
        controls = models[(models["series"] == series) & models["role"].isin(["untrained", "reference"])]
        where = {"experiment": experiment, "series": series, "benchmark": panel[0], "protocol": panel[1]}
        record = next(each for name, each in results.items() if name[1:] == panel).record
        where |= {name: record[name] for name in ("simulated", "subjects", "test_rows_trained_on")}
        members = pd.concat([own, controls])
        scored = {name: results[name, *panel] for name in members["model"] if (name, *panel) in results}
        points = list(_points(members, scored))
        curves += [where | place | row for place, seeds in points for row in _curve_rows(seeds)]
        if len(scored) < members["model"].nunique():
            # The least and the best of what is left could both be wrong.
            answers.append(where | {"verdict": "incomplete"})
        else:
            answers += [where | row for row in _answer_rows(points, margin)]
    return pd.DataFrame(curves), pd.DataFrame(answers)


def _points(members: pd.DataFrame, scored: Mapping[str, Result]) -> Iterator[_Point]:
    members = members[members["model"].isin(list(scored))]
    # Two milestones may fall on one step.
    trained = members[members["role"] == "trained"].drop_duplicates(["words", "seed"])
    for words, seeds in trained.groupby("words"):
        yield {"role": "trained", "words": int(words)}, [scored[name] for name in seeds.sort_values("seed")["model"]]
    for each in members[members["role"] != "trained"].itertuples():
        name = each.initialisation if each.role == "untrained" else each.model
        yield {"role": each.role, "name": name}, [scored[each.model]]


def _mean_gains(seeds: list[Result]) -> dict[str, Estimate]:
    gains = [gains_of(seed) for seed in seeds]
    shared = [name for name in gains[0] if all(name in each for each in gains)]
    return {name: Estimate.over_seeds([each[name] for each in gains]) for name in shared}


def _curve_rows(seeds: list[Result]) -> Iterator[dict[str, Any]]:
    def row(quantity: str, estimate: Estimate) -> dict[str, Any]:
        low, high = interval_of_r(estimate.value, estimate.draws)
        return {"quantity": quantity, "seeds": len(seeds), "value": estimate.value, "low": low, "high": high}

    normalised = np.mean([seed.normalised[seed.headline] for seed in seeds])
    headline = Estimate.over_seeds([seed.score_estimate(seed.headline) for seed in seeds])
    yield row("r", headline) | {"normalised": normalised}
    for predictor, gain in _mean_gains(seeds).items():
        yield row(f"gain of {predictor}", gain)


def _answer_rows(points: list[_Point], margin: float) -> Iterator[dict[str, Any]]:
    gains = [(place, _mean_gains(seeds)) for place, seeds in points]
    trained = {place["words"]: each for place, each in gains if place["role"] == "trained"}
    seeds = min(len(seeds) for place, seeds in points if place["role"] == "trained")
    first = points[0][1][0]
    measure = first.gain_measure if first.gains else R_DIFFERENCE
    for predictor in next(iter(trained.values())):
        if not all(predictor in each for each in trained.values()):
            continue
        untrained, references = (
            {place["name"]: each[predictor] for place, each in gains if place["role"] == role and predictor in each}
            for role in ("untrained", "reference")
        )
        name, reference = next(iter(references.items()), (None, None))
        by_words = {words: each[predictor] for words, each in trained.items()}
        answer = find_answer(by_words, list(untrained.values()), reference, margin)
        yield {"predictor": predictor, "measure": measure, "seeds": seeds, "reference": name} | answer
