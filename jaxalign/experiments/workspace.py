"""An experiment's folder. Each step's output is named by a hash of all that it depends on, and appears whole.

So a step is finished if its output is there, a changed setting asks for other outputs, and nothing is overwritten.
"""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import filelock

import jaxalign
from jaxalign.benchmarks.folder import prepare_folder
from jaxalign.corpora.corpus import Corpus, load_corpus
from jaxalign.corpora.counts import format_count
from jaxalign.corpora.vocabulary import for_family
from jaxalign.errors import InputError
from jaxalign.experiments.config import GRAMMAR, CorpusSettings, ExperimentConfig
from jaxalign.experiments.roster import ModelSpec, RunSpec
from jaxalign.files import digest, write_json
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.folders import RUN_MANIFEST, model_folder, read_versioned
from jaxalign.models.initialise import initialise
from jaxalign.models.interface import LanguageModel
from jaxalign.models.load import load_model
from jaxalign.report.folder_tables import OWN_FILES
from jaxalign.training.runs import Checkpoint, Run, load_run
from jaxalign.training.step import architecture_of

FORMAT_VERSION = 1
COMMITS = "commits.json"
# Tables that an experiment writes only if its config asks, so that its folder may hold a user's file of that name.
_HEADINGS = {"effects": b"model,benchmark,response,slope,", "pairs": b"model,input,paradigm,"}
_COMMANDS_STORES = {"effects": "effects", "pairs": "pair_results"}  # from which those commands write such tables
_SPEED_ONLY = ("save_seconds", "attention", "micro_batch")


def key(*parts: Any) -> str:
    return digest(FORMAT_VERSION, *parts)[:16]


