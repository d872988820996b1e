"""Score by layer: a panel for each benchmark and protocol, a line for each model."""

import functools
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxalign.io.figures import Plot, distinct_labels, look
from jaxalign.scoring.display.style import PANEL, draw_baselines, measure_axis, panel_title
from jaxalign.scoring.display.titles import with_titles

LAYER_AXIS = "Layer (0 is the embedding)"
_NESTED = "Hollow marks are the nested score, for which each fold chooses its layer on training rows."
_UNITS = "Language-selective units are drawn from the layers, and scored as one feature space."
_NUMBERS = ["model", *PANEL, "simulated", "kind", "layer", "name", "r", "r_low", "r_high"]


def every_model(scores: pd.DataFrame) -> Plot:
    looks = {model: look(index) for index, model in enumerate(dict.fromkeys(scores["model"]))}
    panels = list(scores.groupby(PANEL, sort=False).groups)
    caption = "Bands are 95% intervals over subjects and groups, where the protocol has them."
    lines = with_titles(scores).assign(line=scores["model"])
    return layer_plot("layers", "Score by layer", caption, lines, looks, panels, True)


def layer_plot(
    name: str, heading: str, caption: str, scores: pd.DataFrame, looks: dict[str, Any], panels: list, bands: bool
) -> Plot:
    """`scores` has a column `line`, and models of one line are averaged."""
    looks = {line: looks[line] | {"label": label} for line, label in distinct_labels(looks).items()}
    groups = dict(list(scores.groupby(PANEL)))
    drawn = [functools.partial(_draw, groups[panel], looks, bands) for panel in panels if panel in groups]
    if (scores["kind"] == "nested").any():
        caption += f" {_NESTED}"
    if (scores["kind"] == "units").any():
        caption += f" {_UNITS}"
    return Plot(name, heading, caption, scores[["line", *_NUMBERS]].astype({"layer": "Int64"}), drawn)


def _draw(panel: pd.DataFrame, looks: dict[str, Any], bands: bool, axes: Axes) -> None:
    (_draw_units if (panel["kind"] == "units").any() else _draw_layers)(panel, looks, bands, axes)
    draw_baselines(axes, panel)
    axes.set(ylabel=measure_axis(panel, bands), title=panel_title(panel))


def _draw_units(panel: pd.DataFrame, looks: dict[str, Any], bands: bool, axes: Axes) -> None:
    units = panel[panel["kind"] == "units"]
    means = units.groupby("line", sort=False)[["r", "r_low", "r_high"]].mean()
    for place, (line, (r, *bounds)) in enumerate(zip(means.index, means.to_numpy(float), strict=True)):
        if bands:
            axes.plot([place] * 2, bounds, color=looks[line]["color"])
        axes.plot(place, r, markersize=7, **looks[line] | {"linestyle": ""})
    axes.set(
        xticks=[],
        xlim=(-1, len(means)),
        xlabel=f"One space of {units['name'].iloc[0]} that prefer language, not a layer",
    )


def _draw_layers(panel: pd.DataFrame, looks: dict[str, Any], bands: bool, axes: Axes) -> None:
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

    depths = MaxNLocator(13, integer=True).tick_values(0, max(top, 1))
    ticks = {depth: f"{int(depth)}" for depth in depths if 0 <= depth <= top}
    if (panel["kind"] == "nested").any():
        ticks[top + 2.2 * unit] = "nested"
    axes.set_xticks(list(ticks), list(ticks.values()))
    # Ticks widen the axis after its margins are set, which would leave a mark on the edge.
    axes.set_xlim(-0.7 * unit, top + unit * (3.7 if "nested" in ticks.values() else 0.7))
    axes.set(xlabel=LAYER_AXIS)
