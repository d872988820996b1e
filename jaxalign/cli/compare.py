from pathlib import Path

from absl import flags

from jaxalign.cli import shared

_OF = "r: the headline score. gain: what the nested layer adds to the baseline. surprisal: what surprisal adds."


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("results", None, "The --out folder of `jaxalign score`.", required=True, flag_values=values)
    flags.DEFINE_string(
        "reference", None, "The model to compare with, as in scores.csv.", required=True, flag_values=values
    )
    flags.DEFINE_enum("of", "r", ["r", "gain", "surprisal"], _OF, flag_values=values)
    flags.DEFINE_float("margin", None, "The largest difference that counts as none.", flag_values=values)
    flags.DEFINE_bool("relative", False, "The margin is a share of the reference's value.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    shared.check_exists(values, "results")

    from jaxalign.benchmarks.comparisons import add_comparisons, compare_folder
    from jaxalign.report.terminal import format_comparisons

    folder = Path(values.results)
    comparisons, left_out = compare_folder(
        folder, values.reference, **shared.options(values, "margin", "relative", "of")
    )
    print(format_comparisons(comparisons), flush=True)
    if left_out:
        print(f"Not compared, for other data or settings or for want of this measure: {', '.join(left_out)}")
    add_comparisons(folder, comparisons)
    print(f"\nWrote {folder / 'comparisons.csv'}.")
