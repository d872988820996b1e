"""Gathering responses from their files, with repeated presentations averaged, in bounded memory."""

import dataclasses
import math
import shutil
import tempfile
from typing import Any

import numpy as np

from jaxalign.datasets.repeats import Presentations, Repeats, spread_of_repeats
from jaxalign.encoding import inputs
from jaxalign.encoding.responses import MOST_BYTES_IN_MEMORY, Responses, Stored, blocks
from jaxalign.errors import InputError


@dataclasses.dataclass(frozen=True)
class _OnDisk:
    """An array in a file without a name, which even a killed process does not leave behind."""

    shape: tuple[int, int]
    dtype: np.dtype
    file: Any = dataclasses.field(default_factory=tempfile.TemporaryFile)

    def _mapped(self) -> np.ndarray:
        # Mapped anew for each access, so that what has been read does not stay resident.
        return np.memmap(self.file, self.dtype, "r+", shape=self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(self._mapped()[index])

    def __setitem__(self, index: Any, values: Any) -> None:
        self._mapped()[index] = values


class ResponseBuffer:
    """[row, target] responses. Every place must be `put`, with NaN if it is missing."""

    def __init__(self, rows: int, targets: int, dtype: Any) -> None:
        inputs.check_size(rows, targets)
        self._large = rows * targets * np.dtype(dtype).itemsize > MOST_BYTES_IN_MEMORY
        self._values, self._counts = self._zeros((rows, targets), dtype), None
        self._squares, self._freedom = np.zeros((2, targets))
        self._presentations: list[Presentations] = []

    def _zeros(self, shape: tuple[int, int], dtype: Any) -> Any:
        if not self._large:
            return np.zeros(shape, dtype)
        size, folder = math.prod(shape) * np.dtype(dtype).itemsize, tempfile.gettempdir()
        if size > shutil.disk_usage(folder).free:
            raise InputError(f"the responses need {size / 2**30:.1f} GiB in {folder}: set TMPDIR to a roomier folder")
        array = _OnDisk(shape, np.dtype(dtype))
        array.file.truncate(size)
        return array

    def put(self, rows: slice, first_target: int, presentations: np.ndarray) -> None:
        """`presentations` is [repeat, row, target]."""
        repeats, count, targets = presentations.shape
        all_rows, all_targets = np.arange(self._values.shape[0])[rows], first_target + np.arange(targets)
        if repeats == 1:
            self._values[rows, first_target : first_target + targets] = presentations[0]
            return
        if self._counts is None:
            self._counts = self._zeros(self._values.shape, np.uint16)
        kept = self._zeros((repeats * count, targets), self._values.dtype)
        kept[:] = presentations.reshape(-1, targets)
        self._presentations.append(Presentations(all_rows, all_targets, kept))
        for own, block in blocks(kept):
            columns = slice(first_target + own.start, first_target + own.stop)
            spread = spread_of_repeats(block.reshape(repeats, count, -1))
            self._values[rows, columns], self._counts[rows, columns] = spread.mean, spread.counts
            self._squares[columns] += spread.squares
            self._freedom[columns] += spread.freedom

    def finish(self) -> tuple[Responses, Repeats | None]:
        values = Stored.of(self._values) if self._large else self._values
        if self._counts is None:
            return values, None
        counts = Stored.of(self._counts) if self._large else self._counts
        return values, Repeats.of(self._squares, self._freedom, counts, self._presentations)


def average_repeats(presentations: np.ndarray) -> tuple[Responses, Repeats | None]:
    """For [repeat, row, target] values that are all in memory."""
    buffer = ResponseBuffer(presentations.shape[1], presentations.shape[2], presentations.dtype)
    buffer.put(slice(None), 0, presentations)
    return buffer.finish()
