"""Folders whose tokenizer or layers are not what the libraries' defaults make of them."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import jaxalign
from jaxalign.files import digest
from jaxalign.models.tokenizer import read_tokenizer
from tests import tiny

TEXT = "The Keeper lit the lamp."
SHAPE = {"vocab_size": 330, "hidden_size": 16, "num_hidden_layers": 3}


@pytest.fixture
def folder(gpt2_folder, tmp_path):
    return shutil.copytree(gpt2_folder, tmp_path / "model")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def save(network, folder):
    network.save_pretrained(folder)
    return network.eval().requires_grad_(False)


def encoder_of(model, layer):
    texts = [f"{word} lamp" for word in tiny.TEXT.split()]
    benchmark = jaxalign.Benchmark.from_arrays(texts, np.random.default_rng(0).normal(size=(len(texts), 2)))
    return jaxalign.fit_encoder(model, benchmark, jaxalign.Protocol(layers=(layer,)))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_lower_casing_and_a_prefix_space_are_kept(family, folder):
    if family == "llama":
        config = transformers.LlamaConfig(intermediate_size=16, num_attention_heads=2, **SHAPE)
        save(transformers.LlamaForCausalLM(config), folder)
    original, tokenizer = tiny.reference(folder)
    edit(folder / "tokenizer.json", normalizer={"type": "Lowercase"})
    edit(folder / "tokenizer_config.json", add_prefix_space=True)
    model = jaxalign.load_model(folder)
    # A lone word has its one space from the tokenizer.
    expected = [tiny.last_state(original, tokenizer, text) for text in (f" {TEXT.lower()}", " the")]
    assert tiny.relative_error(jaxalign.extract(model, [TEXT, "The"]), np.stack(expected, axis=1)) < 1e-4

    rebuilt = transformers.AutoTokenizer.from_pretrained(folder)
    encoder = tiny.as_first_released(
        encoder_of(model, 1), read_tokenizer(folder, family, by_transformers=True).unmended
    )
    if family == "llama":  # it ran through PyTorch, whose models are known by their files
        encoder.record["weights_sha256"] = digest(folder / "config.json", folder / "model.safetensors")
    state = tiny.run(original, rebuilt(TEXT).input_ids)[0][1, -1:]
    np.testing.assert_allclose(encoder.predict([TEXT]), encoder.from_features(state), atol=1e-4)


def test_dropout_truncation_and_padding_are_for_training_only(folder):
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    expected = backend.encode(tiny.TEXT).ids
    backend.model.dropout = 0.5
    backend.enable_truncation(5)
    backend.enable_padding(length=500)
    backend.save(str(folder / "tokenizer.json"))
    for by_transformers in (False, True):
        edit(folder / "tokenizer_config.json", add_bos_token=by_transformers)
        assert jaxalign.load_model(folder).tokenizer.encode(tiny.TEXT).tolist() == expected


@pytest.mark.parametrize("family", ["roberta", "bert"])
def test_a_masked_model_reads_between_its_start_and_end_tokens(family, roberta_folder, tmp_path):
    folder = shutil.copytree(roberta_folder, tmp_path / "model")
    if family == "bert":
        config = transformers.BertConfig(intermediate_size=16, num_attention_heads=2, **SHAPE)
        save(transformers.BertForMaskedLM(config), folder)
    expected = tiny.last_state(*tiny.reference(folder), TEXT)
    edit(folder / "tokenizer.json", post_processor=None)
    edit(folder / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    assert tiny.relative_error(jaxalign.extract(jaxalign.load_model(folder), [TEXT])[:, 0], expected) < 1e-4


@pytest.mark.parametrize("family", ["mamba", "rwkv"])
def test_layer_0_is_the_embedding_where_transformers_leaves_it_out(family, folder):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SHAPE)
    network = save(transformers.AutoModelForCausalLM.from_config(config), folder)
    model = jaxalign.load_model(folder)
    ids = model.tokenizer.encode(TEXT).tolist()
    theirs = tiny.run(network, ids)[0][:, -1]  # three blocks, then the final norm
    embedding = network.get_input_embeddings().weight[ids[-1]].numpy()
    for final_norm, top in ((True, theirs[3]), (False, theirs[2])):
        actual = jaxalign.extract(model, [TEXT], bos=False, final_norm=final_norm)[:, 0]
        assert tiny.relative_error(actual, np.array([embedding, *theirs[:2], top])) < 1e-4

    fitted = tiny.as_first_released(encoder_of(model, 3), model.tokenizer.unmended)
    for layer, state in enumerate(theirs):
        encoder = dataclasses.replace(fitted, layer=layer)
        np.testing.assert_allclose(encoder.predict([TEXT], model=model), encoder.from_features(state[None]), atol=1e-4)
