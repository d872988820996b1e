"""Responses in array files or NIfTI images, with a row for each line of a stimulus table."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Positions
from jaxalign.datasets.repeats import Repeats
from jaxalign.datasets.response_buffer import ResponseBuffer
from jaxalign.encoding.responses import Responses, as_floats, block_width
from jaxalign.errors import InputError
from jaxalign.io.arrays import ArrayFile, as_labels, open_file, split_key
from jaxalign.io.lazy_array import Array
from jaxalign.io.matching import match_rows
from jaxalign.io.nifti import Mask, is_nifti
from jaxalign.io.tables import Table

SUBJECT_NAMES = ("subject", "subjects", "subject_id", "participant", "participant_id", "sub")
_USUAL_NAMES = ("responses", "data")
# A compressed file may be unpacked whole for each block, so blocks are large.
_BLOCKS_AT_ONCE = 4


@dataclasses.dataclass(frozen=True)
class Recordings:
    responses: Responses  # [row, target]
    repeats: Repeats | None
    subjects: np.ndarray  # [target]
    targets: np.ndarray | Positions
    masks: dict[str, Mask]


def open_responses(name: str | Path, mask: Mask | None) -> tuple[ArrayFile, Array]:
    if not is_nifti(name):
        file = open_file(name)
        array = file.main(*_USUAL_NAMES)
        if array.ndim == 3 and array.dimensions and array.dimensions[0].casefold() in SUBJECT_NAMES:
            raise InputError(f"{array.source} has subjects where repeats belong: give a file for each subject")
        return file, array
    if mask is None:
        raise InputError(f"{name} is a NIfTI image, so it needs --mask")
    return ArrayFile(Path(name), {}, ""), mask.open(name)


def check_mask(array: Array, mask: Mask | None) -> None:
    if mask and array.shape[-1] != mask.inside.sum():
        raise InputError(f"{array.source} has {array.shape[-1]:,} voxels, and its mask {mask.inside.sum():,}")


def read_response_files(
    names: Sequence[str | Path], table: Table, keys: Sequence[str], places: np.ndarray, mask: Mask | None
) -> Recordings:
    """Each file is a subject's. `places` is [repeat, row]: the table's line for each response, or -1."""
    opened = [open_responses(name, mask) for name in names]
    matched = [match_rows(file, array, table, keys) for file, array in opened]
    dtype = np.result_type(np.float32, *(array.dtype for array, _ in matched))
    buffer = ResponseBuffer(places.shape[1], sum(array.shape[-1] for array, _ in matched), dtype)
    owners, first_target = _subject_names(names), 0
    subjects, targets = [], []
    for owner, (file, _), (array, row_of_line) in zip(owners, opened, matched, strict=True):
        check_mask(array, mask)
        for start, values in _blocks(array, np.where(places < 0, -1, row_of_line[places]), is_nifti(file.path)):
            buffer.put(slice(None), first_target + start, values)
        first_target += array.shape[-1]
        labelled = None if mask else _labels(file, array, *SUBJECT_NAMES)
        subjects.append(np.full(array.shape[-1], owner) if labelled is None else labelled)
        targets.append(Positions(mask.names()) if mask else _target_names(file, array))
    masks = dict.fromkeys(owners, mask) if mask else {}
    labels = np.concatenate([each.labels if isinstance(each, Positions) else each for each in targets])
    unnamed = any(isinstance(each, Positions) for each in targets)
    return Recordings(*buffer.finish(), np.concatenate(subjects), Positions(labels) if unnamed else labels, masks)


def _blocks(array: Array, rows: np.ndarray, whole: bool) -> Iterator[tuple[int, np.ndarray]]:
    """Each block's first target and its [repeat, row, target] values. `rows` is [repeat, row], with -1 for missing."""
    targets = array.shape[-1]
    width = targets if whole else _BLOCKS_AT_ONCE * block_width(array.size // targets)
    for start in range(0, targets, width):
        block = as_floats(array[(slice(None),) * (array.ndim - 1) + (slice(start, start + width),)])
        values = block.take(rows, axis=-2)
        values[..., rows < 0, :] = np.nan
        yield start, values.reshape(-1, *values.shape[-2:])


def _target_names(file: ArrayFile, array: Array) -> np.ndarray | Positions:
    if (names := _labels(file, array, "target", "targets")) is not None:
        return names
    coordinate = _labels(file, array, *array.dimensions[-1:])
    if coordinate is None:
        return Positions(np.arange(array.shape[-1]).astype(str))
    # Numbers along an axis are indices, even once some have been dropped.
    return Positions(coordinate) if np.char.isdigit(coordinate).all() else coordinate


def _labels(file: ArrayFile, array: Array, *names: str) -> np.ndarray | None:
    """[target], from a variable with one of these names."""
    for name, vector in file.beside(array).items():
        if name.casefold() in map(str.casefold, names) and vector.is_vector and vector.size == array.shape[-1]:
            labels = as_labels(vector)
            return labels if labels.dtype.kind == "U" else np.array([f"{label:.15g}" for label in labels.tolist()])
    return None


def _subject_names(names: Sequence[str | Path]) -> list[str]:
    """The files' names without their endings, or else the variables' names, or else what differs in their paths."""
    files = [split_key(name) for name in names]
    for short in [path.name.partition(".")[0] for path, _ in files], [key for _, key in files]:
        if len(set(short)) == len(short) and all(short):
            return short
    paths = [str(Path(name).absolute()) for name in names]
    if len(set(paths)) < len(paths):
        raise InputError("--responses names a file twice")
    return [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]
