"""Which of a result's values are written as maps, and where."""

from pathlib import Path

import numpy as np

from jaxalign.files import file_name
from jaxalign.scoring.identity import Names
from jaxalign.scoring.result import Result


def result_maps(result: Result) -> dict[str, np.ndarray]:
    layers = [index for index, label in enumerate(result.labels) if label.kind == "layer"]
    maps = {"r": result.by_target[result.headline], "layers": result.by_target[layers]}
    maps["gain"] = result.gain_by_target[0] if result.gains else maps["r"] * np.nan
    return maps | {"ceiling": result.ceiling_by_target, "p": result.p, "q": result.q}


def maps_folder(folder: Path, labels: Names) -> Path:
    return folder / "maps" / file_name(" ".join(labels))
