"""An experiment as a list of steps, and which of them are finished."""

import dataclasses
from pathlib import Path

from jaxalign.experiments.measures import Measure
from jaxalign.experiments.roster import ModelSpec, Roster
from jaxalign.experiments.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Steps:
    workspace: Workspace
    roster: Roster
    measures: list[Measure]

    def __post_init__(self) -> None:
        self.workspace.measured = sorted({text for measure in self.measures for text in measure.texts})

    def outputs(self, model: ModelSpec) -> list[tuple[Measure, Path | None]]:
        """A model's measures, each with its file if that can be named yet."""
        model_key = self.workspace.model_key(model)
        return [
            (each, self.workspace.output(model_key, each.key, each.suffix) if model_key and each.key else None)
            for each in self.measures
            if each.kind != "probe" or self.roster.is_studied(model)
        ]

    def missing(self, model: ModelSpec) -> list[tuple[Measure, Path | None]]:
        return [(measure, path) for measure, path in self.outputs(model) if not (path and path.exists())]

    def states(self) -> dict[str, bool]:
        """Every step in order, and whether it is finished."""
        states = {"corpus": self.workspace.corpus_folder.exists()} if self.roster.runs else {}
        states |= {f"train {run.name}": bool(self.workspace.finished_run(run)) for run in self.roster.runs}
        for model in self.roster.models:
            states |= {name_of(model, each): bool(path and path.exists()) for each, path in self.outputs(model)}
        return states


def name_of(model: ModelSpec, measure: Measure) -> str:
    return f"measure {model.name}: {measure.label}"
