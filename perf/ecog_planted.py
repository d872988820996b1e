"""Both ECoG analyses on simulated signal under the real Podcast words, written as a BIDS folder by MNE.

    python -m perf.ecog_planted [planted] [noise] [coverage] [--out=DIR] [--networks=1] [--epochs=25]

planted: are the electrodes and the lag found? noise: is nothing found? coverage: how often does the interval of the
AUC hold 0.5 on noise? That takes many runs, so least squares stands in for the networks.
"""

import argparse
import dataclasses
import tempfile
from pathlib import Path

import numpy as np

from jaxalign.ecog import Protocol, Recording, Targets, decode, lagged_encoding, load_recording, simulate_signal
from jaxalign.ecog.data.labels import word_types
from jaxalign.ecog.data.word_vectors import make_word_vectors
from jaxalign.ecog.decoding.folds import FOLDS, bin_signal, fold_words
from jaxalign.ecog.decoding.word_scores import interval, score_fold
from jaxalign.ecog.terminal import format_decoding, format_encoding
from perf.common import DATA
from tests.ecog.podcast_folder import GLOVE, real_words, write_planted

LAG_MS, HALF_WINDOW_MS = 300, 312.5
TARGETS = Targets(glove=DATA / GLOVE)


def check(holds: bool, claim: str) -> None:
    print(f"{'Yes' if holds else 'NO'}: {claim}\n", flush=True)
    if not holds:
        raise SystemExit(1)


def simulated_podcast(out: Path, strengths: list[float]) -> Recording:
    write_planted(out / "bids", DATA, strengths, LAG_MS)
    return dataclasses.replace(load_recording(out / "bids"), simulated=True)


def planted(out: Path, **training: int) -> None:
    recording, names = simulated_podcast(out, [0.5] * 4 + [0] * 4), {"G0", "G1", "G2", "G3"}
    encoding = lagged_encoding(recording, TARGETS, out=out, surrogates=220)
    print(format_encoding(encoding.electrodes, encoding.record))
    found = encoding.electrodes.query("selected")
    check(len(found) == 8 and set(found["electrode"]) == names, "exactly the planted electrodes are selected")
    check((found["peak_lag_ms"] - LAG_MS).abs().max() <= 25, "each peaks within a step of the planted lag")
    lags = -900, -300, 0, 300, 600, 900, 1500
    decoding = decode(recording, TARGETS, out=out, surrogates=220, lags=lags, **training)
    print(format_decoding(decoding.by_lag, decoding.folds, decoding.record))
    peak = decoding.by_lag["lag_ms"][decoding.by_lag["auc"].idxmax()]
    check(abs(peak - LAG_MS) <= HALF_WINDOW_MS, "decoding peaks within half its window of the planted lag")


def noise(out: Path, **training: int) -> None:
    recording = simulated_podcast(out, [0] * 12)
    encoding = lagged_encoding(recording, TARGETS, out=out)
    print(format_encoding(encoding.electrodes, encoding.record))
    check(not encoding.electrodes["selected"].any(), "no electrode is selected")
    decoding = decode(recording, TARGETS, out=out, top_electrodes=20, lags=[LAG_MS], **training)
    print(format_decoding(decoding.by_lag, decoding.folds, decoding.record))
    check(decoding.by_lag.eval("auc_low <= 0.5 <= auc_high").all(), "the interval of the AUC holds 0.5")


def coverage(runs: int = 200, electrodes: int = 8) -> None:
    words, onsets, vectors = real_words(DATA)
    protocol, random, scores = Protocol(lags=(0,)), np.random.default_rng(0), []
    for seed in range(runs):
        signal = simulate_signal(onsets, vectors, 16, 1800, np.zeros(electrodes), seed=seed)
        recording = Recording.from_arrays(signal, 16, words, onsets)
        if not seed:
            (kind,) = make_word_vectors(recording, TARGETS, protocol, progress=False)
            folded = fold_words(recording, kind, word_types(recording.transcript), protocol)
        folds = []
        for problem in folded.problems(0, [bin_signal(recording, np.arange(electrodes))] * FOLDS):
            x, fold = np.c_[problem.signal.reshape(len(folded.labels), -1), np.ones(len(folded.labels))], problem.fold
            weights = np.linalg.solve(x[fold.train].T @ x[fold.train], x[fold.train].T @ problem.vectors[fold.train])
            folds.append(
                score_fold((x[fold.test] @ weights)[None], problem.vectors, folded.labels, fold, False, random)
            )
        auc, draws = np.mean([each[0]["auc"] for each in folds]), np.mean([each[2] for each in folds], axis=0)
        scores.append((auc, draws.std(), *interval(auc, draws)))
    auc, resampled, low, high = np.array(scores).T
    print(f"Over {runs} runs the AUC is {auc.mean():.4f}, with a standard deviation of {auc.std():.4f}")
    print(f"The plain bootstrap puts that at {resampled.mean():.4f}")
    print(f"The 95% interval holds 0.5 in {((low <= 0.5) & (high >= 0.5)).mean():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["planted", "noise", "coverage"])
    parser.add_argument("--out", type=Path, help="a new folder, in which to keep the files")
    parser.add_argument("--networks", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=25)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in (planted, noise):
            if part.__name__ in options.parts:
                part((options.out or Path(scratch)) / part.__name__, networks=options.networks, epochs=options.epochs)
    if "coverage" in options.parts:
        coverage()


if __name__ == "__main__":
    main()
