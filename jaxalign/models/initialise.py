"""Seeded random weights: the untrained controls of Hosseini et al., and the start of training."""

import zlib

import numpy as np
from flax.traverse_util import unflatten_dict

from jaxalign.models.architecture import Architecture
from jaxalign.models.placement import placer
from jaxalign.models.transformer import Params, count_parameters, parameter_shapes

_SPREAD = 0.02

# For each redrawn variant, the parts whose norm keeps gain 1 and bias 0. All else is N(0, 0.02), gains included.
_INTACT_NORMS = {
    "normal": ("head",),
    "ln1": ("head", "attention"),
    "ln2": ("head", "feed_forward"),
    "normal-all": (),  # Experiment 1 redrew the final norm too
}
VARIANTS = ("hf", *_INTACT_NORMS)


def initialise(
    architecture: Architecture, variant: str = "hf", seed: int = 0, hf_spread: float | None = None
) -> Params:
    """Random parameters. Under one seed the variants share every draw, so they differ only as their names say.

    `hf_spread` is the `initializer_range` of a Hugging Face config, which the `hf` variant follows.
    """
    spread = hf_spread if hf_spread and variant == "hf" else _SPREAD
    params, place = {}, placer(4 * count_parameters(architecture))
    for path, shape in parameter_shapes(architecture).items():
        if "norm/" in path:
            constant = variant == "hf" or path.startswith(_INTACT_NORMS[variant])
        else:
            constant = variant == "hf" and path.endswith("/bias")
        if constant:
            values = np.full(shape, 1 if path.endswith("/scale") else 0, np.float32)
        else:
            # NumPy's stream, unlike JAX's, is the same on every device and needs no compilation.
            values = np.random.default_rng([seed, zlib.crc32(path.encode())]).standard_normal(shape, np.float32)
            values *= spread
        if variant == "hf" and architecture.family == "gpt2" and path.endswith("output/kernel"):
            values /= np.sqrt(2 * architecture.depth)
        if variant == "hf" and architecture.first_position and path in ("embedding/tokens", "embedding/positions"):
            values[architecture.first_position - 1] = 0  # the padding row
        params[path] = place(values)
    return unflatten_dict(params, sep="/")
