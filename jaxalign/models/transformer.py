"""Every family in Flax, as one transformer whose parts also run by themselves."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxalign.models.architecture import ACTIVATIONS, Architecture
from jaxalign.models.dropout import Dropout
from jaxalign.models.kernels import attend_with
from jaxalign.models.precision import precision_of, rounded_product
from jaxalign.models.rotary import rotate

Params = dict[str, Any]

_normal = nn.initializers.normal(0.02)


def _by_row(layer: nn.Module, inputs: jax.Array) -> jax.Array:
    """Given more than two axes, XLA's CPU compiler transposes or sums the layer's gradients in slow loops."""
    return layer(inputs.reshape(-1, inputs.shape[-1])).reshape(*inputs.shape[:-1], -1)


class _Part(nn.Module):
    architecture: Architecture
    dtype: Any = jnp.float32  # of the products, whatever the parameters' type; norms and the stream are float32
    kernel: str = "plain"  # of attention
    rounds: bool = False  # a float32 part rounds the inputs of its larger products to bfloat16, and nothing else

    def dense(self, features: int, name: str, inputs: jax.Array, bias: bool = True, exact: bool = False) -> jax.Array:
        rounds = self.rounds and not exact
        options: Any = {"dot_general": rounded_product} if rounds else {"precision": precision_of(self.dtype)}
        layer = nn.Dense(features, bias, self.dtype, kernel_init=_normal, name=name, **options)
        return _by_row(layer, inputs)

    def norm(self, inputs: jax.Array, name: str = "norm") -> jax.Array:
        kind = nn.RMSNorm if self.architecture.rms_norm else nn.LayerNorm
        return _by_row(kind(self.architecture.norm_epsilon, use_fast_variance=False, name=name), inputs)

    def residual(
        self, states: jax.Array, source: jax.Array, branch: Callable[[jax.Array], jax.Array], dropout: Dropout | None
    ) -> jax.Array:
        """Adds to `states` what `branch` makes of `source`."""
        change = branch(self.norm(source) if self.architecture.causal else source).astype(jnp.float32)
        states += dropout(change) if dropout else change
        return states if self.architecture.causal else self.norm(states)


class Embedding(_Part):
    @nn.compact
    def __call__(self, tokens: jax.Array, positions: jax.Array, dropout: Dropout | None = None) -> jax.Array:
        """[batch, token] ids and positions from 0, to [batch, token, unit]."""
        shape = self.architecture
        states = self.param("tokens", _normal, (shape.vocabulary, shape.width))[tokens].astype(jnp.float32)
        if shape.token_types:
            states += self.param("types", _normal, (shape.token_types, shape.width))[0][None, None]
        if not shape.rotary:
            table = self.param("positions", _normal, (shape.first_position + shape.context, shape.width))
            states += table[shape.first_position + positions]
        states = states if shape.causal else self.norm(states)
        return dropout(states) if dropout else states


class Attention(_Part):
    rotates: bool = False
    window: int = 0

    @nn.compact
    def __call__(
        self,
        states: jax.Array,
        positions: jax.Array,
        segments: Any,  # as `attend` takes them
        scale: float | jax.Array,
        dropout: Dropout | None = None,
    ) -> jax.Array:
        shape = self.architecture
        key_heads = shape.key_heads or shape.heads

        def branch(inputs: jax.Array) -> jax.Array:
            # The softmax would magnify the rounding of queries and keys.
            projected = self.dense(sum(shape.attention_widths), "input", inputs, shape.attention_bias, exact=True)
            by_head = projected.reshape(*inputs.shape[:2], -1, shape.units_in_head)
            queries, keys, values = jnp.split(by_head, [shape.heads, shape.heads + key_heads], axis=2)
            if shape.norms_heads:
                queries = self.norm(queries, "query_norm").astype(self.dtype)
                keys = self.norm(keys, "key_norm").astype(self.dtype)
            if self.rotates:
                queries, keys = rotate(queries, positions, shape), rotate(keys, positions, shape)
            if key_heads != shape.heads:
                keys, values = (jnp.repeat(each, shape.heads // key_heads, axis=2) for each in (keys, values))
            of_weights = dropout and dropout.at(0)
            mixed = attend_with(
                self.kernel, queries * scale, keys, values, segments, shape.causal, of_weights, self.window
            )
            return self.dense(shape.width, "output", mixed.reshape(*inputs.shape[:2], -1), shape.attention_output_bias)

        return self.residual(states, states, branch, dropout and dropout.at(1))


class FeedForward(_Part):
    @nn.compact
    def __call__(self, states: jax.Array, block_input: jax.Array, dropout: Dropout | None = None) -> jax.Array:
        shape = self.architecture
        dense = functools.partial(self.dense, bias=shape.feed_forward_bias)

        def branch(inputs: jax.Array) -> jax.Array:
            # The backward pass computes the activation again, which costs less than storing its several parts.
            activate = jax.checkpoint(lambda x: ACTIVATIONS[shape.activation](x.astype(jnp.float32)), prevent_cse=False)
            inner = dense(shape.feed_forward, "input", inputs)
            inner = activate(dense(shape.feed_forward, "gate", inputs)) * inner if shape.gated else activate(inner)
            return dense(shape.width, "output", inner)

        return self.residual(states, block_input if shape.parallel else states, branch, dropout)


class Head(_Part):
    """From the last block's states to those that the output matrix multiplies. A causal model's is its final norm."""

    @nn.compact
    def __call__(self, states: jax.Array) -> jax.Array:
        shape = self.architecture
        if shape.predicts and not shape.tied:
            self.param("matrix", _normal, (shape.vocabulary, shape.width))
        if not shape.causal:
            self.param("bias", nn.initializers.zeros, (shape.vocabulary,))
            # RoBERTa's head uses the exact GELU whatever its blocks use.
            states = ACTIVATIONS["gelu"](self.dense(shape.width, "dense", states).astype(jnp.float32))
        return self.norm(states)


class Transformer(_Part):
    """Tokens to the states under the output matrix. Logits are left to the caller, who needs only some of them."""

    @nn.compact
    def __call__(self, tokens: jax.Array, picks: jax.Array | None = None, dropout: Dropout | None = None) -> jax.Array:
        """[batch, token] ids to [batch, token, unit], or to [batch, pick, unit] for places given as [batch, pick]."""
        shape = self.architecture
        settings = (shape, self.dtype, self.kernel)
        sites = (dropout and dropout.at(site) for site in itertools.count())
        positions = jnp.arange(tokens.shape[1])[None]
        states = Embedding(*settings, name="embedding")(tokens, positions, next(sites))
        for block in range(shape.depth):
            attention = Attention(*settings, **shape.attention_kind(block), name=f"attention_{block}")
            halves = [attention(states, positions, None, shape.attention_scale(block), next(sites)), states]
            if picks is not None and block + 1 == shape.depth:  # nothing attends to what follows
                halves = [jnp.take_along_axis(each, picks[..., None], axis=1) for each in halves]
            states = FeedForward(*settings, name=f"feed_forward_{block}")(halves[0], halves[1], next(sites))
        return Head(*settings, name="head")(states)


def output_layer(params: Params) -> tuple[jax.Array, jax.Array | None]:
    """The [vocabulary, unit] matrix and the bias, if any, that turn `Transformer`'s states into logits."""
    return params["head"].get("matrix", params["embedding"]["tokens"]), params["head"].get("bias")


