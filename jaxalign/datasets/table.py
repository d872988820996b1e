"""A user's own table, wide or long, as a benchmark."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Benchmark, Listing, natural_codes
from jaxalign.datasets.columns import Columns, given
from jaxalign.datasets.response_buffer import average_repeats
from jaxalign.datasets.response_files import Recordings, read_response_files
from jaxalign.datasets.stimulus_table import check_distinct, order_stimuli, per_stimulus
from jaxalign.encoding.inputs import check_size
from jaxalign.errors import InputError
from jaxalign.io.nifti import Mask
from jaxalign.io.tables import Table, read_table

# A word here and there may be spelt differently in the two tables. More, or two running, means shifted keys.
_MOST_DIFFERING_TEXT = 0.01


def read_benchmark_table(path: str | Path, columns: Columns) -> Benchmark:
    _check_flags(path, columns)
    assert columns.text_column
    table, text_table, response_columns = _read_tables(path, columns)

    stimulus_of_text_line = _reading_order(text_table, columns)
    texts = per_stimulus(text_table, text_table.text(columns.text_column), stimulus_of_text_line, columns.text_column)
    context, folds = (
        per_stimulus(text_table, text_table.labels(column), stimulus_of_text_line, column) if column else None
        for column in (columns.context_column, columns.fold_column)
    )

    stimulus_of_line = stimulus_of_text_line
    if columns.stimuli:
        stimulus_of_line = stimulus_of_text_line[_join(table, text_table, columns.key_columns)]
        _check_same_text(table, columns.text_column, texts, stimulus_of_line)
    stimulus_of_row, row_of_line = np.unique(stimulus_of_line, return_inverse=True)
    recorded = _read_responses(table, columns, response_columns, row_of_line)

    # Brain-Score's numbers depend on stray spaces, so it is for the protocol to tidy them.
    as_typed = text_table.verbatim(columns.text_column)
    benchmark = Benchmark.from_arrays(
        [as_typed[line] for line in np.unique(stimulus_of_text_line, return_index=True)[1]],
        recorded.responses,
        name=" + ".join(map(str, [path, *columns.responses])),
        context=context,
        folds=folds,
        subjects=recorded.subjects,
        targets=recorded.targets,
        stimulus_of_row=stimulus_of_row,
        reading_times=columns.reading_times,
    )
    keys = columns.key_columns or [columns.text_column]
    order = text_table.complete_numbers(columns.order_column) if columns.order_column else None
    listing = Listing(stimulus_of_text_line, text_table.without(response_columns), keys, response_columns, order)
    return dataclasses.replace(benchmark, repeats=recorded.repeats, masks=recorded.masks, listing=listing)


def _check_flags(path: str | Path, columns: Columns) -> None:
    if for_runs := [name for name in given(vars(columns)) if name in ("first_scan", "trim", "delays")]:
        raise InputError(f"--{for_runs[0]} is for a table of runs, which needs --tr")
    if not columns.text_column or bool(columns.response_columns) == bool(columns.responses):
        raise InputError(f"{path} is a table, so it needs --text_column and --response_columns, or else --responses")
    if columns.stimuli and not columns.key_columns:
        raise InputError("--stimuli needs --key_columns, on which the two tables are joined")
    if columns.responses and columns.subject_column:
        raise InputError("--subject_column does not apply to --responses: give a file for each subject")
    if columns.mask and not columns.responses:
        raise InputError("--mask needs --responses")


def _read_tables(path: str | Path, columns: Columns) -> tuple[Table, Table, list[str]]:
    """The table of responses, that of the text (often the same one), and the names of the responses' columns."""
    of_text = [columns.text_column, columns.context_column, columns.fold_column, columns.order_column]
    of_text += columns.key_columns
    of_readers = _reader_columns(columns)
    needed = columns.key_columns if columns.stimuli else of_text
    table = read_table(path, [*columns.response_columns, *of_readers, *needed])
    # A pattern must not sweep up a column that has another role.
    swept = set(table.names(column for column in columns.response_columns if "*" in column))
    taken = swept.intersection(table.names(filter(None, [*of_text, *of_readers])))
    names = [name for name in table.names(columns.response_columns) if name not in taken]
    return table, read_table(columns.stimuli, of_text) if columns.stimuli else table, names


