"""Brain-Score's netCDF files: a table of responses, with coordinates along its rows and its columns."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxalign.errors import InputError, first_line

_ROWS = "presentation"


@dataclasses.dataclass(frozen=True)
class Assembly:
    responses: np.ndarray  # [row, target], in the file's order
    rows: dict[str, np.ndarray]
    targets: dict[str, np.ndarray]


def read_assembly(path: Path, of_rows: list[str], of_targets: list[str]) -> Assembly:
    """The responses and the named coordinates. Dimensions are found by name, in either order."""
    import h5netcdf

    try:
        with h5netcdf.File(path, "r", decode_vlen_strings=True) as file:
            data = file.variables.get("data")
            if data is None or len(data.dimensions) != 2 or _ROWS not in data.dimensions:
                raise InputError(f"{path} has no variable 'data' over '{_ROWS}' and one other dimension")
            (columns,) = set(data.dimensions) - {_ROWS}

            def coordinate(name: str, dimension: str) -> np.ndarray:
                if name not in file.variables or file.variables[name].dimensions != (dimension,):
                    raise InputError(f"{path} has no coordinate {name!r} along {dimension!r}")
                values = file.variables[name][...]
                return values.astype(str) if values.dtype.kind in "OS" else values

            rows = {name: coordinate(name, _ROWS) for name in of_rows}
            targets = {name: coordinate(name, columns) for name in of_targets}
            return Assembly(data[...] if data.dimensions[0] == _ROWS else data[...].T, rows, targets)
    except OSError as error:
        raise InputError(f"{path} is not a readable netCDF-4 file: {first_line(error)}") from error
