"""Trains every network of every fold of one lag, in tiles that are spread over the devices."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from jaxalign.ecog.decoding.epoch import BATCH, Data, draw_batches, initial_state, predict, train_epoch
from jaxalign.ecog.decoding.folds import FOLDS, FoldData
from jaxalign.ecog.decoding.stopping import Stopping
from jaxalign.ecog.protocols import Protocol
from jaxalign.ecog.time_estimate import duration, seconds_each
from jaxalign.errors import InputError
from jaxalign.parallel import run_jobs, stop_if_given_up, worker_devices

_MOST_TOGETHER = 64
_ROW_PADDING = 64  # lags differ by a few words, and should share one compilation

Member = tuple[int, int]  # a fold, and a network's number within it


@dataclasses.dataclass(frozen=True)
class TrainedNetwork:
    predicted: np.ndarray  # [test row, dimension], from the averaged weights
    epochs: int
    best_epoch: int
    dev_cosine: float


def stack(problems: Sequence[FoldData]) -> dict[jax.Device, Data]:
    """The folds, padded to one shape, on each worker's device."""
    electrodes = max(problem.signal.shape[2] for problem in problems)
    signal = np.zeros((len(problems), *problems[0].signal.shape[:2], electrodes), np.float32)
    for padded, problem in zip(signal, problems, strict=True):
        padded[..., : problem.signal.shape[2]] = problem.signal
    longest = max(max(len(problem.fold.dev), len(problem.fold.test)) for problem in problems)
    dev, test = np.full((2, len(problems), -(-longest // _ROW_PADDING) * _ROW_PADDING), -1, np.int32)
    for index, problem in enumerate(problems):
        dev[index, : len(problem.fold.dev)] = problem.fold.dev
        test[index, : len(problem.fold.test)] = problem.fold.test
    vectors = np.stack([problem.vectors for problem in problems], dtype=np.float32)
    return {device: Data(*jax.device_put((signal, vectors, dev, test), device)) for device in set(worker_devices())}


def train_tile(
    problems: Sequence[FoldData], stacks: dict[jax.Device, Data], members: list[Member], protocol: Protocol, seed: int
) -> Iterator[dict[Member, TrainedNetwork]]:
    """Trains `members` together on this worker's device. Yields after each epoch, with those that just stopped."""
    data = stacks[jax.default_device.value]
    steps = -(-max(len(problem.fold.train) for problem in problems) // BATCH)
    sizes = data.signal.shape[3], data.vectors.shape[2]
    randoms = {member: np.random.default_rng([seed, *member]) for member in members}
    stoppings = {member: Stopping(protocol) for member in members}
    starts = [
        initial_state(int(random.integers(2**32)), problems[fold].signal.shape[2], *sizes)
        for (fold, _), random in randoms.items()
    ]
    states = jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *starts), data.signal.device)
    while True:
        batches = [draw_batches(randoms[member], problems[member[0]].fold.train, steps) for member in members]
        folds = np.array([fold for fold, _ in members], np.int32)
        states, cosines, snapshots = train_epoch(data, states, folds, *map(np.stack, zip(*batches, strict=True)))
        finished = {}
        for member, fold, cosine, snapshot in zip(members, folds, cosines.tolist(), snapshots, strict=True):
            if (stopping := stoppings.get(member)) is None:
                continue
            if not np.isfinite(cosine):
                raise InputError("the decoder's output is not finite: check the signal and vectors for huge values")
            stopping.record(cosine, snapshot)
            if stopping.stopped:
                predicted = np.asarray(predict(data, fold, stopping.average(), starts[0].variables))
                summary = stopping.epochs, stopping.best, stopping.best_cosine
                finished[member] = TrainedNetwork(predicted[: len(problems[fold].fold.test)], *summary)
                del stoppings[member]
        yield finished
        if not stoppings:
            return
        # Stopped networks ride along until half the tile can go, so that few sizes are compiled.
        size = len(members)
        while size > 1 and len(stoppings) <= -(-size // 2):
            size = -(-size // 2)
        if size < len(members):
            kept = np.argsort([member not in stoppings for member in members], kind="stable")[:size]
            members = [members[index] for index in kept]
            states = jax.tree.map(lambda leaf, kept=kept: leaf[kept], states)


def train_ensembles(
    problems: Sequence[FoldData], protocol: Protocol, seed: int, on_stop: Callable[[int], object] = lambda stopped: None
) -> list[list[TrainedNetwork]]:
    """[fold][network]. What a network learns depends on `seed` and its numbers, not on its tile or device.

    `on_stop` hears how many networks have just stopped.
    """
    members = [(fold, network) for fold in range(len(problems)) for network in range(protocol.networks)]
    size, stacks = tile_size(len(members)), stack(problems)
    trained: dict[Member, TrainedNetwork] = {}

    def train(tile: list[Member]) -> None:
        for finished in train_tile(problems, stacks, tile, protocol, seed):
            trained.update(finished)
            if finished:
                on_stop(len(finished))
            stop_if_given_up()

    run_jobs(functools.partial(train, members[start : start + size]) for start in range(0, len(members), size))
    return [[trained[fold, network] for network in range(protocol.networks)] for fold in range(len(problems))]


def tile_size(networks: int) -> int:
    """An accelerator needs many networks to fill it. A CPU core is filled by one, and more only outgrow its cache."""
    return 1 if jax.default_backend() == "cpu" else min(-(-networks // jax.local_device_count()), _MOST_TOGETHER)


def training_estimate(problem: FoldData, runs: int, protocol: Protocol) -> str:
    """For `runs` pairs of a lag and a kind of vector, with folds like this one."""
    problems, endless = [problem] * FOLDS, dataclasses.replace(protocol, epochs=10_000, patience=10_000)
    tile, stacks = [(0, network) for network in range(tile_size(FOLDS * protocol.networks))], stack(problems)
    networks = runs * FOLDS * protocol.networks
    seconds = seconds_each(lambda: train_tile(problems, stacks, tile, endless, seed=0)) / len(tile) * networks
    least, most = duration(seconds * min(protocol.patience + 1, protocol.epochs)), duration(seconds * protocol.epochs)
    work = f"training {networks:,} networks on {problem.signal.shape[2]} electrodes"
    return f"{work} takes from {least} to {most}, as they stop early or late"
