from pathlib import Path

from absl import flags

from jaxalign.cli import shared


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("results", None, "The --out folder of `jaxalign score`.", required=True, flag_values=values)
    flags.DEFINE_string(
        "reference", None, "The model to compare with, as in scores.csv.", required=True, flag_values=values
    )
    flags.DEFINE_float("margin", None, "The largest difference in r that counts as none.", flag_values=values)
    flags.DEFINE_bool("relative", False, "The margin is a share of the reference's r.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    shared.check_exists(values, "results")

    from jaxalign.benchmarks.comparisons import add_comparisons, compare_folder
    from jaxalign.report.terminal import format_comparisons

    folder = Path(values.results)
    comparisons = compare_folder(folder, values.reference, values.margin, relative=values.relative)
    print(format_comparisons(comparisons), flush=True)
    add_comparisons(folder, comparisons)
    print(f"\nWrote {folder / 'comparisons.csv'}.")
