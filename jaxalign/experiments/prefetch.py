"""Getting all that an experiment will need on nodes without a network."""

from collections.abc import Iterator
from pathlib import Path

from jaxalign.benchmarks.prefetch import IN_HUB_CACHE, fetch_all
from jaxalign.experiments.config import ExperimentConfig
from jaxalign.experiments.corpus import fetch_corpus
from jaxalign.experiments.measures import make_measures
from jaxalign.experiments.roster import make_roster
from jaxalign.experiments.steps import Steps
from jaxalign.experiments.workspace import Workspace


def fetch_experiment(config: ExperimentConfig, progress: bool) -> Iterator[tuple[str, str]]:
    """Downloads each thing and reads it once, so that a fault shows now. Yields its name and where it is."""
    steps = Steps(Workspace(config, Path()), make_roster(config), make_measures(config, progress))
    data = [*(entry.name for entry in config.data), *(entry.name for entry in config.pairs), config.perplexity.text]
    for name in filter(None, data):
        yield name, "ready"
    if names := list(dict.fromkeys(model.source for model in steps.roster.models if model.source)):
        yield from fetch_all([], names, progress)
    if config.corpus and steps.roster.runs:
        yield from fetch_corpus(config.corpus, steps.workspace.measured, progress)
        if config.corpus.borrows_tokenizer:
            yield f"the tokenizer of {config.corpus.tokenizer}", IN_HUB_CACHE
