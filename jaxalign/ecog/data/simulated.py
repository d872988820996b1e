"""Simulated high-gamma power, in which word vectors are planted at a known lag."""

import dataclasses

import numpy as np
import scipy.signal

from jaxalign.ecog.data.recording import Recording
from jaxalign.ecog.protocols import PAPER_WORDS, SIMULATED

WORDS, UNITS = 1200, 50
PLANTED_LAG_MS = 250
_RESPONSE_SECONDS = 0.06  # the standard deviation of a Gaussian bump
_NOISE_SECONDS = 0.05  # the noise's time constant


def simulate_signal(
    onsets: np.ndarray,
    vectors: np.ndarray,
    rate: float,
    seconds: float,
    strengths: np.ndarray,
    lag_ms: float = PLANTED_LAG_MS,
    seed: int = 0,
) -> np.ndarray:
    """Float32 [electrode, sample]: smooth noise, plus a bump at `lag_ms` after each onset.

    A bump's height is a linear function of the word's vector, another for each electrode.

    Args:
        onsets: [word], in seconds.
        vectors: [word, unit]. Words with a NaN vector have no bump.
        rate: samples a second.
        seconds: the signal's length.
        strengths: [electrode], the standard deviation of the bumps' heights over words. The noise's is 1.
        lag_ms: from a word's onset to the middle of its bump.
        seed: of the noise and the linear functions.

    >>> import numpy as np
    >>> from jaxalign import ecog
    >>> ecog.simulate_signal(np.arange(1, 9), np.eye(8), rate=64, seconds=10, strengths=np.array([1, 0])).shape
    (2, 640)
    """
    random = np.random.default_rng(seed)
    samples, decay = round(seconds * rate), np.exp(-1 / (_NOISE_SECONDS * rate))
    centres = np.round((onsets + lag_ms / 1000) * rate).astype(int)
    heard = ~np.isnan(vectors).any(axis=1) & (centres >= 0) & (centres < samples)
    reach = round(4 * _RESPONSE_SECONDS * rate)
    bump = scipy.signal.windows.gaussian(2 * reach + 1, _RESPONSE_SECONDS * rate)
    signal = np.empty((len(strengths), samples), np.float32)
    for series, strength in zip(signal, strengths, strict=True):
        series[:] = 5 + scipy.signal.lfilter([np.sqrt(1 - decay**2)], [1, -decay], random.standard_normal(samples))
        heights = vectors[heard] @ random.standard_normal(vectors.shape[1])
        if strength:
            impulses = np.bincount(centres[heard], strength * (heights - heights.mean()) / heights.std(), samples)
            series += scipy.signal.oaconvolve(impulses, bump, mode="same")
    return signal


def simulated_recording(words: int | None = None, strength: float = 1.0, seed: int = 0) -> Recording:
    """Random words from the paper's list. The first 8 of 16 electrodes respond, 250 ms after each onset."""
    random, words = np.random.default_rng(seed), words or WORDS
    types = random.permutation(PAPER_WORDS)
    frequencies = 1 / np.arange(3, 3 + len(types))
    drawn = random.choice(len(types), words, p=frequencies / frequencies.sum())
    onsets = np.round(3 + np.cumsum(random.uniform(0.2, 0.5, words)), 3)
    vectors = random.standard_normal((len(types), UNITS))[drawn]
    signal = simulate_signal(onsets, vectors, 128, onsets[-1] + 3, np.repeat([strength, 0], 8), seed=seed + 1)
    names = [f"{kind}{number}" for kind in ("planted", "noise") for number in range(1, 9)]
    recording = Recording.from_arrays(signal, 128, types[drawn], onsets, names=names, name=SIMULATED, simulated=True)
    return dataclasses.replace(recording, planted={"planted": vectors})
