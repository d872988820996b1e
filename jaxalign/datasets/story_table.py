"""A table of runs, each with a file of word times and a file of responses, as a benchmark."""

import functools
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.columns import Columns, given
from jaxalign.datasets.response_files import SUBJECT_NAMES, check_mask, open_responses
from jaxalign.datasets.stimulus_table import check_distinct, first_conflict
from jaxalign.datasets.stories import Run, story_benchmark
from jaxalign.errors import InputError
from jaxalign.io.lazy_array import Array
from jaxalign.io.nifti import Mask
from jaxalign.io.tables import Table, read_table
from jaxalign.io.word_times import read_word_times
from jaxalign.progress import Progress

_LONGEST_TR = 60
_FLAGS = ("tr", "first_scan", "trim", "delays", "mask", "text_column", "subject_column")


def read_story_table(path: str | Path, columns: Columns, progress: Progress) -> Benchmark:
    assert columns.tr is not None
    if others := [name for name in given(vars(columns)) if name not in _FLAGS]:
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
    subjects = _subjects(table, columns.subject_column, names)
    masks = _masks(table, columns.mask, subjects)
    first_scan = columns.tr / 2 if columns.first_scan is None else columns.first_scan
    first_scans = table.complete_numbers("first_scan") if table.has("first_scan") else np.full(len(names), first_scan)

    read_words, runs = functools.cache(read_word_times), []
    for line, subject in enumerate(subjects):
        responses = _trimmed(open_responses(response_files[line], masks.get(subject))[1], *trim)
        scan_times = first_scans[line] + columns.tr * (trim[0] + np.arange(responses.shape[-2]))
        words, word_times = read_words(word_files[line], columns.text_column)
        check_mask(responses, masks.get(subject))
        runs.append(Run(names[line], words, word_times, responses, scan_times, subject))
    return story_benchmark(runs, name=str(path), delays=columns.delays, masks=masks, progress=progress)


def _files(table: Table, column: str) -> list[Path]:
    table.text(column)  # refuses an empty cell
    return [table.path.parent / cell.strip() for cell in table.verbatim(column)]


def _subjects(table: Table, column: str | None, runs: list[str]) -> list[str]:
    if named := [column] if column else [name for name in SUBJECT_NAMES if table.has(name)]:
        return table.labels(named[0])
    if not table.has("repeat"):
        _check_repeats(table, runs)
    return ["all"] * len(runs)


def _masks(table: Table, shared: str | Path | None, subjects: list[str]) -> dict[str, Mask]:
    """By subject: from the table's column, or else the `shared` one."""
    files = _files(table, "mask") if table.has("mask") else [shared] * len(subjects)
    if conflict := first_conflict(subjects, files):
        raise InputError(f"{table.where(conflict[0])}: subject {subjects[conflict[0]]!r} has two masks")
    read_mask = functools.cache(Mask.read)
    return {subject: read_mask(file) for subject, file in zip(subjects, files, strict=True) if file}


def _check_repeats(table: Table, runs: list[str]) -> None:
    """Lines of one run are averaged, which must not happen to different people."""
    for column in filter(None, table.without(table.names(["words", "responses"])).header):
        if conflict := first_conflict(runs, [cell.strip() for cell in table.verbatim(column)]):
            raise InputError(
                f"{table.where(conflict[0])}: run {runs[conflict[0]]!r} comes again with another {column!r}; name that "
                "column 'subject' if these are different people, or 'repeat' if they are to be averaged"
            )


def _trimmed(array: Array, at_start: int, at_end: int) -> Array:
    if array.ndim not in (2, 3):
        raise InputError(f"{array.source} must be [scan, voxel] or [repeat, scan, voxel], not {array.shape}")
    scans = max(array.shape[-2] - at_start - at_end, 0)

    def read(index: tuple) -> np.ndarray:
        return array[(*index[:-2], slice(at_start, at_start + scans))][..., index[-2], index[-1]]

    return Array(array.source, (*array.shape[:-2], scans, array.shape[-1]), array.dtype, read)
