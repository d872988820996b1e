"""Results, shares and comparisons, for the terminal."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from jaxalign.analyses.banded import Shares
from jaxalign.scoring.display.text import MOST_REGIONS, format_result
from jaxalign.scoring.display.titles import data_titles, with_titles
from jaxalign.scoring.result import Result


def print_result(result: Result, maps: list[Path], among: Iterable[str] = ()) -> None:
    """Prints the scores, and where their `maps` are."""
    where = f"  Maps are in {maps[0].parent}\n" if maps else ""
    print(f"{format_result(result, among)}\n{where}", flush=True)


def format_shares(shares: Shares) -> str:
    """Each space's mean share as text."""
    means = shares.to_frame().groupby("space", sort=False)["r"].mean()
    simulated = " (SIMULATED responses)" if shares.benchmark.simulated else ""
    (title,) = data_titles([shares.benchmark.name]).values()
    lines = [f"Shares of held-out r on {title}{simulated}, as means over targets and then subjects"]
    return "\n".join(lines + [f"  {space:<{means.index.str.len().max()}}  {r:6.3f}" for space, r in means.items()])


def format_comparisons(comparisons: pd.DataFrame, by_region: pd.DataFrame) -> str:
    """The rows of comparisons.csv and region_comparisons.csv as text."""
    lines, panel = [], ["benchmark", "protocol", "measure"]
    regional = dict(list(by_region.groupby([*panel, "model"]))) if len(by_region) else {}
    for key, rows in with_titles(comparisons).groupby(panel, sort=False):
        first = rows.iloc[0]
        simulated = " (SIMULATED responses)" if first.simulated else ""
        lines.append(f"{first.title}{simulated}, {first.protocol} protocol: the {first.measure}")
        how = "the mean of the subjects' differences" if first.difference_of == "subjects" else "the difference"
        lines.append(f"Against {first.reference} ({first.r_reference:.3f}), {how} with its 95% interval:")
        for row in rows.itertuples():
            lines.append(f"  {row.model}: {_difference(row)}")
            if (regions := regional.get((*key, row.model))) is not None:
                lines += _in_regions(regions)
    return "\n".join(lines)


def _in_regions(rows: pd.DataFrame) -> list[str]:
    shown = rows.nsmallest(MOST_REGIONS, "p") if len(rows) > MOST_REGIONS else rows
    lines = [f"    in {row.region}: {_difference(row, f', q = {row.q:.3f}')}" for row in shown.itertuples()]
    if len(shown) < len(rows):
        lines.append(f"    These are the {len(shown)} of {len(rows):,} regions with the least p.")
    return lines


def _difference(row: Any, adjusted: str = "") -> str:
    line = f"{row.difference:+.3f} ({row.low:.3f} to {row.high:.3f}), p = {row.p:.3f}{adjusted}"
    if row.margin is None:
        return line
    verdict = "not worse by more than" if row.not_worse else "not shown to be within"
    return f"{line}; {'within' if row.equivalent else verdict} the margin of {row.margin:.3g}"
