"""A whole experiment, from its config to its report."""

import dataclasses
from pathlib import Path

import jax

from jaxalign.corpora.corpus import Corpus
from jaxalign.experiments.checks import check_inputs
from jaxalign.experiments.commits import find_commits
from jaxalign.experiments.config import ExperimentConfig
from jaxalign.experiments.config_files import load_experiment
from jaxalign.experiments.gather import gather
from jaxalign.experiments.measures import make_measures
from jaxalign.experiments.roster import make_roster
from jaxalign.experiments.steps import Steps
from jaxalign.experiments.worker import Worker
from jaxalign.experiments.workspace import Workspace
from jaxalign.report.page import Report, write_report


@dataclasses.dataclass(frozen=True)
class Outcome:
    done: list[str]  # the steps that this call did
    failures: dict[str, str]  # each step that failed in this call, and why
    unfinished: list[str]
    others_busy: bool  # other workers have steps in hand, and the last of them will write the report
    report: Report | None
    corpus: Corpus | None = None  # the largest, if any model is trained here

    def summary(self) -> str:
        lines = [f"Steps done now: {len(self.done):,}. Unfinished: {len(self.unfinished):,}."]
        lines += [f"FAILED {name}: {reason}" for name, reason in self.failures.items()]
        if self.corpus:
            lines.append(self.corpus.describe_left_out())
        if self.others_busy:
            lines.append("Other workers have steps in hand, and the last to finish writes the report.")
        if self.report:
            lines.append(self.report.summary())
        return "\n".join(lines)


def run_experiment(config: ExperimentConfig | str | Path, out: str | Path, *, progress: bool = True) -> Outcome:
    """Does the steps that a folder lacks, then writes the tables and the report.

    Args:
        config: The name of a config that ships with jaxalign, such as "quickstart", or the path of a TOML file.
        out: The experiment's folder. Steps that are finished there are kept, so a second call resumes the first.
        progress: Whether to name each step, and show its progress, on standard error.

    Returns:
        The steps that were done, failed or are left, and the report with its `answers` and `page`.

    Raises:
        InputError: For bad or missing input, before any training. A step that fails later is listed in the outcome.

    Example:
        >>> import jaxalign
        >>> outcome = jaxalign.run_experiment("quickstart", "out")  # doctest: +SKIP
        >>> outcome.failures, outcome.report.page.name  # doctest: +SKIP
        ({}, 'report.html')
        >>> jaxalign.run_experiment("quikstart", "out")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        jaxalign.errors.InputError: unknown experiment config 'quikstart': did you mean 'quickstart'? ...
    """
    config = config if isinstance(config, ExperimentConfig) else load_experiment(config)
    steps = _checked_steps(config, Path(out), progress)
    workspace = steps.workspace
    worker = Worker(steps, progress)
    worker.work()

    unfinished = [name for name, done in steps.states().items() if not done]
    others_busy, report = worker.others_busy and bool(unfinished), None
    if not others_busy:
        with workspace.claim("tables", wait=True):
            if gather(steps, worker.failures):
                report = write_report(workspace.folder)
    corpus = workspace.corpus(max(config.corpus.words)) if config.corpus else None
    return Outcome(worker.done, worker.failures, unfinished, others_busy, report, corpus)


def _checked_steps(config: ExperimentConfig, out: Path, progress: bool) -> Steps:
    """The folder is made, and commits are recorded in it, only once the inputs have passed their checks."""
    jax.devices()  # a job without its GPU stops before any download
    roster, measures = make_roster(config), make_measures(config, progress)
    commits = find_commits(Steps(Workspace(config, out), roster, measures))
    proposed = Steps(Workspace(config, out, commits), roster, measures)
    check_inputs(proposed)
    proposed.workspace.prepare()
    return Steps(Workspace(config, out), roster, measures)  # on another worker's commits, if it recorded them first
