"""`jaxalign throughput`."""

from absl import flags

from jaxalign.cli.train import define_config, read_config
from jaxalign.errors import unknown

_JOBS = ("training", "readout", "scoring")


def define(values: flags.FlagValues) -> None:
    define_config(values, "gpt2")
    flags.DEFINE_list("jobs", list(_JOBS), "What to time.", values)
    flags.DEFINE_integer("vocabulary", 50_257, "Tokens in the model's vocabulary.", flag_values=values)
    flags.DEFINE_float("seconds", 10, "How long to time each job, once it has compiled.", flag_values=values)
    flags.DEFINE_boolean("json", False, "Print JSON in place of a table.", values)


def run(values: flags.FlagValues) -> None:
    config = read_config(values)
    if strangers := set(values.jobs).difference(_JOBS):
        raise unknown("job", min(strangers), _JOBS)

    from jaxalign.benchmarks.throughput import as_json, as_table, measure  # JAX, once the flags are checked

    options = {"vocabulary": values.vocabulary, "seconds": values.seconds, "whole_batch": values["batch"].present > 0}
    timings = measure(config, values.jobs, **options)
    print(as_json(timings) if values.json else as_table(timings))
