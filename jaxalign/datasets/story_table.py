"""A table of runs, each with a file of word times and a file of responses, as a benchmark."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.columns import Columns, given
from jaxalign.datasets.response_files import Opened, check_mask, open_responses
from jaxalign.datasets.stimulus_table import check_distinct, first_conflict
from jaxalign.datasets.stories import Run, story_benchmark
from jaxalign.encoding.responses import as_floats
from jaxalign.errors import InputError
from jaxalign.io.gifti import without_side
from jaxalign.io.lazy_array import Array
from jaxalign.io.missing_codes import blank_codes
from jaxalign.io.response_table import SUBJECT_NAMES
from jaxalign.io.surface import Surface, pair_hemispheres
from jaxalign.io.tables import Table, TableSource, name_of, read_table
from jaxalign.io.word_times import describe, read_words
from jaxalign.progress import Progress

_LONGEST_TR = 60
_FLAGS = ("tr", "first_scan", "trim", "delays", "mask", "text_column", "subject_column", "missing")
_CHECKED_ELSEWHERE = ("covariates", "exclude", "spillover")  # by `load_benchmark`


def read_story_table(path: TableSource, columns: Columns, progress: Progress) -> Benchmark:
    assert columns.tr is not None
    if others := [name for name in given(vars(columns)) if name not in _FLAGS + _CHECKED_ELSEWHERE]:
        raise InputError(f"--{others[0]} does not apply to a table of runs")
    if not 0 < columns.tr <= _LONGEST_TR:
        raise InputError(f"--tr must be the seconds between scans, above 0 and up to {_LONGEST_TR}, not {columns.tr:g}")
    trim = columns.trim or (0, 0)
    if len(trim) != 2 or min(trim) < 0:
        raise InputError("--trim takes the scans to drop at the start and at the end of each run, as in --trim=10,5")

    table = read_table(path, ["words", "responses", columns.subject_column])
    word_files, response_files = _files(table, "words"), _files(table, "responses")
    check_distinct(table, response_files, "responses")
    names = table.labels("run") if table.has("run") else [file.stem for file in word_files]
    people = _subjects(table, columns.subject_column)
    subjects = people or ["all"] * len(names)
    mask_files = _mask_files(table, columns.mask, subjects)
    first_scan = columns.tr / 2 if columns.first_scan is None else columns.first_scan
    first_scans = table.complete_numbers("first_scan") if table.has("first_scan") else np.full(len(names), first_scan)

    recordings = pair_hemispheres(response_files, zip(subjects, names, word_files, first_scans.tolist(), strict=True))
    if not people and not table.has("repeat"):
        _check_repeats(table, names, [lines[0] for lines in recordings])

    words = {file: read_words(file, columns.text_column) for file in dict.fromkeys(word_files)}
    runs, firsts, notes = [], dict[str, Opened](), list[str]()
    for lines in recordings:
        line = lines[0]
        opened = open_responses([response_files[each] for each in lines], mask_files[line], None, columns.missing)
        responses = _trimmed(opened.array, *trim)
        if columns.missing or opened.names is not None:  # a scanner's whole numbers are no codes
            responses = _without_codes(responses, columns.missing)
        check_mask(responses, opened.geometry)
        _check_same_targets(opened, firsts.setdefault(subjects[line], opened))
        scan_times = first_scans[line] + columns.tr * (trim[0] + np.arange(responses.shape[-2]))
        heard = words[word_files[line]]
        runs.append(Run(names[line], heard.texts, heard.middles, responses, scan_times, subjects[line]))
        notes += opened.notes
    masks = {subject: first.geometry for subject, first in firsts.items() if first.geometry}
    targets = {subject: first.names.tolist() for subject, first in firsts.items() if first.names is not None}
    benchmark = story_benchmark(
        runs, name=name_of(path), delays=columns.delays, masks=masks, targets=targets, progress=progress
    )
    return dataclasses.replace(benchmark, notes=(*describe(words.values()), *dict.fromkeys(notes)))


def _check_same_targets(run: Opened, first: Opened) -> None:
    """Runs are joined column by column, so equally many targets are not enough."""
    layouts = [each.geometry.layout for each in (run, first) if isinstance(each.geometry, Surface)]
    names = [each.names.tolist() for each in (run, first) if each.names is not None]
    if any(len(pair) == 2 and pair[0] != pair[1] for pair in (layouts, names)):
        raise InputError(
            f"{run.array.source} and {first.array.source} are one subject's, but differ in their hemispheres, "
            "vertices or columns; name a pair of hemispheres alike, with hemi-L and hemi-R"
        )


def _files(table: Table, column: str) -> list[Path]:
    table.text(column)  # refuses an empty cell
    return [table.path.parent / cell.strip() for cell in table.verbatim(column)]


def _subjects(table: Table, column: str | None) -> list[str] | None:
    named = [column] if column else [name for name in SUBJECT_NAMES if table.has(name)]
    return table.labels(named[0]) if named else None


def _mask_files(table: Table, shared: str | Path | None, subjects: list[str]) -> Sequence[str | Path | None]:
    """For each line: from the table's column, or else the `shared` one. A pair of hemispheres counts as one."""
    if not table.has("mask"):
        return [shared] * len(subjects)
    files = _files(table, "mask")
    if conflict := first_conflict(subjects, list(map(without_side, files))):
        raise InputError(f"{table.where(conflict[0])}: subject {subjects[conflict[0]]!r} has two masks")
    return files


def _check_repeats(table: Table, runs: list[str], lines: list[int]) -> None:
    """These `lines` of one run are averaged, which must not happen to different people."""
    for column in filter(None, table.without(table.names(["words", "responses"])).header):
        cells = table.verbatim(column)
        if conflict := first_conflict([runs[line] for line in lines], [cells[line].strip() for line in lines]):
            line = lines[conflict[0]]
            raise InputError(
                f"{table.where(line)}: run {runs[line]!r} comes again with another {column!r}; name that "
                "column 'subject' if these are different people, or 'repeat' if they are to be averaged"
            )


def _without_codes(array: Array, missing: Sequence[str]) -> Array:
    def read(index: tuple) -> np.ndarray:
        values = as_floats(array[index]).copy()
        blank_codes(values.reshape(-1, values.shape[-1]), missing, lambda _, target: f"{array.source}: target {target}")
        return values

    return dataclasses.replace(array, read=read)


def _trimmed(array: Array, at_start: int, at_end: int) -> Array:
    if array.ndim not in (2, 3):
        raise InputError(f"{array.source} must be [scan, voxel] or [repeat, scan, voxel], not {array.shape}")
    scans = max(array.shape[-2] - at_start - at_end, 0)

    def read(index: tuple) -> np.ndarray:
        return array[(*index[:-2], slice(at_start, at_start + scans))][..., index[-2], index[-1]]

    return Array(array.source, (*array.shape[:-2], scans, array.shape[-1]), array.dtype, read)
