"""The initialisation study: why two untrained models score so differently."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from jaxalign.io.figures import Plot, look
from jaxalign.report.folder_tables import Tables
from jaxalign.report.style import amount
from jaxalign.scoring.display.layers import LAYER_AXIS, layer_plot


def study_plots(tables: Tables) -> Iterator[Plot]:
    models = tables.models[tables.models["role"] == "study"]
    lines = [
        f"trained on {amount(each.words)} words from {each.initialisation}"
        if each.words
        else f"untrained-{each.initialisation}"
        for each in models.itertuples()
    ]
    named = pd.DataFrame({"model": models["model"], "line": lines})
    looks = {line: look(index) for index, line in enumerate(lines)}
    if len(weights := named.merge(tables.weights, on="model")):
        yield Plot(
            "initialisation-weights",
            "Initialisation: the weights",
            "hf is the library's initialisation. normal draws every weight of the blocks from N(0, 0.02), norm gains "
            "included. ln1 and ln2 are normal, but with the norm before attention or before the feed-forward block "
            "left at gain 1. The variants share their draws, so their lines often coincide.",
            weights,
            [
                functools.partial(_draw_weights, rows, looks)
                # Training spreads the weights so far that untrained ones would all look alike on the same axis.
                for _, rows in weights.groupby([weights["line"].str.startswith("trained"), "kind"], sort=False)
            ],
            columns=3,
        )
    if len(scores := named.merge(tables.scores, on="model")):
        heading, caption = "Initialisation: score by layer", "One seed of each."
        yield layer_plot("initialisation-layers", heading, caption, scores, looks, tables.panels(), bands=False)
    if len(states := named.merge(tables.activations, on="model")):
        yield Plot(
            "initialisation-activations",
            "Initialisation: size and likeness of the features",
            f"From the last token of {states['sentences'].iloc[0]} stimuli, each read alone, before any final norm. "
            "A cosine near 1 means that the features hardly tell one stimulus from another.",
            states,
            [functools.partial(_draw_states, states, column, looks) for column in ("size", "similarity")],
        )


def _draw_weights(weights: pd.DataFrame, looks: dict[str, Any], axes: Axes) -> None:
    """Cumulative, since a density cannot show that all of a kind of weight are equal."""
    lines = list(weights.groupby("line", sort=False))
    for place, (line, rows) in enumerate(lines):
        edges, below = np.append(rows["low"].iloc[0], rows["high"]), np.append(0, rows["share"].cumsum())
        # Each line has its marks at heights of its own, so that lines which coincide all show.
        heights = (np.arange(3) + (place + 0.5) / len(lines)) / 3
        axes.plot(edges, below, color=looks[line]["color"], lw=1.2)
        axes.plot(np.interp(heights, below, edges), heights, ms=4.5, ls="", **looks[line])
        axes.plot([], [], ms=4.5, label=line, **looks[line])
    state = "trained" if weights["line"].iloc[0].startswith("trained") else "untrained"
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel="Value", ylabel="Share below this value", title=f"{weights['kind'].iloc[0].capitalize()}, {state}")


def _draw_states(states: pd.DataFrame, column: str, looks: dict[str, Any], axes: Axes) -> None:
    for line, rows in states.groupby("line", sort=False):
        axes.plot(rows["layer"], rows[column], markersize=4.5, label=line, **looks[line])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if column == "size":
        axes.set(xlabel=LAYER_AXIS, ylabel="Root mean square of the units", title="Activation size")
        _log_scale(axes)
    else:
        axes.set(xlabel=LAYER_AXIS, ylabel="Mean cosine between stimuli", title="Likeness of different stimuli")


def _log_scale(axes: Axes) -> None:
    """Whole decades, labelled in plain text: these figures draw no mathematical markup."""
    axes.set_yscale("log")
    low, high = np.log10(axes.get_ylim())
    axes.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
    axes.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
