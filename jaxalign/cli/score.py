from pathlib import Path

from absl import flags

from jaxalign.cli import data, shared

_PROTOCOLS = "grouped, rsa, cka, cka-debiased, hosseini2022, brainscore or brainscore-shuffle. May be a list."


def define(values: flags.FlagValues) -> None:
    data.define(values)
    data.define_per_target(values)
    data.define_test_groups(values)
    flags.DEFINE_list("protocol", "grouped", _PROTOCOLS, flag_values=values)
    flags.DEFINE_string("out", None, "The folder for the tables and the figure.", required=True, flag_values=values)
    flags.DEFINE_string("language", "en", "Of the word frequencies in the reading-time baseline.", flag_values=values)
    flags.DEFINE_integer("headline_layer", None, "The layer to report, in place of the protocol's.", flag_values=values)
    flags.DEFINE_bool("ceiling", None, "Estimate a noise ceiling. Default: as the protocol says.", flag_values=values)
    flags.DEFINE_bool("gains", True, "Fit what the model adds to the baselines.", flag_values=values)
    flags.DEFINE_integer("permutations", 0, "For a p-value per target; 1000 is usual.", 0, flag_values=values)


def run(values: flags.FlagValues) -> None:
    data.check(values)
    settings = "language", "headline_layer", "ceiling", "gains", "permutations", "per_target", "test_groups"
    changes = data.changes(values, *settings)

    from jaxalign.benchmarks.designs import prepare_all

    # All input is checked before JAX is imported.
    plans = prepare_all(values.benchmark, values.protocol, data.columns(values), changes, values.progress)

    from jaxalign.benchmarks.sweep import score_all
    from jaxalign.report.layers import plot_layers
    from jaxalign.report.terminal import format_result
    from jaxalign.scoring.result import Result

    def show(result: Result, maps: list[Path]) -> None:
        print(format_result(result), *(f"  Maps are in {path.parent}" for path in maps[:1]), "", sep="\n", flush=True)

    out, options = Path(values.out), shared.options(values, "cache", "progress")
    scores = score_all(values.model, values.features, plans, out, changes=changes, on_result=show, **options)
    plot_layers(scores, out / "layers.png")
    print(f"Wrote {out / 'scores.csv'}, with the details, the record and layers.png beside it.")
