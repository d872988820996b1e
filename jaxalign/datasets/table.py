"""A user's own table, wide or long, as a benchmark."""

import collections
import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np

from jaxalign.datasets.benchmark import Benchmark, Listing, Positions, natural_codes
from jaxalign.datasets.columns import Columns, given
from jaxalign.datasets.covariates import Covariates, Trials, own_names, read_trials
from jaxalign.datasets.repeats import Repeats
from jaxalign.datasets.response_buffer import ResponseBuffer, average_repeats
from jaxalign.datasets.response_files import Recordings, read_response_files
from jaxalign.datasets.stimulus_table import (
    check_distinct,
    check_not_pasted_twice,
    first_conflict,
    order_stimuli,
    per_stimulus,
    readers_of,
)
from jaxalign.encoding.inputs import MOST_ROWS, check_size
from jaxalign.encoding.responses import Responses, blocks
from jaxalign.errors import InputError
from jaxalign.io.missing_codes import blank_codes
from jaxalign.io.numbers import is_missing, plain_id
from jaxalign.io.tables import Table, TableSource, name_of, read_table

# A word here and there may be spelt differently in the two tables. More, or two running, means shifted keys.
_MOST_DIFFERING_TEXT = 0.01


@dataclasses.dataclass(frozen=True)
class _Layout:
    """A series is the lines of one subject's one voxel, electrode or region."""

    lines: np.ndarray  # [repeat, row, series]: where each response is, or -1
    series_of_line: np.ndarray
    subjects: np.ndarray  # [series]
    sites: np.ndarray  # [series]


def read_benchmark_table(source: TableSource, columns: Columns) -> Benchmark:
    _check_flags(name_of(source), columns)
    assert columns.text_column
    table, text_table, response_columns = _read_tables(source, columns)
    tables = [(table, np.arange(len(table.rows)))]
    if text_table is not table:
        tables.append((text_table, np.array(_join(table, text_table, columns.key_columns))))
    trials = read_trials(tables, columns.covariates, columns.exclude, response_columns, columns.missing)
    values = None if columns.responses else _read_values(table, columns, response_columns, trials.left_out)

    if columns.region_column and not columns.target_column and text_table is table:
        _check_regions_are_targets(table, columns)
    stimulus_of_text_line = _reading_order(text_table, columns)
    texts = per_stimulus(text_table, text_table.text(columns.text_column), stimulus_of_text_line, columns.text_column)
    context, folds = (
        per_stimulus(text_table, text_table.labels(column), stimulus_of_text_line, column) if column else None
        for column in (columns.context_column, columns.fold_column)
    )

    stimulus_of_line = stimulus_of_text_line[tables[-1][1]]
    if text_table is not table:
        _check_same_text(table, columns.text_column, texts, stimulus_of_line)
    stimulus_of_row, row_of_line = np.unique(stimulus_of_line, return_inverse=True)
    layout = _lay_out(table, columns, len(response_columns), row_of_line, trials.left_out)
    recorded, regions = _read_responses(table, columns, response_columns, values, layout)

    # Brain-Score's numbers depend on stray spaces, so it is for the protocol to tidy them.
    as_typed = text_table.verbatim(columns.text_column)
    benchmark = Benchmark.from_arrays(
        [as_typed[line] for line in np.unique(stimulus_of_text_line, return_index=True)[1]],
        recorded.responses,
        name=" + ".join(map(name_of, [source, *columns.responses])),
        context=context,
        folds=folds,
        subjects=recorded.subjects,
        targets=recorded.targets,
        regions=regions,
        stimulus_of_row=stimulus_of_row,
        reading_times=columns.reading_times,
    )
    keys = columns.key_columns or [columns.text_column]
    order = text_table.complete_numbers(columns.order_column) if columns.order_column else None
    listing = Listing(stimulus_of_text_line, text_table.without(response_columns), keys, response_columns, order)
    notes = tuple(dict.fromkeys(table.notes + text_table.notes + recorded.notes + trials.notes))
    covariates = _covariates(trials, layout, values, benchmark) if trials.names else None
    return dataclasses.replace(
        benchmark, repeats=recorded.repeats, masks=recorded.masks, listing=listing, notes=notes, covariates=covariates
    )


