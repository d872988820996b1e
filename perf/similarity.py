"""RSA and CKA beside SciPy and NumPy, and how often their intervals miss the truth. All data are simulated.

python -m perf.similarity [--rows=1000] [--coverage]
"""

import argparse

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import jaxalign
from perf.common import compare, timed

LAYERS, UNITS, TARGETS, RUNS = 13, 768, 12_155, 200


def speed(rows: int) -> None:
    random = np.random.default_rng(0)
    x, y = (
        random.standard_normal((LAYERS, rows, UNITS), np.float32),
        random.standard_normal((rows, TARGETS), np.float32),
    )
    y[:, :UNITS] += x[0]

    def scipy_rsa() -> np.ndarray:
        observed = pdist(y, "correlation")
        return np.array([spearmanr(pdist(layer, "correlation"), observed)[0] for layer in x])

    def numpy_cka() -> np.ndarray:
        grams = [centred @ centred.T for centred in (each - each.mean(axis=0, dtype=float) for each in (y, *x))]
        return np.array(
            [np.vdot(gram, grams[0]) / np.linalg.norm(gram) / np.linalg.norm(grams[0]) for gram in grams[1:]]
        )

    flops = rows * rows * (TARGETS + LAYERS * UNITS)
    for work, ours, peer, theirs in (
        ("RSA", jaxalign.rsa_scores, "SciPy", scipy_rsa),
        ("CKA", jaxalign.cka_scores, "NumPy", numpy_cka),
    ):
        (seconds, found), (their_seconds, expected) = (
            timed(lambda ours=ours: ours(x, y), 3),
            timed(theirs, 3 if work == "CKA" else 1),
        )
        compare(f"{work}, {rows} rows", seconds, peer, their_seconds, np.abs(found - expected).max(), 1e-6, flops)


def coverage() -> None:
    """Each group has an offset in features and in responses. The truth is the mean score over runs."""
    random = np.random.default_rng(0)
    mixing = random.normal(size=(20, 30)) / np.sqrt(20)
    for groups, signal in ((8, 0), (24, 0), (8, 0.5), (24, 0.5)):
        labels, frames = np.arange(120) * groups // 120, {"rsa": [], "cka-debiased": []}
        for _ in range(RUNS):
            x, y = (random.normal(size=(120, n)) + 0.3 * random.normal(size=(groups, n))[labels] for n in (20, 30))
            texts = [f"row {row}" for row in range(120)]
            benchmark = jaxalign.Benchmark.from_arrays(texts, y + signal * x @ mixing, context=labels, simulated=True)
            for protocol, rows in frames.items():
                rows.append(
                    jaxalign.score(x, benchmark, protocol, progress=False).to_frame().loc[0, ["r", "r_low", "r_high"]]
                )
        for protocol, rows in frames.items():
            r, low, high = np.array(rows, float).T
            missed = ((low > r.mean()) | (high < r.mean())).mean()
            print(
                f"{protocol}, {groups} groups, mean {r.mean():.3f}: missed in {missed:.1%} of {RUNS} runs", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--coverage", action="store_true")
    options = parser.parse_args()
    coverage() if options.coverage else speed(options.rows)
