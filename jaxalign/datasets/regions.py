"""Which region each target lies in, from a mapping, a table, a variable or an atlas."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.errors import InputError
from jaxalign.io.arrays import as_labels, is_array_file, open_array
from jaxalign.io.tables import read_table

_ATLAS_SUFFIXES = (".nii", ".nii.gz", ".gii")


def with_regions(benchmark: Benchmark, regions: Any) -> Benchmark:
    """The benchmark with its targets labelled by region.

    Args:
        benchmark: the data.
        regions: a mapping from target to region; a table or DataFrame with the columns `target`, `region` and perhaps
            `subject`; a variable "FILE:NAME" with a label for each target; or an atlas image. None changes nothing.

    Example:
        >>> import jaxalign
        >>> data = jaxalign.Benchmark.from_arrays(["Hi.", "Go."], [[1, 2], [3, 5]], targets=["Fz", "Pz"])
        >>> with_regions(data, {"Fz": "frontal"}).regions.tolist()
        ['frontal', '']
    """
    if regions is None:
        return benchmark
    is_path = isinstance(regions, str | Path)
    if isinstance(regions, Mapping):
        labels = _look_up(benchmark, (("", str(target), str(region)) for target, region in regions.items()))
    elif is_path and str(regions).lower().endswith(_ATLAS_SUFFIXES):
        labels = _from_atlas(benchmark, regions)
    elif is_path and is_array_file(regions):
        labels = _from_variable(benchmark, regions)
    else:
        labels = _from_table(benchmark, regions)
    if (labels == "").all():
        raise InputError(f"--regions labels none of the targets, which have names like {str(benchmark.targets[0])!r}")
    return dataclasses.replace(benchmark, regions=labels)


def _look_up(benchmark: Benchmark, entries: Iterable[tuple[str, str, str]]) -> np.ndarray:
    """Each entry is a subject ("" for all), a target and its region."""
    region_of: dict[tuple[str, str], str] = {}
    for subject, target, region in entries:
        if (other := region_of.setdefault((subject, target), region)) != region:
            raise InputError(f"--regions puts the target {target!r} in both {other!r} and {region!r}")
    owned = zip(benchmark.subjects.tolist(), benchmark.targets.tolist(), strict=True)
    return np.array([region_of.get((subject, target), region_of.get(("", target), "")) for subject, target in owned])


def _from_table(benchmark: Benchmark, source: Any) -> np.ndarray:
    table = read_table(source, ["target", "region"])
    targets = table.text("target")
    subjects = table.labels("subject") if table.has("subject") else [""] * len(targets)
    return _look_up(benchmark, zip(subjects, targets, map(str.strip, table.verbatim("region")), strict=True))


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
