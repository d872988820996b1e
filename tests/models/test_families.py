"""GPT-NeoX and the Llama family: the spellings of their settings, their weights' types, and what they do not need."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
import transformers

import jaxalign
from jaxalign.experiments.probes import weight_rows
from jaxalign.files import digest
from jaxalign.models import folders
from jaxalign.models.architecture import ROTARY_FAMILIES, Architecture
from jaxalign.models.hf_config import read_architecture, write_architecture
from jaxalign.training import TrainingConfig
from jaxalign.training.step import architecture_of
from tests import tiny

TEXT = "The boats turned home."
RAMP = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
OLD_SPELLINGS = [
    *((family, {}) for family in ROTARY_FAMILIES),
    ("gpt_neox", {"rotary_pct": 1.0, "rotary_emb_base": 500, "rope_scaling": {"type": "linear", "factor": 2.0}}),
    ("gpt_neox", {"rotary_pct": 0.5, "partial_rotary_factor": 0.5, "rotary_emb_base": 500, "rope_theta": 500}),
    ("llama", {"rope_theta": 5e5, "rope_scaling": {"rope_type": "llama3", **RAMP}, "pretraining_tp": 2}),
    ("llama", {"rope_scaling": None, "num_key_value_heads": 4, "head_dim": None}),
    ("mistral", {"sliding_window": None, "rope_theta": 1e6}),
    ("qwen2", {"sliding_window": 8, "use_sliding_window": False, "max_window_layers": 1, "use_mrope": False}),
    ("qwen3", {"sliding_window": 8, "use_sliding_window": True}),
]
NOT_IMPLEMENTED = [
    ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}),
    ("llama", {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.5}}),
    ("llama", {"rope_parameters": {"rope_theta": 1e6}, "rope_theta": 1e4}),
    ("llama", {"rope_interleaved": True}),
    ("llama", {"quantization_config": {"bits": 4}}),
    ("gpt_neox", {"rope_theta": 500}),
    ("mistral", {"layer_types": ["full_attention"] * 32}),
    ("qwen2", {"layer_types": ["sliding_attention"] * 32}),
    ("qwen3", {"layer_types": ["chunked_attention"] * 32, "use_sliding_window": True}),
]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Saved in bfloat16."""
    folder = tiny.write_model(tmp_path_factory.mktemp("llama"), "llama")
    tiny.reference(folder)[0].bfloat16().save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("family", "settings"), OLD_SPELLINGS)
def test_old_spellings_and_defaults_mean_what_transformers_makes_of_them(family, settings):
    def saved_again(config):
        return read_architecture(transformers.AutoConfig.for_model(**json.loads(json.dumps(config))).to_dict())

    config = {"model_type": family} | settings
    architecture = read_architecture(config)
    assert architecture == saved_again(config) == saved_again(write_architecture(architecture))


@pytest.mark.parametrize(("family", "settings"), NOT_IMPLEMENTED)
def test_no_setting_is_ignored(family, settings):
    with pytest.raises(jaxalign.InputError, match="does not implement"):
        read_architecture({"model_type": family} | settings)


@pytest.mark.parametrize("family", ROTARY_FAMILIES)
def test_training_takes_transformers_defaults_for_a_family(family, gpt2_folder):
    ours = architecture_of(TrainingConfig(family=family, depth=9), jaxalign.load_model(gpt2_folder).tokenizer)
    theirs = read_architecture(transformers.AutoConfig.for_model(family, num_hidden_layers=9).to_dict())
    chosen = "vocabulary context width heads feed_forward activation tied key_heads head_size window windowed_blocks"
    assert ours == dataclasses.replace(theirs, **{name: getattr(ours, name) for name in chosen.split()})


def test_a_setting_that_is_not_implemented_runs_through_pytorch(tmp_path, monkeypatch):
    folder = tiny.write_model(tmp_path / "yarn", "qwen2", rope_parameters={"rope_type": "yarn", "factor": 4.0})
    expected = tiny.last_state(*tiny.reference(folder), TEXT)
    assert tiny.relative_error(jaxalign.extract(jaxalign.load_model(folder), [TEXT])[:, 0], expected) < 1e-4
    with pytest.raises(jaxalign.InputError, match=r"no untrained variants.*yarn"):
        jaxalign.load_model(f"untrained-hf:{folder}")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(jaxalign.InputError, match=r"yarn.*needs PyTorch"):
        jaxalign.load_model(folder)


