"""The ECoG decoder beside PyTorch, and lagged encoding beside scikit-learn and NumPy, at the Podcast dataset's size.

    python -m perf.ecog [decoder] [encoding] [surrogates]

The signal is simulated. The peers work through their loops one item at a time, so they are timed on a few items.
"""

import argparse

import numpy as np
import scipy.stats

from jaxalign.ecog import Protocol, Recording, Targets, lagged_encoding, simulate_signal
from jaxalign.ecog.decoding.ensemble import train_ensembles
from jaxalign.ecog.decoding.epoch import initial_state
from jaxalign.ecog.decoding.folds import Fold, FoldData
from jaxalign.ecog.encoding.least_squares import make_design
from perf.common import compare, timed
from tests.ecog import plain_encoding as plain

WORDS, RATE, SECONDS = 5136, 512, 1800
TRAIN, DEV, ELECTRODES = 3082, 580, 128


def decoder(networks: int = 10, epochs: int = 12) -> None:
    """Ours includes initialising, averaging and predicting. Both measure the dev cosine after each epoch."""
    import jax
    import torch

    from tests.ecog.torch_decoder import with_weights

    random = np.random.default_rng(0)
    signal = random.standard_normal((TRAIN + DEV, 10, ELECTRODES), np.float32)
    vectors = signal[:, 5] @ random.standard_normal((ELECTRODES, 50), np.float32) / 11
    dev = np.arange(TRAIN, TRAIN + DEV)
    problems = [FoldData(signal, vectors, Fold(np.arange(TRAIN), dev, dev))]
    protocol = Protocol(networks=networks, epochs=epochs)
    cold, _ = timed(lambda: train_ensembles(problems, protocol, 0))
    warm, (ensemble,) = timed(lambda: train_ensembles(problems, protocol, 0))

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    x, y = torch.tensor(signal).transpose(1, 2).contiguous().to(device), torch.tensor(vectors).to(device)
    model = with_weights(initial_state(0, ELECTRODES, ELECTRODES, 50).variables).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 2.5e-4, eps=1e-7, fused=True)

    def epoch() -> float:
        model.train()
        for rows in torch.randperm(TRAIN, device=device).split(256):
            optimiser.zero_grad()
            model.loss(x[rows], y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            return torch.cosine_similarity(model.eval()(x[TRAIN:]), y[TRAIN:]).mean().item()

    theirs, cosine = timed(epoch, epochs)
    ours = [network.dev_cosine for network in ensemble]
    print(f"Dev cosine, over random starts: jaxalign {min(ours):.3f} to {max(ours):.3f}, PyTorch {cosine:.3f}")
    for state, seconds in (("first call", cold), ("compiled", warm)):
        each = seconds / networks / epochs
        print(f"A network's epoch, {state}: jaxalign {each:.3f} s, PyTorch {theirs:.3f} s, {theirs / each:.1f}x")
    first, later = 3840 * ELECTRODES, 264_000
    operations = 2 * (TRAIN * (2 * first + 3 * later) + DEV * (first + later))
    print(f"That is {operations / each / 1e9:.0f} GFLOP/s, counted as for direct convolutions")


def story(electrodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    onsets, vectors = np.sort(random.uniform(0, SECONDS, WORDS)), random.standard_normal((WORDS, 50))
    return simulate_signal(onsets, vectors, RATE, SECONDS, np.full(electrodes, 0.2)), onsets, vectors


def run(signal: np.ndarray, onsets: np.ndarray, vectors: np.ndarray, protocol: Protocol) -> np.ndarray:
    recording = Recording.from_arrays(signal, RATE, ["word"] * WORDS, onsets)
    return (
        lagged_encoding(recording, Targets(vectors={"own": vectors}), protocol, progress=False).by_lag["r"].to_numpy()
    )


def encoding(electrodes: int = 64) -> None:
    signal, onsets, vectors = story(electrodes)
    cold, warm = (timed(lambda: run(signal, onsets, vectors, Protocol(surrogates=0))) for _ in range(2))
    observed, some = plain.responses(signal[0], onsets, RATE), np.arange(0, 161, 8)
    looped, r = timed(lambda: np.concatenate([plain.held_out_r(vectors, observed[:, [lag]]) for lag in some]))
    at_once, _ = timed(lambda: plain.held_out_r(vectors, plain.responses(signal[0], onsets, RATE)), 3)
    peers = {"scikit-learn, lag by lag": looped * 161 / len(some), "scikit-learn, all lags at once": at_once}
    for state, (seconds, ours) in (("first call", cold), ("compiled", warm)):
        for peer, theirs in peers.items():
            difference = np.abs(ours[some] - r).max()
            compare(f"An electrode's 161 lags, {state}", seconds / electrodes, peer, theirs, difference, 1e-5)


def surrogates(electrodes: int = 4, count: int = 250) -> None:
    signal, onsets, vectors = story(electrodes)
    protocol = Protocol(published=True, surrogates=count)
    cold, warm = (timed(lambda: run(signal, onsets, vectors, protocol))[0] / electrodes / count for _ in range(2))
    random, series, maxima = np.random.default_rng(0), signal[0].astype(float), []

    def refit() -> None:
        observed = plain.responses(plain.surrogate(series, random), onsets, RATE)
        maxima.append(plain.held_out_r(vectors, observed, lambda x, y: np.linalg.pinv(x) @ y).max())

    theirs, _ = timed(refit, 40)
    design = make_design(vectors, onsets, RATE, [(0, len(series))])
    ours = design.surrogate_r(design.spectrum(series), np.arange(1, 101, dtype=np.uint32)).max(axis=1)
    print(f"Mean null maximum: jaxalign {ours.mean():.4f}, NumPy {np.mean(maxima):.4f}", end=" ")
    print(f"(Kolmogorov-Smirnov p = {scipy.stats.ks_2samp(ours, maxima).pvalue:.2f})")
    for state, each in (("first call", cold), ("compiled", warm)):
        print(f"A surrogate, {state}: jaxalign {1e3 * each:.1f} ms, NumPy {1e3 * theirs:.0f} ms, {theirs / each:.1f}x")


def main() -> None:
    parts = {part.__name__: part for part in (decoder, encoding, surrogates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
