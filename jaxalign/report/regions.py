"""Score by region, from a folder's tables."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from jaxalign.io.figures import Plot
from jaxalign.report.folder_tables import PANEL, Tables, load_tables
from jaxalign.scoring.display.regions import every_region


def plot_regions(folder: Path) -> bool:
    """Writes regions.png and regions.pdf. Returns whether there were any regions to draw."""
    plots = list(region_plots(load_tables(folder)))
    for plot in plots:
        plot.save(folder / "regions.png", folder / "regions.pdf")
    return bool(plots)


def region_plots(tables: Tables) -> Iterator[Plot]:
    """An experiment has too many models for one figure, so only each series' most trained one is drawn."""
    scores = tables.regions
    if tables.manifest and len(scores):
        trained = tables.models[tables.models["role"] == "trained"].sort_values("words", ascending=False, kind="stable")
        drawn = [*trained.drop_duplicates("series")["model"], *tables.models.query("role == 'reference'")["model"]]
        scores = scores[scores["model"].isin(drawn)].merge(pd.DataFrame(tables.panels(), columns=PANEL))
    if len(scores):
        yield every_region(scores, tables.region_subjects)
