"""From each model's standings to each series' curves and answers, with seeds taken together."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.experiments.answer import find_answer
from jaxalign.experiments.standing import Standing
from jaxalign.scoring.statistics.estimates import Estimate

# By model, benchmark and protocol. None where the measure does not apply, as surprisal does not to a masked model.
Standings = Mapping[tuple[str, str, str], Standing | None]
_Point = tuple[dict[str, Any], list[Standing]]  # where it stands on a curve, and its seeds


def summarise(models: pd.DataFrame, standings: Standings, margin: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`curves.csv` and `answers.csv`."""
    curves, answers = [], []
    panels = {name[1:]: each.about for name, each in standings.items() if each}
    trained = models[models["role"] == "trained"]
    for (panel, about), ((experiment, series), own) in itertools.product(
        panels.items(), trained.groupby(["experiment", "series"], sort=False)
    ):
        controls = models[(models["series"] == series) & models["role"].isin(["untrained", "reference"])]
        where = {"experiment": experiment, "series": series, "benchmark": panel[0], "protocol": panel[1]} | about
        members = pd.concat([own, controls])
        finished = {name: standings[name, *panel] for name in members["model"] if (name, *panel) in standings}
        if all(name in finished and finished[name] is None for name in own["model"]):
            continue
        points = list(_points(members, {name: each for name, each in finished.items() if each}))
        curves += [where | place | row for place, seeds in points for row in _curve_rows(seeds)]
        if len(finished) < members["model"].nunique():
            # The least and the best of what is left could both be wrong.
            answers.append(where | {"verdict": "incomplete"})
        else:
            answers += [where | row for row in _answer_rows(points, margin)]
    return pd.DataFrame(curves), pd.DataFrame(answers)


def _points(members: pd.DataFrame, measured: Mapping[str, Standing]) -> Iterator[_Point]:
    members = members[members["model"].isin(list(measured))]
    # Two milestones may fall on one step.
    trained = members[members["role"] == "trained"].drop_duplicates(["words", "seed"])
    for words, seeds in trained.groupby("words"):
        yield {"role": "trained", "words": int(words)}, [measured[name] for name in seeds.sort_values("seed")["model"]]
    for each in members[members["role"] != "trained"].itertuples():
        name = each.initialisation if each.role == "untrained" else each.model
        yield {"role": each.role, "name": name}, [measured[each.model]]


def _means(seeds: Sequence[Mapping[str, Estimate]]) -> dict[str, Estimate]:
    shared = [name for name in seeds[0] if all(name in each for each in seeds)]
    return {name: Estimate.over_seeds([each[name] for each in seeds]) for name in shared}


def _curve_rows(seeds: list[Standing]) -> Iterator[dict[str, Any]]:
    normalised = {"r": np.mean([seed.normalised for seed in seeds])}
    for quantity, mean in _means([seed.quantities for seed in seeds]).items():
        low, high = seeds[0].interval(mean)
        row = {"quantity": quantity, "seeds": len(seeds), "value": mean.value, "low": low, "high": high}
        yield row | {"normalised": normalised.get(quantity)}


def _answer_rows(points: list[_Point], margin: float) -> Iterator[dict[str, Any]]:
    gains = [(place, _means([seed.gains for seed in seeds])) for place, seeds in points]
    trained = {place["words"]: each for place, each in gains if place["role"] == "trained"}
    seeds = min(len(seeds) for place, seeds in points if place["role"] == "trained")
    first = points[0][1][0]
    for predictor in next(iter(trained.values())):
        if not all(predictor in each for each in trained.values()):
            continue
        untrained, references = (
            {place["name"]: each[predictor] for place, each in gains if place["role"] == role and predictor in each}
            for role in ("untrained", "reference")
        )
        name, reference = next(iter(references.items()), (None, None))
        by_words = {words: each[predictor] for words, each in trained.items()}
        answer = find_answer(by_words, list(untrained.values()), reference, margin, first.interval_of_gain)
        yield {"predictor": predictor, "measure": first.measure, "seeds": seeds, "reference": name} | answer
