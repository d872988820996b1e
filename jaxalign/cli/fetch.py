from collections.abc import Iterator

from jaxalign import benchmarks, experiments
from jaxalign.cli import experiment, shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    values.add_string("config", "An experiment's config: fetches its text, tokenizer, models and benchmarks.")
    experiment.define_checkpoints(values)
    values.add_list(
        "benchmark", "Names from `jaxalign benchmarks`, or all; wikitext-103; podcast (4.7 GB).", default=[]
    )
    values.add_list("subjects", "Some of the podcast's nine subjects, such as 3,7.", default=[])
    values.add_list("model", f"{shared.MODEL_HELP} May be a list.", default=[])
    shared.define_progress(values)


def run(values: Flags) -> None:
    for name, place in _fetched(values):
        print(f"{name}: {place}", flush=True)


def _fetched(values: Flags) -> Iterator[tuple[str, str]]:
    if values.config:
        from jaxalign.experiments.prefetch import fetch_experiment  # imports JAX, which a refusal should not wait for

        yield from fetch_experiment(experiments.load_experiment(values.config, values.checkpoints), values.progress)
    if values.benchmark or values.model or values.subjects or not values.config:
        yield from benchmarks.fetch_all(values.benchmark, values.model, values.progress, values.subjects)
