"""A result in words and cells of text. `result` is a `Result`, which cannot be imported here since it imports this."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.scoring.display.titles import data_titles

MOST_REGIONS = 12  # that are listed
_ADDED = {"nested": "The nested layer", "units": "The units", "surprisal": "Surprisal"}


def format_result(result: Any, among: Iterable[str] = ()) -> str:
    """Its data's title differs from those of the benchmarks that it is `among`."""
    lines = [*_aligned(score_cells(result)), *remarks(result)]
    if result.regions:
        cells, more = region_cells(result)
        lines += ["", *_aligned(cells), *more]
    return "\n".join([heading(result, among), *(f"  {line}".rstrip() for line in lines)])


def heading(result: Any, among: Iterable[str] = ()) -> str:
    record = result.record
    sizes = ", ".join(_count(record[f"{noun}s"], noun) for noun in ("row", "target", "subject"))
    simulated = ", SIMULATED responses" if record["simulated"] else ""
    # A label may be a longer form of one of the names that were given.
    others = [name for name in among if not result.benchmark.startswith(name)]
    title = data_titles([result.benchmark, *others])[result.benchmark]
    return f"{result.model} on {title} ({sizes}{simulated}), {result.protocol} protocol"


def score_cells(result: Any) -> list[list[str]]:
    """The headings, and a row for each score."""
    frame = result.to_frame()
    marks = pd.Series(np.where(frame["headline"], "headline", np.where(frame["kind"] == "baseline", "baseline", "")))
    chosen = sorted({fold["layer"] for fold in result.folds if fold["kind"] == "nested"})
    marks[frame["kind"] == "nested"] += f" (layers chosen on training rows: {', '.join(map(str, chosen))})"
    if result.chosen_units is not None:
        layers = result.unit_frame()["layer"]
        marks[result.headline] += f" (drawn from layers {layers.min()} to {layers.max()})"
    columns = [("", frame["name"]), *_with_interval(result.metric[:3], frame)]
    return _cells([*columns, ("normalised", _numbers(frame["normalised"], 10)), ("", marks)])


def region_cells(result: Any) -> tuple[list[list[str]], list[str]]:
    """The headings and a row for each of the best regions; and remarks on them."""
    frame = result.region_frame()
    rows, more = frame[frame["headline"]].set_index("region"), []
    if len(rows) > MOST_REGIONS:
        more = [f"These are the best {MOST_REGIONS} of {len(rows):,} regions. regions.csv and region_frame() have all."]
        rows = rows.sort_values("r", ascending=False).head(MOST_REGIONS)
    columns = [("region", rows.index), *_with_interval(result.metric[:3], rows)]
    if result.gains:
        gains = frame[frame["kind"] == "gain"].drop_duplicates("region").set_index("region")
        columns += _with_interval("partial r", gains.loc[rows.index])
    columns.append(("ceiling", _numbers(rows["ceiling"], 7)))
    if (rows["subjects"] != result.record["subjects"]).any():
        columns.append(("subjects", rows["subjects"].map("{:8,}".format)))
    return _cells([*columns, ("layers chosen", rows["chosen_layers"])]), more


def remarks(result: Any) -> list[str]:
    record = result.record
    lines = [*_statistics(result), *record["notes"]]
    if np.isnan(result.r).any():
        lines.append("n/a: the features are the same for every row, so there is nothing to correlate.")
    if record["responses_outside_limits"]:
        lines.append(f"{_count(record['responses_outside_limits'], 'time')} outside 100 to 3,000 ms left out.")
    if record["unscored_subjects"]:
        lines.append(f"{_count(record['unscored_subjects'], 'subject')} left out: excluded, or too few responses.")
    return lines


def _with_interval(name: str, rows: pd.DataFrame) -> list[tuple[str, Iterable[str]]]:
    width, pairs = max(len(name), 6), zip(rows["r_low"], rows["r_high"], strict=True)
    bounds = ["" if math.isnan(low) else f"{low:6.3f} to {high:6.3f}" for low, high in pairs]
    values = [cell or "n/a".rjust(width) for cell in _numbers(rows["r"], width)]
    return [(name.rjust(width), values), (f"{'95% interval':^16}", bounds)]


def _numbers(values: Iterable[float], width: int) -> list[str]:
    return ["" if math.isnan(value) else f"{value:{width}.3f}" for value in values]


def _cells(columns: Iterable[tuple[str, Iterable[str]]]) -> list[list[str]]:
    """From columns under their headings to rows. Empty columns are dropped."""
    filled = [[name, *cells] for name, cells in columns if any(cells)]
    return [list(row) for row in zip(*filled, strict=True)]


def _aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in cells]


def _statistics(result: Any) -> list[str]:
    ceiling, lines = result.record["ceiling"], []
    for gain in result.gain_frame().itertuples():
        added = _ADDED[gain.added]
        if math.isnan(gain.gain):
            lines.append(f"{added} beyond {gain.baseline}: n/a. The baseline explains all of it, or of the test rows.")
        else:
            bounds = "" if math.isnan(gain.gain_low) else f" ({gain.gain_low:.3f} to {gain.gain_high:.3f})"
            lines.append(f"{added} beyond {gain.baseline}: {gain.measure} = {gain.gain:.3f}{bounds}.")
    if len(result.experiments) > 1:
        each = (
            f"{name} {r:.3f}" for name, r in zip(result.experiments, result.by_experiment[result.headline], strict=True)
        )
        lines.append(f"Headline r by experiment: {', '.join(each)}.")
    if ceiling["value"] is not None:
        clipped = "; normalised scores are clipped to 0 to 1" if result.record["protocol"]["clip"] else ""
        lines.append(f"Ceiling {ceiling['value']:.3f} ({ceiling['method']}): an estimate, not a bound{clipped}.")
    elif ceiling["method"]:
        overall = " overall" if result.regions and np.isfinite(result.region_ceilings).any() else ""
        lines.append(f"No{overall} ceiling: {ceiling['method']}.")
    if ceiling.get("lower_bound") is not None:
        bound = ceiling["lower_bound"]
        lines.append(f"By extrapolation the ceiling is at least {bound:.3f}. That is too low to divide the scores by.")
    if tested := int((~np.isnan(result.p)).sum()):
        lines.append(
            f"Of {_count(tested, 'target')}, {(result.p <= 0.05).sum():,} with p <= 0.05 and "
            f"{(result.q <= 0.05).sum():,} at a false discovery rate of 5% "
            f"({result.record['protocol']['permutations']:,} permutations)."
        )
    if share := result.record["test_rows_trained_on"]:
        lines.append(f"WARNING: {share:.0%} of test rows were also trained on, as in the original. r is not held out.")
    return lines


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
