import numpy as np
import pytest
from sklearn.decomposition import PCA

from jaxalign.ecog import Protocol, Recording, Targets
from jaxalign.ecog.data.labels import word_labels
from jaxalign.ecog.data.word_vectors import WordVectors, for_encoding, make_word_vectors, on_shared_words, read_glove
from jaxalign.ecog.protocols import read_vocabulary
from jaxalign.ecog.results import make_record
from jaxalign.errors import InputError
from tests import tiny


def hearing(text):
    words = text.split()
    return Recording.from_arrays(np.arange(16 * 60)[None], 16, words, np.arange(len(words)) / 2)


@pytest.mark.parametrize("published", [False, True])
def test_a_contextual_vector_is_pytorchs_state_at_the_preceding_token(gpt2_folder, published):
    text = "The old keeper, and the lamp."
    protocol = Protocol(published=published)
    (kind,) = make_word_vectors(hearing(text), Targets(model=gpt2_folder), protocol, progress=False)
    model, tokenizer = tiny.reference(gpt2_folder)
    ids = tokenizer(text)["input_ids"]
    pieces = [tokenizer.decode([each]) for each in ids]
    opens = [piece.startswith(" ") for piece in pieces]
    tokens = [at for at, piece in enumerate(pieces) if at and (piece.strip().isalpha() if published else opens[at])]
    assert kind.words.tolist() == np.cumsum(opens)[tokens].tolist() and (len(tokens) > 5) == published
    opening = [] if published else [tokenizer.bos_token_id]
    states = tiny.run(model, opening + ids)[0][-1, len(opening) :]
    assert tiny.relative_error(kind.vectors, states[np.array(tokens) - 1]) < 1e-5
    record = make_record(hearing(text), [kind], protocol, [])
    assert record["targets"][kind.name]["layer"] == model.config.n_layer


def test_wide_vectors_are_reduced_as_by_scikit_learn():
    vectors = (np.random.default_rng(0).normal(size=(300, 80)) * np.geomspace(5, 0.1, 80) + 3).astype(np.float32)
    expected = PCA(50, svd_solver="full").fit(vectors[:200].astype(float)).transform(vectors.astype(float))
    np.testing.assert_allclose(
        WordVectors("wide", np.arange(300), vectors).reduced(np.arange(200)), expected, atol=1e-8
    )


def test_published_encoding_fits_components_before_it_drops_words():
    vectors, words = np.random.default_rng(0).normal(size=(300, 60)), np.r_[np.arange(100), np.arange(200, 400) // 2]
    (kind,) = for_encoding([WordVectors("tokens", words, vectors, contextual=True)], Protocol(published=True))
    np.testing.assert_allclose(kind.reduced(), PCA(50, svd_solver="full").fit_transform(vectors)[:100], atol=1e-8)


def test_static_vectors_follow_the_lower_cased_word(tmp_path):
    (tmp_path / "glove.txt").write_text("3 2\nthe 1 2\nthe name@domain.com 9 9\nmonkey 3 4\n3 5 6\n")
    recording = hearing('The "monkey," - Naruto the 3')
    asked = Targets(glove=tmp_path / "glove.txt", arbitrary=True)
    glove, arbitrary = make_word_vectors(recording, asked, Protocol(), progress=False)
    assert glove.words.tolist() == [0, 1, 4, 5] and glove.reduced().tolist() == [[1, 2], [3, 4], [1, 2], [5, 6]]
    assert arbitrary.words.tolist() == [0, 1, 3, 4, 5] and arbitrary.vectors.min() < -0.9
    assert (arbitrary.vectors[0] == arbitrary.vectors[3]).all() and len(np.unique(arbitrary.vectors, axis=0)) == 4
    assert on_shared_words([glove, arbitrary])[1].words.tolist() == [0, 1, 4, 5]
    assert make_record(recording, [glove], Protocol(), [])["notes"][0].startswith("4 of the 6 words")
    assert make_word_vectors(recording, asked, Protocol(published=True), progress=False)[1].vectors.min() > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [("a 1 2\nb 1\n", "line 2"), ("a 1 2\nb 1 2 3\n", "line 2"), ("a 1 nan\n", "line 1"), ("a,1,2\n", "none of the")],
)
def test_a_bad_vector_file_is_refused(text, message, tmp_path):
    (tmp_path / "glove.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_glove(tmp_path / "glove.txt", ["a", "b"])


def test_labels_lose_only_case_and_outer_punctuation():
    transcript = hearing("(Cafe\u0301). It\u2019s नमस्ते --").transcript
    assert word_labels(transcript, "word").tolist() == ["café", "it's", "नमस्ते", ""]


def test_lemmas_are_those_of_the_papers_list():
    try:
        lemmas = word_labels(hearing("was has Wales monkeys, photos sued The").transcript, "lemma").tolist()
    except InputError as error:
        pytest.skip(str(error))
    assert lemmas == ["wa", "ha", "wales", "monkey", "photo", "sued", "the"]
    assert set(lemmas) < set(read_vocabulary("goldstein2022")) and len(read_vocabulary("goldstein2022")) == 127
