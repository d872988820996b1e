"""A table of runs, each with a file of word times and a file of responses, as a benchmark."""

import functools
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.columns import Columns, whole_numbers
from jaxalign.datasets.response_files import SUBJECT_NAMES, check_mask, open_responses
from jaxalign.datasets.stimulus_table import check_distinct
from jaxalign.datasets.stories import Run, story_benchmark
from jaxalign.errors import InputError
from jaxalign.io.lazy_array import Array
from jaxalign.io.nifti import Mask
from jaxalign.io.tables import Table, read_table
from jaxalign.io.word_times import read_word_times

_LONGEST_TR = 60


def read_story_table(path: str | Path, columns: Columns, progress: bool) -> Benchmark:
    assert columns.tr is not None
    columns.allow_only("a table of runs", "tr", "first_scan", "trim", "delays", "mask", "text_column", "subject_column")
    if not 0 < columns.tr <= _LONGEST_TR:
        raise InputError(f"--tr must be the seconds between scans, above 0 and up to {_LONGEST_TR}, not {columns.tr:g}")
    trim = whole_numbers(columns.trim, "trim") or (0, 0)
    if len(trim) != 2 or min(trim) < 0:
        raise InputError("--trim takes the scans to drop at the start and at the end of each run, as in --trim=10,5")
    table, folder = read_table(path, ["words", "responses", columns.subject_column]), Path(path).parent
    count, subject_column = len(table.rows), columns.subject_column or next(filter(table.has, SUBJECT_NAMES), None)

    def files(column: str) -> list[Path]:
        table.text(column)  # refuses an empty cell
        return [folder / cell.strip() for cell in table.verbatim(column)]

    word_files, response_files = files("words"), files("responses")
    check_distinct(table, response_files, "responses")
    names = table.labels("run") if table.has("run") else [file.stem for file in word_files]
    subjects = table.labels(subject_column) if subject_column else ["all"] * count
    if not subject_column and not table.has("repeat"):
        _check_repeats(table, names)
    mask_files = files("mask") if table.has("mask") else [columns.mask] * count
    first_scan = columns.tr / 2 if columns.first_scan is None else columns.first_scan
    first_scans = table.complete_numbers("first_scan") if table.has("first_scan") else np.full(count, first_scan)

    read_words, read_mask = functools.cache(read_word_times), functools.cache(Mask.read)
    runs = []
    masks: dict[str, Mask] = {}
    for line, subject in enumerate(subjects):
        mask = read_mask(mask_file) if (mask_file := mask_files[line]) else None
        if mask and masks.setdefault(subject, mask) is not mask:
            raise InputError(f"{table.where(line)}: subject {subject!r} has two masks")
        responses = open_responses(response_files[line], mask)[1]
        if responses.ndim not in (2, 3):
            raise InputError(
                f"{responses.source} must be [scan, voxel] or [repeat, scan, voxel], not {responses.shape}"
            )
        kept = slice(trim[0], max(responses.shape[-2] - trim[1], 0))
        scan_times = (first_scans[line] + columns.tr * np.arange(responses.shape[-2]))[kept]
        words, times = read_words(word_files[line], columns.text_column)
        runs.append(Run(names[line], words, times, _trimmed(responses, kept, len(scan_times)), scan_times, subject))
        check_mask(responses, mask)
    delays = whole_numbers(columns.delays, "delays")
    return story_benchmark(runs, name=str(path), delays=delays, masks=masks, progress=progress)


def _check_repeats(table: Table, runs: list[str]) -> None:
    """Lines of one run are averaged, which must not happen to different people."""
    for column in table.without(table.names(["words", "responses"])).header:
        first: dict[str, str] = {}
        for line, (run, cell) in enumerate(zip(runs, table.verbatim(column) if column else runs, strict=True)):
            if first.setdefault(run, cell.strip()) != cell.strip():
                raise InputError(
                    f"{table.where(line)}: run {run!r} comes again with another {column!r}; name that column 'subject' "
                    "if these are different people, or 'repeat' if they are to be averaged"
                )


def _trimmed(array: Array, kept: slice, scans: int) -> Array:
    def read(index: tuple) -> np.ndarray:
        return array[(*index[:-2], kept)][..., index[-2], index[-1]]

    return Array(array.source, (*array.shape[:-2], scans, array.shape[-1]), array.dtype, read)
