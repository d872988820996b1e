"""Each read-out against a PyTorch loop that runs one window at a time."""

import dataclasses

import numpy as np
import pytest
import scipy.special

import jaxalign
from jaxalign import InputError, cache
from jaxalign.readout import features
from tests import tiny

WORDS = tiny.TEXT.split()
AWKWARD = ["Zoë", "“naïve”", "😀", " I ", "x", "<|endoftext|>", "<mask>", "NA", "don't ", "--", "é"]


@pytest.fixture(scope="module")
def gpt2(gpt2_folder):
    return jaxalign.load_model(gpt2_folder), *tiny.reference(gpt2_folder)


@pytest.fixture(scope="module")
def roberta(roberta_folder):
    return jaxalign.load_model(roberta_folder), *tiny.reference(roberta_folder)


def tokens_and_ends(tokenizer, rows):
    """Found by tokenising every prefix, not from offsets."""
    prefixes = [" ".join(row.strip() for row in rows[: end + 1]) for end in range(len(rows))]
    encoded = tokenizer(prefixes, add_special_tokens=False, split_special_tokens=True).input_ids
    return encoded[-1], [len(ids) for ids in encoded]


def window_start(token, length, context, stride):
    start = 0
    while start + context <= token:
        start = min(start + stride, length - context)
    return start


