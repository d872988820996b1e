"""Responses in array files, tables or brain images, with a row for each line of a stimulus table."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxalign.datasets.benchmark import Positions
from jaxalign.datasets.repeats import Repeats
from jaxalign.datasets.response_buffer import ResponseBuffer
from jaxalign.encoding.responses import Responses, as_floats, block_width
from jaxalign.errors import InputError
from jaxalign.io.array_formats import READERS
from jaxalign.io.arrays import ArrayFile, as_labels, is_array_file, open_file, split_key
from jaxalign.io.gifti import without_side
from jaxalign.io.lazy_array import Array
from jaxalign.io.matching import match_rows
from jaxalign.io.nifti import Mask, is_nifti
from jaxalign.io.response_table import SUBJECT_NAMES, open_table
from jaxalign.io.surface import Geometry, is_surface, open_surface, pair_hemispheres
from jaxalign.io.tables import Table, TableSource, is_table

_USUAL_NAMES = ("responses", "data")
# A compressed file may be unpacked whole for each block, so blocks are large.
_BLOCKS_AT_ONCE = 4


@dataclasses.dataclass(frozen=True)
class Recordings:
    responses: Responses  # [row, target]
    repeats: Repeats | None
    subjects: np.ndarray  # [target]
    targets: np.ndarray | Positions
    masks: dict[str, Geometry]
    notes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Opened:
    """One recording, of which little has been read yet."""

    file: ArrayFile  # for its other variables
    array: Array
    geometry: Geometry | None = None
    names: np.ndarray | None = None  # [target], of a table's columns or of parcels
    notes: tuple[str, ...] = ()


def open_responses(
    names: Sequence[TableSource], mask: str | Path | Mask | None, stimuli: Table | None, missing: Sequence[str]
) -> Opened:
    """One file, or the two of a pair of hemispheres. `stimuli` tells which columns of a table are ids."""
    name = names[0]
    if isinstance(name, pd.DataFrame):
        return _opened_table(name, _volume(mask), stimuli, missing)
    no_variables = ArrayFile(Path(name), {}, "")
    if is_surface(name):
        surface, array = open_surface(
            [Path(str(each)) for each in names], mask.path if isinstance(mask, Mask) else mask
        )
        return Opened(no_variables, array, surface, surface.names() if surface.layout.named else None)
    volume = _volume(mask)
    if is_nifti(name):
        if volume is None:
            raise InputError(f"{name} is a NIfTI image, so it needs --mask")
        return Opened(no_variables, volume.open(name), volume)
    if is_array_file(name):
        file = open_file(name)
        opened = Opened(file, array := file.main(*_USUAL_NAMES), volume)
        if array.ndim == 3 and array.dimensions and array.dimensions[0].casefold() in SUBJECT_NAMES:
            raise InputError(f"{array.source} has subjects where repeats belong: give a file for each subject")
        return opened
    if not Path(name).is_file():
        raise InputError(f"{name}: no such file")
    if not (is_table(name) or Path(name).suffix.lower() == ".txt"):
        raise InputError(f"{name} must be a table, a NIfTI, GIFTI or CIFTI image, or end in {', '.join(READERS)}")
    return _opened_table(name, volume, stimuli, missing)


def _volume(mask: str | Path | Mask | None) -> Mask | None:
    return Mask.read(mask) if isinstance(mask, str | Path) else mask


def _opened_table(source: TableSource, volume: Mask | None, stimuli: Table | None, missing: Sequence[str]) -> Opened:
    file, array, targets, notes = open_table(source, stimuli, missing)
    return Opened(file, array, volume, None if volume else np.array(targets), notes)


def check_mask(array: Array, mask: Geometry | None) -> None:
    if mask and array.shape[-1] != mask.inside.sum():
        raise InputError(f"{array.source} has {array.shape[-1]:,} voxels, and its mask {mask.inside.sum():,}")


def read_response_files(
    sources: Sequence[TableSource],
    table: Table,
    keys: Sequence[str],
    places: np.ndarray,
    mask: str | Path | Mask | None,
    missing: Sequence[str] = (),
) -> Recordings:
    """Each file, or pair of hemispheres, is a subject's.

    `places` is [repeat, row]: the table's line for each response, or -1.
    """
    names = [
        str(each.attrs.get("name", f"DataFrame {number}")) if isinstance(each, pd.DataFrame) else each
        for number, each in enumerate(sources, 1)
    ]
    pairs = pair_hemispheres(names, [None] * len(names))
    files = [[names[index] for index in pair] for pair in pairs]
    owners = _subject_names([without_side(own[0]) if len(own) > 1 else own[0] for own in files])
    opened = [open_responses([sources[index] for index in pair], mask, table, missing) for pair in pairs]
    matched = [match_rows(each.file, each.array, table, keys) for each in opened]
    dtype = np.result_type(np.float32, *(array.dtype for array, _ in matched))
    buffer = ResponseBuffer(places.shape[1], sum(array.shape[-1] for array, _ in matched), dtype)
    first_target, subjects, targets = 0, [], []
    for owner, own, each, (array, row_of_line) in zip(owners, files, opened, matched, strict=True):
        from_array = is_array_file(own[0])
        if not from_array and array.shape != each.array.shape:  # only a bare array may be turned
            raise InputError(f"{array.source} has {len(each.array):,} rows or maps, and {table.path} {len(array):,}")
        check_mask(array, each.geometry)
        for start, values in _blocks(array, np.where(places < 0, -1, row_of_line[places]), whole=not from_array):
            buffer.put(slice(None), first_target + start, values)
        first_target += array.shape[-1]
        labelled = _labels(each.file, array, *SUBJECT_NAMES) if from_array and not each.geometry else None
        subjects.append(np.full(array.shape[-1], owner) if labelled is None else labelled)
        targets.append(target_names(each, array))
    masks = {owner: each.geometry for owner, each in zip(owners, opened, strict=True) if each.geometry}
    labels = np.concatenate([each.labels if isinstance(each, Positions) else each for each in targets])
    named = Positions(labels) if any(isinstance(each, Positions) for each in targets) else labels
    notes = tuple(dict.fromkeys(note for each in opened for note in each.notes))
    return Recordings(*buffer.finish(), np.concatenate(subjects), named, masks, notes)


def _blocks(array: Array, rows: np.ndarray, whole: bool) -> Iterator[tuple[int, np.ndarray]]:
    """Each block's first target and its [repeat, row, target] values. `rows` is [repeat, row], with -1 for missing."""
    targets = array.shape[-1]
    width = targets if whole else _BLOCKS_AT_ONCE * block_width(array.size // targets)
    for start in range(0, targets, width):
        block = as_floats(array[(slice(None),) * (array.ndim - 1) + (slice(start, start + width),)])
        values = block.take(rows, axis=-2)
        values[..., rows < 0, :] = np.nan
        yield start, values.reshape(-1, *values.shape[-2:])


def target_names(opened: Opened, array: Array) -> np.ndarray | Positions:
    """[target], for the last axis of `array`."""
    if opened.names is not None:
        # Numbers, as pandas heads unnamed columns with, are no names.
        return Positions(opened.names) if np.char.isdigit(opened.names).all() else opened.names
    if opened.geometry:
        return Positions(opened.geometry.names())
    if (names := _labels(opened.file, array, "target", "targets")) is not None:
        return names
    coordinate = _labels(opened.file, array, *array.dimensions[-1:])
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
        raise InputError("--responses names a file or a DataFrame twice")
    return [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]
