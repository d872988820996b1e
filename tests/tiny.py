"""Tiny Hugging Face models, written by PyTorch, to compare with."""

import copy
import dataclasses
import json
import shutil
from unittest import mock

import numpy as np
import tokenizers

TEXT = (
    "The old keeper climbed the stairs and lit the lamp. A storm was coming over the sea, and the boats turned home. "
    "She wrote the hour in her book, then made tea. Nobody on the island slept well that night. In the morning "
    "the water was calm again, and the children looked for shells along the beach."
)
CONTEXT = 32


def write_model(folder, family, **settings):
    """A three-block model with every weight random, norms and biases included, and a BPE of its own."""
    import torch
    import transformers

    special = ["<|endoftext|>"] if family != "roberta" else ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator([TEXT] * 2, vocab_size=330, special_tokens=special, show_progress=False)
    folder.mkdir(exist_ok=True)
    bpe.save_model(str(folder))
    torch.manual_seed(0)
    if family == "gpt2":
        shape = {"n_positions": CONTEXT, "n_embd": 24, "n_layer": 3, "n_head": 3}
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**{"vocab_size": 330} | shape | settings))
        tokenizer = transformers.GPT2Tokenizer.from_pretrained(folder)
    elif family != "roberta":
        shape = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 40}
        shape |= {"vocab_size": 330, "max_position_embeddings": CONTEXT, "pad_token_id": None}
        shape |= {} if family == "gpt_neox" else {"num_key_value_heads": 2}
        config = transformers.AutoConfig.for_model(family, **copy.deepcopy(shape | settings))
        model = transformers.AutoModelForCausalLM.from_config(config)
        tokenizer = transformers.GPT2Tokenizer.from_pretrained(folder)
    else:
        shape = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 3, "intermediate_size": 40}
        shape |= {"vocab_size": 330, "max_position_embeddings": CONTEXT + 2, "type_vocab_size": 1}
        model = transformers.RobertaForMaskedLM(transformers.RobertaConfig(**shape | settings))
        tokenizer = transformers.RobertaTokenizer.from_pretrained(folder)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def reference(name, float64=False):
    """The PyTorch model, with no gradients, and its tokenizer."""
    import torch
    import transformers

    masked = transformers.AutoConfig.from_pretrained(name).model_type in ("roberta", "bert")
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    # Eager attention rounds its scores to float32, whatever the model's type.
    attention, dtype = ("sdpa", torch.float64) if float64 else ("eager", torch.float32)
    model = kind.from_pretrained(name, attn_implementation=attention, dtype=dtype)
    return model.eval().requires_grad_(False), transformers.AutoTokenizer.from_pretrained(name)


def run(model, ids):
    """Hidden states [layer, token, unit] and logits [token, vocabulary] for one text."""
    import torch

    output = model(torch.tensor([list(ids)]), output_hidden_states=True)
    return torch.cat(output.hidden_states).numpy(), output.logits[0].numpy()


def last_state(model, tokenizer, text):
    """[layer, unit] at the last token of a text of several words, which follows the start token."""
    ids = tokenizer(text).input_ids
    if tokenizer.mask_token:
        return run(model, ids)[0][:, -2]
    return run(model, [tokenizer.bos_token_id, *ids])[0][:, -1]


def as_first_released(encoder, tokenizer):
    """The encoder with a record as jaxalign's first release wrote it: no `bos`, and rows joined by spaces."""
    protocol = {name: value for name, value in encoder.record["protocol"].items() if name != "bos"}
    changes = {"protocol": protocol | {"joining": "space"}, "tokenizer_sha256": tokenizer.fingerprint}
    return dataclasses.replace(encoder, record=encoder.record | changes)


def relative_error(actual, expected):
    """The largest error of any vector along the last axis, relative to that vector's length."""
    assert np.shape(actual) == np.shape(expected)
    return np.max(np.linalg.norm(np.asarray(actual) - expected, axis=-1) / np.linalg.norm(expected, axis=-1))


def write_pickled(source, folder, shards=1, zipped=True):
    """`source` as Stanford's checkpoints are stored: float16 in a pickle, mask buffers, and no tokenizer.json."""
    import torch

    folder.mkdir()
    for name in ("config.json", "vocab.json", "merges.txt"):
        shutil.copy(source / name, folder)
    state = reference(source)[0].half().state_dict()
    if "transformer.wte.weight" in state:
        state["transformer.h.0.attn.bias"] = torch.ones(1, 1, CONTEXT, CONTEXT, dtype=torch.uint8).tril()
        state["transformer.h.0.attn.masked_bias"] = torch.tensor(-1e4)
    names = [f"pytorch_model-{shard + 1:05}-of-{shards:05}.bin" for shard in range(shards)]
    names = names if shards > 1 else ["pytorch_model.bin"]
    places = {key: names[index % shards] for index, key in enumerate(state)}
    for name in names:
        part = {key: tensor for key, tensor in state.items() if places[key] == name}
        torch.save(part, folder / name, _use_new_zipfile_serialization=zipped)
    if shards > 1:
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return folder


def write_dataset(data_dir, name, field, documents, config=None):
    """A prepared tensorflow-datasets dataset, whose train split has `documents` in `field`. Returns its folder."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import registered
    from tensorflow_datasets.core.utils import gcs_utils

    class Methods:
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = (tfds.core.BuilderConfig(name=config),) if config else ()

        def _info(self):
            features = tfds.features.FeaturesDict({field: tfds.features.Text()})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate({field: text} for text in documents)

    with registered.skip_registration(), mock.patch.object(gcs_utils, "_is_gcs_disabled", True):
        kind = type("Local", (Methods, tfds.core.GeneratorBasedBuilder), {"name": name, "__module__": __name__})
        builder = kind(file_format="array_record", data_dir=data_dir)
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder.data_dir
