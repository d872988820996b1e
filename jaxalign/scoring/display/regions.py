"""Score by region: a row for each region, with its score on the left and what the model adds on the right."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxalign.io.figures import FAINT, GREY, Plot, distinct_labels, look
from jaxalign.scoring.display.style import PANEL, measure_axis, panel_title
from jaxalign.scoring.display.titles import with_titles

_MOST_ROWS, _CROWDED = 128, 30
_CAPTION = (
    "Large marks are each region's headline score, and what the model's features add to the baseline. Lines are 95% "
    "intervals, not corrected for the number of regions. Where there are several subjects, each is a small dot."
)


def every_region(scores: pd.DataFrame, subjects: pd.DataFrame) -> Plot:
    """From the rows of `Result.region_frame` and `region_subject_frame`."""
    models = distinct_labels(scores["model"].unique())
    looks = {model: look(index) | {"label": label} for index, (model, label) in enumerate(models.items())}
    adds = (scores["kind"] == "gain") & scores["name"].str.startswith(("nested", "units"))
    shown = with_titles(scores).assign(adds=adds)[scores["headline"] | adds | (scores["kind"] == "baseline")]
    panels, heights = [], []
    for _, rows in shown.groupby(PANEL, sort=False):
        regions, title = list(rows["region"].unique()), panel_title(rows)
        if len(regions) > _MOST_ROWS:
            title += f"\n(the best {_MOST_ROWS} of {len(regions):,} regions)"
            best = rows[rows["headline"]].groupby("region")["r"].mean().nlargest(_MOST_ROWS).index
            regions = [region for region in regions if region in best]
        panels.append(functools.partial(_draw_scores, rows, subjects, regions, looks, title))
        if adds.any():
            panels.append(functools.partial(_draw_gains, rows, subjects, regions, looks))
        pitch = np.clip(5 / len(regions), 0.115, 0.45) + 0.07 * (rows["model"].nunique() - 1)
        heights.append(1.1 + pitch * len(regions))
    numbers = shown.drop(columns=["title", "adds"]).astype({"layer": "Int64"})
    return Plot("regions", "Score by region", _CAPTION, numbers, panels, 2 if adds.any() else 1, heights)


def _draw_scores(
    rows: pd.DataFrame, subjects: pd.DataFrame, regions: list[str], looks: dict, title: str, axes: Axes
) -> None:
    headlines, crowded = rows[rows["headline"]], len(regions) > _CROWDED
    _draw_marks(headlines, subjects, regions, looks, axes)
    baselines = rows[rows["kind"] == "baseline"].groupby("name", sort=False)
    for marker, (name, own) in zip("x+12", baselines, strict=False):
        style: dict[str, Any] = {"color": GREY, "markersize": 3 if crowded else 6, "label": f"baseline: {name}"}
        axes.plot(_by_region(own, "r", regions), range(len(regions)), marker, **style)
    if (headlines["subjects"] > 1).any():
        axes.plot([], [], ".", color=GREY, alpha=0.6, markeredgewidth=0, label="one subject")
    if not np.isnan(ceilings := _by_region(headlines, "ceiling", regions)).all():
        style = {"color": "black", "markersize": 6 if crowded else 14, "label": "noise ceiling"}
        axes.plot(ceilings, range(len(regions)), "|", **style)
    axes.set_yticks(range(len(regions)), distinct_labels(regions).values(), fontsize=7 if crowded else 10)
    axes.set(xlabel=measure_axis(headlines), title=title)


def _draw_gains(rows: pd.DataFrame, subjects: pd.DataFrame, regions: list[str], looks: dict, axes: Axes) -> None:
    gains = rows[rows["adds"]]
    if gains.empty:
        axes.set_axis_off()
        return
    _draw_marks(gains, subjects, regions, looks, axes)
    axes.set_yticks([])
    axes.set(xlabel=measure_axis(gains), title=f"Beyond {gains['name'].iloc[0].partition(' beyond ')[2]}")


def _draw_marks(rows: pd.DataFrame, subjects: pd.DataFrame, regions: list[str], looks: dict, axes: Axes) -> None:
    places, size = pd.Series(range(len(regions)), regions), 3 if len(regions) > _CROWDED else 6
    models = rows[rows["region"].isin(regions)].groupby("model", sort=False)
    band = 0.8 / len(models)
    for index, (model, own) in enumerate(models):
        shift, colour = band * (index + 0.5) - 0.4, looks[model]["color"]
        keys = ["model", *PANEL, "region", "name"]
        dots = subjects.merge(own.loc[own["subjects"] > 1, keys], on=keys)
        if len(dots):
            # Each subject keeps one height in every region.
            spread = (pd.factorize(dots["subject"])[0] + 0.5) / dots["subject"].nunique() - 0.5
            heights = dots["region"].map(places) + shift + 0.6 * band * spread
            axes.plot(dots["r"], heights, ".", color=colour, alpha=0.4, markersize=size + 1, markeredgewidth=0)
        heights = own["region"].map(places) + shift
        axes.hlines(heights, own["r_low"], own["r_high"], color=colour, linewidth=size / 3.5)
        axes.plot(
            own["r"],
            heights,
            linestyle="",
            markersize=size * 1.2,
            markeredgecolor="white",
            markeredgewidth=size / 10,
            zorder=3,
            **looks[model],
        )
    for place in range(1, len(regions), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#F4F4F4", linewidth=0, zorder=-1)
    axes.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    axes.set_ylim(len(regions) - 0.5, -0.5)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def _by_region(rows: pd.DataFrame, column: str, regions: list[str]) -> np.ndarray:
    """What is the same for every model."""
    return rows.groupby("region")[column].first().reindex(regions).to_numpy(float)
