from absl import flags

from jaxalign.cli import shared


def define(values: flags.FlagValues) -> None:
    shared.define_file_to_file(values, "A table with a word a row, or running text with a blank line between passages.")
    flags.DEFINE_bool("bos", True, "Condition each passage's first word on the start token.", flag_values=values)
    flags.DEFINE_bool("boundary_correction", True, "Correct for leading-space tokens.", flag_values=values)
    meaning = "Spaces where a writer puts them, or between all rows."
    flags.DEFINE_enum("joining", "written", ["written", "space"], meaning, flag_values=values)


def run(values: flags.FlagValues) -> None:
    shared.check_exists(values, "input")

    from jaxalign.benchmarks import text_files
    from jaxalign.models.load import load_model

    rows = text_files.read_rows(
        values.input, values.text_column, values.context_column, values.order_column, words=True
    )
    out = text_files.check_output(values.out, values.input)
    options = shared.options(values, "bos", "boundary_correction", "joining", "context", "stride", "progress")
    text_files.write_surprisal(load_model(values.model), rows, out, **options)
    alone = "" if rows.groups else ", each read alone since there is no --context_column,"
    print(f"Wrote the surprisal of {len(rows.texts):,} rows{alone} to {out}")
