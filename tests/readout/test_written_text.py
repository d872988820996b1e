"""Rows that are not whole words, against PyTorch on the text as it was written."""

import dataclasses
import itertools

import numpy as np
import pytest
import scipy.special

import jaxalign
from jaxalign import InputError
from jaxalign.scoring.design import prepare
from jaxalign.scoring.features import hidden_states, word_surprisal
from jaxalign.scoring.protocols import PROTOCOLS
from tests import tiny

# Each row with the space before it. GPT-2 has one token for " don", for ")." and for parts of two Chinese characters.
PIECES = ["I", " do", "n't", " know", ",", " said", " the", " cook", "'s", " son", " (", "twice", ")", "."]
CHINESE = ["今天", "我们", "去", "公园", "。"]


@pytest.fixture(scope="module")
def real():
    return jaxalign.load_model("distilbert/distilgpt2"), *tiny.reference("distilbert/distilgpt2", float64=True)


@pytest.fixture(scope="module")
def gpt2(gpt2_folder):
    return jaxalign.load_model(gpt2_folder), *tiny.reference(gpt2_folder)


def as_rows(pieces):
    return [piece.strip() for piece in pieces], [0] * len(pieces)


@pytest.mark.parametrize("pieces", [PIECES, CHINESE], ids=["English", "Chinese"])
def test_each_row_is_the_state_after_the_text_so_far(real, pieces):
    model, original, tokenizer = real
    expected = np.stack([tiny.last_state(original, tokenizer, text) for text in itertools.accumulate(pieces)], axis=1)
    assert tiny.relative_error(jaxalign.extract(model, *as_rows(pieces)), expected) < 1e-4


def test_a_mean_is_over_the_tokens_that_end_in_the_row(real):
    model, original, tokenizer = real
    states = tiny.run(original, tokenizer("<|endoftext|>I don't").input_ids)[0]
    alone = tiny.last_state(original, tokenizer, "I do")
    expected = np.stack([states[:, 1], alone, states[:, 2:].mean(1)], axis=1)
    assert tiny.relative_error(jaxalign.extract(model, *as_rows(PIECES[:3]), pooling="mean"), expected) < 1e-4


def test_a_row_that_stops_inside_a_token_has_a_full_window_of_its_own(real):
    model, original, tokenizer = real
    ids = tokenizer(f"{tiny.TEXT} I do").input_ids
    actual = jaxalign.extract(model, [tiny.TEXT, "I", "do", "n't"], [0] * 4, context=8)[:, 2]
    assert tiny.relative_error(actual, tiny.run(original, [tokenizer.bos_token_id, *ids[-7:]])[0][:, -1]) < 1e-4


def token_bits(original, tokenizer, text):
    """Bits for each token, for a space or the end before each token and after the last, and for no space at first."""
    ids = [tokenizer.bos_token_id, *tokenizer(text).input_ids]
    table = scipy.special.softmax(tiny.run(original, ids)[1], axis=1)
    spaced = np.array([token.startswith("Ġ") for token in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))])
    boundary = table[:, spaced].sum(1) + table[:, tokenizer.eos_token_id]
    return -np.log2(table[np.arange(len(ids) - 1), ids[1:]]), -np.log2(boundary), -np.log2(table[0, ~spaced].sum())


def test_the_boundary_correction_moves_only_the_spaces_that_are_there(real):
    model, original, tokenizer = real
    text = "I don't know, said Ann's son (twice)."
    assert "|".join(tokenizer.tokenize(text)) == "I|Ġdon|'t|Ġknow|,|Ġsaid|ĠAnn|'s|Ġson|Ġ(|tw|ice|)."
    token, space, start = token_bits(original, tokenizer, text)
    expected = {
        "I": token[0] - start + space[1],
        "do": (token[1] - space[1]) * 2 / 3,
        "n't": (token[1] - space[1]) / 3 + token[2] + space[3],
        "know": token[3] - space[3],
        ",": token[4] + space[5],
        "said": token[5] - space[5] + space[6],
        "Ann": token[6] - space[6],
        "'s": token[7] + space[8],
        "son": token[8] - space[8] + space[9],
        "(": token[9] - space[9],
        "twice": token[10] + token[11],
        ")": token[12] / 2,
        ".": token[12] / 2 + space[13],
    }
    np.testing.assert_allclose(jaxalign.surprisal(model, *as_rows(expected)), list(expected.values()), atol=1e-3)
    plain = jaxalign.surprisal(model, *as_rows(expected), boundary_correction=False)
    assert plain.sum() == pytest.approx(token.sum(), abs=1e-3) and (plain > 0).all()