def parameter_shapes(shape: Architecture) -> dict[str, tuple[int, ...]]:
    """Every parameter's path, such as "attention_0/input/kernel", and its shape."""
    width, vocabulary = shape.width, shape.vocabulary
    shapes: dict[str, tuple[int, ...]] = {"embedding/tokens": (vocabulary, width)}

    def dense(path: str, inputs: int, outputs: int, bias: bool) -> None:
        shapes[f"{path}/kernel"] = (inputs, outputs)
        if bias:
            shapes[f"{path}/bias"] = (outputs,)

    def norm(path: str, units: int = width) -> None:
        shapes[f"{path}/scale"] = (units,)
        if not shape.rms_norm:
            shapes[f"{path}/bias"] = (units,)

    if not shape.rotary:
        shapes["embedding/positions"] = (shape.first_position + shape.context, width)
    if shape.token_types:
        shapes["embedding/types"] = (shape.token_types, width)
    for block in range(shape.depth):
        attention, feed_forward = f"attention_{block}", f"feed_forward_{block}"
        norm(f"{attention}/norm")
        dense(f"{attention}/input", width, sum(shape.attention_widths), shape.attention_bias)
        dense(f"{attention}/output", shape.attention_widths[0], width, shape.attention_output_bias)
        if shape.norms_heads:
            norm(f"{attention}/query_norm", shape.units_in_head)
            norm(f"{attention}/key_norm", shape.units_in_head)
        norm(f"{feed_forward}/norm")
        dense(f"{feed_forward}/input", width, shape.feed_forward, shape.feed_forward_bias)
        dense(f"{feed_forward}/output", shape.feed_forward, width, shape.feed_forward_bias)
        if shape.gated:
            dense(f"{feed_forward}/gate", width, shape.feed_forward, shape.feed_forward_bias)
    norm("head/norm" if shape.causal else "embedding/norm")
    if shape.predicts and not shape.tied:
        shapes["head/matrix"] = (vocabulary, width)
    if shape.predicts and not shape.causal:
        dense("head/dense", width, width, bias=True)
        norm("head/norm")
        shapes["head/bias"] = (vocabulary,)
    return shapes


def count_parameters(architecture: Architecture) -> int:
    return sum(math.prod(shape) for shape in parameter_shapes(architecture).values())
