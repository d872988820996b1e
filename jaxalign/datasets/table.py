"""A user's own table, wide or long, as a benchmark."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Benchmark, Listing, natural_codes
from jaxalign.datasets.columns import Columns, listed
from jaxalign.datasets.response_buffer import Store
from jaxalign.datasets.response_files import Recordings, read_response_files
from jaxalign.datasets.stimulus_table import check_distinct, order_stimuli, per_stimulus
from jaxalign.encoding.inputs import check_size
from jaxalign.errors import InputError
from jaxalign.io.nifti import Mask
from jaxalign.io.tables import Table, read_table

# A word here and there may be spelt differently in the two tables. More, or two running, means shifted keys.
_MOST_DIFFERING_TEXT = 0.01


def read_benchmark_table(path: str | Path, columns: Columns) -> Benchmark:
    text_column = columns.text_column
    response_columns, key_columns, files = map(
        listed, (columns.response_columns, columns.key_columns, columns.responses)
    )
    _check_flags(path, columns)
    assert text_column
    describing = [text_column, columns.context_column, columns.fold_column, columns.order_column, *key_columns]
    recording = [column for column in (columns.subject_column, columns.repeat_column) if column]
    table = read_table(path, [*response_columns, *recording, *(key_columns if columns.stimuli else describing)])
    # A pattern must not sweep up a column that has another role.
    patterns = [column for column in response_columns if "*" in column]
    others = set(table.names(patterns)) & set(table.names(filter(None, [*describing, *recording])))
    names = [name for name in table.names(response_columns) if name not in others]

    text_table = read_table(columns.stimuli, describing) if columns.stimuli else table
    keys = _keys(text_table, key_columns)
    readers = [", ".join(each) for each in zip(*map(table.labels, recording), strict=True)]
    stimuli = order_stimuli(
        text_table, text_column, columns.context_column, columns.order_column, [] if columns.stimuli else readers, keys
    )
    listing = Listing(stimuli, text_table.without(names), key_columns or [text_column], names)
    texts = per_stimulus(text_table, text_table.text(text_column), stimuli, text_column)
    as_typed, first_lines = text_table.verbatim(text_column), np.unique(stimuli, return_index=True)[1]
    context, folds = (
        per_stimulus(text_table, text_table.labels(column), stimuli, column) if column else None
        for column in (columns.context_column, columns.fold_column)
    )
    if columns.stimuli:
        stimuli = stimuli[_join(table, text_table, key_columns)]
        _check_same_text(table, text_column, texts, stimuli)
    if key_columns:
        check_distinct(table, _keys(table, [*key_columns, *recording]), ", ".join([*recording, *key_columns]))

    stimulus_of_row, rows = np.unique(stimuli, return_inverse=True)
    subjects, repeats = (
        np.array(table.labels(column) if column else ["all"] * len(rows))
        for column in (columns.subject_column, columns.repeat_column)
    )
    subject_codes, repeat_codes = natural_codes(subjects), natural_codes(repeats)
    check_size(len(stimulus_of_row), (subject_codes.max() + 1) * len(names))
    places = np.full((repeat_codes.max() + 1, len(stimulus_of_row), subject_codes.max() + 1), -1)
    places[repeat_codes, rows, subject_codes] = np.arange(len(rows))
    if files:
        mask = Mask.read(columns.mask) if columns.mask else None
        recorded = read_response_files(files, table, [] if columns.stimuli else key_columns, places[..., 0], mask)
    else:
        recorded = _from_columns(table, names, places, subjects[np.unique(subject_codes, return_index=True)[1]])
    benchmark = Benchmark.from_arrays(
        # Brain-Score's numbers depend on stray spaces, so it is for the protocol to tidy them.
        [as_typed[text_line] for text_line in first_lines],
        recorded.responses,
        name=" + ".join(map(str, [path, *files])),
        context=context,
        folds=folds,
        subjects=recorded.subjects,
        targets=recorded.targets,
        stimulus_of_row=stimulus_of_row,
        reading_times=columns.reading_times,
    )
    return dataclasses.replace(benchmark, repeats=recorded.repeats, masks=recorded.masks, listing=listing)


def _check_flags(path: str | Path, columns: Columns) -> None:
    for name in {"first_scan", "trim", "delays"}.intersection(columns.given()):
        raise InputError(f"--{name} is for a table of runs, which needs --tr")
    if not columns.text_column or bool(columns.response_columns) == bool(columns.responses):
        raise InputError(f"{path} is a table, so it needs --text_column and --response_columns, or else --responses")
    if columns.stimuli and not columns.key_columns:
        raise InputError("--stimuli needs --key_columns, on which the two tables are joined")
    if columns.responses and columns.subject_column:
        raise InputError("--subject_column does not apply to --responses: give a file for each subject")
    if columns.mask and not columns.responses:
        raise InputError("--mask needs --responses")


def _from_columns(table: Table, names: list[str], places: np.ndarray, subjects: np.ndarray) -> Recordings:
    """`places` is [repeat, row, subject]: the line of each response, or -1."""
    values = table.numbers(names)
    if np.isnan(values).all():
        raise InputError(f"{table.path} has no values in {', '.join(names[:20])}")
    store = Store(places.shape[1], len(subjects) * len(names), float)
    store.put(slice(None), 0, np.where(places[..., None] >= 0, values[places], np.nan).reshape(*places.shape[:2], -1))
    return Recordings(*store.finish(), np.repeat(subjects, len(names)), np.tile(names, len(subjects)), {})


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
