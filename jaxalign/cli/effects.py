from pathlib import Path

import jaxalign
from jaxalign.cli import data, shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    values.add_list("model", f"{shared.MODEL_HELP} May be a list.", required=True)
    data.define_tables(values)
    values.add_string("out", "The folder for the tables and the figure.", required=True)
    for name in ("model", "benchmark", "out"):
        shared.refuse_unless(values, name, bool, "must not be empty")
    values.add_string("language", "Of the word frequencies among the built-in covariates.", default="en")
    values.add_integer("stride", "How far the window slides over a long text. Default: half the context.")
    values.add_switch("trials", "Write each model's table of trials, to go on with in R.", default=True)
    values.add_switch("cache", "Reuse surprisals for the same weights and text.", default=True)
    shared.define_progress(values)


def run(values: Flags) -> None:
    shared.check_exists(values, "responses", "stimuli")
    # Imported late, so that --help and refusals are quick: the input is checked before JAX is loaded.
    from jaxalign.analyses import effects

    columns, settings = data.columns(values), shared.options(values, "language", "stride")
    loaded = [jaxalign.load_benchmark(name, progress=values.progress, **columns) for name in values.benchmark]
    designs = [effects.prepare_effects(benchmark, **settings) for benchmark in loaded]

    from jaxalign.benchmarks.effects_folder import FIGURES, write_effects
    from jaxalign.report.effects import format_differences, format_effects, shape_plot

    out, options = Path(values.out), shared.options(values, "trials", "cache", "progress")
    results = write_effects(
        values.model, designs, out, on_result=lambda result: print(format_effects(result), flush=True), **options
    )
    shape_plot(results).save(*(out / name for name in FIGURES))
    if len(differences := effects.differences_frame(results)):
        print(format_differences(differences))
    print(f"Wrote {out / 'effects.csv'}, with the details, the record and shape.png beside it.")
