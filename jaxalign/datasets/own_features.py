"""A user's own features, in place of a model's."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.benchmark import Benchmark, Listing
from jaxalign.datasets.stimulus_table import first_lines
from jaxalign.encoding.inputs import check_features
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.io.arrays import ArrayFile, is_array_file, open_file
from jaxalign.io.lazy_array import Array, in_memory
from jaxalign.io.matching import match_rows, with_rows
from jaxalign.io.tables import Table, TableSource, read_table

_FRACTION = re.compile(r"-?\d*\.\d+(e[-+]?\d+)?")


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """Features that have been lined up with one benchmark."""

    name: str
    values: np.ndarray  # [layer, stimulus, unit]; for a story, perhaps [layer, scan, unit]
    layers: list[int]  # their numbers
    causal = False  # so no surprisal is asked for

    @property
    def depth(self) -> int:
        return max(self.layers)

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.values, self.layers)


def load_features(source: Any, benchmark: Benchmark) -> Features:
    """From a file, a DataFrame or an array, [row, unit] or [layer, row, unit].

    Its rows are the lines of the benchmark's table of text, by id or else in order; without a table, the stimuli.
    """
    listing = benchmark.listing or Listing(np.arange(len(benchmark.stimuli)))
    return read_features(source, listing, benchmark.name, len(benchmark.responses) if benchmark.scans else None)


def read_features(source: Any, listing: Listing | None, owner: str, scans: int | None = None) -> Features:
    """Without a `listing`, the rows stay as they are. With `scans`, there may be that many instead."""
    file = _open(source, listing)
    array = file.main("features")
    if listing is None:
        values = check_features(array[:])
    elif scans == array.shape[max(array.ndim - 2, 0)]:
        if len(listing.stimulus_of_line) == scans:
            raise InputError(f"{owner} has as many words as scans, so {array.source} could be for either")
        values = check_features(with_rows(array, scans, owner)[:])
    elif listing.table:
        table, stimulus_of_line = listing.table, listing.stimulus_of_line
        firsts = first_lines(stimulus_of_line)
        # What `extract` makes of a long table has each stimulus once, with its ids.
        if array.ndim == 3 and array.shape[1] == len(firsts) and any(map(table.has, file.variables)):
            table, stimulus_of_line = table.only(firsts), stimulus_of_line[firsts]
        values = _by_stimulus(*match_rows(file, array, table), stimulus_of_line)
    else:
        lines = len(listing.stimulus_of_line)
        array = with_rows(array, lines, f"{owner}, which are words; nor its {scans:,} scans" if scans else owner)
        values = _by_stimulus(array, np.arange(lines), listing.stimulus_of_line)
    return Features(array.source.removesuffix(":features"), values, _layer_numbers(file, len(values)))


def _open(source: Any, listing: Listing | None) -> ArrayFile:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, listing)
    if not isinstance(source, str | Path):
        return ArrayFile(Path("features"), {"features": in_memory("features", check_features(source))}, "")
    return _with_extracted_columns(open_file(source)) if is_array_file(source) else _from_table(source, listing)


def _from_frame(frame: pd.DataFrame, listing: Listing | None) -> ArrayFile:
    """It may lack the text, and be cut from the benchmark's own table, so a shared column may yet be a feature."""
    table, ids = read_table(frame, []), {}
    no_units = set(filter(table.is_row_index, table.header))
    if listing and listing.table:
        if all(map(table.has, listing.keys)):
            return _from_table(frame, listing)
        _check_no_responses(table, listing)
        shared = {name: table.ids(name) for name in table.names(["*"]) if listing.table.has(name)}
        ids = {name: cells for name, cells in shared.items() if not any(map(_FRACTION.fullmatch, cells))}
        if len(set(zip(*ids.values(), strict=True))) > listing.stimulus_of_line.max():  # they tell the stimuli apart
            no_units |= set(ids)
        ids |= {str(name): table.ids(str(name)) for name in frame.index.names if name is not None}
    units = frame.drop(columns=[name for name in frame if str(name).strip() in no_units])
    if units.columns.empty:
        raise InputError(f"{table.path} has no features: its columns are ids")
    variables = {name: in_memory(f"{table.path}:{name}", np.array(cells)) for name, cells in ids.items()}
    return ArrayFile(table.path, variables | {"features": in_memory("features", check_features(units))}, "features")


