"""PyTorch's format from before 1.6, on files that PyTorch itself writes."""

import collections
import os

import numpy as np
import pytest
import torch

from jaxalign.errors import InputError
from jaxalign.models.weight_files import open_tensors


def saved(state, path):
    torch.save(state, path / "old.bin", _use_new_zipfile_serialization=False)
    return path / "old.bin"


def test_every_type_and_view_is_read_as_it_was_saved(tmp_path):
    whole = torch.randn(6, 10, generator=torch.Generator().manual_seed(0))
    state = collections.OrderedDict(whole=whole, tied=whole, turned=whole.T, part=whole[2:5, 1::3], one=whole[3, 3])
    state |= {str(kind): (9 * whole.abs()).to(kind) for kind in (torch.half, torch.bfloat16, torch.double, torch.long)}
    state |= {"mask": whole > 0, "places": torch.arange(5).expand(1, -1), "learnt": torch.nn.Parameter(whole + 1)}
    state._metadata = {"": {"version": 1}}
    tensors = {name: read() for name, read in open_tensors([saved(state, tmp_path)]).items()}
    assert list(tensors) == list(state) and tensors["torch.bfloat16"].dtype.name == "bfloat16"
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(tensor.astype(np.float32), state[name].detach().float().numpy(), strict=True)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    file = saved({"a": torch.ones(3), "b": torch.ones(2)}, tmp_path)
    whole = file.read_bytes()
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            open_tensors([file])


def test_nothing_in_a_file_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="nothing in it was run"):
        open_tensors([saved({"a": MakesAFolder()}, tmp_path)])
    assert not (tmp_path / "ran").exists()
