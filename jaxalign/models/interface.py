"""All that reading out and scoring know about a model."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import jax
import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.tokenizer import Tokenizer

# For models that state no limit or a vast one: attention's memory grows with the square of the window.
LONGEST_CONTEXT = 4096

Arrays = Sequence[jax.Array | np.ndarray]


@dataclasses.dataclass(frozen=True)
class Batch:
    """Lines of tokens for one pass, and the places whose results are wanted."""

    tokens: np.ndarray  # [line, token]
    positions: np.ndarray  # [line, token], from 0 within each text
    segments: np.ndarray  # [line, token]: texts that share a line have different numbers, and padding has 0
    picks: np.ndarray  # [pick], indices into the flattened tokens
    branching: bool = False  # texts share their beginnings, so that `positions` are depths in `attention.Trees`


def no_output_layer(name: str) -> InputError:
    return InputError(f"{name} was saved without its output layer, so it gives features but no probabilities")


class LanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def causal(self) -> bool: ...

    @property
    def context(self) -> int:
        """The most tokens in one pass, special ones included."""

    @property
    def depth(self) -> int:
        """The number of blocks. Layers run from 0, the embedding, to `depth`."""

    @property
    def width(self) -> int: ...

    @property
    def packs(self) -> bool:
        """Whether several texts may share a line of a batch, and so their beginnings."""

    @property
    def fingerprint(self) -> str:
        """A hash of the weights and of every setting that changes what they compute."""

    def states(self, batch: Batch, layers: Sequence[int], final_norm: bool) -> Arrays:
        """For each of `layers`, the hidden states at the picks, [pick, unit]."""

    def log_probabilities(self, batch: Batch, targets: np.ndarray, token_set: Sequence[int]) -> Arrays:
        """Two of [pick]: the natural log of the probability of each pick's target, and of any token in `token_set`.

        The second is minus infinity if the set is empty.
        """

    def states_and_log_probabilities(
        self, batch: Batch, layers: Sequence[int], final_norm: bool, targets: np.ndarray, token_set: Sequence[int]
    ) -> Arrays:
        """The arrays of `states`, and then those of `log_probabilities`, for a batch that does not branch."""
