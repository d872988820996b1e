"""The axis of words, and a curve on it with its untrained models and reference."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxalign.io.figures import FAINT, look, shorten
from jaxalign.report.style import amount
from jaxalign.scoring.display.style import panel_title

CHILDHOOD = 100_000_000  # words: the paper's developmentally realistic amount
# By the tables' `experiment`: 1 where words are a corpus's size, and 2 where they are those seen so far.
AXIS_OF = {1: "Words in the training corpus", 2: "Words seen in training"}
FILE_OF = {1: "words", 2: "progress"}
_MARKER_OF = {"hf": "o", "normal": "s", "normal-all": "D", "ln1": "<", "ln2": ">"}


@dataclasses.dataclass(frozen=True)
class WordAxis:
    """Logarithmic, with a place for untrained models before it and one for references after it."""

    first: int  # powers of ten
    last: int
    reference: bool

    @classmethod
    def spanning(cls, curves: pd.DataFrame) -> Self:
        words, reference = curves[curves["role"] == "trained"]["words"], bool((curves["role"] == "reference").any())
        first, last = math.floor(math.log10(words.min()) + 0.01), math.ceil(math.log10(words.max()) - 0.01)
        # The mark is worth one more decade of axis, but no more.
        near = first - 1 <= math.log10(CHILDHOOD) <= last + 1
        return cls(min(first, 8), max(last, 8), reference) if near else cls(first, max(last, first + 1), reference)

    @property
    def gap(self) -> float:
        return 0.27 * (self.last - self.first) + 0.1

    def draw(self, axes: Axes, label: str) -> None:
        powers = list(range(self.first, self.last + 1, 1 + (self.last - self.first) // 7))
        ticks = {self.first - self.gap: "untrained"} | {power: amount(10**power) for power in powers}
        ticks |= {self.last + self.gap: "reference"} if self.reference else {}
        axes.set_xticks(list(ticks), list(ticks.values()), fontsize=9)
        axes.set(xlabel=label, xlim=(min(ticks) - self.gap / 2, max(self.last, *ticks) + self.gap / 2))
        if self.first <= math.log10(CHILDHOOD) <= self.last:
            axes.axvline(math.log10(CHILDHOOD), color="#E8E0C8", linewidth=7, zorder=0, label="100M words")
        else:
            side = "beyond" if self.last < math.log10(CHILDHOOD) else "before"
            axes.set_xlabel(f"{label}\n(100M is {side} this axis)")


def draw_curves(curves: pd.DataFrame, axis: WordAxis, order: list[str], axes: Axes) -> None:
    def draw(where: np.ndarray | pd.Series, rows: pd.DataFrame, ms: float = 5, **style: Any) -> None:
        errors = [rows["value"] - rows["low"], rows["high"] - rows["value"]]
        axes.errorbar(where, rows["value"], np.maximum(errors, 0), elinewidth=1, capsize=2, ms=ms, **style)

    for role, middle in (("untrained", axis.first - axis.gap), ("reference", axis.last + axis.gap)):
        rows = curves[curves["role"] == role]
        for place, (series, name) in enumerate(zip(rows["series"], rows["name"], strict=True)):
            where = np.array([middle + 0.7 * axis.gap * ((place + 0.5) / len(rows) - 0.5)])
            style = look(order.index(series))
            if role == "untrained":
                style |= {"label": f"{shorten(series, 24)} untrained-{name}", "marker": _MARKER_OF[name], "mfc": "w"}
            else:
                style |= {"label": shorten(name, 36), "marker": "*", "ms": 9}
            draw(where, rows.iloc[[place]], linestyle="", **style)
    for series, rows in curves[curves["role"] == "trained"].groupby("series", sort=False):
        draw(np.log10(rows["words"]), rows, label=shorten(series, 36), **look(order.index(series)))
    axis.draw(axes, AXIS_OF[curves["experiment"].iloc[0]])
    axes.set_title(panel_title(curves))


def draw_margins(answers: pd.DataFrame, order: list[str], axes: Axes, chance: float = 0) -> None:
    """For each series with an answer, a band of the gains that come close to the best."""
    for each in answers[answers["verdict"].isin(["answered", "not reached"])].itertuples():
        colour = look(order.index(each.series))["color"]
        label = f"{shorten(each.series, 24)}: within {100 * each.margin:g}% of the best"
        low, high = chance + (1 - each.margin) * each.best_gain, chance + each.best_gain
        axes.axhspan(low, high, color=colour, alpha=0.15, lw=0, label=label)
    axes.axhline(chance, color=FAINT, linewidth=0.8, zorder=0)
