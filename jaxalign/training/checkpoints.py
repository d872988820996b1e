"""Writing a run's folder so that a kill at any moment loses only the steps since the latest checkpoint.

The latest checkpoint is the commit point. Whatever was written for a later step is dropped on resuming, and nothing
that it relies on is removed before a newer one is whole.
"""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

import jaxalign
from jaxalign.corpora.corpus import Corpus
from jaxalign.errors import InputError
from jaxalign.files import atomic, write_json
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.folders import RUN_MANIFEST, restore_arrays, save_arrays, shelved, step_folder, write_model
from jaxalign.training.config import FREE_ON_RESUMING, SETTINGS, TrainingConfig
from jaxalign.training.runs import FORMAT_VERSION, RECORD, load_run
from jaxalign.training.step import State

_LOCK = ".lock"
_SCRATCH = ".partial-"  # as `atomic` names its drafts


class Diverged(InputError):
    """Training met a number that is not finite. The checkpoints from before it are intact.

    >>> from jaxalign.training import Diverged
    >>> print(Diverged("loss", step=1200))
    the loss is not finite at step 1,200: ...
    """

    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"the {what} is not finite at step {step:,}: the checkpoints from before it are intact; "
            "try a new run with a lower learning_rate"
        )


@contextlib.contextmanager
def claim(folder: Path, config: TrainingConfig, corpus: Corpus, milestones: dict[str, int]) -> Iterator[None]:
    """Holds a run's folder for this process alone, new or rolled back to its latest checkpoint."""
    strangers = (path for path in folder.glob("*") if not path.name.startswith("."))
    if folder.is_file() or (any(strangers) and not (folder / RUN_MANIFEST).exists()):
        raise InputError(f"{folder} exists and is not a training run: choose a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"another process is training in {folder}") from None
    with lock:
        if (folder / RUN_MANIFEST).exists():
            _check_same_run(folder, config, corpus, milestones)
        described = {"folder": str(corpus.folder), "words": corpus.words, "tokens": corpus.train.tokens}
        manifest = {
            "version": FORMAT_VERSION,
            "software": {"jaxalign": jaxalign.__version__, "jax": jax.__version__},
            "hardware": {"device": jax.devices()[0].device_kind, "devices": jax.device_count()},
            "config": dataclasses.asdict(config),
            "corpus": described | {"fingerprint": corpus.fingerprint},
        }
        write_json(folder / RUN_MANIFEST, manifest)
        _roll_back(folder)
        yield


def _check_same_run(folder: Path, config: TrainingConfig, corpus: Corpus, milestones: dict[str, int]) -> None:
    run = load_run(folder)
    if run.corpus_fingerprint != corpus.fingerprint:
        raise InputError(f"{folder} was trained on another corpus ({run.corpus_words:,} words): choose a new folder")
    for name in SETTINGS:
        before, now = getattr(run.config, name), getattr(config, name)
        if before != now and name not in FREE_ON_RESUMING:
            raise InputError(f"{folder} was trained with {name}={before}, not {now}: choose a new folder")
    # A kill cannot leave this state, and rolling it back would delete every checkpoint.
    if not run.latest and any(checkpoint and checkpoint.step for checkpoint in (run.best, *run.milestones)):
        raise InputError(f"{folder} has lost its latest checkpoint, and so cannot go on: choose a new folder")
    kept = {checkpoint.step for checkpoint in run.milestones}
    for milestone, step in milestones.items():
        if run.latest and step <= run.latest.step and step not in kept and milestone not in run.config.milestones:
            raise InputError(f"{folder} is at step {run.latest.step:,}, and so past the new milestone {milestone}")


def _roll_back(folder: Path) -> None:
    committed = max(shelved(folder / "latest"), default=-1)
    for scratch in [*folder.glob(f"{_SCRATCH}*"), *folder.glob(f"*/{_SCRATCH}*")]:
        shutil.rmtree(scratch)
    for shelf in ("best", "milestones"):
        for step, checkpoint in shelved(folder / shelf).items():
            if step > committed:
                _remove(checkpoint)
    _prune(folder)


def _prune(folder: Path) -> None:
    """Keeps the latest checkpoint, the best one up to it, and the best one of all."""
    latest, best = shelved(folder / "latest"), shelved(folder / "best")
    committed = max(latest, default=-1)
    needed = {max(best, default=-1), max((step for step in best if step <= committed), default=-1)}
    for checkpoint in [*list(latest.values())[:-1], *(best[step] for step in best.keys() - needed)]:
        _remove(checkpoint)


def _remove(checkpoint: Path) -> None:
    # Renamed first, so that half a checkpoint never stands under a checkpoint's name.
    shutil.rmtree(checkpoint.rename(checkpoint.with_name(_SCRATCH + checkpoint.name)))


def restore_optimiser(checkpoint: Path, like: Any) -> Any:
    leaves, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, restore_arrays(checkpoint / "optimiser", leaves))


class Saver:
    """Writes checkpoints in the background, one step's at a time."""

    def __init__(self, folder: Path, model_of: Callable[[Any], FlaxModel]) -> None:
        self._folder, self._model_of = folder, model_of
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future | None = None

    def save(self, state: State, record: dict[str, Any], shelves: list[str]) -> None:
        self.wait()
        # On a CPU `device_get` shares the buffers, which the next step would then have to leave alone.
        copy = jax.tree.map(np.array, jax.device_get(state if "latest" in shelves else State(state.params, None)))
        self._writing = self._thread.submit(self._write, copy, record, shelves)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._thread.shutdown()
        self.wait()

    def _write(self, state: State, record: dict[str, Any], shelves: list[str]) -> None:
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(state)):
            raise Diverged("model's state", record["step"])
        for shelf in sorted(shelves, key=lambda shelf: shelf == "latest"):  # last, because it commits the others
            with atomic(step_folder(self._folder / shelf, record["step"])) as draft:
                write_model(self._model_of(state.params), draft)
                write_json(draft / RECORD, record)
                if shelf == "latest":
                    save_arrays(jax.tree.leaves(state.optimiser), draft / "optimiser")
                _flush_to_disk(draft)
        _prune(self._folder)


def _flush_to_disk(folder: Path) -> None:
    """Without this, a node that loses power could keep the new checkpoint's name and neither checkpoint's data."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
