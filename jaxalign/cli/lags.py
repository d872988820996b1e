from absl import flags

from jaxalign.cli import recording


def define(values: flags.FlagValues) -> None:
    recording.define(values)


def run(values: flags.FlagValues) -> None:
    arguments = recording.arguments(values, {})

    from jaxalign.ecog.lags import lagged_encoding
    from jaxalign.ecog.terminal import format_encoding

    lagged_encoding(**arguments, on_result=lambda result: print(format_encoding(result.electrodes, result.record)))
    recording.say_written(values, "the tables, the record and r_by_lag.png")
