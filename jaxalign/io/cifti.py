"""CIFTI-2 files in and out: dense (vertices and voxels) or parcellated."""

import dataclasses
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.errors import InputError
from jaxalign.files import atomic
from jaxalign.io.gifti import LETTERS
from jaxalign.io.lazy_array import Array, reading
from jaxalign.io.nifti import SAME_PLACE, region_names

_Place = tuple[str, int] | tuple[int, int, int]  # a structure's vertex, or a voxel


def is_cifti(path: str | Path) -> bool:
    return bool(re.search(r"\.[dp](tseries|scalar|label|conn)\.nii$", str(path).lower()))


def _load(path: str | Path) -> tuple[Any, Any, "Cifti"]:
    """The image, the axis of its rows, and the layout of its columns."""
    from nibabel import cifti2  # slow to import, and only images need it

    if not is_cifti(path):
        raise InputError(f"{path} must be a CIFTI file (such as .dlabel.nii or .dscalar.nii), as the responses are")
    with reading(path):
        image = cifti2.Cifti2Image.from_filename(path)
        rows, columns = map(image.header.get_axis, range(image.ndim))
    places = cifti2.BrainModelAxis, cifti2.ParcelsAxis
    if isinstance(rows, places) or not isinstance(columns, places):
        raise InputError(f"{path} must hold scans or maps of the brain, not connectivity")
    return image, rows, Cifti(columns, isinstance(columns, cifti2.ParcelsAxis))


def _structure(name: str) -> str:
    """As GIFTI spells it: CIFTI_STRUCTURE_CORTEX_LEFT is CortexLeft."""
    return name.removeprefix("CIFTI_STRUCTURE_").title().replace("_", "")


@dataclasses.dataclass(frozen=True)
class Cifti:
    """The columns of a file: grayordinates, or parcels if they are `named`."""

    axis: Any
    named: bool

    @classmethod
    def open(cls, paths: Sequence[Path]) -> tuple["Cifti", Array]:
        """The layout, and [row, column] values."""
        image, _, layout = _load(paths[0])
        dtype = np.result_type(np.float32, image.get_data_dtype())
        return layout, Array(str(paths[0]), image.shape, dtype, lambda index: np.asarray(image.dataobj)[index].copy())

    @property
    def vertices(self) -> dict[str, int]:
        return {_structure(name): count for name, count in self.axis.nvertices.items()}

    def _places(self) -> Iterator[Sequence[_Place]]:
        """What each column covers."""
        if self.named:
            for voxels, vertices in zip(self.axis.voxels, self.axis.vertices, strict=True):
                surface = [(_structure(name), each) for name, own in vertices.items() for each in own.tolist()]
                yield [*surface, *map(tuple, voxels.tolist())]
            return
        for name, _, part in self.axis.iter_structures():
            if name in self.axis.nvertices:
                yield from ([(_structure(name), vertex)] for vertex in part.vertex.tolist())
            else:
                yield from ([tuple(voxel)] for voxel in part.voxel.tolist())

    def names(self) -> np.ndarray:
        if self.named:
            return self.axis.name.astype(str)
        return np.array(["_".join(str(LETTERS.get(str(part), part)) for part in own) for (own,) in self._places()])

    def _matching(self, path: str | Path) -> tuple[np.ndarray, Any]:
        """A file's first map at our columns, and its axis of maps. It may cover more of the brain, or less."""
        image, rows, other = _load(path)
        shared = self.vertices.keys() & other.vertices.keys()
        same = all(self.vertices[structure] == other.vertices[structure] for structure in shared)
        if self.axis.affine is not None and other.axis.affine is not None:
            same &= np.allclose(self.axis.affine, other.axis.affine, atol=SAME_PLACE)
        if not same:
            raise InputError(f"{path} is on another mesh or grid of voxels than the responses: resample it")
        with reading(path):
            values = np.nan_to_num(image.dataobj[0]).tolist()
        at = {place: value for own, value in zip(other._places(), values, strict=True) for place in own}
        # A parcel takes the value that most of it has.
        return np.array([statistics.mode([at.get(place, 0) for place in own] or [0]) for own in self._places()]), rows

    def values(self, path: str | Path) -> np.ndarray:
        return self._matching(path)[0]

    def labels(self, atlas: str | Path) -> np.ndarray:
        keys, rows = self._matching(atlas)
        table = rows.label[0] if hasattr(rows, "label") else {}
        return region_names(keys, {key: name for key, (name, _) in table.items()}, atlas)

    def by_structure(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """[column] values at the vertices of each surface, with NaN where there is none."""
        parts = {structure: np.full(count, np.nan) for structure, count in self.vertices.items()}
        for own, value in zip(self._places(), values.tolist(), strict=True):
            for place in own:
                if len(place) == 2:
                    parts[place[0]][place[1]] = value
        return parts

    def files(self, stem: Path) -> list[Path]:
        return [Path(f"{stem}.pscalar.nii" if self.named else f"{stem}.dscalar.nii")]

    def write(self, maps: np.ndarray, names: Sequence[str], stem: Path) -> None:
        """`maps` is [map, column]."""
        from nibabel import cifti2  # slow to import, and only images need it

        image = cifti2.Cifti2Image(maps, (cifti2.ScalarAxis(names), self.axis))
        intent = "ConnParcelScalr" if self.named else "ConnDenseScalar"
        image.nifti_header.set_intent(intent, name=intent)
        with atomic(self.files(stem)[0]) as draft:
            image.to_filename(draft)
