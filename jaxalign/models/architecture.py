"""Everything that decides what a set of weights computes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxalign.errors import InputError, unknown

# By Hugging Face's `model_type`.
LLAMA_FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "smollm3")
ROTARY_FAMILIES = ("gpt_neox", *LLAMA_FAMILIES)
FAMILIES = ("gpt2", "roberta", *ROTARY_FAMILIES)

# Keyed by Hugging Face's names, where "gelu" is the exact function and "gelu_new" its tanh approximation.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": functools.partial(jax.nn.gelu, approximate=True),
    "gelu_fast": functools.partial(jax.nn.gelu, approximate=True),
    "gelu_pytorch_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The shape of a transformer. The defaults are OpenAI's 124M GPT-2."""

    family: str = "gpt2"  # "roberta" is bidirectional with norms last; the others are causal with norms first
    vocabulary: int = 50257
    context: int = 1024  # tokens in one pass, special tokens included
    depth: int = 12
    width: int = 768
    heads: int = 12
    feed_forward: int = 3072
    activation: str = "gelu_new"
    norm_epsilon: float = 1e-5
    tied: bool = True  # the output matrix is the token embedding
    scale_by_head_size: bool = True
    scale_by_layer: bool = False  # block i divides its attention logits by i + 1
    first_position: int = 0  # RoBERTa counts positions from its pad id + 1
    token_types: int = 0  # rows of RoBERTa's token-type table, of which only the first is read

    # `as_stored` leaves out any of these that has its default.
    predicts: bool = True  # False if it was saved without its output layer
    key_heads: int = 0  # heads of keys and values, each shared by a group of query heads; 0 is one for each
    head_size: int = 0  # 0 is width / heads
    attention_bias: bool = True
    feed_forward_bias: bool = True
    parallel: bool = False  # the feed-forward half reads the block's input, and not the attention's output
    rotary_base: float = 10_000.0
    rotary_share: float = 1.0  # of a head's units
    rotary_stretch: float = 1.0  # divides the frequencies
    rotary_ramp: tuple[float, ...] = ()  # Llama 3's: the fewest and most turns, and the context they are counted in
    unrotated_blocks: tuple[int, ...] = ()
    window: int = 0  # in `windowed_blocks`, a token sees this many, itself included
    windowed_blocks: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise unknown("model family", self.family, FAMILIES)
        if self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        for name in ("vocabulary", "context", "depth", "width", "heads", "feed_forward"):
            size = getattr(self, name)
            if not isinstance(size, int) or size < 1:
                raise InputError(f"a model's {name} must be a positive whole number, not {size!r}")
        if self.width % self.heads and not self.head_size:
            raise InputError(f"a width of {self.width} cannot be split among {self.heads} attention heads")
        if self.heads % (self.key_heads or 1):
            raise InputError(f"{self.heads} attention heads cannot share {self.key_heads} heads of keys")
        if self.rotary and self.rotary_units + self.rotary_units % 2 > self.units_in_head:
            raise InputError(f"rotary positions turn pairs of units, and a head has {self.units_in_head}")
        for name in ("rotary_ramp", "unrotated_blocks", "windowed_blocks"):
            object.__setattr__(self, name, tuple(getattr(self, name)))  # JSON gives lists, which cannot be hashed

    def as_stored(self) -> dict[str, Any]:
        """The settings, for files and hashes. A setting must not change the hash of a model with no use for it."""
        fields = dataclasses.fields(self)
        optional = fields[[field.name for field in fields].index("predicts") :]
        unused = {field.name for field in optional if getattr(self, field.name) == field.default}
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in unused}

    @property
    def causal(self) -> bool:
        return self.family != "roberta"

    @property
    def rotary(self) -> bool:
        """Whether positions turn the queries and keys, in place of a table that is added to the embedding."""
        return self.family in ROTARY_FAMILIES

    @property
    def rms_norm(self) -> bool:
        return self.family in LLAMA_FAMILIES

    @property
    def gated(self) -> bool:
        return self.family in LLAMA_FAMILIES

    @property
    def norms_heads(self) -> bool:
        """Whether each head's queries and keys have a norm."""
        return self.family == "qwen3"

    @property
    def attention_output_bias(self) -> bool:
        return self.attention_bias and self.family != "qwen2"

    @property
    def units_in_head(self) -> int:
        return self.head_size or self.width // self.heads

    @property
    def rotary_units(self) -> int:
        return int(self.units_in_head * self.rotary_share)

    @property
    def attention_widths(self) -> tuple[int, int, int]:
        """The units of the queries, keys and values, over all heads."""
        shared = (self.key_heads or self.heads) * self.units_in_head
        return self.heads * self.units_in_head, shared, shared

    def attention_scale(self, block: int) -> float:
        scale = self.units_in_head**-0.5 if self.scale_by_head_size else 1.0
        return scale / (block + 1) if self.scale_by_layer else scale

    def attention_kind(self, block: int) -> dict[str, Any]:
        """The settings of `Attention` that differ between blocks."""
        window = self.window if block in self.windowed_blocks else 0
        return {"rotates": self.rotary and block not in self.unrotated_blocks, "window": window}
