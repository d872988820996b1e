"""Where on the cortex the targets of GIFTI and CIFTI files lie. It is to them what a `Mask` is to volumes."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io import gifti
from jaxalign.io.cifti import Cifti, is_cifti
from jaxalign.io.lazy_array import Array
from jaxalign.io.nifti import Mask, inside_of


def is_surface(path: str | Path) -> bool:
    return gifti.is_gifti(path) or is_cifti(path)


@dataclasses.dataclass(frozen=True, eq=False)
class Surface:
    """The targets are those of the `layout`'s vertices, grayordinates or parcels that are `inside`."""

    path: Path  # of some responses
    layout: gifti.Gifti | Cifti
    inside: np.ndarray
    mesh: Path | None = None  # to draw on, if the user named one

    def names(self) -> np.ndarray:
        return self.layout.names()[self.inside]

    def labels(self, atlas: str | Path) -> np.ndarray:
        """[target] region names, "" for none, from a .label.gii (either side's, of a pair) or a .dlabel.nii."""
        return self.layout.labels(atlas)[self.inside]

    def filled(self, values: np.ndarray, outside: float) -> np.ndarray:
        """[..., target] values at all the places of the layout."""
        whole = np.full(values.shape[:-1] + self.inside.shape, outside, np.float32)
        whole[..., self.inside] = values
        return whole

    def files(self, stem: Path) -> list[Path]:
        return self.layout.files(stem)

    def write(self, values: np.ndarray, stem: Path) -> None:
        """[target] or [map, target] values to the `files`, with 0 outside the mask."""
        names = [stem.name] if values.ndim == 1 else [f"{stem.name} {index}" for index in range(len(values))]
        self.layout.write(self.filled(np.atleast_2d(values), 0), names, stem)


Geometry = Mask | Surface


def open_surface(paths: Sequence[Path], mask: str | Path | None) -> tuple[Surface, Array]:
    """One CIFTI file, or one or two hemispheres, as [row, target]. `mask` marks the targets, or is a mesh."""
    layout, whole = Cifti.open(paths) if is_cifti(paths[0]) else gifti.Gifti.open(paths)
    everywhere = np.ones(whole.shape[1], bool)
    if not mask:
        return Surface(paths[0], layout, everywhere), whole
    if gifti.is_gifti(mask) and gifti.is_mesh(mesh := gifti.load(mask)[1]):
        if (count := len(mesh.agg_data("pointset"))) not in layout.vertices.values():
            raise InputError(f"the mesh {mask} has {count:,} vertices, which no hemisphere of {whole.source} has")
        return Surface(paths[0], layout, everywhere, Path(mask)), whole
    inside = inside_of(layout.values(mask), mask)
    array = Array(whole.source, (len(whole), int(inside.sum())), whole.dtype, lambda index: whole[:][:, inside][index])
    return Surface(paths[0], layout, inside), array


def pair_hemispheres(names: Iterable[str | Path], keys: Iterable[object]) -> list[list[int]]:
    """The indices of each recording's files. GIFTI files with one key, named alike but for their side, are one."""
    groups: dict[object, list[int]] = {}
    for index, (name, key) in enumerate(zip(names, keys, strict=True)):
        groups.setdefault((gifti.without_side(name), key) if gifti.is_gifti(name) else index, []).append(index)
    return list(groups.values())
