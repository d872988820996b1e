"""A picture of a map: slices through a volume, and the outer and inner side of each hemisphere."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw

from jaxalign.errors import InputError
from jaxalign.io import gifti
from jaxalign.io.figures import drawing, shorten
from jaxalign.io.nifti import Mask
from jaxalign.io.surface import Geometry, Surface

_SLICES = 6
_PIXELS = 420  # along a hemisphere
_GREY = 0.75
_MNI = 4  # NIfTI's code for that space
_FSAVERAGE5 = 10242
# fsaverage5 to 7 share their first vertices. fsLR and CIVET have two of these sizes, so the file's name must tell.
_FSAVERAGE_SIZES = (_FSAVERAGE5, 40962, 163842)
_Mesh = tuple[np.ndarray, np.ndarray]  # [vertex, 3] places and [triangle, 3] vertices


@dataclasses.dataclass(frozen=True)
class View:
    """A panel, worked out once for all maps. Nilearn's own plots would take seconds for each."""

    title: str
    targets: np.ndarray  # [down, across]: which each pixel shows, or -1
    ground: np.ndarray  # [down, across]: the grey to show where there is no value
    light: np.ndarray | float = 1
    aspect: float = 1


def views(geometry: Geometry) -> list[View]:
    """Empty for a surface whose mesh is unknown."""
    return list(_slices(geometry) if isinstance(geometry, Mask) else _sides(geometry))


def draw_map(panels: list[View], values: np.ndarray, title: str, label: str, path: Path) -> None:
    """[target] values, on a scale that is symmetric about 0 if any is negative."""
    finite = values[np.isfinite(values)]
    limit = float(np.abs(finite).max(initial=0)) or 1
    whole = bool((finite == finite.round()).all())
    signed = (finite < 0).any()
    colours = ScalarMappable(Normalize(-limit if signed else 0, limit), "RdBu_r" if signed else "viridis")
    with drawing(9.6, 2.5, path) as figure:
        figure.set_layout_engine("none")
        figure.suptitle(title, fontsize=10)
        grid = {"left": 0.01, "right": 0.89, "bottom": 0.04, "top": 0.8, "wspace": 0.04}
        for axes, view in zip(figure.subplots(1, len(panels), squeeze=False, gridspec_kw=grid)[0], panels, strict=True):
            seen = np.pad(values, (0, 1), constant_values=np.nan)[view.targets]
            pixels = np.where(np.isnan(seen)[..., None], view.ground[..., None], colours.to_rgba(seen)[..., :3])
            axes.imshow(pixels * np.expand_dims(view.light, -1), aspect=view.aspect, interpolation="nearest")
            axes.set_title(view.title, fontsize=8)
            axes.set_axis_off()
        figure.colorbar(
            colours, figure.add_axes((0.91, 0.1, 0.012, 0.7)), label=label, ticks=MaxNLocator(5, integer=whole)
        )


def _slices(mask: Mask) -> Iterator[View]:
    """Seen from above, with left on the left. Only a volume known to be in MNI space lies on that template."""
    from nilearn import datasets, image  # an extra

    numbered = image.reorder_img(mask.to_image(np.arange(mask.inside.sum()) + 1), resample="nearest")
    targets, affine = np.asarray(numbered.dataobj).astype(int) - 1, numbered.affine
    ground = np.where(targets < 0, 0, _GREY)
    if mask.image.header["sform_code"] == _MNI or "mni" in mask.path.name.lower():
        anatomy = image.resample_to_img(datasets.load_mni152_template(2), numbered, "nearest").get_fdata()
        ground = np.where(anatomy > 0.1, 0.7 * anatomy.clip(0, 1), ground)
    across, along, _ = (slice(each.min(), each.max() + 1) for each in np.nonzero(ground))
    filled = np.flatnonzero((targets >= 0).any(axis=(0, 1)))
    for level in np.unique(filled[((np.arange(_SLICES) + 0.5) * len(filled) / _SLICES).astype(int)]):
        shown, grey = (np.rot90(volume[across, along, level]) for volume in (targets, ground))
        title = f"L    z = {affine[2, 2] * level + affine[2, 3]:.0f}    R"
        yield View(title, shown, grey, aspect=affine[1, 1] / affine[0, 0])


