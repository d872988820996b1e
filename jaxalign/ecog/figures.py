"""The ECoG figures: r by lag, AUC by lag, and AUC by word."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxalign.ecog.terminal import recording_name
from jaxalign.io.figures import FAINT, GREY, drawing, look, shorten

_LAG_AXIS = "Lag from word onset (ms)"
_MOST_WORDS, _WORDS_A_PANEL = 135, 45


def plot_encoding(by_lag: pd.DataFrame, electrodes: pd.DataFrame, *paths: Path) -> None:
    """Mean curves over the electrodes that any kind selects, above a map of every electrode for each kind."""
    keys, kinds = ["subject", "electrode"], list(dict.fromkeys(by_lag["target"]))
    chosen = pd.MultiIndex.from_frame(electrodes.loc[electrodes["selected"], keys].drop_duplicates())
    first = electrodes[electrodes["target"] == kinds[0]].sort_values("r", ascending=False)
    limit = max(by_lag["r"].abs().fillna(0).max(), 0.01)
    with drawing(max(6.4, 3.2 * len(kinds)), 6.6, *paths) as figure:
        above, below = figure.subfigures(2, squeeze=False)[:, 0]
        curves, maps = above.subplots(), below.subplots(1, len(kinds), sharey=True, squeeze=False)[0]
        for index, (kind, axes) in enumerate(zip(kinds, maps, strict=True)):
            r = by_lag[by_lag["target"] == kind].pivot(index=keys, columns="lag_ms", values="r")
            shown, colour = r.loc[chosen] if len(chosen) else r, look(index)["color"]
            curves.plot(r.columns, shown.mean(), **look(index), markevery=10, markersize=4, label=shorten(kind, 30))
            edges = shown.mean() - shown.sem(), shown.mean() + shown.sem()
            curves.fill_between(r.columns, *edges, color=colour, alpha=0.2, linewidth=0)
            ordered = r.loc[pd.MultiIndex.from_frame(first[keys])]
            image = axes.pcolormesh(r.columns, np.arange(len(r)) + 1, ordered, cmap="RdBu_r", vmin=-limit, vmax=limit)
            axes.set(title=shorten(kind, 30), xlabel=_LAG_AXIS, xticks=[-1000, 0, 1000], ylim=(len(r) + 0.5, 0.5))
        which = f"{len(chosen)} selected electrodes" if len(chosen) else "all electrodes (none is selected)"
        curves.set(xlabel=_LAG_AXIS, ylabel="Held-out r", title=f"{_title(by_lag)}\nMean and standard error of {which}")
        _guides(curves, 0)
        maps[0].set_ylabel(f"Electrode, by peak r ({shorten(kinds[0], 12)})")
        maps[0].yaxis.get_major_locator().set_params(integer=True)
        below.colorbar(image, ax=maps, label="Held-out r")


def plot_decoding(by_lag: pd.DataFrame, *paths: Path) -> None:
    with drawing(6.4, 3.8, *paths) as figure:
        axes = figure.add_subplot()
        for index, (kind, rows) in enumerate(by_lag.groupby("target", sort=False)):
            axes.plot(rows["lag_ms"], rows["auc"], **look(index), markersize=4, label=shorten(str(kind), 30))
            axes.vlines(rows["lag_ms"], rows["auc_low"], rows["auc_high"], color=look(index)["color"], linewidth=1)
        axes.set(xlabel=f"{_LAG_AXIS}: the centre of a 625 ms window", ylabel="ROC-AUC, weighted by word frequency")
        axes.set_title(f"{_title(by_lag)}\nBars are 95% intervals over blocks of test words")
        _guides(axes, 0.5)


def plot_words(words: pd.DataFrame, by_lag: pd.DataFrame, *paths: Path) -> None:
    """Each of the commonest labels, at the one lag where the kinds' mean AUC is highest."""
    lag = by_lag.groupby("lag_ms")["auc"].mean().idxmax()
    rows = words[words["lag_ms"] == lag].assign(total=lambda table: table["auc"] * table["test_words"])
    sums = rows.groupby(["word", "target"])[["total", "test_words"]].sum().unstack()
    counts = sums["test_words"].max(axis=1).nlargest(_MOST_WORDS)
    auc = (sums["total"] / sums["test_words"]).loc[counts.index, list(dict.fromkeys(by_lag["target"]))]
    panels = np.array_split(np.arange(len(auc)), -(-len(auc) // _WORDS_A_PANEL))
    with drawing(max(6.4, 3.3 * len(panels)), 1.7 + 0.16 * len(panels[0]), *paths) as figure:
        for axes, places in zip(figure.subplots(1, len(panels), sharex=True, squeeze=False)[0], panels, strict=True):
            for index, kind in enumerate(auc):
                axes.scatter(auc[kind].iloc[places], places, s=16, **look(index), label=shorten(kind, 30), zorder=3)
            names = [f"{shorten(word, 20)} ({count:.0f})" for word, count in counts.iloc[places].items()]
            axes.set_yticks(places, names, fontsize=8)
            axes.set(xlabel="ROC-AUC", ylim=(places[-1] + 1, places[0] - 1))
            axes.axvline(0.5, color=GREY, linestyle="--", linewidth=1)
            axes.grid(axis="y", color=FAINT, linewidth=0.4)
        figure.suptitle(f"{_title(by_lag)}\nWords (and times tested) at the best lag, {lag} ms", fontsize=10)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _title(table: pd.DataFrame) -> str:
    first = table.iloc[0]
    return f"{recording_name(shorten(first['recording'], 30), bool(first['simulated']))}, protocol {first['protocol']}"


def _guides(axes: Axes, chance: float) -> None:
    axes.axhline(chance, color=GREY, linestyle="--", linewidth=1, zorder=0)
    axes.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    axes.legend()