def test_a_script_without_spaces_is_charged_for_none(real):
    model, original, tokenizer = real
    token, _, start = token_bits(original, tokenizer, "".join(CHINESE))
    ends = [len(tokenizer(text).input_ids) for text in itertools.accumulate(CHINESE)]
    expected = np.diff(np.cumsum(token)[np.array(ends) - 1], prepend=start)
    np.testing.assert_allclose(jaxalign.surprisal(model, *as_rows(CHINESE)), expected, atol=1e-3)


@pytest.mark.parametrize("family", ["gpt2", "roberta"])
def test_a_lone_word_is_read_as_in_running_text(family, request):
    folder = request.getfixturevalue(f"{family}_folder")
    model, (original, tokenizer) = jaxalign.load_model(folder), tiny.reference(folder)
    expected = [tiny.last_state(original, tokenizer, text) for text in (" the", " lamp.", "the lamp", "猫")]
    actual = jaxalign.extract(model, ["the", "lamp.", "the lamp", "猫"])
    assert tiny.relative_error(actual, np.stack(expected, axis=1)) < 1e-4


def test_without_bos_rows_are_read_bare_and_between_spaces(gpt2):
    model, original, tokenizer = gpt2
    expected = [tiny.run(original, tokenizer(text).input_ids)[0][:, -1] for text in ("the", "the ,", "and")]
    actual = jaxalign.extract(model, ["the", ",", "and"], [0, 0, 1], bos=False)
    assert tiny.relative_error(actual, np.stack(expected, axis=1)) < 1e-4


def test_the_end_token_stands_in_for_a_missing_start_token(gpt2):
    def having(**special):
        return dataclasses.replace(gpt2[0], tokenizer=dataclasses.replace(gpt2[0].tokenizer, special_tokens=special))

    actual = jaxalign.extract(having(eos="<|endoftext|>"), ["the lamp"])[:, 0]
    assert tiny.relative_error(actual, tiny.last_state(*gpt2[1:], "the lamp")) < 1e-4
    with pytest.raises(InputError, match="no start or end token: pass bos=False"):
        jaxalign.extract(having(), ["the lamp"])


@pytest.fixture(scope="module")
def benchmark():
    rows = ["The", "keeper", "'s", "lamp", ",", *tiny.TEXT.split()[:55]]
    responses = np.random.default_rng(0).normal(size=(len(rows), 2))
    return jaxalign.Benchmark.from_arrays(rows, responses, context=np.arange(len(rows)) // 10, simulated=True)


def test_each_protocol_has_its_own_reading_even_through_the_caches(gpt2, benchmark):
    model, original, tokenizer = gpt2
    written, spaced = "The keeper's lamp,", "The keeper 's lamp ,"
    bare = tiny.run(original, tokenizer(spaced).input_ids)[0][2, -1]
    for protocol, text, state in [
        (PROTOCOLS["grouped"], written, tiny.last_state(original, tokenizer, written)[2]),
        (jaxalign.Protocol(bos=False), spaced, bare),
        (PROTOCOLS["hosseini2022"], spaced, bare),
    ]:
        design = prepare(benchmark, protocol)
        assert (
            tiny.relative_error(
                hidden_states(model, benchmark, design.reading, [2], cache=True, progress=False)[0, 4], state
            )
            < 1e-4
        )
        token, space, start = token_bits(original, tokenizer, text)
        bits = word_surprisal(model, benchmark, design.reading, plain=False, cache=True, progress=False)[:5].sum()
        assert bits == pytest.approx(token.sum() + space[-1] - start, abs=1e-3)


def test_an_encoder_reads_new_text_as_its_record_says(gpt2, benchmark, tmp_path):
    model, original, tokenizer = gpt2
    encoder = jaxalign.fit_encoder(model, benchmark, jaxalign.Protocol(layers=(2,)))
    states = [tiny.last_state(original, tokenizer, text)[2] for text in ("the", "the,", " and")]
    actual = encoder.predict(["the", ",", "and"], [0, 0, 1])
    np.testing.assert_allclose(actual, encoder.from_features(np.array(states)), atol=1e-4)

    tiny.as_first_released(encoder, model.tokenizer).save(tmp_path / "encoder.npz")
    states = [tiny.run(original, tokenizer(text).input_ids)[0][2, -1] for text in ("the", "the ,", "and")]
    actual = jaxalign.load_encoder(tmp_path / "encoder.npz").predict(["the", ",", "and"], [0, 0, 1])
    np.testing.assert_allclose(actual, encoder.from_features(np.array(states)), atol=1e-4)