def test_weights_keep_their_type_and_compute_in_float32(llama, tmp_path):
    model = jaxalign.load_model(llama)
    assert {str(array.dtype) for array in jax.tree.leaves(model.params)} == {"bfloat16"}
    original, tokenizer = tiny.reference(llama)
    expected = tiny.last_state(original, tokenizer, TEXT)
    assert tiny.relative_error(jaxalign.extract(model, [TEXT])[:, 0], expected) < 1e-4
    ids = torch.tensor([tokenizer(TEXT).input_ids])
    assert np.log(jaxalign.perplexity(model, TEXT)) == pytest.approx(original(ids, labels=ids).loss.item(), abs=1e-4)

    pickled = shutil.copytree(llama, tmp_path / "pickled", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(original.bfloat16().state_dict(), pickled / "pytorch_model.bin")
    jaxalign.export(model, tmp_path / "exported")
    for folder in (pickled, pickled, tmp_path / "exported"):  # the second is read from the cache
        assert jaxalign.load_model(folder).fingerprint == model.fingerprint


def test_an_untrained_variant_is_distributed_like_a_fresh_transformers_model(tmp_path):
    folder = tiny.write_model(tmp_path / "qwen3", "qwen3", head_dim=8, initializer_range=0.05)
    trained, _ = tiny.reference(folder)
    type(trained)(trained.config).save_pretrained(folder)
    ours, theirs = jaxalign.load_model(f"untrained-hf:{folder}"), jaxalign.load_model(folder)
    for one, other in zip(jax.tree.leaves(ours.params), jax.tree.leaves(theirs.params), strict=True):
        assert np.std(np.asarray(one)) == pytest.approx(np.std(np.asarray(other)), rel=5 / np.sqrt(one.size))
    assert {row["kind"] for row in weight_rows(ours)} == {"matrices and embeddings", "norm gains"}


def test_settings_that_a_model_does_not_use_stay_out_of_its_files_and_hash(gpt2_folder, tmp_path):
    first_release = "family vocabulary context depth width heads feed_forward activation norm_epsilon tied "
    first_release += "scale_by_head_size scale_by_layer first_position token_types"
    model = jaxalign.load_model(gpt2_folder)
    settings = {name: getattr(model.architecture, name) for name in first_release.split()}
    arrays = [digest(np.asarray(array)) for array in jax.tree.leaves(model.params)]
    assert model.fingerprint == digest(settings, arrays)
    folders.save_model(model, tmp_path / "saved")
    assert json.loads((tmp_path / "saved" / folders.MANIFEST).read_text())["architecture"] == settings

    windowed = Architecture("qwen2", window=4, windowed_blocks=(1, 2))
    assert {Architecture(**json.loads(json.dumps(windowed.as_stored())))} == {windowed}


SHARDED = """
import sys, jax, numpy as np, jaxalign
from jaxalign.models import placement

placement.device_memory = lambda: 50_000
model = jaxalign.load_model(sys.argv[1])
for array in jax.tree.leaves(model.params):
    assert array.ndim == 1 or [4 * shard.data.size for shard in array.addressable_shards] == [array.size] * 4
states = jaxalign.extract(model, [sys.argv[2]])[:, 0]
np.savez(sys.argv[3], states=states, perplexity=jaxalign.perplexity(model, sys.argv[2]), hash=model.fingerprint)
assert not {"torch", "transformers"} & set(sys.modules)
"""


def test_a_model_too_large_for_one_device_is_sharded_and_imports_no_pytorch(llama, tmp_path):
    line = [sys.executable, "-c", SHARDED, llama, TEXT, tmp_path / "results.npz"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results, whole = np.load(tmp_path / "results.npz"), jaxalign.load_model(llama)
    assert tiny.relative_error(results["states"], tiny.last_state(*tiny.reference(llama), TEXT)) < 1e-4
    assert results["perplexity"] == pytest.approx(jaxalign.perplexity(whole, TEXT), rel=1e-4)
    assert results["hash"] == whole.fingerprint
