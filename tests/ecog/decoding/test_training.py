import collections
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jaxalign.ecog import Protocol
from jaxalign.ecog.decoding import ensemble
from jaxalign.ecog.decoding.epoch import draw_batches
from jaxalign.ecog.decoding.folds import Fold, FoldData
from jaxalign.ecog.decoding.stopping import Stopping

PROTOCOL = Protocol(networks=1, epochs=12, patience=2)


def problems():
    """Folds of different sizes. What the second learns is wrong on its dev rows, so it stops first."""
    random = np.random.default_rng(0)
    signal = random.standard_normal((400, 10, 7), np.float32)
    learnable, misleading = signal[:, 4] @ random.standard_normal((7, 50)), random.standard_normal((400, 50))
    misleading += np.where(np.arange(400) < 300, 1, -1)[:, None] * random.standard_normal(50)
    dev, test = np.arange(300, 350), np.arange(350, 400)
    return [
        FoldData(signal, learnable, Fold(np.arange(290), dev, test)),
        FoldData(signal[..., :5], misleading, Fold(np.arange(200), dev[:40], test[:30])),
    ]


def trained_in_tiles(size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ensemble, "tile_size", lambda _: size)
        return [network for (network,) in ensemble.train_ensembles(problems(), PROTOCOL, seed=2)]


@pytest.fixture(scope="module")
def alone():
    return trained_in_tiles(1)


def test_a_network_trained_in_a_batch_equals_itself_trained_alone(alone):
    assert alone[1].epochs == alone[1].best_epoch + 3 < alone[0].epochs
    for together, single in zip(trained_in_tiles(2), alone, strict=True):
        assert (together.epochs, together.best_epoch) == (single.epochs, single.best_epoch)
        np.testing.assert_allclose(together.predicted, single.predicted, atol=1e-4)


def test_networks_are_spread_over_devices_with_the_same_result(alone, tmp_path):
    script = f"""
import os
import numpy as np
from jaxalign.ecog.decoding import ensemble
from tests.ecog.decoding.test_training import PROTOCOL, problems

os.sched_getaffinity = lambda _: range(2)  # a worker for each device, however many cores there are
used, train_epoch = set(), ensemble.train_epoch
ensemble.train_epoch = lambda data, *rest: used.add(data.signal.device.id) or train_epoch(data, *rest)
trained = ensemble.train_ensembles(problems(), PROTOCOL, seed=2)
np.save({str(tmp_path / "predicted.npy")!r}, np.concatenate([each[0].predicted for each in trained]))
print(sorted(used))
"""
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[3])
    assert printed.strip() == b"[0, 1]"
    expected = np.concatenate([each.predicted for each in alone])
    np.testing.assert_allclose(np.load(tmp_path / "predicted.npy"), expected, atol=1e-4)


def test_every_row_is_seen_once_an_epoch_in_a_new_order():
    random, rows = np.random.default_rng(0), np.arange(100, 700)
    (first, _), (second, _) = (draw_batches(random, rows, 4) for _ in range(2))
    assert (first >= 0).sum(axis=1).tolist() == [256, 256, 88, 0]
    assert sorted(first[first >= 0]) == rows.tolist() and (first != second).any()


def follow(cosines, protocol):
    """Each epoch's weights are its number, one-hot, so that the average shows which epochs it holds."""
    stopping, most_held = Stopping(protocol), 0
    while not stopping.stopped:
        stopping.record(cosines[stopping.epochs], np.arange(protocol.epochs) == stopping.epochs)
        most_held = max(most_held, len(stopping.snapshots))
    assert most_held <= 42
    return stopping.epochs, np.flatnonzero(stopping.average()).tolist()


@pytest.mark.parametrize(
    ("published", "best", "epochs", "first", "last"),
    [
        (True, 200, 351, 191, 211),
        (True, 4, 155, 0, 20),
        (True, 1450, 1500, 1340, 1360),
        (False, 200, 351, 181, 200),
        (False, 4, 155, 0, 4),
    ],
)
def test_the_averaged_epochs(published, best, epochs, first, last):
    level_after_the_best = np.minimum(np.arange(1500), best)
    assert follow(level_after_the_best, Protocol(published=published)) == (epochs, list(range(first, last + 1)))


@pytest.mark.parametrize("seed", range(30))
def test_published_averaging_equals_keeping_every_recent_epoch(seed):
    random = np.random.default_rng(seed)
    protocol = Protocol(published=True, epochs=random.integers(1, 200), patience=random.integers(1, 50))
    cosines = np.cumsum(random.normal(0.1, 1, protocol.epochs))
    kept = collections.deque(maxlen=protocol.patience + 10)
    for epoch in range(protocol.epochs):
        kept.append(epoch)
        if epoch - cosines[: epoch + 1].argmax() == protocol.patience:
            break
    assert follow(cosines, protocol) == (epoch + 1, list(kept)[:21])
