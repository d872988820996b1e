"""Which regression is fitted."""

import dataclasses
from typing import Literal

import jax


@dataclasses.dataclass(frozen=True)
class Method:
    """The choices that are compiled in."""

    # "none" is least squares. "every" scores all penalties, for a caller who will choose among them later.
    penalty: Literal["none", "shared", "per_target", "every"]
    standardize: bool
    float64: bool  # for the decomposition; products with the targets stay in their own type
    predictions: bool = False
    equal_groups: bool = False  # in the inner error, instead of equal rows. Only the streamed solver can do it


def default_float64(small_penalty: bool) -> bool:
    """Whether to decompose in float64: where the penalty may be tiny or absent, but never on a TPU."""
    return small_penalty and jax.default_backend() != "tpu"
