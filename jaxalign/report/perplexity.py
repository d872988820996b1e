"""Score against perplexity: the paper's Figure 3."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from jaxalign.io.figures import Plot, look, shorten
from jaxalign.report.folder_tables import PANEL, Tables
from jaxalign.scoring.display.style import panel_title

_FEWEST = 3  # models for a correlation
_STYLE_OF: dict[str, dict] = {"trained": {}, "untrained": {"mfc": "white"}, "reference": {"marker": "*", "ms": 10}}


def perplexity_plots(tables: Tables) -> Iterator[Plot]:
    order = tables.series()
    scores = tables.placed_scores().dropna(subset=["perplexity", "r"])
    scores = scores[scores["headline"] & (scores["role"] != "study")]
    # A checkpoint may be both a run's best and a milestone, and a reference may serve several series.
    scores = scores.drop_duplicates([*PANEL, "perplexity", "r"])
    for masked, rows in scores.groupby("masked"):
        by_bytes = rows["tokenizer"].nunique() > 1
        measure = ("pseudo-" if masked else "") + ("bits per byte" if by_bytes else "perplexity")
        rows = rows.assign(measure=measure, value=rows["bits_per_byte" if by_bytes else "perplexity"])
        groups = {panel: _with_correlations(own, by_bytes) for panel, own in rows.groupby(PANEL)}
        columns = ["model", "series", "role", *PANEL, "simulated", "measure", "value", "r", "r_low", "r_high"]
        caption = f"A mark for each {'masked' if masked else 'causal'} model. "
        if by_bytes:
            caption += "Their tokenizers differ, so their perplexities cannot be compared. "
        yield Plot(
            "score-by-perplexity-masked" if masked else "score-by-perplexity",
            f"Score against {measure}",
            f"{caption}The correlations are Pearson's, of the score with {'' if by_bytes else 'log '}{measure}. They "
            "have no p-value, because the models share their training text and are not independent.",
            pd.concat(groups.values())[[*columns, "correlation", "correlation_trained"]],
            [functools.partial(_draw, groups[panel], order, by_bytes) for panel in tables.panels() if panel in groups],
        )


def _with_correlations(rows: pd.DataFrame, by_bytes: bool) -> pd.DataFrame:
    def correlation(own: pd.DataFrame) -> float:
        if len(own) < _FEWEST or own[["value", "r"]].nunique().min() < 2:
            return np.nan
        return float(own["r"].corr(own["value"] if by_bytes else np.log(own["value"])))

    return rows.assign(
        correlation=correlation(rows), correlation_trained=correlation(rows[rows["role"] != "untrained"])
    )


def _draw(rows: pd.DataFrame, order: list[str], by_bytes: bool, axes: Axes) -> None:
    for (series, role), own in rows.groupby(["series", "role"], sort=False):
        label = {"trained": series, "untrained": f"{series} untrained", "reference": own["model"].iloc[0]}[role]
        style = look(order.index(series)) | _STYLE_OF[role]
        axes.vlines(own["value"], own["r_low"], own["r_high"], color=style["color"], linewidth=0.7, alpha=0.5)
        axes.plot(own["value"], own["r"], ls="", label=shorten(label, 36), **style)
    first = rows.iloc[0]
    counts = {
        "correlation": f"{len(rows)} models",
        "correlation_trained": f"{(rows['role'] != 'untrained').sum()} trained",
    }
    stated = [f"{first[column]:.2f} over {count}" for column, count in counts.items() if not np.isnan(first[column])]
    if not by_bytes:
        axes.set_xscale("log")
        narrow = rows["value"].max() < 100 * rows["value"].min()
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
    title = f"{panel_title(rows)}\ncorrelation {', '.join(stated)}" if stated else panel_title(rows)
    axes.set(xlabel=f"{first['measure'].capitalize()} (lower is better)", ylabel="Held-out r", title=title)
