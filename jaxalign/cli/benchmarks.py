from jaxalign import report
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    """This command has no flags."""


def run(values: Flags) -> None:
    print(report.format_datasets())
