from jaxalign import report
from jaxalign.cli.flag_set import Flags

POSITIONAL = "out"


def define(values: Flags) -> None:
    summary = "The folder of `jaxalign experiment` or `score`. `jaxalign report DIR` does as well."
    values.add_string("out", summary, required=True)


def run(values: Flags) -> None:
    print(report.write_report(values.out).summary().lstrip())
