"""Flags that several commands have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import flags

from jaxalign.cli.flag_set import Flags
from jaxalign.errors import InputError

MODEL_HELP = "A hub id, id@revision, Hugging Face folder, training run, or untrained-VARIANT[-SEED]:MODEL."
TEXT_COLUMNS = {
    "text_column": "The table's column of words or sentences.",
    "context_column": "Rows with one value here are read as one text. Without it, each row stands alone.",
    "order_column": "Reading order within a context group. Without it, the file's order.",
    "subject_column": "For a long table, with a row per subject and stimulus.",
    "repeat_column": "For a long table: numbers a stimulus's presentations. Scoring averages them, for a ceiling.",
    "target_column": "For a long table: names the voxel, electrode or region of each row.",
}


def define_model(values: Flags) -> None:
    values.add_string("model", MODEL_HELP, required=True)


def define_progress(values: Flags) -> None:
    values.add_switch("progress", "Show progress on standard error.", default=True)


def define_window(values: Flags) -> None:
    values.add_integer("context", "The most tokens in one pass. Default: the model's limit.")
    values.add_integer("stride", "How far the window slides. Default: half the context.")


def define_precision(values: Flags) -> None:
    meaning = "Of the model's products. bfloat16 is quicker and less exact."
    values.add_choice("precision", meaning, ["float32", "bfloat16"], default="float32")


def define_text_columns(values: Flags) -> None:
    for name, meaning in TEXT_COLUMNS.items():
        values.add_string(name, meaning)


def define_layers(values: Flags) -> None:
    meaning = "Read each text after the start token, as it was written. Off: rows as they are, between spaces."
    values.add_switch("bos", meaning, default=True)
    values.add_list("layers", "Layers to read; 0 is the embedding, -1 the top. Default: all.")
    values.add_choice("pooling", "A row is its last token, or their mean.", ["last", "mean"], default="last")
    values.add_switch("cache", "Reuse features for the same weights, text and settings.", default=True)


def layers(values: Flags) -> tuple[int, ...] | None:
    try:
        return None if values.layers is None else tuple(map(int, values.layers))
    except ValueError:
        raise InputError(f"--layers must be whole numbers between commas, not {','.join(values.layers)}") from None


def check_exists(values: Flags, *names: str) -> None:
    """Refuses a missing file before any library is imported. FILE:NAME stands for its file."""
    for name in names:
        given = values[name].value
        for path in filter(None, given if isinstance(given, list) else [given]):
            if not (Path(path).exists() or (":" in path and Path(path.rpartition(":")[0]).exists())):
                raise InputError(f"{path}: no such file")


def options(values: Flags, *names: str) -> dict[str, Any]:
    """The named flags, as keyword arguments."""
    return {name: values[name].value for name in names}


def refuse_unless(values: Flags, name: str, good: Callable[[Any], bool], message: str) -> None:
    flags.register_validator(name, lambda value: value is None or good(value), message, flag_values=values)


def define_file_to_file(values: Flags, input_help: str) -> None:
    define_model(values)
    values.add_string("input", input_help, required=True)
    values.add_string("out", "The .npz or .csv file to write.", required=True)
    define_text_columns(values)
    refuse_unless(values, "out", lambda out: out.lower().endswith((".npz", ".csv")), "must end in .npz or .csv")
    define_window(values)
    define_precision(values)
    define_progress(values)
