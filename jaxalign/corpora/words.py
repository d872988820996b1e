"""From a document's text to its words, and from words to token ids.

A word is a run of characters between whitespace. Each carries what came before it: a space, a newline if it opens a
paragraph, or nothing if it opens the document. So joining a document's words gives its clean text.
"""

import collections
import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import tokenizers

from jaxalign.errors import InputError
from jaxalign.models.tokenizer import Tokenizer

_BLOCK = 1 << 16  # characters read at a time
_LONGEST_WORD = 1 << 20
_CACHED_WORDS = 100_000

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
# Wrapping may break a line after a hyphen or a dash, or before a dash, where the text had no space.
_BREAK_AFTER_DASH = re.compile(r"([-\u2013\u2014])(?<=\S.)(?<!\s--)[ \t]*\n[ \t]*(?=\S)")
_BREAK_BEFORE_DASH = re.compile(r"\n(?<=\S\n)[ \t]*(?=(?:--|\u2014)\w)")
# Text up to the last gap that those rules leave alone.
_WHOLE_WORDS = re.compile(r".*[^\s\u2013\u2014-](?=\s+[^\s\u2014-])", re.DOTALL)
_STRAIGHT_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\ufeff": ""}


def read_words(file: TextIO, name: str) -> Iterator[list[str]]:
    """The words of one document, some thousands at a time."""
    opened = False
    for block in _blocks(file, name):
        if words := _split(block):
            yield words if opened else [words[0].lstrip(), *words[1:]]
            opened = True


def _blocks(file: TextIO, name: str) -> Iterator[str]:
    text = ""
    try:
        while more := file.read(_BLOCK):
            if "\0" in more:
                raise InputError(f"{name} is not UTF-8 text: it holds a NUL character")
            text += more
            if len(more) == _BLOCK and (whole := _WHOLE_WORDS.match(text)):
                yield whole[0]
                text = text[whole.end() :]
            if len(text) > _LONGEST_WORD:
                raise InputError(f"{name} has over {_LONGEST_WORD:,} characters without a new word")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text: save it as UTF-8") from error
    yield text


def _split(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text)
    for curly, straight in _STRAIGHT_QUOTES.items():
        text = text.replace(curly, straight)
    text = _BREAK_BEFORE_DASH.sub("", _BREAK_AFTER_DASH.sub(r"\1", text))
    words = []
    for index, paragraph in enumerate(_PARAGRAPH_BREAK.split(text)):
        if joined := "\0 ".join(paragraph.split()):
            words += (("\n" if index else " ") + joined).split("\0")
    return words


class WordEncoder:
    """Gives the ids that the tokenizer gives for the joined words, but asks it about each common word only once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._backend = tokenizer.backend
        self._known: dict[str, bytearray] = collections.defaultdict(bytearray)
        self.dtype = np.dtype("<u2" if self._backend.get_vocab_size() <= 2**16 else "<u4")
        probe = ["It's", " 1984,", ' "so"', " ...", "\nA", " café.", "\n(b)"]
        byte_level = isinstance(self._backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel)
        if not byte_level or self.encode(probe) != tokenizer.encode("".join(probe)).astype(self.dtype).tobytes():
            raise InputError("a corpus needs a byte-level BPE that never joins words, as GPT-2's and RoBERTa's are")

    def encode(self, words: list[str]) -> bytes:
        known, before = self._known, len(self._known)
        # One look-up a word: an unknown word gets an empty entry at the end, which is filled before the join.
        pieces = list(map(known.__getitem__, words))
        new = list(itertools.islice(reversed(known), len(known) - before))
        for word, encoding in zip(new, self._backend.encode_batch_fast(new, add_special_tokens=False), strict=True):
            known[word] += np.array(encoding.ids, self.dtype).data
        while len(known) > _CACHED_WORDS:  # the common words came early, and memory should not grow with the corpus
            known.popitem()
        return b"".join(pieces)
