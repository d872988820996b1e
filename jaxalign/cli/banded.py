from pathlib import Path

from jaxalign import benchmarks, report
from jaxalign.cli import data, shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    data.define(values)
    data.define_test_groups(values)
    values.add_switch("baseline", "Add position and length, or word rate, as a space.", default=False)
    values.add_string("out", "The folder for the tables.", required=True)


def run(values: Flags) -> None:
    data.check(values, one_benchmark=True)
    benchmark, protocol = data.benchmark_and_protocol(values, "test_groups")
    out, options = Path(values.out), shared.options(values, "baseline", "cache", "progress")
    shares = benchmarks.write_shares(values.model, values.features, benchmark, out, protocol=protocol, **options)
    print(report.format_shares(shares))
    print(f"\nWrote {out / 'shares.csv'}, with each target's shares and the record beside it.")
