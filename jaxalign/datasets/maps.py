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
            path, own = Path(folder) / f"{file_name(subject)}_{name}.nii.gz", array[..., benchmark.subjects == subject]
            if np.isnan(own).all():
                path.unlink(missing_ok=True)  # it would be that of the result which this one replaces
            else:
                mask.write(own, path)
                paths.append(path)
    return paths
