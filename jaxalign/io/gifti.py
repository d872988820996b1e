"""GIFTI files in and out. Each holds one hemisphere, so a brain is a pair of them."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from jaxalign.errors import InputError
from jaxalign.files import atomic
from jaxalign.io.lazy_array import Array, reading
from jaxalign.io.nifti import region_names

LETTERS = {"CortexLeft": "L", "CortexRight": "R"}
_STRUCTURE = "AnatomicalStructurePrimary"
# As in BIDS's hemi-L, FreeSurfer's lh. and the Human Connectome Project's .L.
_SIDE = re.compile(r"(?<![^._-])(?:hemi-)?(l|r|lh|rh|left|right)[._-]", re.IGNORECASE)


def is_gifti(path: str | Path) -> bool:
    return str(path).lower().endswith((".gii", ".gii.gz"))


def without_side(path: str | Path) -> Path:
    """What the names of a left and a right hemisphere's files have in common."""
    path = Path(path)
    if not is_gifti(path):
        return path
    name = _SIDE.sub(lambda mark: "." if mark[0].endswith(".") else "", path.name)
    return path.with_name(re.sub(r"[._-]+\.", ".", name).lstrip("."))


def with_other_side(path: str | Path) -> list[Path]:
    """A file, and the other hemisphere's if it lies beside it."""
    if not (path := Path(path)).is_file():
        raise InputError(f"{path}: no such file")
    return sorted(each for each in path.parent.iterdir() if without_side(each) == without_side(path))


def load(path: str | Path) -> tuple[str, Any]:
    """The structure, from the file's metadata or else its name ("" if neither says), and the image."""
    import nibabel  # slow to import, and only images need it

    if not is_gifti(path):
        raise InputError(f"{path} must be a GIFTI file (.gii), as the responses are")
    with reading(path):
        image: Any = nibabel.load(path)
        stated = image.meta.get(_STRUCTURE) or image.darrays[0].meta.get(_STRUCTURE)
    marks = _SIDE.findall(Path(path).name)
    named = {"l": "CortexLeft", "r": "CortexRight"}[marks[-1][0].lower()] if marks else ""
    return named if stated in (None, "", "Invalid") else stated, image


def is_mesh(image: Any) -> bool:
    return bool(image.get_arrays_from_intent("pointset"))


def _values(path: str | Path, image: Any) -> np.ndarray:
    """[row, vertex]. A file has an array for each row, or else one of [vertex, row]."""
    if is_mesh(image):
        raise InputError(f"{path} is a mesh, and holds no values")
    with reading(path):
        return np.concatenate([each.data.reshape(len(each.data), -1).T for each in image.darrays])


@dataclasses.dataclass(frozen=True)
class Gifti:
    """The vertices of one hemisphere, or those of the left and then the right."""

    vertices: dict[str, int]  # by structure
    named: ClassVar[bool] = False

    @classmethod
    def open(cls, paths: Sequence[Path]) -> tuple[Self, Array]:
        """The layout, and [row, vertex] values. Each access reads the whole files."""
        sides = {structure: (path, _values(path, image).shape) for path in paths for structure, image in [load(path)]}
        source, sides = " + ".join(map(str, paths)), dict(sorted(sides.items()))
        rows = {shape[0] for _, shape in sides.values()}
        if len(sides) < len(paths) or len(rows) > 1:
            raise InputError(f"{source} must be one left and one right hemisphere, of the same length")

        def read(index: tuple) -> np.ndarray:
            return np.hstack([_values(path, load(path)[1]) for path, _ in sides.values()], dtype=np.float32)[index]

        vertices = {structure: shape[1] for structure, (_, shape) in sides.items()}
        return cls(vertices), Array(source, (rows.pop(), sum(vertices.values())), np.dtype(np.float32), read)

    def names(self) -> np.ndarray:
        prefixes = {structure: f"{LETTERS.get(structure, structure)}_".lstrip("_") for structure in self.vertices}
        return np.array([f"{prefixes[each]}{vertex}" for each, size in self.vertices.items() for vertex in range(size)])

    def _matching(self, path: str | Path) -> list[tuple[np.ndarray, Any]]:
        """For each hemisphere, the [vertex] values and the image of `path` or of the other side's file."""
        found = {structure: (each, image) for each in with_other_side(path) for structure, image in [load(each)]}
        if len(self.vertices) == 1 and "" in (*self.vertices, *found):  # one of the two does not say its side
            found = dict.fromkeys(self.vertices, (Path(path), load(path)[1]))
        parts = []
        for structure, count in self.vertices.items():
            if structure not in found:
                raise InputError(f"{path} needs a file for {structure} beside it, named alike, as lh.* and rh.* are")
            if (values := _values(*found[structure])).shape != (1, count):
                raise InputError(f"{found[structure][0]} must be one map of {count:,} vertices, not {values.shape}")
            parts.append((values[0], found[structure][1]))
        return parts

    def values(self, path: str | Path) -> np.ndarray:
        return np.concatenate([values for values, _ in self._matching(path)])

    def labels(self, atlas: str | Path) -> np.ndarray:
        """A name that both hemispheres use is two regions, so it gets L or R before it."""
        parts = [
            region_names(keys, {each.key: getattr(each, "label", "") for each in image.labeltable.labels}, atlas)
            for keys, image in self._matching(atlas)
        ]
        shared = list(set(parts[0]) & set(parts[1]) - {""}) if len(parts) > 1 else []
        return np.concatenate(
            [
                np.where(np.isin(names, shared), np.char.add(f"{LETTERS.get(structure, structure)} ", names), names)
                for structure, names in zip(self.vertices, parts, strict=True)
            ]
        )

    def by_structure(self, values: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(values, np.cumsum(list(self.vertices.values()))[:-1], axis=-1)
        return dict(zip(self.vertices, parts, strict=True))

    def files(self, stem: Path) -> list[Path]:
        sides = (f"_hemi-{LETTERS[structure]}" if structure in LETTERS else "" for structure in self.vertices)
        return [Path(f"{stem}{side}.func.gii") for side in sides]

    def write(self, maps: np.ndarray, names: Sequence[str], stem: Path) -> None:
        """`maps` is [map, vertex]."""
        from nibabel import gifti  # slow to import, and only images need it

        for path, (structure, part) in zip(self.files(stem), self.by_structure(maps).items(), strict=True):
            arrays = [gifti.GiftiDataArray(row, meta={"Name": name}) for row, name in zip(part, names, strict=True)]
            meta = gifti.GiftiMetaData({_STRUCTURE: structure} if structure else {})
            with atomic(path) as draft:
                gifti.GiftiImage(darrays=arrays, meta=meta).to_filename(draft)
