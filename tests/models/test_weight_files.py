"""Our reading of safetensors, against the library's."""

import numpy as np
import pytest
import safetensors.numpy
from jax.numpy import bfloat16

from jaxalign import InputError
from jaxalign.models.weight_files import open_tensors


def test_every_type_and_shape_is_read_and_outlives_its_file(tmp_path):
    random, file = np.random.default_rng(0), tmp_path / "model.safetensors"
    saved = {
        f"{np.dtype(kind).name} {shape}": np.array(random.normal(size=shape), kind)
        for kind in (np.float64, np.float32, np.float16, bfloat16)
        for shape in [(), (0, 3), (7,), (33, 65)]
    }
    safetensors.numpy.save_file(saved | {"quantised": np.ones(3, np.int8)}, file, metadata={"format": "pt"})
    tensors = open_tensors([file])
    with pytest.raises(InputError, match="holds quantised as I8"):
        tensors.pop("quantised")()
    read = {name: load() for name, load in tensors.items()}
    file.write_bytes(b"")
    assert read.keys() == saved.keys()
    for name, array in saved.items():
        np.testing.assert_array_equal(read[name], array, strict=True)
    with pytest.raises(InputError, match="truncated"):
        tensors["float32 (7,)"]()
