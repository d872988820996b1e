"""Surprisal effects for the terminal, and the figure of their shape."""

import functools
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxalign.analyses.effects.result import Effects
from jaxalign.io.figures import FAINT, Plot, distinct_labels, look
from jaxalign.scoring.display.titles import benchmark_label, data_titles

MOST_SHOWN = 12  # responses in the terminal, and panels in the figure

_CAPTION = (
    "Marks are the response in each tenth of the word's surprisal, less its mean, with the covariates held equal. Bars "
    "are 95% intervals. Lines are the fitted slopes."
)
_TITLE_WIDTH = 52  # in characters


def format_effects(result: Effects) -> str:
    record, frame = result.record, result.to_frame()
    simulated = " (SIMULATED responses)" if record["simulated"] else ""
    lines = [f"{result.model} on {data_titles([result.benchmark])[result.benchmark]}{simulated}, with 95% intervals"]
    for row in frame.head(MOST_SHOWN).to_dict("records"):
        sizes = ", ".join(f"{noun} {row[noun]:,}" for noun in ("observations", "subjects", "items"))
        lines += [f"  {row['response']} ({sizes})", f"    slope       {_with_interval(row, 'slope')} {result.unit}"]
        lines += [
            f"      {lag:2} back   {_with_interval(row, f'slope_{lag}')}" for lag in range(1, row["spillover"] + 1)
        ]
        lines.append(f"    delta LL    {_with_interval(row, 'delta_ll')} nats per observation, held out")
    if len(frame) > MOST_SHOWN:
        lines.append(f"  These are the first {MOST_SHOWN} of {len(frame):,} responses.")
    if np.isnan(result.slopes).any():
        lines.append("  n/a: this surprisal is constant, or the covariates explain all of it.")
    notes = [f"Covariates: {', '.join(record['covariates'])}.", *record["notes"]]
    return "\n".join([*lines, *(f"  {note}" for note in notes), ""])


def format_differences(differences: pd.DataFrame) -> str:
    titles = data_titles(differences["benchmark"])
    lines = [
        f"  {row['model']} less {row['reference']}, on {row['response']} of {titles[row['benchmark']]}: "
        + _with_interval(row, "difference")
        for row in differences.head(MOST_SHOWN).to_dict("records")
    ]
    more = [f"  These are the first {MOST_SHOWN} of {len(differences):,}."] if len(differences) > MOST_SHOWN else []
    return "\n".join(["Paired differences in delta LL", *lines, *more, ""])


def _with_interval(row: dict[Any, Any], name: str) -> str:
    if np.isnan(row[name]):
        return "n/a"
    return f"{row[name]:+#.3g} ({row[f'{name}_low']:#.3g} to {row[f'{name}_high']:#.3g})"


def shape_plot(results: Sequence[Effects]) -> Plot:
    """A panel for each of the first benchmarks and responses, and a line for each model."""
    labels = distinct_labels(dict.fromkeys(each.model for each in results))
    looks = {model: look(index) | {"label": label} for index, (model, label) in enumerate(labels.items())}
    titles = data_titles(each.benchmark for each in results)
    panels = list(dict.fromkeys((each.benchmark, response) for each in results for response in each.responses))
    drawn = [
        functools.partial(_draw, [each for each in results if each.benchmark == name], response, titles[name], looks)
        for name, response in panels[:MOST_SHOWN]
    ]
    numbers = pd.concat(each.shape_frame() for each in results)
    return Plot("shape", "The shape of surprisal's effect", _CAPTION, numbers, drawn)


def _draw(results: Sequence[Effects], response: str, title: str, looks: dict[str, Any], axes: Axes) -> None:
    for result in results:
        frame, style = result.shape_frame(), looks[result.model]
        bins = frame[frame["response"] == response]
        bits, effect = bins["surprisal"], bins["effect"]
        axes.plot(bits, effect, linestyle="none", markersize=4.5, **style)
        axes.vlines(bits, bins["effect_low"], bins["effect_high"], color=style["color"], linewidth=1, alpha=0.6)
        slope = result.slopes[result.responses.index(response), 0]
        axes.plot(bits, effect.mean() + slope * (bits - bits.mean()), color=style["color"], linewidth=1)
    record = results[0].record
    axes.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    axes.set_title(textwrap.fill(f"{response}, {benchmark_label(title, record['simulated'])}", _TITLE_WIDTH))
    quantity = "Log ms" if record["reading_times"] else "Response"
    axes.set(xlabel="Surprisal of the word (bits)", ylabel=f"{quantity} less its mean\n(95% interval)")
