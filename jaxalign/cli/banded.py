from pathlib import Path

from absl import flags

from jaxalign.cli import data, shared


def define(values: flags.FlagValues) -> None:
    data.define(values)
    data.define_test_groups(values)
    flags.DEFINE_bool("baseline", False, "Add position and length, or word rate, as a space.", flag_values=values)
    flags.DEFINE_string("out", None, "The folder for the tables.", required=True, flag_values=values)


def run(values: flags.FlagValues) -> None:
    data.check(values, one_benchmark=True)
    benchmark, protocol = data.benchmark_and_protocol(values, "test_groups")

    from jaxalign.analyses.banded import banded, check_folder
    from jaxalign.datasets.own_features import load_features
    from jaxalign.report.terminal import format_shares

    sources = [*values.model, *(load_features(name, benchmark) for name in values.features)]
    check_folder(out := Path(values.out))
    shares = banded(sources, benchmark, protocol, **shared.options(values, "baseline", "cache", "progress"))
    shares.write(out)
    print(f"{format_shares(shares)}\n\nWrote {out / 'shares.csv'}, with each target's shares and the record beside it.")
