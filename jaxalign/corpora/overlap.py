"""Finding documents that share a long passage with text that must stay unseen.

Texts are compared by their letters and digits alone. So case, accents, punctuation, wrapping and any way of splitting
words make no difference. Every run of `_RUN` letters has a hash, and one cumulative sum gives them all.
"""

import collections
import functools
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from jaxalign.corpora.documents import Document

_RUN = 60  # letters: about 13 words
SHORT_RUN = 30  # a measured text that is shorter than a run is looked for whole, down to this
# One run in common with a validation document is mostly a stock phrase or a transcriber's credit.
_VALIDATION_LETTERS = 150
_SAMPLE, _OFTEN = 40, 10  # boilerplate is in this many of a source's first documents, or in most and at least `_FEW`
# A source with several headers or templates needs a larger sample, if its documents are short enough to afford one.
_VALIDATION_SAMPLE, _MOST_SAMPLED_LETTERS = 1000, 10**7
_FEW, _NEARLY_ALL = 3, 0.9
_BLOCK = 1 << 16
_BASE = 0x9E3779B97F4A7C15  # odd, and so invertible modulo 2**64
_ASCII_MARKS = bytes(code for code in range(128) if not chr(code).isalnum())
_OTHER_MARKS = re.compile(r"[^\x00-\x7f](?<!\w)")
_NONE = np.empty(0, np.uint64)


