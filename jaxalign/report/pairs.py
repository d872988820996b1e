"""Accuracies on minimal pairs, for the terminal."""

from jaxalign.analyses.pairs import PairScores

_MOST_PARADIGMS = 12


def print_pairs(scores: PairScores) -> None:
    rows = scores.to_frame()
    paradigms, simulated = len(set(scores.paradigms)), " (SIMULATED pairs)" if scores.record["simulated"] else ""
    lines = [
        f"{scores.model} on {scores.input}{simulated}: {len(scores.good):,} pair(s) in {paradigms:,} paradigm(s)",
        f"Accuracy by {scores.record['method']}, with its 95% interval. Chance is 0.5.",
    ]
    shown = rows if paradigms <= _MOST_PARADIGMS else rows[:1]
    width = shown["paradigm"].str.len().max()
    for row in shown.itertuples():
        ties = f"; {row.ties:,} tie(s) count half" if row.ties else ""
        lines.append(
            f"  {row.paradigm:<{width}}  {row.accuracy:.3f} ({row.accuracy_low:.3f} to {row.accuracy_high:.3f}){ties}"
        )
    print("\n".join(lines), end="\n\n", flush=True)
