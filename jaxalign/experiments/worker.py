"""Doing whichever steps are unfinished and unclaimed. Any number of workers may share a folder."""

import contextlib
import dataclasses
import functools
import sys
import traceback
from collections.abc import Iterator

import jax

from jaxalign.errors import InputError, first_line
from jaxalign.experiments.checks import check_runs
from jaxalign.experiments.corpus import build_corpus
from jaxalign.experiments.roster import ModelSpec, RunSpec
from jaxalign.experiments.steps import Steps, name_of
from jaxalign.experiments.twins import check_scored_weights
from jaxalign.models.folders import model_folder
from jaxalign.models.hub import locate
from jaxalign.models.placement import needs_sharding
from jaxalign.models.weight_files import weight_files
from jaxalign.parallel import run_jobs, stop_if_given_up
from jaxalign.training.hosts import require_agreement
from jaxalign.training.loop import train


@dataclasses.dataclass
class Worker:
    steps: Steps
    progress: bool
    done: list[str] = dataclasses.field(default_factory=list)  # by this worker
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    others_busy: bool = False

    def work(self) -> None:
        """Returns when all is done, has failed, or is with another worker, who will also do what follows from it."""
        if self.steps.roster.runs:
            self._build_corpus()
            check_runs(self.steps)
        if jax.process_count() > 1:
            # The hosts of one job train each model together, then share out the models, and end together.
            unfinished = [run for run in self.steps.roster.runs if not self.steps.workspace.finished_run(run)]
            require_agreement("the runs that they find unfinished", [run.name for run in unfinished])
            for run in unfinished:
                self._train(run)
            self._measure_all(wait=False)
            self._measure_all(wait=True)
            self.others_busy = False
            return
        while True:
            tried, self.others_busy = len(self.done) + len(self.failures), False
            for run in self.steps.roster.runs:
                self._train_unless_claimed(run)
            self._measure_all(wait=False)
            if tried == len(self.done) + len(self.failures):
                return

    def _build_corpus(self) -> None:
        workspace = self.steps.workspace
        with workspace.claim(workspace.corpus_folder.parent.name, wait=True):
            if not workspace.corpus_folder.exists():
                self._say("corpus")
                build_corpus(workspace.corpus_settings, workspace.corpus_folder, self.progress, workspace.measured)
                self.done.append("corpus")

    def _train_unless_claimed(self, run: RunSpec) -> None:
        workspace = self.steps.workspace
        folder = workspace.run_folder(run)
        if folder and not workspace.finished_run(run) and f"train {run.name}" not in self.failures:
            with workspace.claim(folder.name, wait=False) as claimed:
                self.others_busy |= not claimed
                if claimed and not workspace.finished_run(run):
                    self._train(run)

    def _train(self, run: RunSpec) -> None:
        corpus, folder = self.steps.workspace.corpus(run.words), self.steps.workspace.run_folder(run)
        assert corpus and folder
        with self._step(f"train {run.name}"):
            train(run.config, corpus, folder, progress=self.progress)

    def _measure_all(self, wait: bool) -> None:
        """Each local device takes one model at a time, unless some model needs them all."""
        jobs = [functools.partial(self._measure_unless_claimed, model, wait) for model in self.steps.roster.models]
        if jax.local_device_count() > 1 and not needs_sharding(self._largest_checkpoint()):
            run_jobs(jobs, most_at_once=jax.local_device_count())
        else:
            for job in jobs:  # in this thread, where Ctrl-C stops it at once
                job()

    def _largest_checkpoint(self) -> int:
        """In bytes, of the published ones that are yet to be measured. The checks have downloaded them."""
        waiting = [model for model in self.steps.roster.models if model.source and self.steps.missing(model)]
        folders = [model_folder(locate(self.steps.workspace.pinned(str(model.source)))) for model in waiting]
        return max((sum(file.stat().st_size for file in weight_files(folder)) for folder in folders), default=0)

    def _measure_unless_claimed(self, spec: ModelSpec, wait: bool) -> None:
        def wanted() -> list:
            return [pair for pair in self.steps.missing(spec) if name_of(spec, pair[0]) not in self.failures]

        model_key = self.steps.workspace.model_key(spec)
        if not model_key or not wanted():
            return
        with self.steps.workspace.claim(model_key, wait) as claimed:
            if not claimed:
                self.others_busy = True
                return
            model = None
            for measure, path in wanted():
                stop_if_given_up()
                with self._step(name_of(spec, measure)):
                    model = model or self.steps.workspace.load(spec)
                    measure.write(model, path)
        if spec.source:
            check_scored_weights(self.steps)

    @contextlib.contextmanager
    def _step(self, name: str) -> Iterator[None]:
        """A step that fails is noted, and the others go on."""
        self._say(name)
        try:
            yield
        except Exception as error:
            if not isinstance(error, InputError | OSError):
                traceback.print_exc()
            self.failures[name] = first_line(error)
            self._say(f"FAILED {name}: {self.failures[name]}")
        else:
            self.done.append(name)

    def _say(self, line: str) -> None:
        if self.progress:
            sys.stderr.write(f"{line}\n")
