"""Hugging Face's tensor names and layouts to our parameters, and back."""

import math
import re
from collections.abc import Callable, Mapping

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxalign.errors import InputError
from jaxalign.models.architecture import LLAMA_FAMILIES, Architecture
from jaxalign.models.transformer import Params, parameter_shapes
from jaxalign.models.weight_files import HALF_TYPES

_PREFIXES = {"gpt2": "transformer.", "roberta": "roberta.", "gpt_neox": "gpt_neox."}
_PREFIXES |= dict.fromkeys(LLAMA_FAMILIES, "model.")
# What `torch.compile` and `DistributedDataParallel` add to the names of the network that they wrap.
WRAPPERS = (r"_orig_mod\.", r"^module\.")

# Our tensor or module, and theirs. Several of theirs are joined along the last axis.
_NAMES = {
    "gpt2": {
        "embedding/tokens": ["wte.weight"],
        "embedding/positions": ["wpe.weight"],
        "attention/norm": ["h.{}.ln_1"],
        "attention/input": ["h.{}.attn.c_attn"],
        "attention/output": ["h.{}.attn.c_proj"],
        "feed_forward/norm": ["h.{}.ln_2"],
        "feed_forward/input": ["h.{}.mlp.c_fc"],
        "feed_forward/output": ["h.{}.mlp.c_proj"],
        "head/norm": ["ln_f"],
        "head/matrix": ["lm_head.weight"],
    },
    "roberta": {
        "embedding/tokens": ["embeddings.word_embeddings.weight"],
        "embedding/positions": ["embeddings.position_embeddings.weight"],
        "embedding/types": ["embeddings.token_type_embeddings.weight"],
        "embedding/norm": ["embeddings.LayerNorm"],
        "attention/input": [f"encoder.layer.{{}}.attention.self.{role}" for role in ("query", "key", "value")],
        "attention/output": ["encoder.layer.{}.attention.output.dense"],
        "attention/norm": ["encoder.layer.{}.attention.output.LayerNorm"],
        "feed_forward/input": ["encoder.layer.{}.intermediate.dense"],
        "feed_forward/output": ["encoder.layer.{}.output.dense"],
        "feed_forward/norm": ["encoder.layer.{}.output.LayerNorm"],
        "head/dense": ["lm_head.dense"],
        "head/norm": ["lm_head.layer_norm"],
        "head/matrix": ["lm_head.decoder.weight"],
        "head/bias": ["lm_head.bias"],
    },
    "gpt_neox": {
        "embedding/tokens": ["embed_in.weight"],
        "attention/norm": ["layers.{}.input_layernorm"],
        "attention/input": ["layers.{}.attention.query_key_value"],
        "attention/output": ["layers.{}.attention.dense"],
        "feed_forward/norm": ["layers.{}.post_attention_layernorm"],
        "feed_forward/input": ["layers.{}.mlp.dense_h_to_4h"],
        "feed_forward/output": ["layers.{}.mlp.dense_4h_to_h"],
        "head/norm": ["final_layer_norm"],
        "head/matrix": ["embed_out.weight"],
    },
}
_LLAMA_NAMES = {
    "embedding/tokens": ["embed_tokens.weight"],
    "attention/norm": ["layers.{}.input_layernorm"],
    "attention/input": [f"layers.{{}}.self_attn.{role}_proj" for role in "qkv"],
    "attention/query_norm": ["layers.{}.self_attn.q_norm"],
    "attention/key_norm": ["layers.{}.self_attn.k_norm"],
    "attention/output": ["layers.{}.self_attn.o_proj"],
    "feed_forward/norm": ["layers.{}.post_attention_layernorm"],
    "feed_forward/gate": ["layers.{}.mlp.gate_proj"],
    "feed_forward/input": ["layers.{}.mlp.up_proj"],
    "feed_forward/output": ["layers.{}.mlp.down_proj"],
    "head/norm": ["norm"],
    "head/matrix": ["lm_head.weight"],
}
_NAMES |= dict.fromkeys(LLAMA_FAMILIES, _LLAMA_NAMES)
_HEADS = ("lm_head.", "embed_out.")
_BIAS, _DECODER_BIAS = "lm_head.bias", "lm_head.decoder.bias"

# Stored masks, frequencies and index ranges, the sentence pooler and other tasks' heads. No state or logit uses them.
UNUSED = re.compile(
    r"(^|\.)((attn|attention)\.(masked_bias|bias|causal_mask)|rotary_emb\.inv_freq|(position|token_type)_ids)$"
    r"|(^|\.)pooler\.|^(score|classifier|qa_outputs)\."
)

Tensors = Mapping[str, Callable[[], np.ndarray]]


def _their_names(family: str, path: str) -> list[str]:
    if path in _NAMES[family]:
        return _NAMES[family][path]
    module, leaf = path.rsplit("/", 1)
    block = re.sub(r"\D", "", module)
    suffix = "bias" if leaf == "bias" else "weight"
    return [f"{name.format(block)}.{suffix}" for name in _NAMES[family][module.replace(f"_{block}/", "/")]]


