"""Banded ridge on a benchmark. All is simulated."""

import numpy as np
import pytest

import jaxalign
from jaxalign import InputError

CAUSE, OTHER, NOISE = np.random.default_rng(0).normal(size=(3, 60, 4))
BENCHMARK = jaxalign.Benchmark.from_arrays(
    [f"text {number}" for number in range(60)],
    np.column_stack([CAUSE[:, :2], OTHER[:, 0]]) + 0.1 * NOISE[:, :3],
    subjects=["s10", "s10", "s2"],
    simulated=True,
)


def test_each_subject_s_share_goes_to_the_layer_that_drives_it():
    frame = jaxalign.banded({"x": [CAUSE, NOISE, OTHER]}, BENCHMARK, jaxalign.Protocol(layers=(0, 2))).to_frame()
    assert frame.subject.tolist() == ["s2"] * 3 + ["s10"] * 3 and frame.simulated.all()
    assert frame.space.tolist() == ["x layer 0", "x layer 2", "all spaces"] * 2
    np.testing.assert_allclose(frame.r, [0, 1, 1, 1, 0, 1], atol=0.03)


@pytest.mark.parametrize(
    ("sources", "message"),
    [([CAUSE], "two or more spaces"), ([CAUSE, OTHER], "two spaces are named"), ([[CAUSE, OTHER]], "has 2 layers")],
)
def test_spaces_that_cannot_be_told_apart(sources, message):
    with pytest.raises(InputError, match=message):
        jaxalign.banded(sources, BENCHMARK)
