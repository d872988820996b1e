"""Finding the wanted array, and its labels, in an .npy, .npz, HDF5, netCDF or MATLAB file."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import numpy as np

from jaxalign.errors import InputError, unknown
from jaxalign.io.array_formats import READERS
from jaxalign.io.lazy_array import Array, check_bytes, reading

MOST_BYTES = 512 * 2**30


@dataclasses.dataclass(frozen=True)
class ArrayFile:
    path: Path
    variables: Mapping[str, Array]
    key: str  # what followed the file's name, if anything

    def main(self, *usual: str, or_text: bool = False) -> Array:
        """The variable that the key names; else one with a `usual` name; else the only table of numbers."""
        if self.key and self.key not in self.variables:
            raise InputError(f"{self.path}: {unknown('variable', self.key, self.variables)}")
        allowed = "biufUSOT" if or_text else "biuf"
        usable = [name for name, array in self.variables.items() if array.dtype.kind in allowed]
        tables = [name for name in usable if not self.variables[name].is_vector]
        names = [self.key] if self.key else [name for name in usable if name in usual] or tables or usable
        if len(names) > 1:
            raise InputError(f"{self.path} holds {', '.join(names[:20])}: name one, as in {self.path}:{names[0]}")
        if not names or names[0] not in usable:
            kinds = ", ".join(sorted({str(array.dtype) for array in self.variables.values()})) or "nothing"
            raise InputError(f"{self.path} has no such array of real numbers (it holds {kinds})")
        array = self.variables[names[0]]
        if not array.ndim or not array.size:
            raise InputError(f"{array.source} is empty, or a single number")
        check_bytes(array.source, array.size * array.dtype.itemsize, MOST_BYTES)
        return array

    def beside(self, array: Array) -> dict[str, Array]:
        """The other variables that could describe `array`, by the last part of their names.

        The nearest in its own group and those above wins. Another group counts only if it has no matrix of its own.
        """
        home = PurePosixPath(next((name for name, each in self.variables.items() if each.source == array.source), ""))
        others = {PurePosixPath(name): each for name, each in self.variables.items() if each.source != array.source}
        taken = {name.parent for name, each in others.items() if not each.is_vector}
        near = {
            name.name: each for group in home.parents[::-1] for name, each in others.items() if name.parent == group
        }
        far: dict[str, Array] = {}
        for name, each in others.items():
            if name.name not in near and name.parent not in taken and far.setdefault(name.name, each) is not each:
                raise InputError(f"{self.path} has several {name.name!r}: put the right one beside {array.source}")
        return far | near


def split_key(name: str | Path) -> tuple[Path, str]:
    """The file and the variable of "file:variable"."""
    file, _, key = str(name).rpartition(":")
    return (Path(file), key.strip("/")) if Path(file).suffix and not Path(name).exists() else (Path(name), "")


def is_array_file(name: str | Path) -> bool:
    return split_key(name)[0].suffix.lower() in READERS


def open_array(name: str | Path, *usual: str) -> Array:
    return open_file(name).main(*usual)


def open_file(name: str | Path) -> ArrayFile:
    path, key = split_key(name)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not an array file: its name must end in {', '.join(READERS)}")
    with reading(path):
        return ArrayFile(path, READERS[path.suffix.lower()](path), key)


def as_labels(array: Array) -> np.ndarray:
    """A vector's values: numbers as they are, and anything else as tidied text."""
    values = array[:].ravel()
    if values.dtype.kind in "biuf":
        return values
    texts = (each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values.tolist())
    return np.array([" ".join(text.split()) for text in texts])
