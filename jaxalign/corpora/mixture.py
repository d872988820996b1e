"""Drawing words from several sources: the validation set first, then each size of training text in turn."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from jaxalign.corpora.documents import Documents
from jaxalign.corpora.overlap import Passages, Screen
from jaxalign.corpora.sources import Source
from jaxalign.errors import InputError

_MOST_VALIDATION_DOCUMENTS, _DOCUMENTS_FOR_EACH = 20, 25
_OPENING = 200  # words of a validation document that are kept out of training, even if fewer are used


class _Stream:
    """One source's words, document after document in a seeded order. An empty piece marks a document's end."""

    def __init__(self, source: Source, documents: Documents, seed: list[int]) -> None:
        self.source, self.documents, self.taken = source, documents, 0
        self.screen = Screen(lambda: documents.draw(seed))
        self._order = documents.draw(seed)
        self._rest: Iterator[list[str]] = iter(())  # of the document in hand
        self._read, self._text_hash = 0, hashlib.sha256()

    def validation(self, count: int, held_out: list[str]) -> Iterator[list[str]]:
        """Also adds each document's text to `held_out`."""
        # One novel would be a narrow test, so several documents contribute, where the source can spare them.
        total = self.documents.count
        spare = _MOST_VALIDATION_DOCUMENTS if total is None else max(total // _DOCUMENTS_FOR_EACH, 1)
        most = math.ceil(count / min(spare, _MOST_VALIDATION_DOCUMENTS))
        while count and self._open_next():
            used, self._rest = itertools.tee(self._rest)
            held_out.append("".join(itertools.islice(itertools.chain.from_iterable(used), max(most, _OPENING))))
            count -= yield from self._take(min(count, most))
        self._rest = iter(())

    def training(self, total: int) -> Iterator[list[str]]:
        """Goes on until `total` training words have been given since the start, or the source runs out."""
        while self.taken < total:
            self.taken += yield from self._take(total - self.taken)
            if self.taken < total and not self._open_next():
                return

    def describe(self) -> dict[str, Any]:
        return dataclasses.asdict(self.source) | {
            "commit": self.documents.commit,
            "documents": self.documents.count,
            "documents_read": self._read,
            "left_out": self.screen.left_out,
            "text_sha256": self._text_hash.hexdigest(),
        }

    def _open_next(self) -> bool:
        for document in filter(self.screen.admits, self._order):
            pieces = document.words()
            if first := next(pieces, []):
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


class Mixture:
    """One pass over the sources. No document that it gives shares a long passage with the `measured` texts."""

    def __init__(self, sources: list[Source], documents: list[Documents], seed: int, measured: Sequence[str]) -> None:
        self.seed, self.measured = seed, measured
        pairs = enumerate(zip(sources, documents, strict=True))
        self.streams = [_Stream(source, opened, [seed, index]) for index, (source, opened) in pairs]
        self._keep_out(Passages(measured, "measured"))

    @property
    def left_out(self) -> int:
        return sum(sum(stream.screen.left_out.values()) for stream in self.streams)

    def quotas(self, words: int) -> list[int]:
        """Each source's part of `words`. By Sainte-Laguë's rule they sum exactly, and none shrinks as it grows."""
        shares = [stream.source.share for stream in self.streams]
        parts = [max(int(words * share / sum(shares)) - len(shares), 0) for share in shares]
        for _ in range(words - sum(parts)):
            parts[min(range(len(parts)), key=lambda index: (parts[index] + 0.5) / shares[index])] += 1
        return parts

    def validation(self, words: int) -> Iterator[list[str]]:
        held_out: list[str] = []
        for stream, quota in zip(self.streams, self.quotas(words), strict=True):
            yield from stream.validation(quota, held_out)
        self._keep_out(Passages(held_out, "validation"))

    def training(self, words: int) -> Iterator[list[str]]:
        """What the corpus of `words` words adds to the last one. Training shuffles, so sources need no interleaving."""
        for stream, quota in zip(self.streams, self.quotas(words), strict=True):
            yield from stream.training(quota)
            if stream.taken < quota:
                problem = (
                    f"too little text for {words:,} words: {stream.source.location} must give {quota:,}, but has "
                    f"{stream.taken:,} outside the validation documents"
                )
                if left_out := sum(stream.screen.left_out.values()):
                    problem += f" and the {left_out:,} that share passages with them or with what is measured"
                if stream.documents.count == 1:
                    problem += " (a text file is one document; lines:PATH makes one of each line)"
                raise InputError(problem)

    def _keep_out(self, passages: Passages) -> None:
        for stream in self.streams:
            stream.screen.keep_out(passages)
