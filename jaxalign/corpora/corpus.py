"""A built corpus on disk: a manifest, a tokenizer, and token ids in two flat files.

The sizes are nested, so each is the first part of `train.bin`.
"""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np

from jaxalign.corpora.counts import format_count, parse_count
from jaxalign.errors import InputError, unknown
from jaxalign.files import digest
from jaxalign.models.folders import read_versioned
from jaxalign.models.tokenizer import Tokenizer, read_tokenizer

MANIFEST = "jaxalign_corpus.json"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Documents as one run of token ids, with the end token after each."""

    file: Path
    dtype: str
    words: int
    tokens: int
    sha256: str

    def read(self) -> np.ndarray:
        """The ids as a memory map, once they have been checked against the manifest."""
        if self.file.stat().st_size >= self.tokens * np.dtype(self.dtype).itemsize:
            ids = np.memmap(self.file, self.dtype, "r", shape=(self.tokens,))
            if hashlib.sha256(ids.data).hexdigest() == self.sha256:
                return ids
        raise InputError(f"{self.file} does not match its manifest: build the corpus again")


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """One size of training text, with the validation text and tokenizer that all sizes share.

    `build_corpora` and `load_corpus` make one, and have examples.
    """

    folder: Path
    train: Split
    validation: Split
    tokenizer: Tokenizer = dataclasses.field(repr=False)
    fingerprint: str  # of the tokens and the tokenizer's file, wherever the folder is
    left_out: int | None = None  # documents passed over for what they share; None if none was looked for

    @property
    def words(self) -> int:
        return self.train.words

    def describe_left_out(self) -> str:
        if self.left_out is None:
            return "The corpus was not searched for passages of the validation set or of what is measured."
        return f"Documents left out for sharing a passage with validation or measured text: {self.left_out:,}."


def load_corpora(folder: str | Path) -> tuple[Corpus, ...]:
    """Every size in a folder that `build_corpora` wrote, smallest first."""
    folder = Path(folder)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a corpus: build one with `jaxalign corpus`")
    manifest = read_versioned(folder / MANIFEST, FORMAT_VERSION)
    if digest(folder / "tokenizer.json") != manifest["tokenizer"]["digest"]:
        raise InputError(f"the tokenizer in {folder} does not match its manifest: build the corpus again")
    tokenizer = read_tokenizer(folder, "gpt2")

    def split(name: str, entry: dict) -> Split:
        return Split(folder / f"{name}.bin", manifest["dtype"], entry["words"], entry["tokens"], entry["sha256"])

    validation = split("validation", manifest["validation"])
    shared = (validation.sha256, manifest["tokenizer"]["digest"])
    return tuple(
        Corpus(
            folder, split("train", size), validation, tokenizer, digest(size["sha256"], *shared), size.get("left_out")
        )
        for size in manifest["sizes"]
    )


def load_corpus(folder: str | Path, words: int | str | None = None) -> Corpus:
    """Opens one size of a corpus. Its tokens stay on disk until they are read.

    Args:
        folder: the `out` of `build_corpora`.
        words: the size, such as "10M". A folder with one size needs none.

    >>> from pathlib import Path
    >>> from jaxalign.training import build_corpora, load_corpus
    >>> _ = Path("days.txt").write_text("".join(f"On day {day} the boats came home.\\n" for day in range(200)))
    >>> _ = build_corpora(["lines:days.txt"], "corpus", [100, "1k"], tokenizer=300, validation_words=50)
    >>> corpus = load_corpus("corpus", "1k")
    >>> corpus.words, corpus.train.read().shape == (corpus.train.tokens,)
    (1000, True)
    """
    corpora = {format_count(corpus.words): corpus for corpus in load_corpora(folder)}
    if words is None:
        if len(corpora) > 1:
            raise InputError(f"{folder} holds several sizes: set words to one of {', '.join(corpora)}")
        return next(iter(corpora.values()))
    if (size := format_count(parse_count(words))) not in corpora:
        raise unknown("corpus size", size, corpora)
    return corpora[size]
