"""`jaxalign throughput`."""

from jaxalign.cli.flag_set import Flags
from jaxalign.cli.train import define_config, read_config
from jaxalign.errors import unknown

_JOBS = ("training", "readout", "scoring")


def define(values: Flags) -> None:
    define_config(values, "gpt2")
    values.add_list("jobs", "What to time.", default=list(_JOBS))
    values.add_integer("vocabulary", "Tokens in the model's vocabulary.", default=50_257)
    values.add_float("seconds", "How long to time each job, once it has compiled.", default=10)
    values.add_switch("json", "Print JSON in place of a table.", default=False)


def run(values: Flags) -> None:
    config = read_config(values)
    if strangers := set(values.jobs).difference(_JOBS):
        raise unknown("job", min(strangers), _JOBS)

    from jaxalign.benchmarks.throughput import as_json, as_table, measure  # JAX, once the flags are checked

    options = {"vocabulary": values.vocabulary, "seconds": values.seconds, "whole_batch": values["batch"].present > 0}
    timings = measure(config, values.jobs, **options)
    print(as_json(timings) if values.json else as_table(timings))
