from absl import flags

from jaxalign.cli import shared


def define(values: flags.FlagValues) -> None:
    shared.define_file_to_file(values, "A table, or a text file with a row a line and a blank line between passages.")
    shared.define_layers(values)
    flags.DEFINE_bool("final_norm", True, "Take a causal model's top layer after its final norm.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    shared.check_exists(values, "input")
    layers = shared.layers(values)

    from jaxalign.benchmarks import text_files
    from jaxalign.models.load import load_model

    rows = text_files.read_rows(
        values.input, values.text_column, values.context_column, values.order_column, words=False
    )
    out = text_files.check_output(values.out, values.input)
    options = shared.options(values, "bos", "pooling", "final_norm", "context", "stride", "cache", "progress")
    text_files.write_features(load_model(values.model), rows, out, layers, **options)
    print(f"Wrote the features of {len(rows.texts):,} rows to {out}")
