import jaxalign
from jaxalign import benchmarks
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    shared.define_file_to_file(values, "A table with a word a row, or running text with a blank line between passages.")
    values.add_switch("bos", "Condition each passage's first word on the start token.", default=True)
    values.add_switch("boundary_correction", "Correct for leading-space tokens.", default=True)
    meaning = "Spaces where a writer puts them, or between all rows."
    values.add_choice("joining", meaning, ["written", "space"], default="written")


def run(values: Flags) -> None:
    shared.check_exists(values, "input")
    rows = benchmarks.read_rows(values.input, **shared.options(values, *shared.TEXT_COLUMNS), words=True)
    out = benchmarks.check_output(values.out, values.input)
    settings = "bos", "boundary_correction", "joining", "context", "stride", "precision", "progress"
    options = shared.options(values, *settings)
    benchmarks.write_surprisal(jaxalign.load_model(values.model), rows, out, **options)
    alone = "" if rows.groups else ", each read alone since there is no --context_column,"
    print(f"Wrote the surprisal of {len(rows.frame):,} rows{alone} to {out}")
