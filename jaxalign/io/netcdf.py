"""The variables of a netCDF file, version 3 or 4, decoded by the CF conventions."""

from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import scipy.io

from jaxalign.io.lazy_array import Array


def read_netcdf(path: Path) -> dict[str, Array]:
    if h5py.is_hdf5(path):
        file = h5netcdf.File(path, "r", decode_vlen_strings=True, phony_dims="access")
        described = {name: (each.dtype, dict(each.attrs)) for name, each in file.variables.items()}
    else:
        file = scipy.io.netcdf_file(path)
        described = {name: (each.data.dtype, vars(each)) for name, each in file.variables.items()}
    axes = {axis for name, (dtype, _) in described.items() if dtype != "S1" for axis in file.variables[name].dimensions}
    arrays = {}
    for name, (dtype, attributes) in described.items():
        array = _as_stored(f"{path}:{name}", file, name, np.dtype(dtype).newbyteorder("="))
        if dtype == "S1" and array.ndim and array.dimensions[-1] not in axes:
            array = _as_text(array, attributes.get("_Encoding", "utf-8"))
        arrays[name] = _unpacked(array, attributes) if array.dtype.kind in "iuf" else array
    return arrays


def _as_stored(source: str, file: Any, name: str, dtype: np.dtype) -> Array:
    """The array refers to `file`, which closes when nothing does."""
    shape, dimensions = file.variables[name].shape, file.variables[name].dimensions
    return Array(source, shape, dtype, lambda index: np.array(file.variables[name][index], dtype), dimensions)


def _as_text(letters: Array, encoding: str | bytes) -> Array:
    """Version 3 has no strings, so it spells them along a last axis."""

    def read(index: tuple) -> np.ndarray:
        joined = np.ascontiguousarray(letters[index]).view(f"S{letters.shape[-1]}")[..., 0]
        return np.char.decode(joined, np.array(encoding, str).item(), "replace")

    return Array(letters.source, letters.shape[:-1], np.dtype(str), read, letters.dimensions[:-1])


def _unpacked(stored: Array, attributes: dict[str, Any]) -> Array:
    """With NaN for the codes that mean "missing", and with the scale and offset applied."""
    codes = [code for name in ("_FillValue", "missing_value") for code in np.ravel(attributes.get(name, []))]
    packing = {name: np.ravel(attributes[name])[0] for name in ("scale_factor", "add_offset") if name in attributes}
    unsigned = stored.dtype.kind == "i" and attributes.get("_Unsigned") in ("true", b"true")
    meant = np.dtype(f"u{stored.dtype.itemsize}") if unsigned else stored.dtype
    dtype = np.result_type(np.float32, meant, *packing.values()) if codes or packing else meant

    def read(index: tuple) -> np.ndarray:
        raw = stored[index]
        values = raw.view(meant).astype(dtype, copy=False)
        for code in codes:
            values[raw == code] = np.nan
        return values * packing.get("scale_factor", 1) + packing.get("add_offset", 0) if packing else values

    return Array(stored.source, stored.shape, dtype, read, stored.dimensions)