def stamp(location: str) -> list[tuple[str, int, int]]:
    """Names, sizes and times of the files at a local path. Hashing a corpus at every start would take minutes."""
    path = Path(location).expanduser()
    files = [file for file in ([path] if path.is_file() else sorted(path.rglob("*"))) if file.is_file()]
    return [(os.path.relpath(file, path), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class Workspace:
    def __init__(self, config: ExperimentConfig, folder: Path, commits: Mapping[str, str] | None = None) -> None:
        """`commits` are for hub models, by name, that the folder has recorded none for."""
        self.config, self.folder = config, folder
        self.commits = {**(commits or {}), **self._recorded_commits()}
        self.measured: list[str] = []  # the texts that the measures read, from `Steps`
        self._corpora: dict[int, Corpus] = {}

    def prepare(self) -> None:
        """Fails if the folder cannot be written, or has someone else's files of our names. Records the commits."""
        taken = [self.folder / name for name in (*OWN_FILES, "scores.csv", COMMITS) if (self.folder / name).exists()]
        if taken and not (self.folder / "steps").is_dir():
            raise InputError(f"{taken[0]} is not from an experiment and would be replaced: choose another --out")
        for name, heading in _HEADINGS.items():
            if getattr(self.config, name) and (table := self.folder / f"{name}.csv").exists():
                with table.open("rb") as stream:
                    if not stream.readline().startswith(heading):
                        raise InputError(f"{table} is not from jaxalign and would be replaced: move it")
                if (self.folder / _COMMANDS_STORES[name]).is_dir():
                    raise InputError(f"{table} is from jaxalign {name} and would be replaced: choose another --out")
        prepare_folder(self.folder)
        (self.folder / "steps").mkdir(exist_ok=True)
        with self.claim("commits", wait=True):
            recorded = self._recorded_commits()
            if self.commits.keys() - recorded.keys():
                write_json(self.folder / COMMITS, {"version": FORMAT_VERSION, "commits": self.commits | recorded})

    def _recorded_commits(self) -> dict[str, str]:
        if not ((self.folder / "steps").is_dir() and (self.folder / COMMITS).exists()):
            return {}
        return read_versioned(self.folder / COMMITS, FORMAT_VERSION)["commits"]

    def pinned(self, name: str) -> str:
        """A hub model's name at its recorded commit. Any other name stays as it is."""
        return f"{name.partition('@')[0]}@{self.commits[name]}" if name in self.commits else name

    @contextlib.contextmanager
    def claim(self, name: str, wait: bool) -> Iterator[bool]:
        """Whether this worker has the step. The system frees the claim of a worker that dies."""
        lock = filelock.FileLock(self.folder / "steps" / "locks" / name)
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    @property
    def corpus_settings(self) -> CorpusSettings:
        """The config's, with a borrowed tokenizer at its commit."""
        settings = self.config.corpus
        assert settings is not None
        if not settings.borrows_tokenizer:
            return settings
        return settings.model_copy(update={"tokenizer": self.pinned(str(settings.tokenizer))})

    @functools.cached_property
    def corpus_folder(self) -> Path:
        settings = self.config.corpus
        assert settings is not None
        places = [source.removeprefix("lines:").removeprefix("tfds:") for source in settings.sources]
        stamps = [stamp(place) for place in (*places, str(settings.tokenizer)) if place != GRAMMAR]
        # A folder whose corpus was built without regard to the measured texts stays on it, and so keeps its runs.
        unscreened = self.folder / "corpora" / key(settings.model_dump(), stamps) / "corpus"
        screened = self.folder / "corpora" / key(self.corpus_settings.model_dump(), stamps, self.measured) / "corpus"
        return unscreened if unscreened.exists() else screened

    def corpus(self, words: int) -> Corpus | None:
        if words not in self._corpora and self.corpus_folder.exists():
            self._corpora[words] = load_corpus(self.corpus_folder, words)
        return self._corpora.get(words)

    def run_folder(self, spec: RunSpec) -> Path | None:
        """None until the corpus is built: a run depends on its tokens, whatever other sizes the corpus has."""
        if not (corpus := self.corpus(spec.words)):
            return None
        settings = {name: value for name, value in vars(spec.config).items() if name not in _SPEED_ONLY}
        label = f"{spec.config.family}-{format_count(spec.words)}-seed{spec.config.seed}"
        return self.folder / "runs" / f"{label}-{key(corpus.fingerprint, settings)}"

    def finished_run(self, spec: RunSpec) -> Run | None:
        folder = self.run_folder(spec)
        if folder and (folder / RUN_MANIFEST).exists():
            # A run in progress prunes its checkpoints, maybe while they are being listed here.
            with contextlib.suppress(FileNotFoundError):
                if (run := load_run(folder)).finished:
                    return run
        return None

    def checkpoint(self, model: ModelSpec) -> Checkpoint | None:
        """Of a model that is trained here, once its run is finished."""
        if not (model.run and model.needs_training and (run := self.finished_run(model.run))):
            return None
        if model.milestone is None:
            return run.best
        corpus = self.corpus(model.run.words)
        assert corpus and run.latest
        words_per_step = Fraction(run.latest.tokens_seen * corpus.words, run.latest.step * corpus.train.tokens)
        step = run.config.milestone_steps(words_per_step)[model.milestone]
        return next(each for each in run.milestones if each.step == step)

    def model_key(self, model: ModelSpec) -> str | None:
        """None until the model can be loaded."""
        if model.source:
            local = Path(model.source).expanduser()
            files = stamp(str(model_folder(local))) if local.is_dir() else None
            return key(self.pinned(model.source), model.variant, files)
        assert model.run is not None
        if model.variant:
            corpus, config = self.corpus(model.run.words), model.run.config
            if not corpus:
                return None
            shape = architecture_of(config, corpus.tokenizer).as_stored()
            return key(corpus.tokenizer.fingerprint, shape, model.variant, config.seed)
        checkpoint = self.checkpoint(model)
        return key(checkpoint.folder.parent.parent.name, checkpoint.step) if checkpoint else None

    def load_name(self, model: ModelSpec) -> str:
        """For `load_model`, if the model has a `source`."""
        source = self.pinned(str(model.source))
        return f"untrained-{model.variant}:{source}" if model.variant else source

    def load(self, spec: ModelSpec) -> LanguageModel:
        if spec.source:
            return load_model(self.load_name(spec))
        if checkpoint := self.checkpoint(spec):
            trained = load_model(checkpoint.folder)
            assert isinstance(trained, FlaxModel)
            return dataclasses.replace(trained, name=spec.name)
        assert spec.run and spec.variant
        corpus = self.corpus(spec.run.words)
        assert corpus is not None
        tokenizer = for_family(corpus.tokenizer, spec.run.config.family)
        shape = architecture_of(spec.run.config, tokenizer)
        return FlaxModel(spec.name, shape, initialise(shape, spec.variant, spec.run.config.seed), tokenizer)

    def output(self, model_key: str, measure_key: str, suffix: str) -> Path:
        return self.folder / "steps" / model_key / f"{key(jaxalign.__version__, measure_key)}{suffix}"
