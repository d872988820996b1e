"""From a benchmark's name or file to a `Benchmark`."""

import dataclasses
from pathlib import Path
from typing import Any

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.catalogue import DATASETS
from jaxalign.datasets.columns import Columns
from jaxalign.datasets.simulated import simulate
from jaxalign.datasets.story_table import read_story_table
from jaxalign.datasets.table import read_benchmark_table
from jaxalign.errors import InputError, unknown
from jaxalign.io.arrays import is_array_file
from jaxalign.io.nifti import is_nifti

_BUILT_IN = {"simulated": lambda: simulate().benchmark}


def load_benchmark(name: str | Path, *, progress: bool = True, **columns: Any) -> Benchmark:
    """A built-in benchmark by name, or a table by path. For a table, `columns` are the fields of `Columns`."""
    if str(name).lower() in _BUILT_IN:
        return _BUILT_IN[str(name).lower()]()
    if str(name).lower() in DATASETS:
        return DATASETS[str(name).lower()].load(str(name).lower(), progress)
    if Path(name).is_file():
        if is_array_file(name) or is_nifti(name):
            raise InputError(f"{name} holds responses: give it as --responses, and its table of stimuli as --benchmark")
        layout = Columns(**columns)
        read = read_benchmark_table(name, layout) if layout.tr is None else read_story_table(name, layout, progress)
        return dataclasses.replace(read, selection=layout.selection())
    if Path(name).suffix:
        raise InputError(f"{name}: no such file")
    raise unknown("benchmark", str(name), [*DATASETS, *_BUILT_IN])
