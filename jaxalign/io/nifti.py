"""NIfTI images in, through a mask, and maps out."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxalign.errors import InputError
from jaxalign.files import atomic
from jaxalign.io.lazy_array import Array, reading
from jaxalign.io.tables import read_table

SAME_PLACE = 1e-2  # mm


def inside_of(values: np.ndarray, path: str | Path) -> np.ndarray:
    """Where a mask is not 0."""
    values = np.nan_to_num(values)
    if not values.any():
        raise InputError(f"the mask {path} is empty")
    if (values != values.round()).any() and len(np.unique(values[values != 0])) > 1:
        raise InputError(f"the mask {path} holds fractions: threshold it, so that it is 0 outside and 1 inside")
    return values != 0


def region_names(keys: np.ndarray, names: Mapping[int, str], atlas: str | Path) -> np.ndarray:
    """An atlas's whole numbers as names. By every format's convention, 0 is no region."""
    distinct, inverse = np.unique(np.nan_to_num(keys), return_inverse=True)
    if not np.allclose(distinct, distinct.round(), rtol=0, atol=1e-3):
        raise InputError(f"the atlas {atlas} holds fractions, not labels: resample it by nearest neighbour")
    return np.array([names.get(key) or str(key) if key > 0 else "" for key in map(round, distinct.tolist())])[inverse]


def is_nifti(path: str | Path) -> bool:
    return str(path).lower().endswith((".nii", ".nii.gz"))


@dataclasses.dataclass(frozen=True, eq=False)
class Mask:
    """Its voxels are the targets, in the order of `np.nonzero`, which is also Nilearn's."""

    path: Path
    inside: np.ndarray
    image: Any

    @classmethod
    def read(cls, path: str | Path) -> Self:
        image = _load(path)
        if len(image.shape) < 3 or np.prod(image.shape[3:]) > 1:
            raise InputError(f"the mask {path} must be one 3-D volume, not {image.shape}")
        with reading(path):
            values = np.asarray(image.dataobj).reshape(image.shape[:3])
        return cls(Path(path), inside_of(values, path), image)

    def names(self) -> np.ndarray:
        return np.array([f"{i}_{j}_{k}" for i, j, k in np.argwhere(self.inside).tolist()])

    def labels(self, atlas: str | Path) -> np.ndarray:
        """[target] region names, "" for none. A BIDS table beside the atlas names its numbers."""
        image = _load(atlas)
        if image.shape[:3] != self.inside.shape or np.prod(image.shape[3:]) > 1:
            raise InputError(f"the atlas {atlas} must be 3-D on the grid of {self.path}, not {image.shape}")
        if not np.allclose(image.affine, self.image.affine, atol=SAME_PLACE):
            raise InputError(f"the atlas {atlas} and the mask {self.path} have different affines: resample the atlas")
        with reading(atlas):
            keys = np.asarray(image.dataobj).reshape(self.inside.shape)[self.inside]
        names = {}
        if (beside := Path(re.sub(r"(?i)\.nii(\.gz)?$", ".tsv", str(atlas)))).exists():
            table = read_table(beside, ["index", "name"])
            names = dict(zip(map(int, table.complete_numbers("index")), table.text("name"), strict=True))
        return region_names(keys, names, atlas)

    def open(self, path: str | Path) -> Array:
        """A 4-D image as [volume, voxel]. Each access reads all of it, one volume at a time."""
        image = _load(path)
        if len(image.shape) != 4 or image.shape[:3] != self.inside.shape:
            raise InputError(f"{path} must be 4-D on the grid of {self.path}, {self.inside.shape}, not {image.shape}")
        if not np.allclose(image.affine, self.image.affine, atol=SAME_PLACE):
            raise InputError(f"{path} and the mask {self.path} have different affines: resample the mask to the image")
        places = np.ravel_multi_index(np.nonzero(self.inside), self.inside.shape, order="F")

        def read(index: tuple) -> np.ndarray:
            volumes = _load(path, keep_file_open=True).dataobj
            values = np.empty((image.shape[3], len(places)), np.float32)
            for volume, row in enumerate(values):
                row[:] = volumes[..., volume].ravel("F")[places]
            return values[index]

        return Array(str(path), (image.shape[3], len(places)), np.dtype(np.float32), read)

    def files(self, stem: Path) -> list[Path]:
        return [Path(f"{stem}.nii.gz")]

    def write(self, values: np.ndarray, stem: Path) -> None:
        with atomic(self.files(stem)[0]) as draft:
            self.to_image(values).to_filename(draft)

    def to_image(self, values: np.ndarray) -> Any:
        """[voxel] values as a 3-D image, or [volume, voxel] as a 4-D one, with 0 outside the mask."""
        import nibabel  # slow to import, and only images need it

        volumes = np.zeros(self.inside.shape + values.shape[:-1], np.float32)
        volumes[self.inside] = values.T
        image = nibabel.Nifti1Image(volumes, self.image.affine)
        image.header.set_xyzt_units(self.image.header.get_xyzt_units()[0])
        image.set_sform(*self.image.get_sform(coded=True))
        image.set_qform(*self.image.get_qform(coded=True))
        return image


def _load(path: str | Path, **options: Any) -> Any:
    import nibabel  # slow to import, and only images need it

    if not is_nifti(path):
        raise InputError(f"{path} is not a NIfTI image: its name must end in .nii or .nii.gz")
    with reading(path):
        return nibabel.load(path, **options)
