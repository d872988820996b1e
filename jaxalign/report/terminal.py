"""Results, shares and comparisons, for the terminal."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from jaxalign.analyses.banded import Shares
from jaxalign.scoring.result import Result


def print_result(result: Result, maps: list[Path]) -> None:
    where = f"  Maps are in {maps[0].parent}\n" if maps else ""
    print(f"{format_result(result)}\n{where}", flush=True)


def format_result(result: Result) -> str:
    record = result.record
    sizes = ", ".join(_count(record[f"{noun}s"], noun) for noun in ("row", "target", "subject"))
    simulated = ", SIMULATED responses" if record["simulated"] else ""
    lines = [f"{result.model} on {result.benchmark} ({sizes}{simulated}), {result.protocol} protocol"]
    frame = result.to_frame()
    width = frame["name"].str.len().max()
    interval, normalised = (frame[name].notna().any() for name in ("r_low", "normalised"))

    def line(name: str, r: str, bounds: str, share: str) -> str:
        text = f"  {name:<{width}}  {r:>6}"
        text += f"  {bounds:^16}" if interval else ""
        return f"{text}  {share:>10}" if normalised else text

    lines.append(line("", result.metric[:3], "95% interval", "normalised"))
    for row in frame.itertuples():
        value = "n/a" if math.isnan(row.r) else f"{row.r:.3f}"
        bounds = "" if math.isnan(row.r_low) else f"{row.r_low:6.3f} to {row.r_high:6.3f}"
        share = "" if math.isnan(row.normalised) else f"{row.normalised:.3f}"
        remark = "  headline" if row.headline else "  baseline" if row.kind == "baseline" else ""
        if row.kind == "nested":
            chosen = sorted({fold["layer"] for fold in result.folds if fold["kind"] == "nested"})
            remark += f" (layers chosen on training rows: {', '.join(map(str, chosen))})"
        lines.append(line(row.name, value, bounds, share) + remark)
    lines += [f"  {note}" for note in (*_statistics(result), *record["notes"])]
    if frame["r"].isna().any():
        lines.append("  n/a: the features are the same for every row, so there is nothing to correlate.")
    if record["responses_outside_limits"]:
        lines.append(f"  {_count(record['responses_outside_limits'], 'time')} outside 100 to 3,000 ms left out.")
    if record["unscored_subjects"]:
        lines.append(f"  {_count(record['unscored_subjects'], 'subject')} left out: excluded, or too few responses.")
    return "\n".join(map(str.rstrip, lines))


def _statistics(result: Result) -> list[str]:
    ceiling, lines = result.record["ceiling"], []
    for gain in result.gain_frame().itertuples():
        added = "The nested layer" if gain.added == "nested" else "Surprisal"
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
        lines.append(f"No ceiling: {ceiling['method']}.")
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


def format_shares(shares: Shares) -> str:
    means = shares.to_frame().groupby("space", sort=False)["r"].mean()
    simulated = " (SIMULATED responses)" if shares.benchmark.simulated else ""
    lines = [f"Shares of held-out r on {shares.benchmark.name}{simulated}, as means over targets and then subjects"]
    return "\n".join(lines + [f"  {space:<{means.index.str.len().max()}}  {r:6.3f}" for space, r in means.items()])


def format_comparisons(comparisons: pd.DataFrame) -> str:
    lines = []
    for (benchmark, protocol, measure), rows in comparisons.groupby(["benchmark", "protocol", "measure"], sort=False):
        first = rows.iloc[0]
        simulated = " (SIMULATED responses)" if first.simulated else ""
        lines.append(f"{benchmark}{simulated}, {protocol} protocol: the {measure}")
        how = "the mean of the subjects' differences" if first.difference_of == "subjects" else "the difference"
        lines.append(f"Against {first.reference} ({first.r_reference:.3f}), {how} with its 95% interval:")
        for row in rows.itertuples():
            line = f"  {row.model}: {row.difference:+.3f} ({row.low:.3f} to {row.high:.3f}), p = {row.p:.3f}"
            if row.margin is not None:
                verdict = "not worse by more than" if row.not_worse else "not shown to be within"
                line += f"; {'within' if row.equivalent else verdict} the margin of {row.margin:.3g}"
            lines.append(line)
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
