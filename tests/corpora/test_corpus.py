import gzip
import hashlib
import io
import json
import textwrap

import numpy as np
import pytest

import jaxalign
from jaxalign.corpora import words
from jaxalign.corpora.corpus import MANIFEST
from jaxalign.corpora.counts import format_count, parse_count
from jaxalign.errors import InputError
from jaxalign.training import Source, build_corpora, load_corpus
from tests import tiny
from tests.corpora.published import prose
from tests.training import small


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    return small.write_documents(tmp_path_factory.mktemp("texts"), prose(30, 90, 0))


def decoded(corpus, split):
    """The split's documents, as text."""
    ids = np.asarray(split.read())
    ends = np.flatnonzero(ids == corpus.tokenizer.special_id("eos"))
    assert ends[-1] == len(ids) - 1
    return [corpus.tokenizer.backend.decode(part[:-1].tolist()) for part in np.split(ids, ends[:-1] + 1)]


def clean(text):
    return "".join(word for piece in words.read_words(io.StringIO(text, newline=None), "text") for word in piece)


def build(sources, out, sizes=(1000,), **options):
    return build_corpora(sources, out, sizes, **{"tokenizer": 300, "validation_words": 100} | options)


def test_sizes_are_exact_nested_and_mixed_at_the_ratio(tmp_path):
    books = small.write_documents(tmp_path / "books", [text.upper() for text in prose(20, 90, 0)])
    pages = small.write_documents(tmp_path / "pages", [text.lower() for text in prose(40, 90, 1)])
    corpora = build([Source(books, 1), Source(pages, 3)], tmp_path / "out", ["2k", 100, 800])
    manifest = json.loads((tmp_path / "out" / MANIFEST).read_text())
    for corpus, size, entry in zip(corpora, [100, 800, 2000], manifest["sizes"], strict=True):
        found = " ".join(decoded(corpus, corpus.train)).split()
        assert (len(found), sum(word.isupper() for word in found)) == (size, size // 4)
        ids = corpus.train.read()
        np.testing.assert_array_equal(ids, corpora[-1].train.read()[: len(ids)])
        assert (entry["words"], entry["tokens"], entry["words_by_source"]) == (size, len(ids), [size / 4, size * 3 / 4])
        assert entry["sha256"] == hashlib.sha256(ids.tobytes()).hexdigest()
    held_out = " ".join(decoded(corpora[0], corpora[0].validation)).split()
    assert (len(held_out), sum(word.isupper() for word in held_out)) == (100, 25)


@pytest.mark.parametrize("seed", range(4))
def test_any_shares_give_exact_sizes_of_words_that_the_sources_hold(seed, tmp_path):
    random = np.random.default_rng(seed)
    numbered = [
        [" ".join(f"{source}.{doc}.{i}" for i in range(random.integers(1, 60))) for doc in range(40)]
        for source in range(3)
    ]
    sources = [
        Source(small.write_documents(tmp_path / str(index), texts), random.uniform(0.1, 3))
        for index, texts in enumerate(numbered)
    ]
    previous = set()
    for corpus in build(sources, tmp_path / "out", random.integers(1, 700, 5).tolist(), seed=seed):
        found = " ".join(decoded(corpus, corpus.train)).split()
        assert len(found) == len(set(found)) == corpus.words
        assert previous <= set(found)
        previous = set(found)
        for index, source in enumerate(sources):
            exact = corpus.words * source.share / sum(other.share for other in sources)
            assert abs(sum(word.startswith(f"{index}.") for word in found) - exact) < 1.5
    held_out = " ".join(decoded(corpus, corpus.validation)).split()
    assert not {word.rpartition(".")[0] for word in held_out} & {word.rpartition(".")[0] for word in previous}


def test_a_copy_of_a_validation_document_is_not_trained_on(texts, tmp_path):
    (corpus,) = build([texts] * 6, tmp_path / "out", [9000])
    held_out, trained = (set(" ".join(decoded(corpus, split)).split()) for split in (corpus.validation, corpus.train))
    names = {word for word in held_out if word[1:].isdigit()}
    assert names and not names & trained


def test_the_seed_decides_the_corpus(texts, tmp_path):
    first, again, other = (build([texts], tmp_path / str(i), seed=seed)[0] for i, seed in enumerate([1, 1, 2]))
    assert first.fingerprint == again.fingerprint != other.fingerprint


@pytest.mark.parametrize("seed", range(5))
def test_wrapping_and_block_size_change_no_word(seed, monkeypatch):
    random = np.random.default_rng(seed)
    stock = [
        "well-known",
        "so--then",
        "mother-in-law",
        "café",
        "a",
        "1984,",
        "x - y",
        "x -- y",
        "don't",
        "🙂",
        "(end).",
    ]
    paragraphs = [" ".join(random.choice(stock, random.integers(1, 50))) for _ in range(20)]
    monkeypatch.setattr(words, "_BLOCK", int(random.integers(1, 90)))
    wrapped = [textwrap.fill(text, random.integers(15, 70), break_long_words=False) for text in paragraphs]
    assert clean("\n \n".join(wrapped)) == clean("\n\n".join(paragraphs)) == "\n".join(paragraphs)
    assert clean("\r\n\r\n\r\n".join(wrapped).replace(" \r", "\r")) == "\n".join(paragraphs)


def test_text_is_cleaned_as_stimuli_are_written():
    assert clean("\n\n  “Cafe\u0301’s”\u00a0open,\tnow  \n") == '"Café\'s" open, now'


def test_ids_are_the_tokenizers_own(gpt2_folder, tmp_path, monkeypatch):
    import transformers

    monkeypatch.setattr(words, "_CACHED_WORDS", 5)
    text = "It's 1984:\n\n\"naïve\" 🙂 keepers lit the lamp... and the lamp's light\n\n(turned) home. " * 3
    folder = small.write_documents(tmp_path / "texts", [f"{index} {text}" for index in range(3)])
    size = len(text.split()) + 1
    (corpus,) = build([folder], tmp_path / "out", [size], tokenizer=gpt2_folder, validation_words=5)
    (stored,) = decoded(corpus, corpus.train)
    assert stored[2:] == text.replace("\n\n", "\n").strip()
    theirs = transformers.AutoTokenizer.from_pretrained(gpt2_folder)
    assert corpus.train.read().tolist() == [*theirs(stored).input_ids, theirs.eos_token_id]
    assert corpus.tokenizer.fingerprint == jaxalign.load_model(gpt2_folder).tokenizer.fingerprint


def test_every_kind_of_file_gives_the_same_corpus(texts, tmp_path):
    documents = prose(30, 90, 0)
    (tmp_path / "windows").mkdir()
    for index, text in enumerate(documents):
        (tmp_path / "windows" / f"{index:03}.TXT").write_text(textwrap.fill(text), "utf-8-sig", newline="\r\n")
    (tmp_path / "windows" / "._000.txt").write_bytes(b"\0\5")
    records = [json.dumps({"id": 1, "body": text}) for text in documents]
    (tmp_path / "all.JSONL").write_text("\n\n".join(records), "utf-8-sig", newline="\r\n")
    (tmp_path / "all.txt").write_text("\n" + "\n".join(documents), "utf-8-sig")
    sources = [texts, tmp_path / "windows", Source(tmp_path / "all.JSONL", 1, "body"), f"lines:{tmp_path}/all.txt"]
    assert len({build([source], tmp_path / str(i))[0].fingerprint for i, source in enumerate(sources)}) == 1


def test_a_prepared_dataset_is_read_by_name_or_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    documents = [f"{text} Café" for text in prose(12, 90, 0)]
    folder = tiny.write_dataset(tmp_path / "data", "local_books", "book_text", list(map(textwrap.fill, documents)))
    (by_name,) = build(["tfds:local_books"], tmp_path / "name", [600])
    (by_folder,) = build([f"tfds:{folder}"], tmp_path / "folder", [600])
    assert by_name.fingerprint == by_folder.fingerprint
    *whole, cut = decoded(by_name, by_name.train)
    assert whole and set(whole) <= set(documents) and any(text.startswith(cut) for text in documents)
    with pytest.raises(InputError, match="tfds build pg19"):
        build(["tfds:pg19"], tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.txt", b"one two " * 900, [], "a text file is one document"),
        ("a.jsonl", b'{"text": "a b c d e f"}\n{"text": "g h i j k l"}', [], "too little text for 100 words"),
        ("a.jsonl", b'{"body": "a"}', [], "line 1 has no text in the field 'text' (its fields: body)"),
        ("a.jsonl", b'\n{"text": "a', [], "line 2 is not one JSON object"),
        ("a.jsonl", b'{"text": "\\ud800"}', [], "not UTF-8"),
        ("a.txt", "café au lait".encode("latin-1"), [], "not UTF-8"),
        ("a.txt", "cafe au lait".encode("utf-16-le"), [], "not UTF-8"),
        ("a.txt", b"x" * 2**21, [], "without a new word"),
        ("a.tar.gz", b"", [], "unpack"),
        ("a.jsonl.gz", b"plain", [], "is damaged, or is not a .gz file"),
        ("a.txt.gz", gzip.compress(b"one two " * 900)[:-20], [], "is damaged"),
        ("a.txt.bz2", b"plain", [], "is damaged"),
        ("a.txt.xz", b"plain text, not xz", [], "is damaged"),
        ("a.parquet", b"PAR1", [], "is damaged"),
        ("a.txt", b"", ["--keep_out=absent.txt"], "absent.txt"),
        ("a.txt", b"", ["--ratio=1:3"], "a number for each"),
        ("a.txt", b"", ["--ratio=0"], "positive number"),
        ("a.txt", b"", ["--words=1.5"], "not a whole count"),
        ("a.txt", b"", ["--bpe=10"], "a BPE has between"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gives_one_line_and_no_folder(name, content, flags, message, tmp_path, command):
    (tmp_path / name).write_bytes(content)
    fixed = [
        f"--sources={tmp_path / name}",
        f"--out={tmp_path}/out",
        "--words=100",
        "--validation_words=5",
        "--bpe=300",
    ]
    result = command("corpus", *fixed, *flags)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_corpus_is_neither_overwritten_nor_used_when_damaged(texts, tmp_path):
    build([texts], tmp_path / "out", [100, 1000])
    with pytest.raises(InputError, match="overwrites nothing"):
        build([texts], tmp_path / "out")
    with pytest.raises(InputError, match="one of 100, 1k"):
        load_corpus(tmp_path / "out")
    np.memmap(tmp_path / "out" / "train.bin", "u2", "r+")[-5] += 1
    assert len(load_corpus(tmp_path / "out", "0.1k").train.read()) > 100
    with pytest.raises(InputError, match="does not match its manifest"):
        load_corpus(tmp_path / "out", "1k").train.read()


def test_counts_read_back():
    assert [parse_count(text) for text in ("0.1M", "1b", "250k", "1_000", 7)] == [10**5, 10**9, 250_000, 1000, 7]
    assert all(parse_count(format_count(count)) == count for count in (1, 1500, 10**6, 1_500_000, 3 * 10**9))


@pytest.mark.parametrize("wrapped", ["came\u2014\nand went", "came\n\u2014and went"])
def test_a_line_break_beside_a_dash_adds_no_word(wrapped):
    assert list(words.read_words(io.StringIO(wrapped), "book")) == [["came\u2014and", " went"]]
