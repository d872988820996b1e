"""Figures out: the style, colours and layout that all of them share."""

import contextlib
import dataclasses
import io
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxalign.files import atomic

# Okabe and Ito's palette, which stays distinct for colour-blind readers, without its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX<>"
GREY, FAINT = "#666666", "#CCCCCC"
DASHES = ("--", ":", "-.")
_LINES_IN_A_PANEL = 14  # of a legend

_SETTINGS = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.h_pad": 0.08,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,  # a "$" in a user's name is text
    "pdf.fonttype": 42,
}


class _Figure(Figure):
    """Keeps the style when its user saves it, and shows in a notebook without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_SETTINGS):
            options.setdefault("dpi", 200)
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()


@dataclasses.dataclass(frozen=True)
class Plot:
    """A grid of panels over one legend."""

    name: str  # of its files
    heading: str
    caption: str
    numbers: pd.DataFrame
    panels: Sequence[Callable[[Axes], None]]
    columns: int = 2
    heights: Sequence[float] = ()  # of the rows, in inches, if they are not the usual

    def save(self, *paths: Path) -> None:
        self.figure(*paths)

    def figure(self, *paths: Path) -> Figure:
        """It is also saved to any `paths`."""
        columns = min(self.columns, len(self.panels))
        rows = math.ceil(len(self.panels) / columns)
        width = {1: 6.4, 2: 9.6}.get(columns, 10.5)
        heights = self.heights or [3.3] * rows
        with drawing(width, sum(heights), *paths) as figure:
            grid = figure.add_gridspec(rows, columns, height_ratios=heights)
            legend: dict[str, Any] = {}
            for index, draw in enumerate(self.panels):
                axes = figure.add_subplot(grid[index])
                draw(axes)
                legend |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
            if 0 < len(legend) <= _LINES_IN_A_PANEL and columns == 2 and len(self.panels) % 2:
                spare = figure.add_subplot(grid[-1])
                spare.legend(legend.values(), legend.keys(), loc="center")
                spare.set_axis_off()
            elif legend:
                across = min(len(legend), max(int(width / (0.75 + 0.065 * max(map(len, legend)))), 1))
                figure.set_figheight(sum(heights) + 0.2 * math.ceil(len(legend) / across))
                figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=across)
        return figure


@contextlib.contextmanager
def drawing(width: float, height: float, *paths: Path) -> Iterator[Figure]:
    """A figure of that many inches, saved to each of `paths` afterwards."""
    with matplotlib.rc_context(_SETTINGS):
        figure = _Figure(figsize=(width, height), layout="constrained")
        yield figure
        for path in paths:
            with atomic(path) as draft:
                # Without a date, the same tables give the same file.
                figure.savefig(draft, dpi=200, metadata={"CreationDate": None})
            figure.set_layout_engine("none")  # laying out is as slow as drawing, and once is enough


def shorten(name: str, most: int = 48) -> str:
    """Keeps the end, where paths and revisions differ."""
    return name if len(name) <= most else "\N{HORIZONTAL ELLIPSIS}" + name[1 - most :]


def distinct_labels(names: Collection[str]) -> dict[str, str]:
    """Each name shortened, unless two that end alike would become one."""
    short = {name: shorten(name) for name in names}
    return short if len(set(short.values())) == len(short) else {name: name for name in names}


def look(index: int) -> dict[str, Any]:
    """A colour and a marker together, so that lines differ in black and white too."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def shades(count: int) -> list[Any]:
    """From light to dark, for amounts in ascending order."""
    return list(matplotlib.colormaps["viridis"](np.linspace(0.85, 0.15, count)))
