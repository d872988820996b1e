import json
import textwrap

import numpy as np
import pytest

from jaxalign.corpora import overlap
from jaxalign.corpora.corpus import MANIFEST
from jaxalign.corpora.formats import stored_document
from jaxalign.errors import InputError
from jaxalign.training import Source, load_corpus
from tests.corpora.published import prose
from tests.corpora.test_corpus import build, decoded
from tests.training.small import write_documents

PASSAGE = "The well-known café, built in 1,200 days, wasn't open; its keeper (aged 61.5) had “gone to sea” that spring."
LICENCE = prose(1, 250, 9, "licence")[0]


def admitted(texts, kept_out, kind="measured"):
    documents = [stored_document(text.encode(), "text") for text in texts]
    screen = overlap.Screen(lambda: iter(documents))
    screen.keep_out(overlap.Passages(kept_out, kind))
    return list(map(screen.admits, documents))


@pytest.mark.parametrize(
    "measured",
    [
        PASSAGE.upper(),
        PASSAGE.replace(" ", "\r\n"),
        "the wellknown cafe built in 1200 days wasnt open its keeper aged 615 had gone to sea that spring",
        " The well @-@ known café , built in 1 @,@ 200 days , was n't open ; its keeper ( aged 61 @.@ 5 ) had \" gone ",
    ],
)
def test_a_passage_is_found_however_it_is_written(measured):
    before, after = prose(2, 100, 0)
    wrapped = textwrap.fill(f"{before} _{PASSAGE}_ {after}", 30).replace("keeper", "kee-\nper")
    assert admitted([wrapped, f"{before} {PASSAGE[:50]} {after}"], [measured]) == [False, True]


@pytest.mark.parametrize("seed", range(4))
def test_the_hashes_agree_with_a_plain_search(seed, monkeypatch):
    random = np.random.default_rng(seed)
    overlap._powers()
    monkeypatch.setattr(overlap, "_BLOCK", int(random.integers(1, 150)))
    measured = "".join(random.choice(list("abcж"), 3000))
    texts = []
    for start in random.integers(2900, size=20):
        left, right = ("".join(random.choice(list("abcж"), random.integers(200))) for _ in range(2))
        texts.append(left + measured[start : start + random.integers(55, 65)] + right)
    expected = [not any(text[at : at + 60] in measured for at in range(len(text) - 59)) for text in texts]
    assert admitted(texts, [measured]) == expected and len(set(expected)) == 2


def test_a_short_stimulus_counts_only_whole_and_a_phrase_never():
    sentence, text = "Nobody on the island slept well that night.", prose(1, 50, 0)[0]
    texts = [f"{text} {sentence} {text}", f"{text} {sentence[:-7]}", f"{text} He went home.", "he went home"]
    assert admitted(texts, [sentence, "He went home."]) == [False, True, True, False]


def test_a_stimulus_that_every_document_quotes_is_not_boilerplate(tmp_path):
    folder = write_documents(tmp_path / "texts", [f"{text} {PASSAGE}" for text in prose(12, 100, 0)])
    with pytest.raises(InputError, match="the 12 that share passages"):
        build([folder], tmp_path / "out", [100], keep_out=[PASSAGE])


@pytest.mark.parametrize(("count", "validation_words"), [(4, 100), (12, 600), (60, 1000)])
def test_a_licence_drops_no_document(count, validation_words, tmp_path):
    *texts, measured = (f"{LICENCE}\n\n{text}" for text in prose(count + 1, 400, 0))
    folder = write_documents(tmp_path / "texts", texts)
    (corpus,) = build([folder], tmp_path / "out", [300 * count], validation_words=validation_words, keep_out=[measured])
    assert corpus.left_out == 0


def test_other_editions_of_a_validation_document_are_left_out(tmp_path):
    def edition(text, number):
        words = text.split()
        words[20 + number :: 25] = ["changed"] * len(words[20 + number :: 25])
        return f"{prose(1, 210, 100 + number, 'preface')[0]} {textwrap.fill(' '.join(words).title())}"

    books = prose(10, 400, 0, "b")
    editions = [edition(text, index) for index, text in enumerate(books)]
    mixed = ("books", books, 2), ("editions", editions, 3)
    sources = [Source(write_documents(tmp_path / name, texts), share) for name, texts, share in mixed]
    (corpus,) = build(sources, tmp_path / "out", [8000], validation_words=500, seed=0)
    (held_out,) = (text.split()[0] for text in decoded(corpus, corpus.validation) if text.startswith("b"))
    assert held_out not in " ".join(decoded(corpus, corpus.train)).lower().split()
    counts = [source["left_out"] for source in json.loads((corpus.folder / MANIFEST).read_text())["sources"]]
    # Each source gives one validation document, whose twin is in the other.
    assert counts == [{"measured": 0, "validation": 1}] * 2 and corpus.left_out == 2


def test_editions_that_are_most_of_a_source_are_not_boilerplate():
    book, *others = prose(5, 200, 0)
    editions = [f"Edition {number}. {book}" for number in range(6)]
    assert admitted(editions + others, [book], "validation") == [False] * 6 + [True] * 4


def test_the_command_keeps_a_file_of_single_words_out_and_counts(tmp_path, command):
    texts = prose(20, 100, 0)
    (tmp_path / "stimuli.txt").write_text("\n".join(word for text in texts[:5] for word in text.split()[40:70]))
    flags = f"--sources={write_documents(tmp_path / 'texts', texts)}", f"--keep_out={tmp_path}/stimuli.txt"
    result = command("corpus", *flags, f"--out={tmp_path}/out", "--words=1400", "--validation_words=50", "--bpe=300")
    corpus = load_corpus(tmp_path / "out")
    used = {text.split()[0] for split in (corpus.train, corpus.validation) for text in decoded(corpus, split)}
    assert used == {f"d{index}" for index in range(5, 20)}
    assert 0 < corpus.left_out <= 5 and result.stdout.endswith(f"measured text: {corpus.left_out}.\n")
