import jaxalign
from jaxalign import benchmarks
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    shared.define_file_to_file(values, "A table, or a text file with a row a line and a blank line between passages.")
    shared.define_layers(values)
    values.add_switch("final_norm", "Take a causal model's top layer after its final norm.", default=True)


def run(values: Flags) -> None:
    shared.check_exists(values, "input")
    layers = shared.layers(values)
    rows = benchmarks.read_rows(values.input, **shared.options(values, *shared.TEXT_COLUMNS), words=False)
    out = benchmarks.check_output(values.out, values.input)
    settings = "bos", "pooling", "final_norm", "context", "stride", "precision", "cache", "progress"
    options = shared.options(values, *settings)
    benchmarks.write_features(jaxalign.load_model(values.model), rows, out, layers, **options)
    print(f"Wrote the features of {len(rows.texts):,} rows to {out}")
