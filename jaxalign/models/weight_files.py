"""Finding and opening the weights in a Hugging Face folder, without running anything from them."""

import functools
import json
import mmap
import pickle
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np
import safetensors

from jaxalign.errors import InputError, first_line
from jaxalign.files import read_json
from jaxalign.models.unzipped import NotOnlyTensors, open_unzipped

# In order of preference.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# Weights of these types are kept so. Any other becomes float32.
HALF_TYPES = ("float16", "bfloat16")
_SAFETENSORS_TYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def import_torch(purpose: str) -> ModuleType:
    try:
        import torch
    except ImportError as error:
        raise InputError(f"{purpose} needs PyTorch: install jaxalign's extra with pip install '.[torch]'") from error
    return torch


def weight_files(folder: Path) -> list[Path]:
    """The one file, or all the shards, of the best format present. Empty if there is none."""
    for name in WEIGHT_FILES:
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            return [folder / Path(shard).name for shard in sorted(set(read_json(index).get("weight_map", {}).values()))]
    return []


def open_tensors(files: list[Path]) -> dict[str, Callable[[], np.ndarray]]:
    """For each tensor's name, a function that reads it."""
    tensors: dict[str, Callable[[], np.ndarray]] = {}
    for file in files:
        tensors |= _open_bin(file) if file.suffix == ".bin" else _open_safetensors(file)
    return tensors


def _damaged(file: Path, error: Exception) -> InputError:
    return InputError(f"{file} is truncated or damaged; delete it and fetch it again ({first_line(error)[:120]})")


def _open_safetensors(file: Path) -> dict[str, Callable[[], np.ndarray]]:
    """The library checks the file. Its own arrays would have to be copied once more, which doubles the time."""
    try:
        names = safetensors.safe_open(file, framework="numpy").keys()
    except safetensors.SafetensorError as error:
        raise _damaged(file, error) from error
    with file.open("rb") as opened:
        header = json.loads(opened.read(int.from_bytes(opened.read(8), "little")))
        data_start = opened.tell()

    def read(name: str) -> np.ndarray:
        entry = header[name]
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise InputError(f"{file} holds {name} as {entry['dtype']}: quantised weights cannot be read")
        start, end = entry["data_offsets"]
        # Memory of its own begins at a page, and a CPU device takes such an array without copying it.
        memory = mmap.mmap(-1, end - start or 1, access=mmap.ACCESS_COPY)
        with file.open("rb") as opened:
            opened.seek(data_start + start)
            if opened.readinto(memory) < end - start:
                raise _damaged(file, EOFError(f"it ends within {name}"))
        return np.ndarray(entry["shape"], _SAFETENSORS_TYPES[entry["dtype"]], memory)

    return {name: functools.partial(read, name) for name in names}


def _open_bin(file: Path) -> dict[str, Callable[[], np.ndarray]]:
    with file.open("rb") as opened:
        if opened.read(2) == b"PK":
            return _open_zipped(file)
    try:
        tensors = open_unzipped(file)
    except NotOnlyTensors as error:
        raise _not_only_tensors(file) from error
    except Exception as error:  # where a file is cut decides which of many types this is
        raise _damaged(file, error) from error

    def read(name: str) -> np.ndarray:
        tensor = tensors[name]()
        return tensor if tensor.dtype.name in HALF_TYPES else tensor.astype(np.float32, copy=False)

    return {name: functools.partial(read, name) for name in tensors}


def _not_only_tensors(file: Path) -> InputError:
    return InputError(f"{file} is damaged or holds more than tensors; nothing in it was run")


def _open_zipped(file: Path) -> dict[str, Callable[[], np.ndarray]]:
    torch = import_torch(f"reading {file.name}")
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise _not_only_tensors(file) from error
    except Exception as error:  # where a file is cut decides which of many types this is
        raise _damaged(file, error) from error
    if not isinstance(state, dict) or not all(torch.is_tensor(tensor) for tensor in state.values()):
        raise InputError(f"{file} is not a plain dictionary of tensors")

    def read(name: str) -> np.ndarray:
        tensor = state.pop(name).detach()  # popped, so that the model is never in memory twice
        saved = str(tensor.dtype).removeprefix("torch.")
        return tensor.view(torch.int16).numpy().view(saved) if saved in HALF_TYPES else tensor.float().numpy()

    return {name: functools.partial(read, name) for name in state}
