"""Values for each target, written back into the subjects' volumes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxalign.benchmarks.benchmark import Benchmark
from jaxalign.benchmarks.identity import Names
from jaxalign.benchmarks.result import Result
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


def result_maps(result: Result) -> dict[str, np.ndarray]:
    layers = [index for index, label in enumerate(result.labels) if label.kind == "layer"]
    maps = {"r": result.by_target[result.headline], "layers": result.by_target[layers]}
    maps["gain"] = result.gain_by_target[0] if result.gains else maps["r"] * np.nan
    return maps | {"ceiling": result.ceiling_by_target, "p": result.p, "q": result.q}


def maps_folder(folder: Path, labels: Names) -> Path:
    return folder / "maps" / file_name(" ".join(labels))
