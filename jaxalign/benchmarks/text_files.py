"""The read-outs from a file to a file, with one result for each of the file's rows, in the file's order."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.stimulus_table import order_stimuli
from jaxalign.errors import InputError
from jaxalign.files import atomic
from jaxalign.io.arrays import split_key
from jaxalign.io.tables import TABLE_SUFFIXES, Table, read_table, read_text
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


def read_rows(
    path: str | Path, text_column: str | None, context_column: str | None, order_column: str | None, *, words: bool
) -> TextRows:
    """A table's rows; or, with no `text_column`, a text file's lines or `words`, where a blank line ends a passage."""
    if text_column:
        named = list(dict.fromkeys(filter(None, (context_column, order_column, text_column))))
        table = read_table(path, named)
        frame = pd.DataFrame({column: table.text(column) for column in named})
        places = order_stimuli(table, text_column, context_column, order_column)
    elif context_column or order_column or Path(path).suffix.lower() in TABLE_SUFFIXES:
        raise InputError(f"{path} is a table, so it needs --text_column")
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
        table = Table(Path(path), list(frame), list(map(list, rows)), list(range(1, len(rows) + 1)))
    ordered = frame.iloc[np.argsort(places)]
    return TextRows(
        frame, list(ordered[text_column]), list(ordered[context_column]) if context_column else None, places, table
    )


def check_output(out: str | Path, *sources: str | Path | None) -> Path:
    out = Path(out)
    if out.suffix.lower() not in (".npz", ".csv") or out.is_dir():
        raise InputError(f"--out must be a file that ends in .npz or .csv, not {out}")
    for source in filter(None, sources):
        if out.exists() and out.samefile(split_key(source)[0]):
            raise InputError(f"--out would replace the input, {source}")
    return out


def write_features(model: LanguageModel, rows: TextRows, out: Path, layers: Any, **options: Any) -> None:
    """An .npz has `features` [layer, row, unit] and `layers`; a CSV has a line for each layer and row."""
    layers = choose_layers(model, layers)
    features = extract(model, rows.texts, rows.groups, layers=layers, **options)[:, rows.places]
    if out.suffix.lower() == ".npz":
        write_npz(out, rows.frame, features=features, layers=np.array(layers))
        return
    described = pd.concat([rows.frame.assign(layer=layer) for layer in layers], ignore_index=True)
    units = pd.DataFrame(features.reshape(len(described), -1)).add_prefix("unit_")
    write_csv(pd.concat([described, units], axis=1), out)


def write_surprisal(model: LanguageModel, rows: TextRows, out: Path, **options: Any) -> None:
    bits = surprisal(model, rows.texts, rows.groups, **options)[rows.places]
    if out.suffix.lower() == ".npz":
        write_npz(out, rows.frame, bits=bits)
    else:
        write_csv(rows.frame.assign(bits=bits), out)


def write_npz(out: Path, frame: pd.DataFrame, **arrays: np.ndarray) -> None:
    with atomic(out) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, columns=frame.columns.to_numpy(str), rows=frame.to_numpy(str), **arrays)
