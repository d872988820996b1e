"""Score by layer: a line for each model of a folder, or for each amount of training in an experiment."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxalign.io.figures import DASHES, GREY, MARKERS, Plot, shades
from jaxalign.report.folder_tables import Tables
from jaxalign.report.sentences import AMOUNT_OF
from jaxalign.report.style import amount
from jaxalign.scoring.display.layers import every_model, layer_plot


def plot_layers(scores: pd.DataFrame, *paths: Path) -> None:
    """Draws the rows of scores.csv, and saves the figure to each path."""
    every_model(scores).save(*paths)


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
            f"Score by layer and {AMOUNT_OF[experiment]}: {series}",
            "Each line is the mean over seeds.",
            pd.concat([own, controls]),
            looks,
            tables.panels(),
            bands=False,
        )
