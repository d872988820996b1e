"""Values for each target, written back into the subjects' volumes or surfaces, and drawn."""

import functools
import importlib.util
import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.files import file_name

_NO_NILEARN = "For pictures of the maps, install Nilearn: pip install 'jaxalign[maps]'"
_NO_MESH = "For pictures of the maps, give their mesh as --mask=FILE.surf.gii, or put it beside the responses."


def write_maps(benchmark: Benchmark, values: Mapping[str, np.ndarray], folder: str | Path) -> list[Path]:
    """Images for each subject whose targets have places, in the format that came in, and a picture of each.

    `values` are [target] or [map, target]. Returns the images' paths.
    """
    paths, written = [], []
    for subject, mask in benchmark.masks.items():
        for name, array in values.items():
            stem, own = Path(folder) / f"{file_name(subject)}_{name}", array[..., benchmark.subjects == subject]
            # Any that is left would be that of the result which this one replaces.
            for path in Path(f"{stem}.png"), *(mask.files(stem) if np.isnan(own).all() else []):
                path.unlink(missing_ok=True)
            if not np.isnan(own).all():
                mask.write(own, stem)
                paths += mask.files(stem)
                written.append((subject, name, own, Path(f"{stem}.png")))
    if written and (hint := _draw(benchmark, written)):
        logging.getLogger(__name__).warning(hint)
    return paths


def _draw(benchmark: Benchmark, maps: list[tuple[str, str, np.ndarray, Path]]) -> str | None:
    """Returns what the user can do about any picture that could not be drawn."""
    if not importlib.util.find_spec("nilearn"):
        return _NO_NILEARN
    from jaxalign.io import map_pictures  # Matplotlib is slow to import

    views, hint = functools.cache(map_pictures.views), None
    for subject, name, values, path in maps:
        if panels := views(benchmark.masks[subject]):
            title = f"{name}, subject {subject}" + (" (SIMULATED responses)" if benchmark.simulated else "")
            shown, label = _as_drawn(name, values)
            map_pictures.draw_map(panels, shown, title, label, path)
        else:
            hint = _NO_MESH
    return hint


def _as_drawn(name: str, values: np.ndarray) -> tuple[np.ndarray, str]:
    """[target] values, and what they are."""
    if name in ("p", "q"):
        return -np.log10(np.maximum(values, 1e-300)), f"\N{MINUS SIGN}log10 {name}"
    if values.ndim == 1 or len(values) == 1:
        return values.ravel(), name
    highest = np.nan_to_num(values, nan=-np.inf).argmax(axis=0)
    return np.where(np.isnan(values).all(axis=0), np.nan, highest), f"highest of the {len(values)} maps, from 0"