def _check_flags(path: str, columns: Columns) -> None:
    if for_runs := [name for name in given(vars(columns)) if name in ("first_scan", "trim", "delays")]:
        raise InputError(f"--{for_runs[0]} is for a table of runs, which needs --tr")
    if not columns.text_column or bool(columns.response_columns) == bool(columns.responses):
        raise InputError(f"{path} is a table, so it needs --text_column and --response_columns, or else --responses")
    if columns.stimuli is not None and not columns.key_columns:
        raise InputError("--stimuli needs --key_columns, on which the two tables are joined")
    if columns.responses and columns.subject_column:
        raise InputError("--subject_column does not apply to --responses: give a file for each subject")
    if columns.responses and _target_column(columns):
        raise InputError("--target_column and --region_column do not apply to --responses: give --regions")
    if columns.region_column and columns.regions is not None:
        raise InputError("give either --region_column or --regions")
    if columns.mask and not columns.responses:
        raise InputError("--mask needs --responses")


def _read_tables(source: TableSource, columns: Columns) -> tuple[Table, Table, list[str]]:
    """The table of responses, that of the text (often the same one), and the names of the responses' columns."""
    of_text = [columns.text_column, columns.context_column, columns.fold_column, columns.order_column]
    of_text += columns.key_columns
    is_long, of_readers = bool(_reader_columns(columns)), [*_reader_columns(columns), columns.region_column]
    needed = of_text if columns.stimuli is None else columns.key_columns
    table = read_table(source, [*columns.response_columns, *of_readers, *needed], None if is_long else MOST_ROWS)
    if not is_long:
        check_size(len(table.rows))
    # A pattern must not sweep up a column that has another role.
    taken = set(table.names(filter(None, [*of_text, *of_readers, *own_names(columns.covariates), *columns.exclude])))
    found = ((name, "*" in pattern) for pattern in columns.response_columns for name in table.names([pattern]))
    names = list(dict.fromkeys(name for name, swept in found if not (swept and name in taken)))
    if columns.response_columns and not names:
        raise InputError(f"{table.path} has no column of responses that matches {','.join(columns.response_columns)}")
    return table, table if columns.stimuli is None else read_table(columns.stimuli, of_text, MOST_ROWS), names


def _target_column(columns: Columns) -> str | None:
    """Where no smaller target is named, each region is one."""
    return columns.target_column or columns.region_column


def _reader_columns(columns: Columns) -> list[str]:
    """The columns that tell apart the lines of one stimulus."""
    return [column for column in (columns.subject_column, columns.repeat_column, _target_column(columns)) if column]


def _check_regions_are_targets(table: Table, columns: Columns) -> None:
    """A region with a line for each of its electrodes would otherwise seem to have been shown every text again."""
    assert columns.text_column
    series, texts = readers_of(table, _reader_columns(columns)), table.text(columns.text_column)
    once = {own for (own, _), count in collections.Counter(zip(series, texts, strict=True)).items() if count == 1}
    doubled = [own for own in dict.fromkeys(series) if own not in once]
    if doubled and not (columns.order_column or columns.key_columns):  # with those, the repeated line is refused
        raise InputError(
            f"{table.path} has every text more than once for {doubled[0]!r}: name the column that tells its lines "
            "apart with --target_column, or --repeat_column"
        )


def _reading_order(text_table: Table, columns: Columns) -> np.ndarray:
    """[line]: its stimulus's place. A table of `stimuli` lists each once, and so has no readers."""
    assert columns.text_column
    keys = _keys(text_table, columns.key_columns)
    readers = readers_of(text_table, _reader_columns(columns) if columns.stimuli is None else [])
    return order_stimuli(text_table, columns.text_column, columns.context_column, columns.order_column, readers, keys)


def _read_values(table: Table, columns: Columns, names: list[str], left_out: np.ndarray) -> np.ndarray:
    """[line, column]: the responses as the table lists them."""
    values = table.numbers(names, columns.missing)
    values[left_out] = np.nan
    if columns.reading_times and columns.repeat_column:  # a skipped word must not be averaged with a time
        values[values == 0] = np.nan
    blank_codes(values, columns.missing, lambda line, column: f"{table.where(line)}: column {names[column]!r}")
    if np.isnan(values).all():
        raise InputError(f"{table.path} has no values in {', '.join(names[:5])}")
    stimuli = _keys(table, columns.key_columns) or table.text(str(columns.text_column))
    check_not_pasted_twice(table, stimuli, values)
    return values


def _lay_out(table: Table, columns: Columns, measures: int, row_of_line: np.ndarray, left_out: np.ndarray) -> _Layout:
    if columns.key_columns:
        identifying = [*_reader_columns(columns), *columns.key_columns]
        check_distinct(table, _keys(table, identifying), ", ".join(identifying))
    subjects, subject_of_line = _levels(table, columns.subject_column)
    sites, site_of_line = _levels(table, _target_column(columns))
    repeats, repeat_of_line = _levels(table, columns.repeat_column)
    _, first, series_of_line = np.unique(
        subject_of_line * len(sites) + site_of_line, return_index=True, return_inverse=True
    )
    rows = row_of_line.max() + 1
    check_size(rows, len(first) * measures)
    lines = np.full((len(repeats), rows, len(first)), -1)
    lines[repeat_of_line, row_of_line, series_of_line] = np.where(left_out, -1, np.arange(len(row_of_line)))
    return _Layout(lines, series_of_line, subjects[subject_of_line[first]], sites[site_of_line[first]])


