"""Folders as people save them, against the PyTorch network that was saved."""

import shutil
import types

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import jaxalign
from jaxalign.models import torch_model
from tests import tiny

TEXT = "The boats turned home."
SHAPE = {"vocab_size": 330, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.fixture
def folder(gpt2_folder, tmp_path):
    return shutil.copytree(gpt2_folder, tmp_path / "model")


def save(kind, config, folder):
    torch.manual_seed(0)
    network = kind.from_config(config).eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    return network


def assert_same_loss(folder, network):
    model = jaxalign.load_model(folder)
    ids = torch.tensor([model.tokenizer.encode(TEXT).tolist()])
    loss = torch.nn.functional.cross_entropy(network(ids).logits[0, :-1], ids[0, 1:]).item()
    assert np.log(jaxalign.perplexity(model, TEXT)) == pytest.approx(loss, abs=1e-4)
    return model


@pytest.mark.parametrize(
    ("family", "settings", "buffer"),
    [
        ("gpt_neox", {"intermediate_size": 16}, "gpt_neox.layers.0.attention.rotary_emb.inv_freq"),
        ("gptj", {"rotary_dim": 4}, "transformer.h.0.attn.masked_bias"),
    ],
)
def test_wrappers_names_and_old_buffers(family, settings, buffer, folder):
    network = save(
        transformers.AutoModelForCausalLM, transformers.AutoConfig.for_model(family, **SHAPE, **settings), folder
    )
    tensors = {
        f"module._orig_mod.{name}": each for name, each in (network.state_dict() | {buffer: torch.ones(1)}).items()
    }
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    assert_same_loss(folder, network)


def test_the_bias_that_fairseqs_converter_leaves_in_the_decoder(roberta_folder, tmp_path):
    folder = shutil.copytree(roberta_folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    tensors = tiny.reference(roberta_folder)[0].state_dict()
    torch.save(tensors | {"lm_head.bias": torch.zeros(330)}, folder / "pytorch_model.bin")
    assert jaxalign.load_model(folder).fingerprint == jaxalign.load_model(roberta_folder).fingerprint
    torch.save(tensors | {"lm_head.bias": torch.ones(330)}, folder / "pytorch_model.bin")
    with pytest.raises(jaxalign.InputError, match="the weights differ"):
        jaxalign.load_model(folder)


@pytest.mark.parametrize(
    ("family", "kind"),
    [("roberta", "AutoModelForSequenceClassification"), ("bert", "AutoModel"), ("llama", "AutoModel")],
)
def test_a_model_with_no_output_layer_gives_features_and_no_probabilities(family, kind, roberta_folder, tmp_path):
    folder = shutil.copytree(roberta_folder, tmp_path / "model")
    config = transformers.AutoConfig.for_model(family, intermediate_size=16, **SHAPE)
    network = save(getattr(transformers, kind), config, folder)
    model = jaxalign.load_model(folder)
    ids = [0, *model.tokenizer.encode(TEXT), 2]
    expected = torch.cat(network(torch.tensor([ids]), output_hidden_states=True).hidden_states)[:, -2].numpy()
    assert tiny.relative_error(jaxalign.extract(model, [TEXT])[:, 0], expected) < 1e-4
    with pytest.raises(jaxalign.InputError, match="without its output layer"):
        jaxalign.perplexity(model, TEXT)
    if family != "bert":
        jaxalign.export(model, tmp_path / "exported")
        assert jaxalign.load_model(tmp_path / "exported").fingerprint == model.fingerprint


def add_tokens(folder, **special):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens(special) if special else tokenizer.add_tokens(["lighthouse"])
    tokenizer.save_pretrained(folder)


@pytest.mark.parametrize("special", [{}, {"bos_token": "<start>"}], ids=["a word", "the start token"])
def test_a_token_past_the_table_is_refused_if_it_could_be_read(special, folder):
    add_tokens(folder, **special)
    with pytest.raises(jaxalign.InputError, match="331 tokens but the model only 330"):
        jaxalign.load_model(folder)


def test_gemma_3_with_its_text_config_and_an_image_token_past_the_table(folder):
    text = SHAPE | {"intermediate_size": 16, "num_key_value_heads": 1, "head_dim": 8, "max_position_embeddings": 48}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    vision |= {"image_size": 8, "patch_size": 4}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    add_tokens(folder, additional_special_tokens=["<image_soft_token>"])
    network = save(transformers.AutoModelForCausalLM, config, folder)
    model = assert_same_loss(folder, network)
    assert (model.depth, model.width, model.context) == (2, 16, 48)
    expected = tiny.run(network, model.tokenizer.encode(TEXT))[0][:, -1]
    assert tiny.relative_error(jaxalign.extract(model, [TEXT], bos=False)[:, 0], expected) < 1e-4
    before_norm = torch.tensor(jaxalign.extract(model, [TEXT], bos=False, final_norm=False)[-1, 0])
    assert tiny.relative_error(network.model.language_model.norm(before_norm).numpy(), expected[-1]) < 1e-4


def test_a_narrower_last_state_is_read_before_it_is_narrowed(folder):
    network = save(
        transformers.AutoModelForCausalLM, transformers.OPTConfig(ffn_dim=16, word_embed_proj_dim=8, **SHAPE), folder
    )
    model = assert_same_loss(folder, network)
    ids = torch.tensor([model.tokenizer.encode(TEXT).tolist()])
    *lower, top = (each[0, -1].numpy() for each in network(ids, output_hidden_states=True).hidden_states)
    features = jaxalign.extract(model, [TEXT], bos=False)[:, 0]
    assert tiny.relative_error(features[:-1], np.stack(lower)) < 1e-4
    assert tiny.relative_error(network.model.decoder.project_out(torch.tensor(features[-1])).numpy(), top) < 1e-4


def test_a_pytorch_model_goes_on_its_workers_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch_model, "default_device", lambda: types.SimpleNamespace(platform="gpu", local_hardware_id=3)
    )
    assert torch_model.torch_device(torch) == "cuda:3"