@pytest.mark.parametrize("pooling", ["last", "mean"])
@pytest.mark.parametrize(
    ("bos", "context", "stride"), [(True, 32, None), (True, 32, 1), (True, 16, 16), (False, 20, 7), (False, 16, 16)]
)
def test_long_passages_slide(gpt2, bos, context, stride, pooling):
    model, original, tokenizer = gpt2
    rows = AWKWARD + WORDS[:20]
    ids, ends = tokens_and_ends(tokenizer, rows)
    opening = [tokenizer.bos_token_id] if bos else []
    room = context - len(opening)
    starts = [window_start(token, len(ids), room, min(stride or context // 2, room)) for token in range(len(ids))]
    passes = {start: tiny.run(original, opening + ids[start : start + room])[0] for start in set(starts)}
    states = np.stack([passes[start][:, len(opening) + token - start] for token, start in enumerate(starts)], axis=1)
    spans = zip([0, *ends], ends, strict=False)
    expected = np.stack([states[:, (end - 1 if pooling == "last" else start) : end].mean(1) for start, end in spans], 1)
    actual = jaxalign.extract(
        model, rows, ["story"] * len(rows), bos=bos, context=context, stride=stride, pooling=pooling
    )
    assert tiny.relative_error(actual, expected) < 1e-4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", ["gpt2", "roberta"])
def test_packing_and_other_groups_change_nothing(family, seed, request):
    model = request.getfixturevalue(family)[0]
    random = np.random.default_rng(seed)
    rows = np.array([" ".join(random.choice(WORDS + AWKWARD, random.integers(1, 5))) for _ in range(90)])
    groups = random.geometric(0.1, len(rows))
    together = jaxalign.extract(model, rows, groups)
    for group in (1, 2, groups.max()):
        alone = jaxalign.extract(model, rows[groups == group], groups[groups == group])
        assert tiny.relative_error(together[:, groups == group], alone) < 1e-5


def test_lines_longer_than_one_stretch_of_attention(tmp_path):
    folder = tiny.write_model(tmp_path, "gpt2", n_positions=400, n_head=4)
    original, tokenizer = tiny.reference(folder)
    passages = [WORDS * 2, WORDS[:9], WORDS[9:30]]
    groups = np.repeat(range(3), [len(words) for words in passages])
    actual = jaxalign.extract(jaxalign.load_model(folder), [word for words in passages for word in words], groups)
    for group, words in enumerate(passages):
        ids, ends = tokens_and_ends(tokenizer, words)
        assert tiny.relative_error(actual[:, groups == group], tiny.run(original, [0, *ids])[0][:, ends]) < 1e-4


def test_layers_and_the_final_norm(gpt2):
    model, original, tokenizer = gpt2
    outputs = []
    with original.transformer.h[-1].register_forward_hook(lambda *hooked: outputs.append(hooked[2])):
        states, _ = tiny.run(original, [0, *tokenizer("The old keeper").input_ids])
    actual = jaxalign.extract(model, ["The old keeper"], layers=[-1, 0, 1], final_norm=False)[:, 0]
    assert tiny.relative_error(actual, [outputs[0][0].numpy().reshape(-1, 24)[-1], states[0, -1], states[1, -1]]) < 1e-4
    assert tiny.relative_error(jaxalign.extract(model, ["The old keeper"], layers=[1])[0], states[1, -1:]) < 1e-4


@pytest.mark.parametrize("pooling", ["last", "mean"])
def test_a_masked_models_rows_never_see_later_text(roberta, pooling):
    model, original, tokenizer = roberta
    rows = [" ".join(WORDS[start : start + 4]) for start in range(0, 32, 4)]
    actual = jaxalign.extract(model, rows, [0] * 8, pooling=pooling)
    ids, ends = tokens_and_ends(tokenizer, rows)
    for row, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        states, _ = tiny.run(original, [tokenizer.bos_token_id, *ids[:end][2 - tiny.CONTEXT :], tokenizer.eos_token_id])
        own = states[:, -1 - (1 if pooling == "last" else end - start) : -1]
        assert tiny.relative_error(actual[:, row], own.mean(1)) < 1e-4
    changed = jaxalign.extract(model, [*rows[:5], "Quite other words", *rows[6:]], [0] * 8, pooling=pooling)
    assert tiny.relative_error(changed[:, :5], actual[:, :5]) < 1e-5 < tiny.relative_error(changed[:, 6], actual[:, 6])


def next_token_table(original, ids, context, stride):
    """Row t - 1 holds the log probabilities of token t; the last row, those of what follows the text."""
    rows = []
    for token in range(1, len(ids) + 1):
        start = window_start(min(token, len(ids) - 1), len(ids), context, stride)
        start -= stride if start == token else 0
        rows.append(tiny.run(original, ids[start:token])[1][-1])
    return scipy.special.log_softmax(np.array(rows, float), axis=1)


@pytest.mark.parametrize("correction", [True, False])
@pytest.mark.parametrize("bos", [True, False])
def test_surprisal(gpt2, bos, correction):
    model, original, tokenizer = gpt2
    words = WORDS[:12] + AWKWARD
    ids, ends = tokens_and_ends(tokenizer, words)
    assert tokenizer.bos_token_id == 0 and original.config.bos_token_id == 50256  # the config's id is stale
    table = next_token_table(original, [0] * bos + ids, tiny.CONTEXT, 16)
    table = table if bos else np.vstack([np.full(330, np.nan), table])
    spaced = np.array([tokenizer.decode([token]).startswith(" ") for token in range(330)])
    expected = []
    for start, end in zip([0, *ends], ends, strict=False):
        probability = np.exp(table[np.arange(start, end), ids[start:end]].sum())
        if correction:
            probability *= np.exp(table[end])[spaced].sum() + np.exp(table[end, 0])
            probability /= (
                np.exp(table[start])[spaced].sum() + np.exp(table[start, 0])
                if start
                else np.exp(table[0])[~spaced].sum()
            )
        expected.append(-np.log2(probability))
    groups = ["other"] * 3 + ["story"] * len(words)
    actual = jaxalign.surprisal(model, WORDS[:3] + words, groups, bos=bos, boundary_correction=correction)
    np.testing.assert_allclose(actual[3:], expected, atol=1e-3)
    assert np.isnan(actual).sum() == (0 if bos else 2)


@pytest.mark.parametrize(("context", "stride"), [(32, 16), (20, 7), (16, 16)])
def test_perplexity_scores_every_token_once(gpt2, context, stride):
    model, original, tokenizer = gpt2
    text = "Zoë. " + " ".join(WORDS[:30])
    ids = tokenizer(text).input_ids
    nats = -next_token_table(original, ids, context, stride)[np.arange(len(ids) - 1), ids[1:]].sum()
    fit = jaxalign.text_likelihood(model, text, context, stride)
    assert len(ids) % stride and (fit.tokens, fit.scored_tokens) == (len(ids), len(ids) - 1)
    assert fit.perplexity == pytest.approx(np.exp(nats / (len(ids) - 1)), rel=1e-5)
    assert fit.bits_per_byte == pytest.approx(nats / np.log(2) / len(text[1:].encode()), rel=1e-5)


def test_masked_perplexity_masks_every_token_once(roberta):
    model, original, tokenizer = roberta
    ids = tokenizer(tiny.TEXT, add_special_tokens=False).input_ids[:47]
    losses = []
    for token in range(47):
        start, first = (0, 0) if token < 30 else (17, 30)
        window = [
            tokenizer.mask_token_id if place >= first and place % 7 == token % 7 else ids[place]
            for place in range(start, start + 30)
        ]
        logits = tiny.run(original, [tokenizer.bos_token_id, *window, tokenizer.eos_token_id])[1]
        losses.append(-scipy.special.log_softmax(logits[token - start + 1])[ids[token]])
    fit = jaxalign.text_likelihood(model, tiny.TEXT, max_tokens=47)
    assert fit.perplexity == pytest.approx(np.exp(np.mean(losses)), rel=1e-5)
    assert "not comparable" in fit.label


def test_the_cache_is_keyed_on_all_that_matters(gpt2, gpt2_folder, private_cache, monkeypatch):
    model = gpt2[0]
    impostor = dataclasses.replace(jaxalign.load_model(f"untrained-hf:{gpt2_folder}"), name=model.name)
    rescaled = dataclasses.replace(model, architecture=dataclasses.replace(model.architecture, scale_by_layer=True))
    base = {"model": model, "texts": [*WORDS[1:], "!"], "groups": [0] * len(WORDS)}
    changes = [{}, {"model": impostor}, {"model": rescaled}, {"texts": WORDS[::-1]}, {"groups": None}, {"layers": [1]}]
    changes += [{"pooling": "mean"}, {"final_norm": False}, {"context": 20}, {"stride": 3}, {"joining": "separate"}]
    changes += [{"bos": False}, {"joining": "space"}]
    expected = [jaxalign.extract(**base | change) for change in changes]
    for _ in ("computed", "reused"):
        for change, uncached in zip(changes, expected, strict=True):
            np.testing.assert_array_equal(jaxalign.extract(**base | change, cache=True), uncached)
        monkeypatch.setattr(features, "run_windows", None)
    assert len(list(private_cache.glob("features/*"))) == len(changes)


def test_the_cache_survives_damage_and_stays_bounded(private_cache, monkeypatch):
    cache.cached("features", "a", lambda: np.zeros(1000))
    (private_cache / "features" / "a.npy").write_bytes(b"\x93NUMPY")
    assert cache.cached("features", "a", lambda: np.ones(1000)).all()
    monkeypatch.setattr(cache, "MOST_BYTES", 20_000)
    for key in "bcd":
        cache.cached("features", key, lambda: np.ones(1000))
    assert len(list(private_cache.glob("features/*"))) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": ["a", " ", "b"]}, "row 1 has no text"),
        ({"texts": ["a", float("nan")]}, "row 1 has no text"),
        ({"texts": "a sentence"}, "not a single string"),
        ({"texts": []}, "no rows"),
        ({"groups": [1]}, "2 texts but 1 group"),
        ({"groups": [1, None]}, "row 1 has no group"),
        ({"layers": [4]}, "from 0 to 3"),
        ({"context": 33}, "context must be"),
        ({"stride": 0}, "stride must be"),
        ({"pooling": "max"}, "unknown pooling"),
        ({"joining": "tight"}, "unknown joining"),
    ],
)
def test_bad_input_is_named(gpt2, arguments, message):
    with pytest.raises(InputError, match=message):
        jaxalign.extract(gpt2[0], **{"texts": ["a", "b"]} | arguments)


def test_damaged_weights_give_an_error_and_no_features(gpt2):
    params = gpt2[0].params | {"head": {"norm": {"scale": np.full(24, np.nan), "bias": np.zeros(24)}}}
    with pytest.raises(InputError, match="non-finite features"):
        jaxalign.extract(dataclasses.replace(gpt2[0], params=params), ["a"])


def test_surprisal_refuses_a_masked_model(roberta):
    with pytest.raises(InputError, match="needs a causal model"):
        jaxalign.surprisal(roberta[0], ["a"])
