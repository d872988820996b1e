from pathlib import Path

from jaxalign import benchmarks, report
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags

_COLUMNS = {
    "good_column": "Holds the acceptable sentences. Default: sentence_good.",
    "bad_column": "Holds the unacceptable ones. Default: sentence_bad.",
    "paradigm_column": "Names the rule that each pair tests. Default: paradigm or UID, if there is one.",
}


def define(values: Flags) -> None:
    values.add_list("model", f"{shared.MODEL_HELP} May be a list.", required=True)
    values.add_string("input", "blimp, grammar, a .jsonl file or a folder of them, or a table.", required=True)
    values.add_string("out", "The folder for the tables.", required=True)
    for name in ("model", "input", "out"):
        shared.refuse_unless(values, name, bool, "must not be empty")
    for name, meaning in _COLUMNS.items():
        values.add_string(name, meaning)
    shared.define_progress(values)


def run(values: Flags) -> None:
    from jaxalign.datasets.pairs import load_pairs  # imports pandas, which --help should not wait for

    # The pairs are checked here, before JAX is imported.
    pairs, out = load_pairs(values.input, **shared.options(values, *_COLUMNS, "progress")), Path(values.out)
    benchmarks.score_pairs_into(out, values.model, pairs, on_result=report.print_pairs, progress=values.progress)
    print(f"Wrote {out / 'pairs.csv'}, with each pair's scores in pair_scores.csv.")