def _read_responses(
    table: Table, columns: Columns, names: list[str], values: np.ndarray | None, layout: _Layout
) -> tuple[Recordings, np.ndarray | None]:
    """From the `values` in the columns of these `names`, or else from the files; and each target's region."""
    lines = layout.lines
    if values is None:
        keys = columns.key_columns if columns.stimuli is None else ()
        recorded = read_response_files(columns.responses, table, keys, lines[..., 0], columns.mask, columns.missing)
        return _without_codes(recorded, columns.missing), None

    responses, noise = _gathered(values, lines)
    targets = _target_names(layout.sites, names) if _target_column(columns) else np.tile(names, len(layout.sites))
    recorded = Recordings(responses, noise, layout.subjects.repeat(len(names)), targets, {})
    if not columns.region_column:
        return recorded, None
    first = np.unique(layout.series_of_line, return_index=True)[1]
    return recorded, _regions(table, columns.region_column, layout.series_of_line)[first].repeat(len(names))


def _covariates(trials: Trials, layout: _Layout, values: np.ndarray | None, benchmark: Benchmark) -> Covariates:
    repeats, _, series = layout.lines.shape
    lines = np.full((repeats, len(benchmark.stimuli), series), -1)
    lines[:, benchmark.stimulus_of_row] = layout.lines
    if values is not None:
        lines[np.isnan(values).all(axis=1)[lines]] = -1
    series_of_target = np.arange(series).repeat(len(benchmark.targets) // series)
    return trials.covariates(lines, natural_codes(layout.subjects), series_of_target)


def _gathered(values: np.ndarray, lines: np.ndarray) -> tuple[Responses, Repeats | None]:
    """[row, target] means over the repeats. `lines` is [repeat, row, series], with -1 for missing."""
    if np.array_equal(lines, np.arange(len(values))[None, :, None]):  # a wide table in order needs no copy
        return values, None
    presentations = values[lines]
    presentations[lines < 0] = np.nan
    return average_repeats(presentations.reshape(*lines.shape[:2], -1))


def _target_names(sites: np.ndarray, measures: list[str]) -> np.ndarray | Positions:
    names = np.array([f"{site}:{measure}" for site in sites for measure in measures]) if len(measures) > 1 else sites
    # Two subjects' electrodes are not the same for having the same number.
    return Positions(names) if np.char.isdigit(sites).all() else names


def _regions(table: Table, column: str, series_of_line: np.ndarray) -> np.ndarray:
    """[line], with "" for none."""
    regions = ["" if is_missing(cell) else plain_id(cell.strip()) for cell in table.verbatim(column)]
    if conflict := first_conflict(series_of_line.tolist(), regions):
        row, earlier = conflict
        raise InputError(
            f"{table.where(row)}: {column!r} is {regions[row]!r}, but {regions[earlier]!r} for the same target on "
            f"{table.place(earlier)}"
        )
    return np.array(regions)


def _without_codes(recorded: Recordings, missing: Sequence[str]) -> Recordings:
    """Codes are sought in each presentation, which is averaged again if any are declared."""
    rows, targets = recorded.responses.shape
    kept = recorded.repeats.presentations if recorded.repeats else []
    buffer = ResponseBuffer(rows, targets, recorded.responses[:, :1].dtype) if missing else None

    def place(first_target: int, row: int, target: int) -> str:
        return f"target {first_target + target} of --responses (subject {recorded.subjects[first_target + target]})"

    for first, values in [(0, recorded.responses), *((each.targets[0], each.values) for each in kept)]:
        for own, block in blocks(values):
            blank_codes(block, missing, functools.partial(place, first + own.start))
            if buffer:
                buffer.put(slice(None), first + own.start, block.reshape(-1, rows, block.shape[1]))
    if buffer is None:
        return recorded
    responses, repeats = buffer.finish()
    return dataclasses.replace(recorded, responses=responses, repeats=repeats)


def _levels(table: Table, column: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct labels in their natural order, and each line's index among them."""
    if not column:
        return np.array(["all"]), np.zeros(len(table.rows), int)
    labels = np.array(table.labels(column))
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
