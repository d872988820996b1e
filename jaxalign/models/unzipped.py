"""Checkpoints as PyTorch saved them before 1.6, in 2020. PyTorch reads those only by running them.

Such a file is five pickles (a magic number, a version, the system, the tensors, the storages' keys) and then each
storage, as its count of elements and its bytes.
"""

import collections
import functools
import math
import pickle
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import ml_dtypes
import numpy as np

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_TYPES = {"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": ml_dtypes.bfloat16, "Bool": "?", "Byte": "u1"}
_TYPES |= {"Char": "i1", "Short": "<i2", "Int": "<i4", "Long": "<i8"}


class NotOnlyTensors(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    """Builds dictionaries and descriptions of tensors. Any other name that the file asks for stops it."""

    def __init__(self, stream: BinaryIO, types: dict[str, np.dtype]) -> None:
        super().__init__(stream)
        self.types = types  # gains each storage's, by its key

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda key, offset, shape, strides, *_: (key, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in (f"{kind}Storage" for kind in _TYPES):
            return name.removesuffix("Storage")
        raise NotOnlyTensors

    def persistent_load(self, described: Any) -> str:
        _, kind, key, _device, _count, view = described
        if view is not None:
            raise ValueError("it has views of storages, as PyTorch wrote before 0.4")
        self.types[key] = np.dtype(_TYPES[kind])
        return key


def open_unzipped(file: Path) -> dict[str, Callable[[], np.ndarray]]:
    """For each tensor's name, a function that reads it. A damaged file raises one of many types of error."""
    types: dict[str, np.dtype] = {}
    with file.open("rb") as stream:
        magic, _, _, tensors, keys = (_Unpickler(stream, types).load() for _ in range(5))
        if magic != _MAGIC_NUMBER:
            raise ValueError("it is not PyTorch's")
        places = {}
        for key in keys:
            (count,) = struct.unpack("<Q", stream.read(8))
            places[key] = stream.tell(), count
            stream.seek(count * types[key].itemsize, 1)
        if stream.tell() > file.stat().st_size:
            raise EOFError("it ends within its tensors")
    if not isinstance(tensors, dict) or not all(isinstance(each, tuple) for each in tensors.values()):
        raise NotOnlyTensors

    def read(key: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        (start, count), size = places[key], types[key].itemsize
        storage = np.fromfile(file, types[key], count, offset=start)
        return np.ndarray(shape, types[key], storage.view(np.uint8), offset * size, [size * each for each in strides])

    for name, (key, offset, shape, strides) in tensors.items():
        last = offset + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if min(offset, *shape, *strides, 0) < 0 or max(last + 1, math.prod(shape)) > places[key][1]:
            raise ValueError(f"{name} lies outside its storage")
    return {name: functools.partial(read, *described) for name, described in tensors.items()}
