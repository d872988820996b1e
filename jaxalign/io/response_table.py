"""One subject's responses in a table, with a column for each target, opened as an array file is."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxalign.errors import InputError
from jaxalign.io.arrays import ArrayFile
from jaxalign.io.lazy_array import Array, in_memory
from jaxalign.io.numbers import plain_id
from jaxalign.io.tables import Table, TableSource, read_table

SUBJECT_NAMES = ("subject", "subjects", "subject_id", "participant", "participant_id", "sub")
_DESCRIBING = (*SUBJECT_NAMES, "id", "*_id", "index", "item", "trial", "run", "session", "time", "onset", "duration")
_NUMBERING = ("subj", "block", "*_nr", "*_no", "*_num", "*_number")
_NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_FEWEST_COUNTED = 5  # rows, below which responses may be evenly spaced by chance
_FEWEST_STEPPED = 20  # rows, below which ratings may rise or stay level by chance


def open_table(
    source: TableSource, stimuli: Table | None, missing: Sequence[str]
) -> tuple[ArrayFile, Array, list[str], tuple[str, ...]]:
    """The other columns as a file's variables, [row, target] values, the targets' names, and notes.

    Columns that `stimuli` has too are ids.
    """
    table = read_table(source, [])
    path = table.path
    if all(map(_NUMBER.fullmatch, table.header)) and not all(name.isdigit() for name in table.header):
        raise InputError(f"{path} begins with numbers: its first line must name the targets")
    if (who := table.names(SUBJECT_NAMES)) and len(set(table.labels(who[0]))) > 1:
        raise InputError(f"{path} has several subjects: give a file for each, or use it as --benchmark")
    ids = [name for name in table.header if name and stimuli is not None and stimuli.has(name)]
    if not any(len(set(table.ids(name))) > 1 for name in ids):
        _check_not_shuffled(table, source)
    described = {"", *ids, *table.names(_DESCRIBING + _NUMBERING), *filter(table.is_row_index, table.header)}
    names, values = _numeric(table, [name for name in table.header if name not in described], missing)
    measured = ~_are_counters(values) & ~_are_design(values) & ~_are_ids(values, stimuli)
    targets = np.array(names, str)[measured].tolist()
    if np.isnan(values[:, measured]).all():
        raise InputError(f"{path} has no column of responses that the table of stimuli does not have too")
    others = sorted(set(table.header).difference(targets, [""]), key=table.header.index)
    variables = {name: in_memory(f"{path}, column {name!r},", _labels(table, name)) for name in others}
    unused = ", ".join([name for name in others if name not in ids][:10])
    notes = (*table.notes, f"These columns are not taken for responses: {unused}.") if unused else table.notes
    return ArrayFile(path, variables, ""), in_memory(str(path), values[:, measured]), targets, notes


def _check_not_shuffled(table: Table, source: TableSource) -> None:
    """Without ids the rows count in order, which a row index may show to be wrong."""
    saved = [place for place, name in enumerate(table.header) if not name or table.is_row_index(name)]
    indices = [table.rows.column(place) for place in saved]
    if isinstance(source, pd.DataFrame) and source.index.name is None:
        indices.append(list(map(str, source.index)))
    for cells in indices:
        rows = [int(cell) for cell in map(plain_id, cells) if cell.isdecimal()]
        if len(set(rows)) == len(cells) and rows != sorted(rows):
            raise InputError(
                f"{table.path} has a row index that is out of order, and no ids to match its rows on: add a column "
                "of the stimuli's table, sort by the index, or drop the index if the order is right"
            )


def _is_text(cells: list[str]) -> bool:
    """A column with a typing error among its numbers is not, so that it is refused rather than left out."""
    return not any(map(_NUMBER.fullmatch, cells))


def _numeric(table: Table, names: list[str], missing: Sequence[str]) -> tuple[list[str], np.ndarray]:
    try:
        return names, table.numbers(names, missing)
    except InputError:
        names = [name for name in names if not _is_text(table.rows.column(table.header.index(name)))]
        return names, table.numbers(names, missing)


def _are_counters(values: np.ndarray) -> np.ndarray:
    """[column]: whether it numbers the rows or times the scans."""
    if len(values) < _FEWEST_COUNTED:
        return np.zeros(values.shape[1], bool)
    steps = np.diff(np.sort(values, axis=0), axis=0)
    return (steps[0] > 0) & np.isclose(steps, steps[0], rtol=1e-3, atol=0).all(axis=0)


def _are_design(values: np.ndarray) -> np.ndarray:
    """[column]: whether its whole numbers stay level as a subject's, rise as blocks do, or count and start again."""
    found = (values == values.round()).all(axis=0) & (len(values) >= _FEWEST_STEPPED)
    for column in np.flatnonzero(found):
        own, steps = values[:, column], np.diff(values[:, column])
        # Zeros throughout, or nearly, are a silent voxel or neuron.
        stepped = np.isin(steps, (0, 1)).all() and (own != 0).mean() >= 0.5
        restarting = ((steps == 1) | ((steps < 0) & (own[1:] == own.min()))).all()
        found[column] = stepped or restarting
    return found


def _are_ids(values: np.ndarray, stimuli: Table | None) -> np.ndarray:
    """[column]: whether it has the whole numbers of a column of `stimuli`, under another name."""
    found = (values == values.round()).all(axis=0) & (np.diff(np.sort(values, axis=0), axis=0) > 0).all(axis=0)
    if stimuli is None or not found.any():
        return np.zeros_like(found)
    known = [set(map(plain_id, stimuli.rows.column(index))) for index in range(len(stimuli.header))]
    found[found] = [{f"{value:.0f}" for value in column} in known for column in values[:, found].T.tolist()]
    return found


def _labels(table: Table, name: str) -> np.ndarray:
    cells = table.rows.column(table.header.index(name))
    return np.array(table.ids(name) if all(map(str.strip, cells)) else cells)
