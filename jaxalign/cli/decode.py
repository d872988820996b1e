from jaxalign import ecog
from jaxalign.cli import recording, shared
from jaxalign.cli.flag_set import Flags
from jaxalign.errors import InputError

_COUNTS = {
    "top_electrodes": "Decode from this many of the best-predicted electrodes, significant or not.",
    "networks": "In each fold's ensemble. Default: 10.",
    "epochs": "The most for one network. Default: 1500.",
    "patience": "A network stops after this many epochs without a better dev cosine. Default: 150.",
    "least_repeats": "Test only labels with this many training words. Default: 5.",
}


def define(values: Flags) -> None:
    recording.define(values)
    values.add_list("lags", "In ms from word onset. Default: -512 to 512 in steps of 64.")
    for name, meaning in {
        "labels": "word (lower-cased), lemma (WordNet's) or column. Default: a named column, else the protocol's.",
        "label_column": "The transcript's own labels.",
        "vocabulary": "Test only these labels: a file with one a line, or goldstein2022 for the paper's list.",
    }.items():
        values.add_string(name, meaning)
    for name, meaning in _COUNTS.items():
        values.add_integer(name, meaning)


def run(values: Flags) -> None:
    try:
        lags = None if values.lags is None else list(map(int, values.lags))
    except ValueError:
        raise InputError(f"--lags must be whole milliseconds between commas, not {','.join(values.lags)}") from None
    settings = {"lags": lags, **shared.options(values, "labels", "vocabulary", *_COUNTS)}
    if values.labels == "column" and not values.label_column:
        raise InputError("--labels=column needs --label_column")
    arguments = recording.arguments(values, settings, values.label_column)

    from jaxalign.ecog.terminal import format_decoding  # pandas would slow down --help

    ecog.decode(**arguments, on_result=lambda found: print(format_decoding(found.by_lag, found.folds, found.record)))
    recording.say_written(values, "the tables, the record, auc_by_lag.png and auc_by_word.png")
