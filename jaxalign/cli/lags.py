from jaxalign import ecog
from jaxalign.cli import recording
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    recording.define(values)


def run(values: Flags) -> None:
    arguments = recording.arguments(values, {})

    from jaxalign.ecog.terminal import format_encoding  # pandas would slow down --help

    ecog.lagged_encoding(**arguments, on_result=lambda found: print(format_encoding(found.electrodes, found.record)))
    recording.say_written(values, "the tables, the record and r_by_lag.png")
