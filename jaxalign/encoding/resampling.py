"""From a value for each word to a value for each scan."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LOBES = 3


def lanczos_weights(word_times: np.ndarray, scan_times: np.ndarray) -> Any:
    """Sparse [scan, word], cut off at the scans' rate. Weights are not normalised, so the word rate enters all."""
    import scipy.sparse  # a refusal should not wait for it

    interval = np.diff(scan_times).mean()
    first, last = (np.searchsorted(scan_times, word_times + side * LOBES * interval) for side in (-1, 1))
    words, steps = np.nonzero(np.arange((last - first).max(initial=0)) < (last - first)[:, None])
    scans = first[words] + steps
    distance = (scan_times[scans] - word_times[words]) / interval
    weights = (np.sinc(distance) * np.sinc(distance / LOBES)).astype(np.float32)
    return scipy.sparse.csr_array((weights, (scans, words)), shape=(len(scan_times), len(word_times)))


def delayed(features: np.ndarray, delays: Sequence[int]) -> np.ndarray:
    """One run's [scan, unit] as [scan, delay x unit]: under delay d, scan t holds scan t - d, or 0 outside the run."""
    reach, scans = max(map(abs, delays)), len(features)
    padded = np.pad(features, [(reach, reach), (0, 0)])
    return np.hstack([padded[reach - delay :][:scans] for delay in delays])