class Passages:
    """The runs of some texts, to be looked up."""

    def __init__(self, texts: Sequence[str], kind: Literal["validation", "measured"]) -> None:
        self.kind, self.texts = kind, [letters for text in texts if (letters := letters_of(text))]
        self.runs = _Hashes(_hashes(piece, _RUN) for text in self.texts for piece in _overlapping([text]))
        self._whole = {text for text in self.texts if len(text) < _RUN}
        self._short = collections.defaultdict(list)  # by the hash of their start
        for text in self._whole:
            if kind == "measured" and len(text) >= SHORT_RUN:
                self._short[_hashes(text, SHORT_RUN)[0]].append(text)
        self._starts = _Hashes([np.array(list(self._short), np.uint64)])

    def is_in(self, pieces: Iterable[str], boilerplate: Callable[[], np.ndarray]) -> bool:
        """Whether a document, as `_pieces` gives it, shares too much."""
        places, shared, runs = [], [], 0
        for piece in pieces:
            if piece in self._whole or self._has_short_text(piece):
                return True
            hashes = _hashes(piece, _RUN)
            if (found := self.runs.find(hashes)).size:
                places.append(runs + found)
                shared.append(hashes[found])
            runs += len(hashes)
        if not places:
            return False
        starts = np.concatenate(places)
        if self.kind == "measured" and _covered(starts) > (runs + _RUN) / 2:
            return True  # most of a document is no boilerplate, however many editions there are
        is_boilerplate = np.isin(np.concatenate(shared), boilerplate())
        letters = _covered(starts) - _covered(starts[is_boilerplate])
        return letters >= (_RUN if self.kind == "measured" else min(_VALIDATION_LETTERS, (runs + _RUN) / 2))

    def boilerplate(self, documents: Iterable[Document]) -> np.ndarray:
        """The runs that many of the first documents hold, such as a licence's. Exact copies count once."""
        found, letters = {}, 0
        most = _VALIDATION_SAMPLE if self.kind == "validation" else _SAMPLE
        for count, document in enumerate(itertools.islice(documents, most), 1):
            runs, identity = [_NONE], hashlib.sha256()
            for piece in _pieces(document):
                hashes = _hashes(piece, _RUN)
                runs.append(hashes[self.runs.find(hashes)])
                identity.update(piece.encode())
                letters += len(piece)
            found[identity.digest()] = np.unique(np.concatenate(runs))
            if count >= _SAMPLE and letters > _MOST_SAMPLED_LETTERS:
                break
        hashes, counts = np.unique(np.concatenate(list(found.values())), return_counts=True)
        common = hashes[counts >= max(min(_OFTEN, len(found) // 2 + 1), _FEW)]
        # What makes up most of a text is that text, however often it is copied.
        spared, known = [_NONE], _Hashes([common])
        for text in self.texts:
            own = np.concatenate([_hashes(piece, _RUN) for piece in _overlapping([text])])
            if len(known.find(own)) > len(own) / 2:
                spared.append(own)
        boilerplate = np.setdiff1d(common, np.concatenate(spared))
        if self.kind == "validation":  # a small one may hold little but the licence that opens every document
            return np.union1d(boilerplate, hashes[counts >= max(_NEARLY_ALL * len(found), _FEW)])
        return boilerplate

    def _has_short_text(self, piece: str) -> bool:
        if not self._short:
            return False
        hashes = _hashes(piece, SHORT_RUN)
        return any(text in piece for start in hashes[self._starts.find(hashes)] for text in self._short[start])


class Screen:
    """Decides which of one source's documents may be used, and counts the others."""

    def __init__(self, draw: Callable[[], Iterator[Document]]) -> None:
        self.left_out = {"measured": 0, "validation": 0}
        self._draw = draw
        self._kept_out: list[tuple[Passages, Callable[[], np.ndarray]]] = []

    def keep_out(self, passages: Passages) -> None:
        # The sample may have to be downloaded, so it is read only once some document has a run in common.
        boilerplate = functools.cache(lambda: passages.boilerplate(self._draw()))
        if passages.texts:
            self._kept_out.append((passages, boilerplate))

    def admits(self, document: Document) -> bool:
        for passages, boilerplate in self._kept_out:
            if passages.is_in(_pieces(document), boilerplate):
                self.left_out[passages.kind] += 1
                return False
        return True


class _Hashes:
    """A set. A table of the top bits rules out most hashes, at a small part of the cost of a search."""

    def __init__(self, parts: Iterable[np.ndarray]) -> None:
        self._sorted = np.concatenate([_NONE, *parts])
        self._sorted.sort()
        bits = len(self._sorted).bit_length() + 4
        self._shift, self._taken = np.uint64(64 - bits), np.zeros(1 << bits, bool)
        self._taken[self._sorted >> self._shift] = True

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The places in `hashes` of those that are in the set."""
        places = self._taken.take((hashes >> self._shift).view(np.int64)).nonzero()[0]
        likely = hashes[places]
        return places[self._sorted.take(self._sorted.searchsorted(likely), mode="clip") == likely]


def _covered(starts: np.ndarray) -> int:
    """How many letters lie in the runs that start at these places."""
    return int(np.diff(starts, prepend=-_RUN).clip(max=_RUN).sum())


def letters_of(text: str) -> str:
    if not text.isascii():
        text = _OTHER_MARKS.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold().encode().translate(None, _ASCII_MARKS).decode()


def _pieces(document: Document) -> Iterator[str]:
    with document.open() as file:
        yield from _overlapping(map(letters_of, iter(lambda: file.read(_BLOCK), "")))


def _overlapping(texts: Iterable[str]) -> Iterator[str]:
    """The joined texts in pieces of bounded length, such that each run is in exactly one."""
    piece = ""
    for text in texts:
        for start in range(0, len(text), _BLOCK):
            piece = piece[1 - _RUN :] + text[start : start + _BLOCK]
            yield piece


def _hashes(letters: str, width: int) -> np.ndarray:
    """For each run of `width` letters, the sum of their codes times the powers of `_BASE`, modulo 2**64."""
    if len(letters) < width:
        return _NONE
    powers, inverses = _powers()
    codes = np.frombuffer(f"\0{letters}".encode("utf-32-le"), "<u4")
    sums = (codes * powers[: len(codes)]).cumsum()
    return (sums[width:] - sums[:-width]) * inverses[: len(codes) - width]


@functools.cache
def _powers() -> list[np.ndarray]:
    return [np.full(_BLOCK + _RUN, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 2**64))]
