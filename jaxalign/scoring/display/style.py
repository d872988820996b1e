"""What the figures of scores share."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes

from jaxalign.io.figures import FAINT, GREY
from jaxalign.scoring.display.titles import benchmark_label

PANEL = ["benchmark", "protocol"]  # a figure has a panel for each pair of these

_MEASURES = {
    "rsa": "RSA (Spearman)",
    "cka": "Linear CKA",
    "cka-debiased": "Debiased linear CKA",
    "partial r": "Partial r",
}
_BASELINE_DASHES = {
    "position and length": "--",
    "word rate and length": "--",
    "content-free control": ":",
    "same context": ":",
}
_TITLE_WIDTH = 52  # in characters


def measure_axis(rows: pd.DataFrame, with_intervals: bool = True) -> str:
    interval = ", with 95% interval" if with_intervals and rows["r_low"].notna().any() else ""
    return _MEASURES.get(rows["metric"].iloc[0] if "metric" in rows else "r", "Held-out r") + interval


def panel_title(rows: pd.DataFrame) -> str:
    """`rows` are one panel's, from a table `with_titles`."""
    first = rows.iloc[0]
    # Labels are wrapped and never cut, as any part of one may be what tells two panels apart.
    title = textwrap.fill(f"{benchmark_label(first['title'], first['simulated'])}, {first['protocol']}", _TITLE_WIDTH)
    leak = first.get("test_rows_trained_on", 0)
    return f"{title}\n({leak:.0%} of test rows were also trained on)" if leak > 0 else title


def draw_baselines(axes: Axes, scores: pd.DataFrame) -> None:
    for baseline in scores[scores["kind"] == "baseline"].drop_duplicates("name").itertuples():
        dashes = _BASELINE_DASHES.get(baseline.name, "-.")
        axes.axhline(baseline.r, color=GREY, linestyle=dashes, linewidth=1.2, label=f"baseline: {baseline.name}")
    axes.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
