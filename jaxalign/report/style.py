"""What the figures and sentences about scores share."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes

from jaxalign.io.figures import FAINT, GREY

_BASELINE_DASHES = {
    "position and length": "--",
    "word rate and length": "--",
    "content-free control": ":",
    "same context": ":",
}
_TITLE_WIDTH = 52  # in characters


def amount(words: float) -> str:
    """Three figures at most: 10.2k, 100M."""
    rounded = float(f"{words:.3g}")
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{unit}"
    return f"{rounded:g}"


def benchmark_label(name: str, simulated: bool) -> str:
    if not simulated:
        return name
    return "simulated responses" if name == "simulated" else f"{name} (simulated responses)"


def panel_title(rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    # Labels are wrapped and never cut, as any part of one may be what tells two panels apart.
    title = textwrap.fill(
        f"{benchmark_label(first['benchmark'], first['simulated'])}, {first['protocol']}", _TITLE_WIDTH
    )
    leak = first.get("test_rows_trained_on", 0)
    return f"{title}\n({leak:.0%} of test rows were also trained on)" if leak > 0 else title


def draw_baselines(axes: Axes, scores: pd.DataFrame) -> None:
    for baseline in scores[scores["kind"] == "baseline"].drop_duplicates("name").itertuples():
        dashes = _BASELINE_DASHES.get(baseline.name, "-.")
        axes.axhline(baseline.r, color=GREY, linestyle=dashes, linewidth=1.2, label=f"baseline: {baseline.name}")
    axes.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
