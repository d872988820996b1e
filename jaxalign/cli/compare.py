from pathlib import Path

from jaxalign import benchmarks, report
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags

_OF = "r: the headline score. gain: what the nested layer adds to the baseline. surprisal: what surprisal adds."


def define(values: Flags) -> None:
    values.add_string("results", "The --out folder of `jaxalign score`.", required=True)
    values.add_string("reference", "The model to compare with, as in scores.csv.", required=True)
    values.add_choice("of", _OF, ["r", "gain", "surprisal"], default="r")
    values.add_float("margin", "The largest difference that counts as none.")
    values.add_switch("relative", "The margin is a share of the reference's value.", default=False)


def run(values: Flags) -> None:
    shared.check_exists(values, "results")
    folder, options = Path(values.results), shared.options(values, "margin", "relative", "of")
    comparisons, by_region, left_out = benchmarks.compare_folder(folder, values.reference, **options)
    print(report.format_comparisons(comparisons, by_region), flush=True)
    if left_out:
        print(f"Not compared, because their data or settings differ or they lack this measure: {', '.join(left_out)}")
    written = benchmarks.add_comparisons(folder, comparisons, by_region)
    print(f"\nWrote {' and '.join(map(str, written))}.")
