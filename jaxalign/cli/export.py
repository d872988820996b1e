import jaxalign
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    shared.define_model(values)
    values.add_string("out", "A new or empty folder.", required=True)


def run(values: Flags) -> None:
    jaxalign.export(jaxalign.load_model(values.model), values.out)
    print(f"Wrote {values.out}")
