"""Hugging Face's config.json to an `Architecture`, and back."""

import dataclasses
from typing import Any

from jaxalign.errors import InputError
from jaxalign.models.architecture import LLAMA_FAMILIES, ROTARY_FAMILIES, Architecture
from jaxalign.models.hf_rotary import not_implemented, read_rotary, read_windows, write_rotary_and_windows


def _rotary_fields(vocabulary: int, context: int, depth: int, width: int, heads: int, inner: int) -> dict[str, Any]:
    return {
        "vocabulary": ("vocab_size", vocabulary),
        "context": ("max_position_embeddings", context),
        "depth": ("num_hidden_layers", depth),
        "width": ("hidden_size", width),
        "heads": ("num_attention_heads", heads),
        "feed_forward": ("intermediate_size", inner),
        "tied": ("tie_word_embeddings", False),
    }


def _llama_fields(*sizes: int, key_heads: int | None, head_size: int | None = None) -> dict[str, Any]:
    return _rotary_fields(*sizes) | {
        "activation": ("hidden_act", "silu"),
        "norm_epsilon": ("rms_norm_eps", 1e-6),
        "key_heads": ("num_key_value_heads", key_heads),
        "head_size": ("head_dim", head_size),
    }


_BIASES = {"attention_bias": ("attention_bias", False), "feed_forward_bias": ("mlp_bias", False)}

# Our field: their key, and the value that transformers assumes when it is absent.
_FIELDS: dict[str, dict[str, tuple[str, Any]]] = {
    "gpt2": {
        "vocabulary": ("vocab_size", 50257),
        "context": ("n_positions", 1024),
        "depth": ("n_layer", 12),
        "width": ("n_embd", 768),
        "heads": ("n_head", 12),
        "feed_forward": ("n_inner", None),
        "activation": ("activation_function", "gelu_new"),
        "norm_epsilon": ("layer_norm_epsilon", 1e-5),
        "tied": ("tie_word_embeddings", True),
        "scale_by_head_size": ("scale_attn_weights", True),
        "scale_by_layer": ("scale_attn_by_inverse_layer_idx", False),
    },
    "roberta": {
        "vocabulary": ("vocab_size", 50265),
        "context": ("max_position_embeddings", 512),
        "depth": ("num_hidden_layers", 12),
        "width": ("hidden_size", 768),
        "heads": ("num_attention_heads", 12),
        "feed_forward": ("intermediate_size", 3072),
        "activation": ("hidden_act", "gelu"),
        "norm_epsilon": ("layer_norm_eps", 1e-12),
        "tied": ("tie_word_embeddings", True),
        "first_position": ("pad_token_id", 1),
        "token_types": ("type_vocab_size", 2),
    },
    "gpt_neox": {
        **_rotary_fields(50432, 2048, 44, 6144, 64, 24576),
        "activation": ("hidden_act", "gelu"),
        "norm_epsilon": ("layer_norm_eps", 1e-5),
        "attention_bias": ("attention_bias", True),
        "parallel": ("use_parallel_residual", True),
    },
    "llama": _llama_fields(32000, 2048, 32, 4096, 32, 11008, key_heads=None) | _BIASES,
    "mistral": _llama_fields(32000, 131072, 32, 4096, 32, 14336, key_heads=8),
    "qwen2": _llama_fields(151936, 32768, 32, 4096, 32, 22016, key_heads=32),
    "qwen3": {
        **_llama_fields(151936, 32768, 32, 4096, 32, 22016, key_heads=32, head_size=128),
        "attention_bias": ("attention_bias", False),
    },
    "smollm3": {
        **_llama_fields(128256, 32768, 36, 2048, 16, 11008, key_heads=4),
        **_BIASES,
        "tied": ("tie_word_embeddings", True),
    },
}
# How the names of transformers' classes begin, and how that of the language model ends.
_CLASSES = {
    "gpt2": ("GPT2", "LMHeadModel"),
    "roberta": ("Roberta", "ForMaskedLM"),
    "gpt_neox": ("GPTNeoX", "ForCausalLM"),
    "llama": ("Llama", "ForCausalLM"),
    "mistral": ("Mistral", "ForCausalLM"),
    "qwen2": ("Qwen2", "ForCausalLM"),
    "qwen3": ("Qwen3", "ForCausalLM"),
    "smollm3": ("SmolLM3", "ForCausalLM"),
}

