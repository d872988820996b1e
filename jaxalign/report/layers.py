"""Score by layer: a panel for each benchmark and protocol, a line for each model."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxalign.io.figures import DASHES, GREY, MARKERS, Plot, look, shades, shorten
from jaxalign.report.folder_tables import PANEL, Tables
from jaxalign.report.style import amount, draw_baselines, panel_title

LAYER_AXIS = "Layer (0 is the embedding)"
_NESTED = "Hollow marks are the nested score, for which each fold chooses its layer on training rows."
_MEASURES = {"rsa": "RSA (Spearman)", "cka": "Linear CKA", "cka-debiased": "Debiased linear CKA"}
_NUMBERS = ["model", *PANEL, "simulated", "kind", "layer", "name", "r", "r_low", "r_high"]


def plot_layers(scores: pd.DataFrame, *paths: Path) -> None:
    every_model(scores).save(*paths)


def every_model(scores: pd.DataFrame) -> Plot:
    looks = {model: look(index) for index, model in enumerate(dict.fromkeys(scores["model"]))}
    panels = list(scores.groupby(PANEL, sort=False).groups)
    caption = "Bands are 95% intervals over subjects and groups, where the protocol has them."
    return layer_plot("layers", "Score by layer", caption, scores.assign(line=scores["model"]), looks, panels, True)


def series_plots(tables: Tables) -> Iterator[Plot]:
    scores = tables.placed_scores()
    trained = scores[scores["role"] == "trained"]
    for number, ((experiment, series), own) in enumerate(trained.groupby(["experiment", "series"], sort=False), 1):
        own = own.sort_values("words", kind="stable")
        own = own.assign(line=own["words"].map(amount) + (" words" if experiment == 1 else " words seen"))
        lines = list(dict.fromkeys(own["line"]))
        looks: dict[str, dict[str, Any]] = {
            line: {"color": shade, "marker": MARKERS[index % len(MARKERS)]}
            for index, (line, shade) in enumerate(zip(lines, shades(len(lines)), strict=True))
        }
        controls = scores[(scores["series"] == series) & scores["role"].isin(["untrained", "reference"])]
        controls = controls.assign(line=("untrained-" + controls["initialisation"]).fillna(controls["model"]))
        for index, each in enumerate(controls.drop_duplicates("line").itertuples()):
            untrained = {"color": GREY, "marker": "x+12"[index % 4], "linewidth": 0.8, "linestyle": DASHES[index % 3]}
            looks[each.line] = untrained if each.role == "untrained" else {"color": "#D55E00", "marker": "*"}
        yield layer_plot(
            f"layers-{number}",
            f"Score by layer: {series}, Experiment {experiment:.0f}",
            "Each line is the mean over seeds.",
            pd.concat([own, controls]),
            looks,
            tables.panels(),
            bands=False,
        )


def layer_plot(
    name: str, heading: str, caption: str, scores: pd.DataFrame, looks: dict[str, Any], panels: list, bands: bool
) -> Plot:
    """`scores` has a column `line`, and models of one line are averaged."""
    # Two names that end alike must not become one entry of the legend.
    distinct = len({shorten(line) for line in looks}) == len(looks)
    looks = {line: style | {"label": shorten(line) if distinct else line} for line, style in looks.items()}
    groups = dict(list(scores.groupby(PANEL)))
    drawn = [functools.partial(_draw, groups[panel], looks, bands) for panel in panels if panel in groups]
    if (scores["kind"] == "nested").any():
        caption += f" {_NESTED}"
    return Plot(name, heading, caption, scores[["line", *_NUMBERS]].astype({"layer": "Int64"}), drawn)


def _draw(panel: pd.DataFrame, looks: dict[str, Any], bands: bool, axes: Axes) -> None:
    top = int(panel["layer"].max())
    unit = max(top, 4) / 12  # of spacing, so that the nested scores keep their share of the width
    lines = list(panel.groupby("line", sort=False))
    for place, (line, rows) in enumerate(lines):
        layers = rows[rows["kind"] == "layer"].groupby("layer")[["r", "r_low", "r_high"]].mean().astype(float)
        depth, colour = layers.index.astype(int), looks[line]["color"]
        axes.plot(depth, layers["r"], markersize=4.5, **looks[line])
        if bands:
            axes.fill_between(depth, layers["r_low"], layers["r_high"], color=colour, alpha=0.13, linewidth=0)
        if len(nested := rows[rows["kind"] == "nested"]):
            where = top + unit * (2.2 + 2 * ((place + 0.5) / len(lines) - 0.5))
            if bands:
                axes.plot([where] * 2, [nested["r_low"].mean(), nested["r_high"].mean()], color=colour)
            axes.plot(where, nested["r"].mean(), markersize=6, markerfacecolor="white", **looks[line] | {"label": None})
    draw_baselines(axes, panel)

    depths = MaxNLocator(13, integer=True).tick_values(0, max(top, 1))
    ticks = {depth: f"{int(depth)}" for depth in depths if 0 <= depth <= top}
    if (panel["kind"] == "nested").any():
        ticks[top + 2.2 * unit] = "nested"
    axes.set_xticks(list(ticks), list(ticks.values()))
    interval = ", with 95% interval" if bands and panel["r_low"].notna().any() else ""
    measure = _MEASURES.get(panel["metric"].iloc[0] if "metric" in panel else "r", "Held-out r")
    axes.set(xlabel=LAYER_AXIS, ylabel=measure + interval, title=panel_title(panel))
