"""Score and gain against the amount of training: the paper's Figure 2A-F."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxalign.io.figures import Plot, look
from jaxalign.report.folder_tables import PANEL, Tables, within
from jaxalign.report.methods import gain_unit
from jaxalign.report.sentences import AMOUNT_OF
from jaxalign.report.word_axis import FILE_OF, WordAxis, draw_curves, draw_margins
from jaxalign.scoring.display.style import draw_baselines


def amount_plots(tables: Tables) -> Iterator[Plot]:
    order, placed = tables.series(), tables.placed_scores()
    scored = tables.curves.merge(pd.DataFrame(tables.panels(), columns=PANEL))
    for experiment, curves in scored.groupby("experiment"):
        trained = curves[curves["role"] == "trained"]
        if trained.empty:
            continue
        axis = WordAxis.spanning(curves)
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
        bars = "Bars are 95% intervals over groups, and over subjects and seeds where there are several."
        thin = " Thin lines are single seeds." if (trained["seeds"] > 1).any() else ""
        yield Plot(
            f"score-by-{FILE_OF[experiment]}",
            f"Score by {AMOUNT_OF[experiment]}",
            f"Each protocol's headline score, as the mean over seeds. {bars}{thin}",
            _score_numbers(curves[curves["quantity"] == "r"], scores),
            of_scores,
        )
        yield Plot(
            f"gain-by-{FILE_OF[experiment]}",
            f"Gain over the baselines by {AMOUNT_OF[experiment]}",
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


def _draw_scores(curves: pd.DataFrame, scores: pd.DataFrame, axis: WordAxis, order: list[str], axes: Axes) -> None:
    draw_curves(curves, axis, order, axes)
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
    draw_curves(curves, axis, order, axes)
    draw_margins(answers, order, axes)
    axes.set_ylabel(f"{curves['quantity'].iloc[0].capitalize()} ({unit})")
