"""A Flax transformer with its weights and tokenizer, run for reading out."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict

from jaxalign.files import digest
from jaxalign.models.architecture import Architecture
from jaxalign.models.attention import Trees
from jaxalign.models.interface import LONGEST_CONTEXT, Batch, no_output_layer
from jaxalign.models.precision import precision_of
from jaxalign.models.tokenizer import Tokenizer
from jaxalign.models.transformer import Attention, Embedding, FeedForward, Head, Params, output_layer

# Logits exist only for this many tokens of the vocabulary at a time.
_VOCABULARY_TILE = 1024
_HASHING_THREADS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class FlaxModel:
    """It runs part by part, so one compiled block serves every layer and every checkpoint.

    The parameters keep the type that they were saved in, and each part widens its own to float32 as it runs.
    """

    name: str
    architecture: Architecture
    params: Params = dataclasses.field(repr=False)
    tokenizer: Tokenizer = dataclasses.field(repr=False)
    unrounded: "FlaxModel | None" = dataclasses.field(default=None, repr=False)  # set by `rounded`

    packs = True

    def __post_init__(self) -> None:
        self.tokenizer.check_fits(self.architecture.vocabulary, self.name)

    @property
    def causal(self) -> bool:
        return self.architecture.causal

    @property
    def context(self) -> int:
        shape = self.architecture
        return min(shape.context, LONGEST_CONTEXT) if shape.rotary else shape.context

    @property
    def depth(self) -> int:
        return self.architecture.depth

    @property
    def width(self) -> int:
        return self.architecture.width

    @functools.cached_property
    def fingerprint(self) -> str:
        if self.unrounded:
            return digest(self.unrounded.fingerprint, "bfloat16")
        arrays = sorted(flatten_dict(self.params, sep="/").items())
        # Stored results name GPT-2 and RoBERTa by their float32 values. A large model has no room for such copies.
        dtype = None if self.architecture.rotary else np.float32
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            digests = list(threads.map(lambda named: digest(np.asarray(named[1], dtype)), arrays))
        return digest(self.architecture.as_stored(), digests)

    def rounded(self) -> "FlaxModel":
        """The same weights, with the inputs of most products rounded to bfloat16. All else stays float32."""
        return self if self.rounds else dataclasses.replace(self, unrounded=self)

    @property
    def rounds(self) -> bool:
        return self.unrounded is not None

    def states(self, batch: Batch, layers: Sequence[int], final_norm: bool) -> list[jax.Array]:
        return self._chosen(list(self._layers(batch, max(layers))), layers, final_norm)

    def log_probabilities(self, batch: Batch, targets: np.ndarray, token_set: Sequence[int]) -> list[jax.Array]:
        return self.states_and_log_probabilities(batch, [], False, targets, token_set)

    def states_and_log_probabilities(
        self, batch: Batch, layers: Sequence[int], final_norm: bool, targets: np.ndarray, token_set: Sequence[int]
    ) -> list[jax.Array]:
        if not self.architecture.predicts:
            raise no_output_layer(self.name)
        places = np.arange(len(targets), dtype=np.int32)
        if batch.branching:  # every token is read, and a fork for several targets, but its logits are needed once
            places, batch = batch.picks, dataclasses.replace(batch, picks=np.arange(batch.tokens.size, dtype=np.int32))
        picked = list(self._layers(batch, self.depth))
        top = _run(Head(self.architecture), self.params["head"], picked[-1])
        in_sets = np.ones((self.architecture.vocabulary, 2), bool)
        in_sets[:, 1] = np.isin(np.arange(len(in_sets)), token_set)
        values = _log_probabilities(top, *output_layer(self.params), places, targets, in_sets, self.rounds)
        return [*self._chosen(picked, layers, final_norm), *values]

    def _chosen(self, picked: list[jax.Array], layers: Sequence[int], final_norm: bool) -> list[jax.Array]:
        if final_norm and self.causal and self.depth in layers:
            picked[-1] = _run(Head(self.architecture), self.params["head"], picked[-1])
        return [picked[layer] for layer in layers]

    def _layers(self, batch: Batch, top: int) -> Iterator[jax.Array]:
        """The picked states of layers 0 to `top`."""
        shape, params = self.architecture, self.params
        positions, segments, picks = jax.device_put((batch.positions, batch.segments, batch.picks))
        texts = Trees(positions) if batch.branching else segments
        states = _run(Embedding(shape), params["embedding"], batch.tokens, positions)
        yield _pick(states, picks)
        for block in range(top):
            attention = Attention(shape, rounds=self.rounds, **shape.attention_kind(block))
            scale = shape.attention_scale(block)
            halves = [_run(attention, params[f"attention_{block}"], states, positions, texts, scale), states]
            # Nothing attends to the last block's output, so its feed-forward half runs on the picks alone.
            if last := block + 1 == top:
                halves = [_pick(each, picks) for each in halves]
            states = _run(FeedForward(shape, rounds=self.rounds), params[f"feed_forward_{block}"], *halves)
            yield states if last else _pick(states, picks)


@jax.jit(static_argnums=0)
def _run(part: Embedding | Attention | FeedForward | Head, params: Params, *inputs: Any) -> jax.Array:
    return jnp.asarray(part.apply({"params": params}, *inputs))


@jax.jit
def _pick(states: jax.Array, picks: jax.Array) -> jax.Array:
    return states.reshape(-1, states.shape[-1])[picks]


@jax.jit(static_argnames="rounds")
def _log_probabilities(
    states: jax.Array,
    matrix: jax.Array,
    bias: jax.Array | None,
    places: jax.Array,
    targets: jax.Array,
    in_sets: jax.Array,
    rounds: bool,
) -> tuple[jax.Array, jax.Array]:
    """`places` says which of the `states` predicts each of the `targets`. `in_sets` marks all tokens, and the set's."""
    vocabulary = len(matrix)
    tile = min(_VOCABULARY_TILE, vocabulary)
    dtype = jnp.bfloat16 if rounds else jnp.float32
    states, common = states.astype(dtype), matrix[:: vocabulary // tile].mean(0, jnp.float32, keepdims=True)
    product = functools.partial(jnp.einsum, precision=precision_of(dtype), preferred_element_type=jnp.float32)

    def prepared(rows: jax.Array) -> jax.Array:
        # What all rows have in common changes no probability, but would use up the few digits of bfloat16.
        return (rows - common if rounds else rows).astype(dtype)

    def log_masses(start: jax.Array) -> jax.Array:
        # The last tile is moved back to fit, and ignores the tokens that the one before it covered.
        first = jnp.minimum(start, vocabulary - tile)
        part = functools.partial(jax.lax.dynamic_slice_in_dim, start_index=first, slice_size=tile)
        # Without the barrier, a CPU widens the whole of a bfloat16 matrix before the loop.
        rows = part(jax.lax.optimization_barrier((matrix, first))[0])
        logits = product("pu,vu->pv", states, prepared(rows))
        if bias is not None:
            logits += part(bias)[None]
        peak = logits.max(axis=1, keepdims=True)
        counted = (part(in_sets) & (first + jnp.arange(tile)[:, None] >= start)).astype(jnp.float32)
        return jnp.log(jnp.matmul(jnp.exp(logits - peak), counted, precision="highest")) + peak

    total, of_set = jax.nn.logsumexp(jax.lax.map(log_masses, jnp.arange(0, vocabulary, tile)), axis=0)[places].T
    of_target = product("pu,pu->p", states[places], prepared(matrix[targets])) + (0 if bias is None else bias[targets])
    return of_target - total, of_set - total
