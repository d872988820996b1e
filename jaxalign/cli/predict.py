from jaxalign import benchmarks
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    values.add_string("encoder", "The file that `jaxalign fit` wrote.", required=True)
    meaning = "A table; a text file with a row a line and a blank line between passages; or a story's word times."
    values.add_string("input", meaning)
    values.add_string("features", "For an encoder of your own features: [row, unit].")
    values.add_string("model", "The encoder's model, if it has moved.")
    values.add_string("out", "The .npz or .csv file to write.", required=True)
    values.add_float("first_scan", "Its time on the words' clock. Default: half the TR.")
    shared.define_text_columns(values)
    shared.define_progress(values)


def run(values: Flags) -> None:
    shared.check_exists(values, "encoder", "input", "features")
    options = shared.options(values, "features", "model", "first_scan", *shared.TEXT_COLUMNS, "progress")
    rows, simulated = benchmarks.write_predictions(values.encoder, values.input, values.out, **options)
    predictions = "predictions of SIMULATED responses" if simulated else "predictions"
    print(f"Wrote {rows:,} rows of {predictions} to {values.out}")
