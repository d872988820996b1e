"""Real weights from the Hugging Face hub, against PyTorch in float64."""

import numpy as np
import pytest
import scipy.special
import torch

import jaxalign
from tests import tiny

SENTENCES = ["A storm was coming.", "Zoë's café — “closed” 😀!", "Nobody slept.", "I said so.", "It was calm again."]
GROUPS = ["sea", "town", "sea", "town", "sea"]


def assert_as_close_as_pytorch(actual, single, double):
    """Float32's error depends on the model and the CPU, so PyTorch's own sets the bar."""
    assert tiny.relative_error(actual, double) < max(5 * tiny.relative_error(single, double), 1e-5)


def to_float64(network):
    """In place, which is quicker than loading it again. Eager attention would round its scores to float32."""
    network.double().set_attn_implementation("sdpa")


def last_states(network, tokenizer):
    """[layer, row, unit], from a pass for each row."""
    texts = [
        " ".join(each for each, own in zip(SENTENCES[: row + 1], GROUPS, strict=False) if own == group)
        for row, group in enumerate(GROUPS)
    ]
    return np.stack([tiny.last_state(network, tokenizer, text) for text in texts], axis=1)


def losses(network, tokenizer, text):
    """[token] nats: for all tokens but the first, or for each when it alone is masked."""
    ids = tokenizer(text).input_ids
    if tokenizer.mask_token:
        masked = {place: [*ids[:place], tokenizer.mask_token_id, *ids[place + 1 :]] for place in range(1, len(ids) - 1)}
        logits = network(torch.tensor(list(masked.values()))).logits[range(len(masked)), list(masked)].numpy()
        targets = ids[1:-1]
    else:
        logits, targets = tiny.run(network, ids)[1][:-1], ids[1:]
    return -scipy.special.log_softmax(logits, axis=-1)[np.arange(len(targets)), targets]


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "distilbert/distilgpt2",
        "FacebookAI/roberta-base",
        "EleutherAI/pythia-70m",
        "HuggingFaceTB/SmolLM2-135M",
        "google-bert/bert-base-cased",
    ],
)
def test_states_and_probabilities_match_pytorch(name):
    model = jaxalign.load_model(name)
    assert model.packs == ("bert-base-cased" not in name)
    original, tokenizer = tiny.reference(name)
    single_states, single = last_states(original, tokenizer), losses(original, tokenizer, SENTENCES[0])
    to_float64(original)
    double_states, double = last_states(original, tokenizer), losses(original, tokenizer, SENTENCES[0])
    features = jaxalign.extract(model, SENTENCES, GROUPS)
    assert_as_close_as_pytorch(features, single_states, double_states)

    # The errors of single tokens may cancel in PyTorch's mean, so the largest is taken.
    allowed = max(5 * np.abs(single - double).max(), 1e-4)
    assert np.log(jaxalign.perplexity(model, SENTENCES[0])) == pytest.approx(double.mean(), abs=allowed)

    if model.causal:
        before_norm = jaxalign.extract(model, SENTENCES, GROUPS, layers=[-1], final_norm=False)[0]
        norm = next(module for key, module in original.base_model.named_children() if "norm" in key or key == "ln_f")
        assert tiny.relative_error(norm(torch.tensor(before_norm).double()).numpy(), features[-1]) < 1e-4
        assert tiny.relative_error(before_norm, features[-1]) > 0.1


def test_surprisal_matches_brain_scores_published_check():
    name, text = "distilbert/distilgpt2", "the quick brown fox jumps over the lazy"
    original, tokenizer = tiny.reference(name)
    single = losses(original, tokenizer, text) / np.log(2)
    to_float64(original)
    double = losses(original, tokenizer, text) / np.log(2)
    # The published values hold another machine's float32 rounding, so they are compared with what has none.
    published = [19.260605, 12.721411, 12.083241, 10.876629, 3.678278, 2.102749, 11.961533]
    np.testing.assert_allclose(double, published, atol=1e-4)
    bits = jaxalign.surprisal(jaxalign.load_model(name), text.split(), [0] * 8, bos=False, boundary_correction=False)
    assert np.isnan(bits[0])
    assert_as_close_as_pytorch(bits[1:], single, double)
