"""The variables of each kind of array file. Nothing is unpickled.

A format's library is imported when such a file is first read, so that other commands start sooner.
"""

import functools
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from jaxalign.io.lazy_array import Array, check_bytes, in_memory

MOST_BYTES_AT_ONCE = 16 * 2**30  # for the formats that cannot be read in parts


def _read_npy(path: Path) -> dict[str, Array]:
    # Mapped anew for each read, so that what has been read does not stay resident.
    mapped = functools.partial(np.lib.format.open_memmap, path, "r")
    return {"": Array(str(path), mapped().shape, mapped().dtype, lambda index: np.array(mapped()[index]))}


def _read_npz(path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, sum(member.file_size for member in archive.infolist()), MOST_BYTES_AT_ONCE)
    with np.load(path, allow_pickle=False) as file:
        return {name: in_memory(f"{path}:{name}", file[name]) for name in file}


def _read_hdf5(path: Path) -> dict[str, Array]:
    import h5py

    file = h5py.File(path, "r")
    names: list[str] = []
    file.visit(names.append)
    arrays = {}
    for owner in ("/", *(name for name in names if not name.startswith("#"))):
        group = PurePosixPath(owner if isinstance(file[owner], h5py.Group) else f"{owner}/..")
        for label, values in file[owner].attrs.items():
            if isinstance(values, np.ndarray) and values.ndim == 1 and not label.startswith("MATLAB"):
                arrays[posixpath.normpath(group / label).strip("/")] = in_memory(f"{path}:{owner} {label}", values)
    for name in names:
        if isinstance(data := file[name], h5py.Dataset) and data.shape and not name.startswith("#"):
            array = Array(f"{path}:{name}", data.shape, data.dtype, data.__getitem__)
            if (kind := data.attrs.get("MATLAB_class")) in (b"char", b"cell"):
                array = _matlab_text(array, file)
            # MATLAB stores the axes in reverse.
            arrays[name] = array if kind is None else array.transpose(*reversed(range(array.ndim)))
    return arrays


def _matlab_text(array: Array, file: Any) -> Array:
    def decode(value: Any) -> Any:
        if value.dtype != np.uint16:
            return value.item()
        return value.astype("<u2").tobytes().decode("utf-16-le").rstrip("\0")

    def read(index: tuple) -> np.ndarray:
        cells = [file[each][()] for each in array[:].ravel()] if array.dtype == object else list(array[:].T)
        return np.array([decode(cell) for cell in cells])[index]

    count = array.size if array.dtype == object else array.shape[-1]
    return Array(array.source, (count,), np.dtype(str), read)


def _read_netcdf(path: Path) -> dict[str, Array]:
    from jaxalign.io.netcdf import read_netcdf

    return read_netcdf(path)


def _read_mat(path: Path) -> dict[str, Array]:
    import h5py
    import scipy.io

    def flatten(prefix: str, struct: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in struct.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):  # an array of structs
                fields = {field: [each.get(field) for each in value] for field in value[0]}
                value = {field: np.array(each) for field, each in fields.items() if len(set(map(np.shape, each))) == 1}
            if not name.startswith("__"):
                yield from flatten(f"{prefix}{name}/", value) if isinstance(value, dict) else [(prefix + name, value)]

    if h5py.is_hdf5(path):
        return _read_hdf5(path)
    check_bytes(path, path.stat().st_size, MOST_BYTES_AT_ONCE)
    variables = flatten("", scipy.io.loadmat(path, simplify_cells=True))
    return {name: in_memory(f"{path}:{name}", value) for name, value in variables if isinstance(value, np.ndarray)}


READERS: dict[str, Callable[[Path], dict[str, Array]]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".hf5"), _read_hdf5),
    ".nc": _read_netcdf,
    ".mat": _read_mat,
}