# Settings that change the computation, and the only value of each that is implemented.
_REQUIRED: dict[str, Any] = {
    "add_cross_attention": False,
    "is_encoder_decoder": False,
    "is_decoder": False,
    "n_special": 0,
    "position_embedding_type": "absolute",
    "pruned_heads": {},
    "cross_attention_hidden_size": None,
    "tie_encoder_decoder": False,
    "rope_interleaved": False,
    "use_mrope": False,
}

# Settings of training, generation, other heads and bookkeeping, none of which changes a float32 hidden state.
_INERT = """
    model_type architectures transformers_version torch_dtype dtype torchscript use_bfloat16 tf_legacy_loss
    tokenizer_class bos_token_id eos_token_id eos_token_ids pad_token_id sep_token_id decoder_start_token_id
    attn_pdrop embd_pdrop resid_pdrop attention_probs_dropout_prob hidden_dropout_prob classifier_dropout
    initializer_range gradient_checkpointing reorder_and_upcast_attn chunk_size_feed_forward n_ctx loss_type
    use_cache output_past output_attentions output_hidden_states output_scores return_dict return_dict_in_generate
    summary_activation summary_first_dropout summary_proj_to_labels summary_type summary_use_proj
    predict_special_tokens task_specific_params finetuning_task problem_type id2label label2id num_labels prefix
    do_sample max_length min_length early_stopping num_beams num_beam_groups diversity_penalty temperature top_k top_p
    typical_p repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size bad_words_ids
    num_return_sequences forced_bos_token_id forced_eos_token_id remove_invalid_values suppress_tokens
    begin_suppress_tokens exponential_decay_length_penalty
    attention_dropout hidden_dropout pretraining_tp is_llama_config transformers.js_config unsloth_version unsloth_fixed
"""


def read_architecture(config: dict[str, Any]) -> Architecture:
    """Any setting that is unknown or not implemented is an error: ignoring one could give wrong numbers."""
    family, unread = config["model_type"], dict(config)
    fields = {field: unread.pop(key, default) for field, (key, default) in _FIELDS[family].items()}
    fields["feed_forward"] = fields["feed_forward"] or 4 * fields["width"]
    if family == "roberta":
        fields["first_position"] += 1
        fields["context"] -= fields["first_position"]
    if family in LLAMA_FAMILIES:
        fields = {"attention_bias": family == "qwen2", "feed_forward_bias": False} | fields
        if fields["key_heads"] in (None, fields["heads"]):
            fields["key_heads"] = 0
        if not fields["head_size"] or fields["head_size"] * fields["heads"] == fields["width"]:
            fields["head_size"] = 0
    if family in ROTARY_FAMILIES:
        fields |= read_rotary(unread, family, fields["depth"])
        fields |= read_windows(unread, family, fields["depth"], fields.get("unrotated_blocks", ()))
    for key, value in unread.items():
        if not (key in _INERT.split() or key.startswith("_") or (key in _REQUIRED and value == _REQUIRED[key])):
            raise not_implemented(key, value)
    return Architecture(family, **fields)


def names_language_model(config: dict[str, Any]) -> bool:
    """Whether the network was saved as one that predicts tokens, and so must have an output layer."""
    return any(name.endswith(("LMHeadModel", "CausalLM", "MaskedLM")) for name in config.get("architectures") or [])


def write_architecture(architecture: Architecture) -> dict[str, Any]:
    family = architecture.family
    config = {key: getattr(architecture, field) for field, (key, _) in _FIELDS[family].items()}
    if family == "roberta":
        config["max_position_embeddings"] += architecture.first_position
        config["pad_token_id"] -= 1
    if family in LLAMA_FAMILIES:
        config["num_key_value_heads"] = architecture.key_heads or architecture.heads
        config["head_dim"] = architecture.units_in_head
    if architecture.rotary:
        config |= write_rotary_and_windows(architecture) | {"pad_token_id": None}
    start, end = _CLASSES[family]
    saved_as = start + (end if architecture.predicts else "Model")
    config |= {"model_type": family, "architectures": [saved_as], "dtype": "float32"}
    if read_architecture(config) != dataclasses.replace(architecture, predicts=True):
        raise InputError(f"Hugging Face's {family} cannot express {architecture}")
    return config
