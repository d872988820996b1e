"""An array in a file, read a part at a time."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.errors import InputError, first_line


@dataclasses.dataclass(frozen=True)
class Array:
    """Indexed as in NumPy, with whole numbers and slices. Only what is asked for is read."""

    source: str  # "file" or "file:key", for messages
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple], Any]
    dimensions: tuple[str, ...] = ()  # their names, in a netCDF file

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_vector(self) -> bool:
        return sum(size > 1 for size in self.shape) <= 1

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        with reading(self.source):
            return np.asarray(self.read(index + (slice(None),) * (self.ndim - len(index))))

    def transpose(self, *axes: int) -> "Array":
        def read(index: tuple) -> np.ndarray:
            kept = [axis for axis, each in zip(axes, index, strict=True) if isinstance(each, slice)]
            return self[tuple(index[place] for place in np.argsort(axes))].transpose(np.argsort(np.argsort(kept)))

        dimensions = tuple(self.dimensions[axis] for axis in axes) if self.dimensions else ()
        return Array(self.source, tuple(self.shape[axis] for axis in axes), self.dtype, read, dimensions)


@contextlib.contextmanager
def reading(source: str | Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each format's library has types of its own
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                f"{source} is damaged or holds pickled objects, which are never loaded; save text with .astype(str)"
            ) from error
        raise InputError(f"{source} cannot be read: {first_line(error)}") from error


def check_bytes(source: str | Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{source} holds {size / 2**30:,.0f} GiB, and the limit for its format is {limit >> 30} GiB")


def in_memory(source: str, values: np.ndarray) -> Array:
    return Array(source, values.shape, values.dtype, values.__getitem__)