def _transposed(family: str, path: str) -> bool:
    # GPT-2's Conv1D already stores [input, output], as Flax does; Linear stores the transpose.
    return family != "gpt2" and path.endswith("/kernel")


def _interleaved(family: str, path: str) -> bool:
    # GPT-NeoX keeps each head's query, key and value together, where we keep all the queries together.
    return family == "gpt_neox" and path.startswith("attention") and "/input/" in path


def _regroup(array: np.ndarray, outer: int, inner: int) -> np.ndarray:
    """Reorders the last axis from [outer, inner, unit] to [inner, outer, unit]."""
    return array.reshape(*array.shape[:-1], outer, inner, -1).swapaxes(-2, -3).reshape(array.shape)


def plain_names(tensors: Tensors, family: str) -> Tensors:
    """The tensors that the network uses, under names with no prefix."""
    plain = {}
    for name, load in tensors.items():
        for wrapper in WRAPPERS:
            name = re.sub(wrapper, "", name)
        if family == "gpt_neox":
            name = name.replace("lm_head.", "embed_out.")  # its name in a state dict of transformers 5
        if not UNUSED.search(name):
            plain[name.removeprefix(_PREFIXES[family])] = load
    return plain


def has_output_layer(tensors: Tensors, architecture: Architecture) -> bool:
    return (architecture.causal and architecture.tied) or any(name.startswith(_HEADS) for name in tensors)


def read_params(
    tensors: Tensors, architecture: Architecture, model_name: str, place: Callable[[np.ndarray], jax.Array]
) -> Params:
    """Converts `plain_names` tensors one at a time. One that is missing, misshapen or left over is an error."""
    family, unread = architecture.family, dict(tensors)

    # A file may hold either name of a tied pair, or both.
    twins = {}
    if architecture.tied:
        twins = {_NAMES[family]["embedding/tokens"][0]: _NAMES[family]["head/matrix"][0], _BIAS: _DECODER_BIAS}
    elif _DECODER_BIAS in unread:
        unread[_BIAS] = unread.pop(_DECODER_BIAS)  # untied, it is the decoder's own bias that is used

    def take(name: str) -> np.ndarray:
        copies = [unread.pop(alias)() for alias in (name, twins.get(name)) if alias in unread]
        if not copies:
            raise InputError(f"{model_name}: the weights lack the tensor {name}")
        # fairseq's converter puts the trained bias in the decoder, and leaves zeros under the other name.
        if len(copies) == 2 and name == _BIAS and not copies[0].any():
            del copies[0]
        if len(copies) == 2 and not np.array_equal(copies[0], copies[1]):
            raise InputError(f"{model_name}: config.json ties {name} to {twins[name]}, but the weights differ")
        return copies[0] if copies[0].dtype.name in HALF_TYPES else copies[0].astype(np.float32, copy=False)

    def read(path: str, shape: tuple[int, ...]) -> np.ndarray:
        names = _their_names(family, path)
        pieces = [take(name).T if _transposed(family, path) else take(name) for name in names]
        widths = architecture.attention_widths if len(names) > 1 else shape[-1:]
        for name, piece, width in zip(names, pieces, widths, strict=True):
            if piece.shape != (expected := (*shape[:-1], width)):
                raise InputError(f"{model_name}: {name} has shape {piece.shape}, but config.json implies {expected}")
        joined = np.concatenate(pieces, axis=-1) if len(pieces) > 1 else pieces[0]
        return _regroup(joined, architecture.heads, 3) if _interleaved(family, path) else joined

    # The largest go first, while there is room for the copies that reading makes.
    shapes = sorted(parameter_shapes(architecture).items(), key=lambda item: -math.prod(item[1]))
    params = {path: jax.block_until_ready(place(read(path, shape))) for path, shape in shapes}
    if unread:
        raise InputError(f"{model_name}: the weights hold {min(unread)}, which is no part of this {family}")
    return unflatten_dict(params, sep="/")


def write_params(params: Params, architecture: Architecture) -> dict[str, np.ndarray]:
    family = architecture.family
    tensors = {}
    for path, placed in flatten_dict(params, sep="/").items():
        names, array = _their_names(family, path), np.asarray(placed)
        if _interleaved(family, path):
            array = _regroup(array, 3, architecture.heads)
        cuts = np.cumsum(architecture.attention_widths)[: len(names) - 1]
        for name, piece in zip(names, np.split(array, cuts, axis=-1), strict=True):
            prefix = "" if name.startswith(_HEADS) else _PREFIXES[family]
            tensors[prefix + name] = np.ascontiguousarray(piece.T if _transposed(family, path) else piece)
    if _BIAS in tensors and not architecture.tied:
        tensors[_DECODER_BIAS] = tensors[_BIAS]
    return tensors