def _sides(surface: Surface) -> Iterator[View]:
    numbers = surface.layout.by_structure(surface.filled(np.arange(surface.inside.sum()), np.nan))
    for structure, targets in numbers.items():
        if found := _find_mesh(surface, structure, len(targets)):
            name, mesh = found
            letter = gifti.LETTERS.get(structure)
            sides = {"L": ("L lateral", "L medial"), "R": ("R medial", "R lateral")}
            for side, from_left in zip(
                sides.get(letter or "", ("from the left", "from the right")), (True, False), strict=True
            ):
                vertices, light = _project(*mesh, from_left)
                shown = np.where(vertices < 0, -1, np.nan_to_num(targets, nan=-1).astype(int)[vertices])
                yield View(f"{side}\n{name}", shown, np.where(vertices < 0, 1, _GREY), light)


def _project(points: np.ndarray, triangles: np.ndarray, from_left: bool) -> tuple[np.ndarray, np.ndarray]:
    """The vertex that each pixel shows (-1 for none), and how brightly it is lit.

    The triangles are painted from back to front, each with its number for a colour.
    """
    corners = points[triangles] * ((-1, -1, 1) if from_left else (1, 1, 1))  # towards the eye, rightwards, upwards
    order = np.argsort(corners[..., 0].mean(axis=1))
    low, high = corners.min(axis=(0, 1))[1:], corners.max(axis=(0, 1))[1:]
    flat = (corners[order, :, 1:] - low) * (_PIXELS - 1) / (high - low).max()
    width, height = flat.max(axis=(0, 1)).astype(int) + 1
    canvas = Image.new("I", (width, height), -1)
    pen = ImageDraw.Draw(canvas)
    for triangle, outline in zip(order.tolist(), flat.reshape(-1, 6).tolist(), strict=True):
        pen.polygon(outline, fill=triangle)
    shown = np.asarray(canvas)[::-1]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = np.abs(normals[:, 0]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)
    # Of a triangle's corners, a pixel shows the nearest.
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)[::-1]), axis=-1)
    nearest = np.linalg.norm(flat[np.argsort(order)[shown]] - pixels[:, :, None], axis=-1).argmin(axis=-1)
    return np.where(shown < 0, -1, triangles[shown, nearest]), np.where(shown < 0, 1, 0.6 + 0.4 * facing[shown])


def _find_mesh(surface: Surface, structure: str, count: int) -> tuple[str, _Mesh] | None:
    """The mesh that the user named, or else one beside the data, or else fsaverage5. Nothing is downloaded."""
    beside = sorted(surface.path.parent.glob("*.surf.gii"), key=lambda path: ("inflated" not in path.name, path.name))
    usable = [path for path in beside if not re.search("flat(?!ed)|sphere", path.name)]
    for path in gifti.with_other_side(surface.mesh) if surface.mesh else usable:
        if mesh := _read_mesh(path, structure, count):
            return shorten(path.name, 28), mesh
    name = surface.path.name.lower()
    on_fsaverage = "fsaverage" in name or (count == _FSAVERAGE5 and not re.search("space-|fslr|onavg", name))
    if not (on_fsaverage and count in _FSAVERAGE_SIZES and structure in gifti.LETTERS):
        return None
    from nilearn.datasets import load_fsaverage  # an extra

    part = load_fsaverage("fsaverage5")["inflated"].parts[structure.removeprefix("Cortex").lower()]
    return "fsaverage5", (part.coordinates, part.faces)


def _read_mesh(path: Path, structure: str, count: int) -> _Mesh | None:
    """None unless it fits. A damaged file that merely lies beside the data must not cost a run its results."""
    with contextlib.suppress(InputError):
        side, image = gifti.load(path)
        points, triangles = image.agg_data(("pointset", "triangle"))
        if len(points) == count and len(triangles) and (side == structure or "" in (side, structure)):
            return points, triangles
    return None
