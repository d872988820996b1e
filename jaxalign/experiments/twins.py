"""Finding two checkpoints of a series that hold the same weights, which would draw a flat curve with no error."""

import collections
import zipfile
from collections.abc import Iterator
from pathlib import Path

from jaxalign.errors import InputError
from jaxalign.experiments.roster import ModelSpec
from jaxalign.experiments.steps import Steps
from jaxalign.files import digest, read_plain_fields
from jaxalign.models.folders import MANIFEST, model_folder
from jaxalign.models.hub import locate
from jaxalign.models.load import load_model
from jaxalign.models.weight_files import weight_files
from jaxalign.scoring.result import Result

_SAMPLES, _SAMPLE_BYTES = 64, 256


def check_weight_files(steps: Steps) -> None:
    """Downloads the unmeasured checkpoints in turn. Only those that look alike are read whole."""
    for series, checkpoints in _published(steps):
        alike: dict[tuple[str, ...], list[ModelSpec]] = collections.defaultdict(list)
        for model in filter(steps.missing, checkpoints):
            name = steps.workspace.load_name(model)
            files = _files(name)
            if not files or not all(file.exists() for file in files):
                continue  # loading it says what is wrong
            earlier = alike[tuple(map(_sketch, files))]
            for other in earlier:
                if _same_weights(steps.workspace.load_name(other), name):
                    raise _twins(series, other, model)
            earlier.append(model)


def check_scored_weights(steps: Steps) -> None:
    """Each result records a hash of the loaded weights, which finds twins however they were stored."""
    for series, checkpoints in _published(steps):
        owners: dict[str, ModelSpec] = {}
        for model in checkpoints:
            results = (path for each, path in steps.outputs(model) if path and path.suffix == ".npz" and path.exists())
            # A masked model's file of effects is empty.
            if result := next((path for path in results if path.stat().st_size), None):
                (record,) = read_plain_fields(result, Result, "record")
                if (weights := record["weights_sha256"]) in owners:
                    raise _twins(series, owners[weights], model)
                owners[weights] = model


def _published(steps: Steps) -> Iterator[tuple[str, list[ModelSpec]]]:
    """A reference is left out, since it may well be its series' last checkpoint."""
    for name in steps.workspace.config.checkpoints:
        yield name, [place.model for place in steps.roster.places if place.series == name and place.role == "trained"]


def _twins(series: str, one: ModelSpec, other: ModelSpec) -> InputError:
    return InputError(
        f"{one.name} and {other.name} hold the same weights: leave the wrong one out of the series {series}"
    )


def _files(name: str) -> list[Path]:
    folder = model_folder(locate(name))
    if (folder / MANIFEST).exists():
        return sorted(file for file in (folder / "params").rglob("*") if file.is_file())
    return weight_files(folder)


def _sketch(file: Path) -> str:
    """The same for two saves of one set of tensors, and found without reading them."""
    if file.suffix == ".bin":
        try:
            with zipfile.ZipFile(file) as archive:  # PyTorch's: an entry for each tensor, with a checksum
                return digest(sorted(entry.CRC for entry in archive.infolist() if "/data/" in entry.filename))
        except zipfile.BadZipFile:
            pass  # its older format, which is sampled as the others are
    with file.open("rb") as stream:
        start = 8 + int.from_bytes(stream.read(8), "little") if file.suffix == ".safetensors" else 0  # past the header
        size, samples = file.stat().st_size, []
        for place in range(start, size, max((size - start) // _SAMPLES, 1)):
            stream.seek(place)
            samples.append(stream.read(_SAMPLE_BYTES).hex())
    return digest(samples)


def _same_weights(one: str, other: str) -> bool:
    return (
        digest(*_files(one)) == digest(*_files(other)) or load_model(one).fingerprint == load_model(other).fingerprint
    )
