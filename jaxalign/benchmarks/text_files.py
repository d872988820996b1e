"""The read-outs from a file to a file, with one result for each of the file's rows, in the file's order."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.stimulus_table import first_lines, order_stimuli, per_stimulus, readers_of
from jaxalign.encoding.inputs import MOST_ROWS
from jaxalign.errors import InputError
from jaxalign.files import atomic
from jaxalign.io.arrays import split_key
from jaxalign.io.cells import FrameCells
from jaxalign.io.tables import Table, TableSource, is_table, name_of, read_table, read_text
from jaxalign.io.write import write_csv
from jaxalign.models.interface import LanguageModel
from jaxalign.readout.features import choose_layers, extract
from jaxalign.readout.surprisal import surprisal


@dataclasses.dataclass(frozen=True)
class TextRows:
    frame: pd.DataFrame  # the file's rows, with the columns that were named
    texts: list[str]  # in reading order
    groups: list[str] | None
    places: np.ndarray  # for each row of `frame`, its index in `texts`
    table: Table
    reader_columns: list[str]  # those that tell apart a long table's lines of one stimulus


def read_rows(
    path: TableSource,
    text_column: str | None,
    context_column: str | None,
    order_column: str | None,
    *,
    words: bool,
    subject_column: str | None = None,
    repeat_column: str | None = None,
    target_column: str | None = None,
) -> TextRows:
    """A table's rows; or, with no `text_column`, a text file's lines or `words`, where a blank line ends a passage."""
    of_readers = list(filter(None, (subject_column, repeat_column, target_column)))
    if text_column:
        named = list(dict.fromkeys(filter(None, (*of_readers, context_column, order_column, text_column))))
        table = read_table(path, named, None if of_readers else MOST_ROWS)
        frame = pd.DataFrame({name: table.text(name) if name == text_column else table.ids(name) for name in named})
        places = order_stimuli(table, text_column, context_column, order_column, readers_of(table, of_readers))
    elif context_column or order_column or of_readers or isinstance(path, pd.DataFrame) or is_table(path):
        raise InputError(f"{name_of(path)} is a table, so it needs --text_column")
    else:
        text_column, context_column = "word" if words else "text", "passage"
        passages = (each for each in re.split(r"\n\s*\n", read_text(path)) if each.strip())
        rows = [
            (str(number), " ".join(row.split()))
            for number, passage in enumerate(passages, 1)
            for row in passage.strip().split(None if words else "\n")
        ]
        if not rows:
            raise InputError(f"{path} is empty")
        frame, places = pd.DataFrame(rows, columns=[context_column, text_column]), np.arange(len(rows))
        table = Table(Path(path), list(frame), FrameCells(frame), list(range(1, len(rows) + 1)))
    texts = per_stimulus(table, list(frame[text_column]), places, text_column)
    groups = per_stimulus(table, list(frame[context_column]), places, context_column) if context_column else None
    return TextRows(frame, texts, groups, places, table, of_readers)


def check_output(out: str | Path, *sources: TableSource | None) -> Path:
    """Refuses a file of another kind, or one that is among the `sources`."""
    out = Path(out)
    if out.suffix.lower() not in (".npz", ".csv") or out.is_dir():
        raise InputError(f"--out must be a file that ends in .npz or .csv, not {out}")
    for source in sources:
        if isinstance(source, str | Path) and out.exists() and out.samefile(split_key(source)[0]):
            raise InputError(f"--out would replace the input, {source}")
    return out


def write_features(model: LanguageModel, rows: TextRows, out: Path, layers: Any, **options: Any) -> None:
    """An .npz has `features` [layer, row, unit] and `layers`; a CSV has a line for each layer and row.

    A long table's stimuli are written once each, since features are large and the same for every subject.
    """
    layers, lines = choose_layers(model, layers), first_lines(rows.places)
    frame = rows.frame.iloc[lines].drop(columns=rows.reader_columns)
    features = extract(model, rows.texts, rows.groups, layers=layers, **options)[:, rows.places[lines]]
    if out.suffix.lower() == ".npz":
        write_npz(out, frame, features=features, layers=np.array(layers))
        return
    described = pd.concat([frame.assign(layer=layer) for layer in layers], ignore_index=True)
    units = pd.DataFrame(features.reshape(len(described), -1)).add_prefix("unit_")
    write_csv(pd.concat([described, units], axis=1), out)


def write_surprisal(model: LanguageModel, rows: TextRows, out: Path, **options: Any) -> None:
    """An .npz has `bits` [row]; a CSV has the rows with that column."""
    bits = surprisal(model, rows.texts, rows.groups, **options)[rows.places]
    if out.suffix.lower() == ".npz":
        write_npz(out, rows.frame, bits=bits)
    else:
        write_csv(rows.frame.assign(bits=bits), out)


def write_npz(out: Path, frame: pd.DataFrame, **arrays: np.ndarray) -> None:
    with atomic(out) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, columns=frame.columns.to_numpy(str), rows=frame.to_numpy(str), **arrays)
