"""When one network stops, and which epochs' weights it then averages."""

from typing import Any

import numpy as np

from jaxalign.ecog.protocols import Protocol

AVERAGED_EPOCHS = 20


def last_epoch(best: int, protocol: Protocol) -> int:
    return min(best + protocol.patience, protocol.epochs - 1)


def averaged_epochs(best: int, protocol: Protocol) -> range:
    """The epochs, from 0, to average if none improves on `best`."""
    if not protocol.published:
        return range(max(best + 1 - AVERAGED_EPOCHS, 0), best + 1)
    # The authors' code keeps the latest patience + 10 epochs, and averages the oldest 21 of them.
    end = last_epoch(best, protocol) + 1
    first = max(end - protocol.patience - AVERAGED_EPOCHS // 2, 0)
    return range(first, min(first + AVERAGED_EPOCHS + 1, end))


class Stopping:
    """Follows a network's epochs, holding only the weights that could still enter its average."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        self.epochs = 0
        self.best = 0
        self.best_cosine = -np.inf
        self.snapshots: dict[int, Any] = {}

    @property
    def stopped(self) -> bool:
        return self.epochs > last_epoch(self.best, self.protocol)

    def record(self, cosine: float, weights: Any) -> None:
        if cosine > self.best_cosine:
            self.best, self.best_cosine = self.epochs, cosine
        self.snapshots[self.epochs] = weights
        self.epochs += 1
        # A later best never needs an earlier epoch than the next one would.
        wanted = {*averaged_epochs(self.best, self.protocol), *averaged_epochs(self.epochs, self.protocol)}
        self.snapshots = {epoch: kept for epoch, kept in self.snapshots.items() if epoch in wanted}

    def average(self) -> np.ndarray:
        chosen = [np.asarray(self.snapshots[epoch]) for epoch in averaged_epochs(self.best, self.protocol)]
        return np.asarray(np.mean(chosen, axis=0, dtype=np.float64), np.float32)
