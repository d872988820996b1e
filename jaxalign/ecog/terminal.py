"""ECoG results as text for the terminal."""

from typing import Any

import pandas as pd

_MOST_ELECTRODES = 10


def format_encoding(electrodes: pd.DataFrame, record: dict[str, Any]) -> str:
    lines = []
    for target, rows in electrodes.groupby("target", sort=False):
        best = rows.dropna(subset="r").nlargest(_MOST_ELECTRODES, "r")
        names = (best["subject"] + " " + best["electrode"]).str.strip()
        width = max(map(len, ["the best", *names]))
        lines += ["", f"{target}: {rows['selected'].sum()} of {len(rows)} electrodes selected"]
        lines.append(f"  {'the best':<{width}}  peak (ms)       r       p       q")
        lines += [
            f"  {name:<{width}}  {row.peak_lag_ms:9.0f}  {row.r:6.3f}  {row.p:6.4f}  {row.q:6.4f}"
            + "  selected" * row.selected
            for name, row in zip(names, best.itertuples(), strict=True)
        ]
    return _framed(lines, record)


def format_decoding(by_lag: pd.DataFrame, folds: pd.DataFrame, record: dict[str, Any]) -> str:
    lines = []
    for target, rows in by_lag.groupby("target", sort=False):
        own = folds[folds["target"] == target]
        lines += ["", f"{target}: {_span(own['electrodes'])} electrodes and {_span(own['classes'])} labels in a fold"]
        lines.append("  lag (ms)    AUC    95% interval  top-1 (chance)  top-5 (chance)")
        lines += [
            f"  {row.lag_ms:8}  {row.auc:.3f}  {row.auc_low:.3f} to {row.auc_high:.3f}"
            f"   {row.top1:.3f} ({row.top1_chance:.3f})   {row.top5:.3f} ({row.top5_chance:.3f})"
            for row in rows.itertuples()
        ]
    return _framed(lines, record)


def recording_name(name: str, simulated: bool) -> str:
    return "A simulated recording" if name == "simulated" else name + " (simulated signal)" * simulated


def _span(counts: pd.Series) -> str:
    return f"{counts.min()}" + f" to {counts.max()}" * bool(counts.max() > counts.min())


def _framed(lines: list[str], record: dict[str, Any]) -> str:
    name = recording_name(record["recording"], record["simulated"])
    sizes = f"{record['electrodes']:,} electrodes, {record['words']:,} words"
    notes = ["", *record["notes"]] if record["notes"] else []
    return "\n".join([f"{name}: {sizes}, protocol {record['protocol']['name']}", *lines, *notes])
