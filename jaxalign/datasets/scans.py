"""How a story's words map to the scans of its recording."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxalign.encoding.resampling import delayed, lanczos_weights
from jaxalign.errors import InputError

DELAYS = (1, 2, 3, 4)
MOST_DELAY = 100


@dataclasses.dataclass(frozen=True, eq=False)
class Scans:
    """Words and scans both lie run after run. Times are in seconds on each run's own clock."""

    word_times: Sequence[np.ndarray]  # for each run, ascending
    scan_times: Sequence[np.ndarray]
    delays: tuple[int, ...] = DELAYS  # in scans

    def __post_init__(self) -> None:
        whole = all(isinstance(delay, int | np.integer) and abs(delay) <= MOST_DELAY for delay in self.delays)
        if not whole or not 0 < len(set(self.delays)) == len(self.delays):
            raise InputError(f"delays must be different whole numbers of scans, up to {MOST_DELAY}, not {self.delays}")

    @property
    def interval(self) -> float:
        return float(np.diff(self.scan_times[0]).mean())

    def word_of_scan(self) -> np.ndarray:
        """[scan]: the last word of its run so far, or else the first."""
        firsts = np.cumsum([0, *map(len, self.word_times)])
        runs = zip(firsts, self.word_times, self.scan_times, strict=False)
        return np.concatenate(
            [first + np.maximum(np.searchsorted(words, scans) - 1, 0) for first, words, scans in runs]
        )

    def resample(self, features: np.ndarray) -> np.ndarray:
        """[layer, word or scan, unit] to [layer, scan, delay x unit]: resampled, centred and delayed in each run."""
        of_words = features.shape[1] == sum(map(len, self.word_times))
        layers, _, units = features.shape
        result = np.empty((layers, sum(map(len, self.scan_times)), len(self.delays) * units), np.float32)
        source = place = 0
        for words, scans in zip(self.word_times, self.scan_times, strict=True):
            count, weights = len(words if of_words else scans), lanczos_weights(words, scans)
            for layer, own in zip(result, features[:, source : source + count], strict=True):
                values = weights @ own if of_words else own
                layer[place : place + len(scans)] = delayed(values - values.mean(axis=0, dtype=float), self.delays)
            source, place = source + count, place + len(scans)
        return result
