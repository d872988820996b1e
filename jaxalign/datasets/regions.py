"""Which region each target lies in, from a mapping, a table, a variable or an atlas."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.errors import InputError
from jaxalign.io.arrays import as_labels, is_array_file, open_array
from jaxalign.io.nifti import is_nifti
from jaxalign.io.surface import is_surface
from jaxalign.io.tables import read_table

_NO_REGION = ("NA", "n/a", "NaN", "nan")


def with_regions(benchmark: Benchmark, regions: Any) -> Benchmark:
    """The benchmark with its targets labelled by region.

    Args:
        benchmark: the data.
        regions: a mapping from target to region; a table or DataFrame with the columns `target`, `region` and perhaps
            `subject`; a variable "FILE:NAME" with a label for each target; an atlas image; or "targets", for a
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
        labels = _from_variable(benchmark, regions)
    else:
        labels, notes = _look_up(benchmark, _entries(regions))
    if (labels == "").all():
        raise InputError(f"--regions labels none of the targets, which have names like {str(benchmark.targets[0])!r}")
    return dataclasses.replace(benchmark, regions=labels, notes=(*benchmark.notes, *notes))


def _entries(source: Any) -> Iterable[tuple[str, str, str]]:
    """Of a mapping or a table: a subject ("" for all), a target and its region."""
    if isinstance(source, Mapping):
        if not all(map(pd.api.types.is_scalar, source.values())):
            raise InputError("regions must map each target to one region, as in {'Fz': 'frontal'}")
        return [("", str(target), "" if pd.isna(region) else str(region)) for target, region in source.items()]
    table = read_table(source, ["target", "region"])
    targets = table.text("target")
    subjects = table.labels("subject") if table.has("subject") else [""] * len(targets)
    regions = [" ".join(cell.split()) for cell in table.verbatim("region")]
    return zip(subjects, targets, ["" if cell in _NO_REGION else cell for cell in regions], strict=True)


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


def _from_variable(benchmark: Benchmark, name: str | Path) -> np.ndarray:
    """A label for each target, or for each of one subject's targets if all subjects have as many."""
    values = as_labels(open_array(name, "regions", "region"))
    if values.dtype.kind != "U":
        values = np.array(["" if np.isnan(value) else f"{value:.15g}" for value in values.tolist()])
    if len(values) == len(benchmark.targets):
        return values
    labels = np.full(len(benchmark.targets), "", values.dtype)
    for subject in np.unique(benchmark.subjects).tolist():
        own = benchmark.subjects == subject
        if own.sum() != len(values):
            raise InputError(f"{name} has {len(values):,} labels, but the subject {subject} has {own.sum():,} targets")
        labels[own] = values
    return labels


def _from_atlas(benchmark: Benchmark, atlas: str | Path) -> np.ndarray:
    if not benchmark.masks:
        raise InputError(f"the atlas {atlas} needs to know where the targets lie: give --mask")
    labels = np.full(len(benchmark.targets), "", object)
    for subject, mask in benchmark.masks.items():
        labels[benchmark.subjects == subject] = mask.labels(atlas)
    return labels.astype(str)
