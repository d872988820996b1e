"""Score and gain against the amount of training: the paper's Figure 2A-F."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxalign.io.figures import FAINT, Plot, look, shorten
from jaxalign.report.folder_tables import PANEL, Tables, within
from jaxalign.report.methods import gain_unit
from jaxalign.report.style import amount
from jaxalign.scoring.display.style import draw_baselines, panel_title

CHILDHOOD = 100_000_000  # words: the paper's developmentally realistic amount
AXIS_OF = {1: "Words in the training corpus", 2: "Words seen in training"}
_NAME_OF = {1: "words", 2: "progress"}
_MARKER_OF = {"hf": "o", "normal": "s", "normal-all": "D", "ln1": "<", "ln2": ">"}


@dataclasses.dataclass(frozen=True)
class WordAxis:
    """Logarithmic, with a place for untrained models before it and one for references after it."""

    first: int  # powers of ten
    last: int
    reference: bool

    @classmethod
    def spanning(cls, words: pd.Series, reference: bool) -> Self:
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
            axes.set_xlabel(f"{label} (100M is {side} this axis)")


def amount_plots(tables: Tables) -> Iterator[Plot]:
    order, placed = tables.series(), tables.placed_scores()
    for experiment, curves in tables.curves.groupby("experiment"):
        trained = curves[curves["role"] == "trained"]
        if trained.empty:
            continue
        axis = WordAxis.spanning(trained["words"], bool((curves["role"] == "reference").any()))
        scores = placed[(placed["experiment"] == experiment) & (placed["role"] == "trained")]
        answers = tables.answers[tables.answers["experiment"] == experiment]
        of_scores, of_gains = [], []
        for panel in tables.panels():
            for quantity, rows in within(curves, panel).groupby("quantity", sort=False):
                if quantity == "r":
                    of_scores.append(functools.partial(_draw_scores, rows, within(scores, panel), axis, order))
                else:
                    own = within(answers, panel)
                    own = own["gain of " + own["predictor"].astype(str) == quantity]
                    unit = gain_unit(tables.record_of(panel))
                    of_gains.append(functools.partial(_draw_gains, rows, own, unit, axis, order))
        against = "training words" if experiment == 1 else "training progress"
        bars = "Bars are 95% intervals over groups, and over subjects and seeds where there are several."
        thin = " Thin lines are single seeds." if (trained["seeds"] > 1).any() else ""
        yield Plot(
            f"score-by-{_NAME_OF[experiment]}",
            f"Experiment {experiment}: score against {against}",
            f"Each protocol's headline score, as the mean over seeds. {bars}{thin}",
            _score_numbers(curves[curves["quantity"] == "r"], scores),
            of_scores,
        )
        yield Plot(
            f"gain-by-{_NAME_OF[experiment]}",
            f"Experiment {experiment}: gain over the baselines against {against}",
            f"The answer is read from these. {bars} Where there is an answer, a band spans the margin below the best.",
            curves[curves["quantity"] != "r"].drop(columns="normalised"),
            of_gains,
        )


def _score_numbers(curves: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    scores = scores.rename(columns={"r": "value", "r_low": "low", "r_high": "high"}).assign(quantity="r")
    seeds = scores[scores["headline"]].assign(role="seed", name=lambda rows: rows["model"], seeds=1)
    baselines = scores[scores["kind"] == "baseline"].drop_duplicates([*PANEL, "name"])
    baselines = baselines.assign(role="baseline", series=None, words=np.nan, seeds=np.nan)
    return pd.concat([curves, seeds[curves.columns], baselines[curves.columns]])


def _draw_curves(curves: pd.DataFrame, axis: WordAxis, order: list[str], axes: Axes) -> None:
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


def _draw_scores(curves: pd.DataFrame, scores: pd.DataFrame, axis: WordAxis, order: list[str], axes: Axes) -> None:
    _draw_curves(curves, axis, order, axes)
    for series, own in scores[scores["headline"]].groupby("series"):
        if own["seed"].nunique() > 1:
            colour = look(order.index(series))["color"]
            for _, rows in own.sort_values("words").groupby("seed"):
                axes.plot(np.log10(rows["words"]), rows["r"], color=colour, lw=0.6, alpha=0.6)
    draw_baselines(axes, scores)
    axes.set_ylabel("Held-out r")
    # Where the protocol divides by one ceiling, a second scale gives the numbers that its authors report.
    ceiling = scores["ceiling"].max()
    if ceiling > 0 and np.allclose(curves["value"] / ceiling, curves["normalised"], atol=1e-4):
        scale = axes.secondary_yaxis("right", functions=(lambda r: r / ceiling, lambda share: share * ceiling))
        scale.set_ylabel(f"Share of the ceiling, {ceiling:.3f}")


def _draw_gains(
    curves: pd.DataFrame, answers: pd.DataFrame, unit: str, axis: WordAxis, order: list[str], axes: Axes
) -> None:
    _draw_curves(curves, axis, order, axes)
    for each in answers[answers["verdict"].isin(["answered", "not reached"])].itertuples():
        colour = look(order.index(each.series))["color"]
        label = f"{shorten(each.series, 24)}: within {100 * each.margin:g}% of the best"
        axes.axhspan((1 - each.margin) * each.best_gain, each.best_gain, color=colour, alpha=0.15, lw=0, label=label)
    axes.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    axes.set_ylabel(f"{curves['quantity'].iloc[0].capitalize()} ({unit})")
