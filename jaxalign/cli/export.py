from absl import flags

import jaxalign
from jaxalign.cli import shared


def define(values: flags.FlagValues) -> None:
    shared.define_model(values)
    flags.DEFINE_string("out", None, "A new or empty folder.", required=True, flag_values=values)


def run(values: flags.FlagValues) -> None:
    jaxalign.export(jaxalign.load_model(values.model), values.out)
    print(f"Wrote {values.out}")
