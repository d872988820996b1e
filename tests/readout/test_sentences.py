import shutil

import numpy as np
import pytest
import torch
import transformers
from scipy.special import log_softmax

import jaxalign
from jaxalign.models.flax_model import FlaxModel
from jaxalign.readout import sentences
from jaxalign.readout.sentences import sentence_log_probabilities
from tests import tiny


def branching_sentences(count):
    """Few words, so that many share a beginning, repeat, or are the beginning of another."""
    random = np.random.default_rng(0)
    words = ["the", "boats", "keeper", "café"]
    return [" ".join(random.choice(words, random.integers(1, 5))) for _ in range(count)]


def by_pytorch(folder, texts):
    model, tokenizer = tiny.reference(folder)

    def causal(text):
        ids = [tokenizer.bos_token_id, *tokenizer(text).input_ids]
        return log_softmax(tiny.run(model, ids)[1], axis=1)[np.arange(len(ids) - 1), ids[1:]].sum()

    def masked(text):
        encoding = tokenizer(text)
        ids, words = np.array(encoding.input_ids), np.array(encoding.word_ids())
        total = 0
        for place in range(1, len(ids) - 1):
            hidden = (words == words[place]) & (np.arange(len(ids)) >= place)
            total += log_softmax(tiny.run(model, np.where(hidden, tokenizer.mask_token_id, ids))[1][place])[ids[place]]
        return total

    return list(map(masked if tokenizer.mask_token else causal, texts))


@pytest.mark.parametrize(("family", "settings"), [("gpt2", {}), ("mistral", {"sliding_window": 3}), ("olmo", {})])
def test_causal_scores_match_pytorch(family, settings, tmp_path):
    folder, texts = tiny.write_model(tmp_path, family, **settings), branching_sentences(60)
    model = jaxalign.load_model(folder)
    assert isinstance(model, FlaxModel) == (family != "olmo")
    np.testing.assert_allclose(sentence_log_probabilities(model, texts, False), by_pytorch(folder, texts), atol=1e-4)


@pytest.mark.parametrize("family", ["roberta", "bert"])
def test_masked_scores_match_pytorch(family, roberta_folder, tmp_path, monkeypatch):
    folder, texts = shutil.copytree(roberta_folder, tmp_path / "model"), branching_sentences(12)
    if family == "bert":
        shape = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 40}
        torch.manual_seed(0)
        config = transformers.BertConfig(vocab_size=330, initializer_range=0.3, **shape)
        transformers.BertForMaskedLM(config).save_pretrained(folder)
    monkeypatch.setattr(sentences, "_MASKED_TOKENS_AT_ONCE", 1000)
    model = jaxalign.load_model(folder)
    assert isinstance(model, FlaxModel) == (family == "roberta")
    np.testing.assert_allclose(sentence_log_probabilities(model, texts, False), by_pytorch(folder, texts), atol=1e-4)


def test_a_shared_beginning_is_run_once(gpt2_folder, monkeypatch):
    model, tokens, run = jaxalign.load_model(gpt2_folder), [], FlaxModel.log_probabilities

    def counted(self, batch, *others):
        tokens.append((batch.segments > 0).sum())
        return run(self, batch, *others)

    monkeypatch.setattr(FlaxModel, "log_probabilities", counted)
    texts = branching_sentences(8)
    sentence_log_probabilities(model, texts, False)
    encoded = [tuple(model.tokenizer.encode(text)) for text in texts]
    assert sum(tokens) == len({ids[:length] for ids in encoded for length in range(len(ids))})


def test_a_sentence_past_the_context_is_refused(gpt2_folder):
    with pytest.raises(jaxalign.InputError, match="1 to 31 tokens"):
        sentence_log_probabilities(jaxalign.load_model(gpt2_folder), ["the", "the " * 40], False)
