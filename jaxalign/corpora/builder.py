"""Cutting seeded, nested corpora of exact sizes from a mixture of sources, in one pass and constant memory."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

from jaxalign.corpora.corpus import FORMAT_VERSION, MANIFEST, Corpus, load_corpora
from jaxalign.corpora.counts import parse_count
from jaxalign.corpora.sources import Documents, Source, open_source
from jaxalign.corpora.vocabulary import SMALLEST_BPE, borrow_tokenizer, train_bpe
from jaxalign.corpora.words import WordEncoder
from jaxalign.errors import InputError
from jaxalign.files import atomic, digest, write_json
from jaxalign.models.tokenizer import Tokenizer
from jaxalign.progress import Progress, progress_bar

_LARGEST_BPE = 1_000_000
_OPENING = 200  # words by which a copy of a validation document is recognised


def build_corpora(
    sources: Sequence[Source | str | Path],
    out: str | Path,
    sizes: Sequence[int | str] = ("1M", "10M", "100M", "1B"),
    *,
    tokenizer: str | Path | int = "openai-community/gpt2",
    validation_words: int | str = "100k",
    seed: int = 0,
    progress: Progress = False,
) -> tuple[Corpus, ...]:
    """Writes corpora of exactly `sizes` words to the new folder `out`, and returns them, smallest first.

    Args:
        sources: where the documents are. A path stands for a `Source` with a share of 1.
        out: a new or empty folder.
        sizes: counts of words, such as 5000 or "10M". Each corpus contains the smaller ones.
        tokenizer: a model or corpus whose tokenizer to use, or the size of a BPE to train on the smallest corpus, so
            that no model gains from text beyond its own.
        validation_words: the size of the validation text, whose documents no corpus contains.
        seed: decides which documents are used.
        progress: show the time left on standard error.

    >>> from pathlib import Path
    >>> from jaxalign.training import build_corpora
    >>> _ = Path("days.txt").write_text("".join(f"On day {day} the boats came home.\\n" for day in range(200)))
    >>> corpora = build_corpora(["lines:days.txt"], "corpus", [100, "1k"], tokenizer=300, validation_words=50)
    >>> [(corpus.words, corpus.validation.words) for corpus in corpora]
    [(100, 50), (1000, 50)]
    """
    mixture = [source if isinstance(source, Source) else Source(source) for source in sources]
    cuts, held_out, out = sorted({parse_count(size) for size in sizes}), parse_count(validation_words), Path(out)
    if not mixture or not cuts or min(cuts[0], held_out) < 1 or seed < 0:
        raise InputError("a corpus needs a source, sizes and validation words above 0, and a seed of 0 or more")
    if isinstance(tokenizer, int) and not SMALLEST_BPE <= tokenizer <= _LARGEST_BPE:
        raise InputError(f"a BPE has between {SMALLEST_BPE} and {_LARGEST_BPE:,} tokens, not {tokenizer:,}")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder: a corpus overwrites nothing")
    documents = [open_source(source) for source in mixture]

    if isinstance(tokenizer, int):
        sample = _Mixture(mixture, documents, seed)
        list(sample.validation(held_out))  # sets the validation documents aside
        chosen = train_bpe(("".join(words) for words in sample.training(cuts[0])), tokenizer)
    else:
        chosen = borrow_tokenizer(str(tokenizer))

    text, encoder = _Mixture(mixture, documents, seed), WordEncoder(chosen)
    with atomic(out) as draft, progress_bar("Building the corpus", held_out + cuts[-1], "word", progress) as bar:
        draft.mkdir()
        chosen.save(draft)
        with (draft / "validation.bin").open("wb") as file:
            validation = _Writer(file, chosen, encoder, bar).write(text.validation(held_out))
        with (draft / "train.bin").open("wb") as file:
            writer = _Writer(file, chosen, encoder, bar)
            entries = [writer.write(text.training(cut)) | {"words_by_source": text.quotas(cut)} for cut in cuts]
        described = {"vocabulary": chosen.backend.get_vocab_size(), "digest": digest(draft / "tokenizer.json")}
        manifest = {
            "version": FORMAT_VERSION,
            "seed": seed,
            "dtype": encoder.dtype.str,
            "tokenizer": {"name": "bpe" if isinstance(tokenizer, int) else str(tokenizer)} | described,
            "sources": [stream.describe() for stream in text.streams],
            "validation": validation | {"words_by_source": text.quotas(held_out)},
            "sizes": entries,
        }
        write_json(draft / MANIFEST, manifest)
    return load_corpora(out)


class _Stream:
    """One source's words, document after document in a seeded order. An empty piece marks a document's end."""

    def __init__(self, source: Source, documents: Documents, seed: list[int], held_out: set[str]) -> None:
        self.source, self.documents, self.taken = source, documents, 0
        self._order = iter(np.random.default_rng(seed).permutation(documents.count))
        self._held_out = held_out
        self._rest: Iterator[list[str]] = iter(())  # of the document in hand
        self._read, self._text_hash = 0, hashlib.sha256()

    def validation(self, count: int) -> Iterator[list[str]]:
        # One novel would be a narrow test, so several documents contribute, where the source can spare them.
        most = math.ceil(count / min(max(self.documents.count // 25, 1), 20))
        while count and self._open_next(hold_out=True):
            count -= yield from self._take(min(count, most))
        self._rest = iter(())

    def training(self, total: int) -> Iterator[list[str]]:
        """Goes on until `total` training words have been given since the start, or the source runs out."""
        while self.taken < total:
            self.taken += yield from self._take(total - self.taken)
            if self.taken < total and not self._open_next(hold_out=False):
                return

    def describe(self) -> dict[str, Any]:
        counts = {"documents": self.documents.count, "documents_read": self._read}
        return dataclasses.asdict(self.source) | counts | {"text_sha256": self._text_hash.hexdigest()}

    def _open_next(self, hold_out: bool) -> bool:
        for index in self._order:
            pieces = self.documents.read(int(index))
            first = next(pieces, [])
            opening = "".join(first[:_OPENING])
            if first and opening not in self._held_out:
                if hold_out:
                    self._held_out.add(opening)
                self._rest, self._read = itertools.chain([first], pieces), self._read + 1
                return True
        return False

    def _take(self, count: int) -> Generator[list[str], None, int]:
        """Yields up to `count` words of the document in hand, as a document of their own, and returns how many."""
        given = 0
        while given < count and (piece := next(self._rest, None)):
            words, left = piece[: count - given], piece[count - given :]
            if left:
                self._rest = itertools.chain([left], self._rest)
            if not given:
                words[0] = words[0].lstrip()
            given += len(words)
            self._text_hash.update("".join(words).encode())
            yield words
        if given:
            yield []
        return given


class _Mixture:
    def __init__(self, sources: list[Source], documents: list[Documents], seed: int) -> None:
        held_out: set[str] = set()
        pairs = enumerate(zip(sources, documents, strict=True))
        self.streams = [_Stream(source, opened, [seed, index], held_out) for index, (source, opened) in pairs]

    def quotas(self, words: int) -> list[int]:
        """Each source's part of `words`. By Sainte-Laguë's rule they sum exactly, and none shrinks as it grows."""
        shares = [stream.source.share for stream in self.streams]
        parts = [max(int(words * share / sum(shares)) - len(shares), 0) for share in shares]
        for _ in range(words - sum(parts)):
            parts[min(range(len(parts)), key=lambda index: (parts[index] + 0.5) / shares[index])] += 1
        return parts

    def validation(self, words: int) -> Iterator[list[str]]:
        for stream, quota in zip(self.streams, self.quotas(words), strict=True):
            yield from stream.validation(quota)

    def training(self, words: int) -> Iterator[list[str]]:
        """What the corpus of `words` words adds to the last one. Training shuffles, so sources need no interleaving."""
        for stream, quota in zip(self.streams, self.quotas(words), strict=True):
            yield from stream.training(quota)
            if stream.taken < quota:
                problem = (
                    f"too little text for {words:,} words: {stream.source.location} must give {quota:,}, but has "
                    f"{stream.taken:,} outside the validation documents"
                )
                if stream.documents.count == 1:
                    problem += " (a text file is one document; lines:PATH makes one of each line)"
                raise InputError(problem)


class _Writer:
    def __init__(self, file: BinaryIO, tokenizer: Tokenizer, encoder: WordEncoder, bar: tqdm) -> None:
        self._file, self._encoder, self._bar = file, encoder, bar
        self._end = np.array(tokenizer.special_id("eos"), encoder.dtype).tobytes()
        self._hash, self._words, self._documents = hashlib.sha256(), 0, 0

    def write(self, pieces: Iterator[list[str]]) -> dict[str, Any]:
        """Appends the pieces, and describes the file so far."""
        for words in pieces:
            ids = self._encoder.encode(words) if words else self._end
            self._file.write(ids)
            self._hash.update(ids)
            self._words += len(words)
            self._documents += 0 if words else 1
            self._bar.update(len(words))
        tokens = self._file.tell() // self._encoder.dtype.itemsize
        return {"words": self._words, "tokens": tokens, "documents": self._documents, "sha256": self._hash.hexdigest()}
