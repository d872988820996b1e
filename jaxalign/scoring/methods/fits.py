"""What each method gives."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxalign.scoring.fitting import FoldScores
from jaxalign.scoring.result import Gain, Label
from jaxalign.scoring.statistics.bootstrap import GroupDraws

NESTED = Label("nested", "nested")


@dataclasses.dataclass(frozen=True)
class Fitted:
    """One layer, baseline or gain on the whole benchmark."""

    by_set: list[FoldScores]  # in the order of the design's target sets
    draws: GroupDraws | None = None
    region_draws: Sequence[GroupDraws] = ()


@dataclasses.dataclass(frozen=True)
class Fits:
    scores: dict[Label, Fitted]
    headline: Label
    notes: list[str]
    gains: dict[Gain, Fitted] = dataclasses.field(default_factory=dict)
    nested_layers: list[list[int]] = dataclasses.field(default_factory=list)  # [target set][fold]
    p: np.ndarray | None = None  # [target], for the headline
    region_layers: dict[int, set[int]] = dataclasses.field(default_factory=dict)  # those that each region chose

    def from_text(self, varies_by_trial: bool) -> list[bool]:
        """For each score, whether a ceiling applies: it does not to a baseline that knows each subject's trials."""
        return [not (varies_by_trial and label.kind == "baseline") for label in self.scores]


def layer_label(layer: int) -> Label:
    return Label("layer", f"layer {layer}", layer)


def baseline_label(name: str) -> Label:
    return Label("baseline", name)
