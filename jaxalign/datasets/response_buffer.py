"""Gathering responses from their files, with repeated presentations averaged, in bounded memory."""

import dataclasses
import math
import shutil
import tempfile
from typing import Any

import numpy as np

from jaxalign.datasets.repeats import Repeats, spread_of_repeats
from jaxalign.encoding import inputs
from jaxalign.encoding.responses import MOST_BYTES_IN_MEMORY, Responses, Stored, block_width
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
        self._noise_by_row, self._repeated_by_row = np.zeros((2, rows))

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
        width = targets if repeats == 1 else block_width(repeats * count)
        for start in range(0, targets, width):
            block = presentations[..., start : start + width]
            columns = slice(first_target + start, first_target + start + block.shape[2])
            if repeats == 1:
                self._values[rows, columns] = block[0]
                continue
            if self._counts is None:
                self._counts = self._zeros(self._values.shape, np.uint16)
            spread = spread_of_repeats(block)
            self._values[rows, columns], self._counts[rows, columns] = spread.mean, spread.counts
            self._squares[columns] += spread.squares
            self._freedom[columns] += spread.freedom
            self._noise_by_row[rows] += np.nansum(spread.noise_share, axis=1)
            self._repeated_by_row[rows] += (~np.isnan(spread.noise_share)).sum(axis=1)

    def finish(self) -> tuple[Responses, Repeats | None]:
        values = Stored.of(self._values) if self._large else self._values
        if self._counts is None:
            return values, None
        counts = Stored.of(self._counts) if self._large else self._counts
        by_row = self._noise_by_row / np.where(self._repeated_by_row, self._repeated_by_row, np.nan)
        return values, Repeats.of(self._squares, self._freedom, counts, by_row)


def average_repeats(presentations: np.ndarray) -> tuple[Responses, Repeats | None]:
    """For [repeat, row, target] values that are all in memory."""
    buffer = ResponseBuffer(presentations.shape[1], presentations.shape[2], presentations.dtype)
    buffer.put(slice(None), 0, presentations)
    return buffer.finish()
