"""A training run's folder, read back: its settings, checkpoints and metrics."""

import dataclasses
from pathlib import Path

import pandas as pd

from jaxalign.errors import InputError
from jaxalign.files import read_json
from jaxalign.models.folders import RUN_MANIFEST, read_versioned, shelved
from jaxalign.training.config import TrainingConfig

FORMAT_VERSION = 1
RECORD = "checkpoint.json"
METRICS = "metrics.csv"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A saved model. `jaxalign.load_model(checkpoint.folder)` loads it."""

    folder: Path
    step: int
    tokens_seen: int
    words_seen: int  # tokens seen, at the corpus's mean words a token; repeats count
    validation_perplexity: float | None  # None only for a latest checkpoint between validations


@dataclasses.dataclass(frozen=True)
class Run:
    """What a training run's folder holds, as `train` and `load_run` return it. `train` has an example.

    `latest` is where training resumes, and `best` has the lowest validation perplexity. Both are None until the first
    checkpoint is written.
    """

    folder: Path
    config: TrainingConfig
    corpus_words: int
    corpus_fingerprint: str
    latest: Checkpoint | None
    best: Checkpoint | None
    milestones: tuple[Checkpoint, ...]  # in order of step

    @property
    def finished(self) -> bool:
        """Whether it has reached its last step, or stopped early."""
        return bool(self.latest and self.best and is_over(self.config, self.latest.step, self.best.step))

    def summary(self) -> str:
        if not (self.latest and self.best):
            return f"{self.folder} has no resumable checkpoint yet"
        state = "Finished" if self.latest.step == self.config.steps else "Stopped early" if self.finished else "Paused"
        return (
            f"{state} at step {self.latest.step:,}. "
            f"The best validation perplexity, {self.best.validation_perplexity:,.2f}, "
            f"came at step {self.best.step:,}, after {self.best.words_seen:,} words: {self.best.folder}"
        )

    def metrics(self) -> pd.DataFrame:
        """A row a step, with the columns of `metrics.csv`."""
        return pd.read_csv(self.folder / METRICS)


def is_over(config: TrainingConfig, step: int, best_step: int) -> bool:
    stale = config.patience > 0 and step - best_step >= config.patience * config.validate_every
    return step >= config.steps or (stale and step % config.validate_every == 0)


def load_run(folder: str | Path) -> Run:
    """Reads a training run's settings and lists its checkpoints, without loading any weights.

    Args:
        folder: the `out` of `train`. The run may be finished, paused or still going.

    `train` has an example with a real run. Any other folder is refused:

    >>> from jaxalign.training import load_run
    >>> load_run("tiny-gpt2")
    Traceback (most recent call last):
    jaxalign.errors.InputError: tiny-gpt2 is not a training run
    """
    folder = Path(folder)
    if not (folder / RUN_MANIFEST).is_file():
        raise InputError(f"{folder} is not a training run")
    manifest = read_versioned(folder / RUN_MANIFEST, FORMAT_VERSION)
    latest, best, milestones = (
        [Checkpoint(path, **read_json(path / RECORD)) for path in shelved(folder / shelf).values()]
        for shelf in ("latest", "best", "milestones")
    )
    return Run(
        folder,
        TrainingConfig(**manifest["config"]),
        manifest["corpus"]["words"],
        manifest["corpus"]["fingerprint"],
        latest[-1] if latest else None,
        best[-1] if best else None,
        tuple(milestones),
    )
