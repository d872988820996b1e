"""Values for each target, written back into the subjects' volumes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.files import file_name


def write_maps(benchmark: Benchmark, values: Mapping[str, np.ndarray], folder: str | Path) -> list[Path]:
    """A NIfTI image for each subject with a mask and each of `values`, which are [target] or [volume, target]."""
    paths = []
    for subject, mask in benchmark.masks.items():
        for name, array in values.items():
            stem, own = Path(folder) / f"{file_name(subject)}_{name}", array[..., benchmark.subjects == subject]
            if np.isnan(own).all():
                for path in mask.files(stem):
                    path.unlink(missing_ok=True)  # it would be that of the result which this one replaces
            else:
                mask.write(own, stem)
                paths += mask.files(stem)
    return paths
