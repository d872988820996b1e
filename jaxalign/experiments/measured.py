"""What the finished steps hold, under the names that the config gives their models and data."""

import dataclasses
from pathlib import Path
from typing import Any, Self

from jaxalign.analyses.effects import Effects
from jaxalign.analyses.pairs import PairScores
from jaxalign.experiments import standing
from jaxalign.experiments.curves import Standings
from jaxalign.experiments.measures import Measure
from jaxalign.experiments.steps import Steps
from jaxalign.files import read_json
from jaxalign.report.folder_tables import EFFECT, PAIRS
from jaxalign.scoring.result import Result


@dataclasses.dataclass
class Measured:
    scores: list[Result] = dataclasses.field(default_factory=list)
    effects: list[Effects] = dataclasses.field(default_factory=list)
    pairs: list[PairScores] = dataclasses.field(default_factory=list)
    likelihoods: dict[str, Any] = dataclasses.field(default_factory=dict)  # by model
    probes: dict[str, Any] = dataclasses.field(default_factory=dict)
    without_surprisal: set[str] = dataclasses.field(default_factory=set)  # the masked models

    @classmethod
    def read(cls, steps: Steps) -> Self:
        measured = cls()
        for model in steps.roster.models:
            for measure, path in steps.outputs(model):
                if path and path.exists():
                    measured._add(model.name, measure, path)
        return measured

    def _add(self, model: str, measure: Measure, path: Path) -> None:
        match measure.kind:
            case "score":
                result = dataclasses.replace(Result.load(path), model=model, benchmark=measure.benchmark)
                result.record.update(model=model, benchmark=measure.benchmark, gathered=True)
                self.scores.append(result)
            case "effects" if path.stat().st_size == 0:
                self.without_surprisal.add(model)
            case "effects":
                self.effects.append(dataclasses.replace(Effects.load(path), model=model, benchmark=measure.benchmark))
            case "pairs":
                self.pairs.append(dataclasses.replace(PairScores.load(path), model=model, input=measure.benchmark))
            case "perplexity":
                self.likelihoods[model] = read_json(path)
            case "probe":
                self.probes[model] = read_json(path)

    def standings(self) -> Standings:
        found: dict[tuple[str, str, str], standing.Standing | None] = {
            (each.model, each.benchmark, each.protocol): standing.of_score(each) for each in self.scores
        }
        for each in self.effects:
            for response in each.responses:
                name = each.benchmark if len(each.responses) == 1 else f"{each.benchmark} [{response}]"
                found[each.model, name, EFFECT] = standing.of_effect(each, response)
                found |= {(model, name, EFFECT): None for model in self.without_surprisal}
        return found | {(each.model, each.input, PAIRS): standing.of_pairs(each) for each in self.pairs}
