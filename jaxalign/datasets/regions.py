"""Which region each target lies in, from a mapping, a table, a variable or an atlas."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.benchmark import Benchmark, Positions
from jaxalign.datasets.response_files import Opened, target_names
from jaxalign.datasets.stimulus_table import first_conflict
from jaxalign.errors import InputError
from jaxalign.io.arrays import as_labels, is_array_file, open_file
from jaxalign.io.lazy_array import in_memory
from jaxalign.io.nifti import is_nifti
from jaxalign.io.numbers import is_missing, plain_id
from jaxalign.io.response_table import SUBJECT_NAMES
from jaxalign.io.surface import is_surface
from jaxalign.io.tables import read_table


def with_regions(benchmark: Benchmark, regions: Any) -> Benchmark:
    """The benchmark with its targets labelled by region.

    Args:
        benchmark: the data.
        regions: a mapping or Series from target to region; a table or DataFrame with the columns `target`, `region` and
            perhaps `subject`; a variable "FILE:NAME" with a label for each target; an atlas image; or "targets", for a
            region for each name of a target. None changes nothing.

    Example:
        >>> import jaxalign
        >>> data = jaxalign.Benchmark.from_arrays(["Hi.", "Go."], [[1, 2], [3, 5]], targets=["Fz", "Pz"])
        >>> with_regions(data, {"Fz": "frontal"}).regions.tolist()
        ['frontal', '']
    """
    if regions is None:
        return benchmark
    is_path = isinstance(regions, str | Path)
    notes: list[str] = []
    if is_path and regions == "targets":
        labels = benchmark.targets
    elif is_path and (is_nifti(regions) or is_surface(regions)):
        labels = _from_atlas(benchmark, regions)
    elif is_path and is_array_file(regions):
        labels, notes = _from_variable(benchmark, regions)
    else:
        labels, notes = _look_up(benchmark, _entries(regions))
    if (labels == "").all():
        raise InputError(f"--regions labels none of the targets, which have names like {str(benchmark.targets[0])!r}")
    return dataclasses.replace(benchmark, regions=labels, notes=(*benchmark.notes, *notes))


def _entries(source: Any) -> Iterable[tuple[str, str, str]]:
    """Of a mapping or a table: a subject ("" for all), a target and its region."""
    if isinstance(source, Mapping | pd.Series):
        if not all(pd.api.types.is_scalar(region) for _, region in source.items()):
            raise InputError("regions must map each target to one region, as in {'Fz': 'frontal'}")
        return [
            ("", str(target), "" if pd.isna(region) else plain_id(str(region))) for target, region in source.items()
        ]
    table = read_table(source, ["target", "region"])
    targets = table.text("target")
    subjects = table.labels(who[0]) if (who := table.names(SUBJECT_NAMES)) else [""] * len(targets)
    return zip(subjects, targets, map(_region, table.verbatim("region")), strict=True)


def _region(cell: str) -> str:
    """MATLAB's empty cell is read as []."""
    return "" if is_missing(cell) or cell == "[]" else plain_id(" ".join(cell.split()))


def _look_up(benchmark: Benchmark, entries: Iterable[tuple[str, str, str]]) -> tuple[np.ndarray, list[str]]:
    """[target] labels, and a note on any entries that match no target, as a misspelt one would."""
    region_of: dict[tuple[str, str], str] = {}
    for subject, target, region in entries:
        if (other := region_of.setdefault((subject, target), region)) != region:
            raise InputError(f"--regions puts the target {target!r} in both {other!r} and {region!r}")
    owned = zip(benchmark.subjects.tolist(), benchmark.targets.tolist(), strict=True)
    keys = [key if key in region_of else ("", key[1]) for key in owned]
    unused = sorted(" ".join(key).strip() for key in region_of.keys() - set(keys))
    notes = [f"The regions list targets that the data lack ({len(unused):,}, such as {unused[0]!r})."] if unused else []
    return np.array([region_of.get(key, "") for key in keys]), notes


def _from_variable(benchmark: Benchmark, name: str | Path) -> tuple[np.ndarray, list[str]]:
    """By name if the variable's file names the targets, and else by position."""
    file = open_file(name)
    array = file.main("regions", "region", or_text=True)
    cells = [each if isinstance(each, str) else f"{each:.15g}" for each in as_labels(array).tolist()]
    values = np.array([_region(cell) for cell in cells])
    names = target_names(Opened(file, array), array if array.ndim == 1 else in_memory(array.source, values))
    if isinstance(names, Positions) or not benchmark.named_targets or np.array_equal(names, benchmark.targets):
        return _by_position(benchmark, values, name), []
    return _look_up(benchmark, zip([""] * len(values), names.tolist(), values.tolist(), strict=True))


def _by_position(benchmark: Benchmark, values: np.ndarray, name: str | Path) -> np.ndarray:
    """A label for each target, or for each of one subject's targets if all subjects have as many."""
    if len(values) == len(benchmark.targets):
        return values
    labels = np.full(len(benchmark.targets), "", values.dtype)
    for subject in np.unique(benchmark.subjects).tolist():
        own = benchmark.subjects == subject
        if own.sum() != len(values):
            raise InputError(f"{name} has {len(values):,} labels, but the subject {subject} has {own.sum():,} targets")
        labels[own] = values
    if benchmark.named_targets and first_conflict(benchmark.targets.tolist(), labels.tolist()):
        raise InputError(f"the subjects' targets are in different orders, so {name} needs their names, as 'target'")
    return labels


def _from_atlas(benchmark: Benchmark, atlas: str | Path) -> np.ndarray:
    if not benchmark.masks:
        raise InputError(f"the atlas {atlas} needs to know where the targets lie: give --mask")
    labels = np.full(len(benchmark.targets), "", object)
    for subject, mask in benchmark.masks.items():
        labels[benchmark.subjects == subject] = mask.labels(atlas)
    return labels.astype(str)
