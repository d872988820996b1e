from jaxalign import benchmarks
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    values.add_list("benchmark", "Benchmarks by name or all; wikitext-103; podcast (4.7 GB).", default=[])
    values.add_list("subjects", "Some of the podcast's nine subjects, such as 3,7.", default=[])
    values.add_list("model", f"{shared.MODEL_HELP} May be a list.", default=[])
    shared.define_progress(values)


def run(values: Flags) -> None:
    for name, place in benchmarks.fetch_all(values.benchmark, values.model, values.progress, values.subjects):
        print(f"{name}: {place}", flush=True)
