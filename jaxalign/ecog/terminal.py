"""ECoG results as text for the terminal."""

from typing import Any

import pandas as pd

_MOST_ELECTRODES = 10


def format_encoding(electrodes: pd.DataFrame, record: dict[str, Any]) -> str:
    lines = []
    for kind, rows in electrodes.groupby("target", sort=False):
        best = rows.dropna(subset="r").nlargest(_MOST_ELECTRODES, "r")
        names = (best["subject"] + " " + best["electrode"]).str.strip()
        width = max(map(len, ["the best", *names]))
        lines += ["", f"{kind}: {rows['selected'].sum()} of {len(rows)} electrodes selected"]
        lines.append(f"  {'the best':<{width}}  peak (ms)       r       p       q")
        for name, row in zip(names, best.itertuples(), strict=True):
            line = f"  {name:<{width}}  {row.peak_lag_ms:9.0f}  {row.r:6.3f}  {row.p:6.4f}  {row.q:6.4f}"
            lines.append(f"{line}  selected" if row.selected else line)
    return _framed(lines, record)


def format_decoding(by_lag: pd.DataFrame, folds: pd.DataFrame, record: dict[str, Any]) -> str:
    lines = []
    for kind, rows in by_lag.groupby("target", sort=False):
        own = folds[folds["target"] == kind]
        lines += ["", f"{kind}: {_span(own['electrodes'])} electrodes and {_span(own['classes'])} labels in a fold"]
        lines.append("  lag (ms)    AUC    95% interval  top-1 (chance)  top-5 (chance)")
        lines += [
            f"  {row.lag_ms:8}  {row.auc:.3f}  {row.auc_low:.3f} to {row.auc_high:.3f}"
            f"   {row.top1:.3f} ({row.top1_chance:.3f})   {row.top5:.3f} ({row.top5_chance:.3f})"
            for row in rows.itertuples()
        ]
    return _framed(lines, record)


def recording_name(name: str, simulated: bool) -> str:
    if name == "simulated":
        return "A simulated recording"
    return f"{name} (simulated signal)" if simulated else name


def _span(counts: pd.Series) -> str:
    return f"{counts.min()} to {counts.max()}" if counts.max() > counts.min() else f"{counts.min()}"


def _framed(lines: list[str], record: dict[str, Any]) -> str:
    name = recording_name(record["recording"], record["simulated"])
    sizes = f"{record['electrodes']:,} electrodes, {record['words']:,} words"
    notes = ["", *record["notes"]] if record["notes"] else []
    return "\n".join([f"{name}: {sizes}, protocol {record['protocol']['name']}", *lines, *notes])