def _reader_columns(columns: Columns) -> list[str]:
    """The columns that tell apart the lines of one stimulus."""
    return [column for column in (columns.subject_column, columns.repeat_column) if column]


def _reading_order(text_table: Table, columns: Columns) -> np.ndarray:
    """[line]: its stimulus's place. A table of `stimuli` lists each once, and so has no readers."""
    assert columns.text_column
    keys = _keys(text_table, columns.key_columns)
    labels = [] if columns.stimuli else [text_table.labels(column) for column in _reader_columns(columns)]
    readers = [", ".join(each) for each in zip(*labels, strict=True)]
    return order_stimuli(text_table, columns.text_column, columns.context_column, columns.order_column, readers, keys)


def _read_responses(table: Table, columns: Columns, names: list[str], row_of_line: np.ndarray) -> Recordings:
    """From the table's columns of these `names`, or else from the files of responses."""
    if columns.key_columns:
        identifying = [*_reader_columns(columns), *columns.key_columns]
        check_distinct(table, _keys(table, identifying), ", ".join(identifying))
    subjects, subject_of_line = _levels(table, columns.subject_column)
    repeats, repeat_of_line = _levels(table, columns.repeat_column)
    rows = row_of_line.max() + 1
    check_size(rows, len(subjects) * len(names))
    lines = np.full((len(repeats), rows, len(subjects)), -1)  # where each response is, if anywhere
    lines[repeat_of_line, row_of_line, subject_of_line] = np.arange(len(row_of_line))
    if columns.responses:
        mask = Mask.read(columns.mask) if columns.mask else None
        keys = () if columns.stimuli else columns.key_columns
        return read_response_files(columns.responses, table, keys, lines[..., 0], mask)

    values = table.numbers(names)
    if np.isnan(values).all():
        raise InputError(f"{table.path} has no values in {', '.join(names[:20])}")
    presentations = np.where(lines[..., None] >= 0, values[lines], np.nan).reshape(len(repeats), rows, -1)
    return Recordings(*average_repeats(presentations), subjects.repeat(len(names)), np.tile(names, len(subjects)), {})


def _levels(table: Table, column: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct labels in their natural order, and each line's index among them."""
    labels = np.array(table.labels(column) if column else ["all"] * len(table.rows))
    codes = natural_codes(labels)
    return labels[np.unique(codes, return_index=True)[1]], codes


def _keys(table: Table, columns: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*([cell.casefold() for cell in table.labels(column)] for column in columns), strict=True))


def _join(table: Table, text_table: Table, columns: Sequence[str]) -> list[int]:
    """For each line of `table`, the line of `text_table` with its key."""
    text_keys = _keys(text_table, columns)
    check_distinct(text_table, text_keys, ", ".join(columns))
    line_of = {key: line for line, key in enumerate(text_keys)}
    keys = _keys(table, columns)
    for row, key in enumerate(keys):
        if key not in line_of:
            described = ", ".join(f"{column} {value!r}" for column, value in zip(columns, key, strict=True))
            raise InputError(f"{table.where(row)}: {text_table.path} has no stimulus with {described}")
    return [line_of[key] for key in keys]


def _check_same_text(table: Table, column: str, texts: Sequence[str], stimuli: np.ndarray) -> None:
    if not table.has(column):
        return
    own, expected = table.text(column), [texts[stimulus] for stimulus in stimuli]
    letters = {text: re.sub(r"\W", "", text.casefold()) for text in {*own, *expected}}
    differing = [
        row for row, (one, other) in enumerate(zip(own, expected, strict=True)) if letters[one] != letters[other]
    ]
    misspelt = set(stimuli[differing].tolist())
    running = [row for row in differing if stimuli[row] + 1 in misspelt]
    if running or len(differing) > _MOST_DIFFERING_TEXT * len(own):
        row = (running or differing)[0]
        raise InputError(
            f"{table.where(row)}: the text is {own[row]!r}, but {expected[row]!r} in the stimuli; {len(differing):,} "
            "lines differ, so the key columns are out of step"
        )
