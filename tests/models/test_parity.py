import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jaxalign
from jaxalign.models.transformer import Transformer, output_layer, parameter_shapes
from tests import tiny

# With heads of 12 units, one pair is kept, one is on the ramp and four are slowed.
LLAMA_3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "original_max_position_embeddings": 16}
LLAMA_3 |= {"low_freq_factor": 1.0, "high_freq_factor": 2.0}
LINEAR = {"rope_type": "linear", "factor": 3.0}
VARIANTS = {
    "gpt2": ("gpt2", {}),
    "layer-scaled": ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True}),
    "unscaled": ("gpt2", {"scale_attn_weights": False}),
    "untied-exact-gelu": ("gpt2", {"tie_word_embeddings": False, "activation_function": "gelu"}),
    "odd-sizes": ("gpt2", {"vocab_size": 2100, "n_inner": 17, "n_positions": 150, "layer_norm_epsilon": 1e-2}),
    "roberta": ("roberta", {}),
    "roberta-untied": ("roberta", {"tie_word_embeddings": False, "type_vocab_size": 2, "hidden_act": "relu"}),
    "neox": ("gpt_neox", {"rotary_pct": 0.5, "rotary_emb_base": 50}),
    "neox-serial": ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False, "tie_word_embeddings": True}),
    "llama-3": ("llama", {"rope_parameters": LLAMA_3, "head_dim": 12, "attention_bias": True, "mlp_bias": True}),
    "mistral": ("mistral", {"sliding_window": 5, "rope_parameters": LINEAR, "max_position_embeddings": 150}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 2}),
    "qwen3": ("qwen3", {"head_dim": 6, "num_key_value_heads": 1, "rms_norm_eps": 0.01, "tie_word_embeddings": True}),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 4}),
}


def logits_of(model, ids):
    states = jax.jit(Transformer(model.architecture).apply)({"params": model.params}, np.array([ids]))[0]
    matrix, bias = output_layer(model.params)
    return np.asarray(states) @ np.asarray(matrix).T + (0 if bias is None else np.asarray(bias))


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_match_pytorch_and_survive_export(variant, tmp_path):
    family, settings = VARIANTS[variant]
    folder = tiny.write_model(tmp_path / "original", family, **settings)
    model = jaxalign.load_model(folder)
    original, tokenizer = tiny.reference(folder)
    ids = tokenizer(tiny.TEXT).input_ids[: model.context]
    _, logits = tiny.run(original, ids)
    assert tiny.relative_error(logits_of(model, ids), logits) < 1e-4

    sentences = ["The boats turned home.", "She wrote the hour in her book."]  # packed into one line
    expected = np.stack([tiny.last_state(original, tokenizer, each) for each in sentences], axis=1)
    assert tiny.relative_error(jaxalign.extract(model, sentences), expected) < 1e-4

    jaxalign.export(folder, tmp_path / "exported")
    exported, exported_tokenizer = tiny.reference(tmp_path / "exported")
    assert exported_tokenizer(tiny.TEXT).input_ids == tokenizer(tiny.TEXT).input_ids
    np.testing.assert_allclose(tiny.run(exported, ids)[1], logits, atol=1e-5)
    reloaded = jaxalign.load_model(tmp_path / "exported")
    assert (reloaded.fingerprint, reloaded.tokenizer.fingerprint) == (model.fingerprint, model.tokenizer.fingerprint)

    built = jax.eval_shape(Transformer(model.architecture).init, jax.random.key(0), np.array([ids]))["params"]
    assert {path: leaf.shape for path, leaf in flatten_dict(built, sep="/").items()} == parameter_shapes(
        model.architecture
    )