def _check_no_responses(table: Table, listing: Listing) -> None:
    if responses := table.names(listing.response_columns):
        raise InputError(f"{table.path} has the responses' column {responses[0]!r}, which must not become a feature")


def _layer_numbers(file: ArrayFile, count: int) -> list[int]:
    """The file's own, if it has a different whole number for each layer."""
    given = file.variables["layers"][:].ravel() if "layers" in file.variables else np.arange(count)
    usable = (
        given.dtype.kind in "iuf" and (given == np.abs(given).round()).all() and len(set(given)) == given.size == count
    )
    return given.astype(int).tolist() if usable else list(range(count))


def _by_stimulus(array: Array, row_of_line: np.ndarray, stimulus_of_line: np.ndarray) -> np.ndarray:
    values = check_features(array[:])
    rows = row_of_line[np.unique(stimulus_of_line, return_index=True)[1]]
    others = np.flatnonzero(rows[stimulus_of_line] != row_of_line)
    if not np.allclose(values[:, row_of_line[others]], values[:, rows[stimulus_of_line[others]]], atol=1e-5):
        raise InputError(f"{array.source} gives different features to lines that are the same stimulus")
    return values if np.array_equal(rows, np.arange(values.shape[1])) else values[:, rows]


def _with_extracted_columns(file: ArrayFile) -> ArrayFile:
    """`jaxalign extract` keeps the table's columns beside the features, and they serve as ids."""
    if not {"features", "columns", "rows"} <= file.variables.keys():
        return file
    columns = zip(file.variables["columns"][:].tolist(), file.variables["rows"][:].T, strict=False)
    ids = {name: in_memory(f"{file.path}:{name}", values) for name, values in columns}
    return dataclasses.replace(file, variables=ids | dict(file.variables))


def _from_table(source: TableSource, listing: Listing | None) -> ArrayFile:
    """The columns that the benchmark's table also has are ids, and the others units."""
    if listing is None or listing.table is None:
        raise InputError(f"{source} can only be matched to a table of stimuli: save the features as .npy")
    table = read_table(source, listing.keys)
    path = table.path
    _check_no_responses(table, listing)
    columns = table.names(["*", *listing.keys])
    ids = [name for name in columns if listing.table.has(name)]
    units = [name for name in columns if name not in ids]
    if not units:
        raise InputError(f"{path} has no features: the columns that {listing.table.path} also has are ids")
    if "layer" in units and "unit_0" in units:
        table, variables = _by_layer(table)
    else:
        variables = {"features": in_memory(str(path), table.numbers(units))}
    variables |= {name: in_memory(f"{path}:{name}", np.array(table.ids(name))) for name in ids}
    return ArrayFile(path, variables, "features")


def _by_layer(table: Table) -> tuple[Table, dict[str, Array]]:
    """`jaxalign extract` writes all rows for one layer, then all for the next. Returns one layer's rows too."""
    layer_of_line = table.complete_numbers("layer")
    layers = pd.unique(layer_of_line)
    lines = [np.flatnonzero(layer_of_line == layer).tolist() for layer in layers]
    described = table.without(table.names(["layer", "unit_*"]))
    if any(list(described.only(own).rows) != list(described.only(lines[0]).rows) for own in lines[1:]):
        raise InputError(f"{table.path} must have the same rows, in the same order, for every layer")
    features = in_memory(str(table.path), table.numbers(table.names(["unit_*"]))[np.array(lines)])
    return described.only(lines[0]), {"features": features, "layers": in_memory("layers", layers)}
