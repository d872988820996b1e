"""Rows of text to tokens, keeping track of which tokens belong to which row."""

import dataclasses
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from jaxalign.errors import InputError, unknown
from jaxalign.models.tokenizer import Tokenizer
from jaxalign.readout.spacing import JOININGS, is_spaced_word, spaces_after

MOST_CHARACTERS = 100_000_000


@dataclasses.dataclass(frozen=True)
class Passage:
    """Rows of one group, read as one text. A token belongs to the row in which it ends."""

    ids: np.ndarray  # [token]
    rows: np.ndarray  # [row], indices into the caller's list
    starts: np.ndarray  # [row], each row's first token
    ends: np.ndarray  # [row], one past its last

    @property
    def tokens(self) -> np.ndarray:
        """The positions of the rows' tokens."""
        return np.concatenate(list(map(np.arange, self.starts, self.ends)))

    @property
    def row_of_token(self) -> np.ndarray:
        """For each of `tokens`."""
        return np.repeat(self.rows, self.ends - self.starts)


@dataclasses.dataclass(frozen=True)
class JoinedPassage(Passage):
    """A passage that was tokenised whole, so that one token may run over several rows: " don" in "do", "n't"."""

    text: str
    stops: np.ndarray  # [row], one past each row's last character
    spans: np.ndarray  # [token, 2], in characters
    spaced: np.ndarray  # [row], whether a space follows
    shares: np.ndarray  # [row], how much of the token at `ends` has been read when the row stops: mostly 0


def check_length(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise InputError(f"the text has {characters:,} characters, and the limit is {MOST_CHARACTERS:,}")


def rows_by_group(groups: Iterable[Hashable] | None, count: int) -> list[list[int]]:
    """Each group's row indices, in order. Without groups every row is its own."""
    if groups is None:
        return [[row] for row in range(count)]
    labels = groups.tolist() if hasattr(groups, "tolist") else list(groups)
    if len(labels) != count:
        raise InputError(f"there are {count} texts but {len(labels)} group labels")
    members: dict[Hashable, list[int]] = {}
    for row, label in enumerate(labels):
        if label is None or label != label:
            raise InputError(f"row {row} has no group label")
        members.setdefault(label, []).append(row)
    return list(members.values())


def check_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputError("texts must be a list of strings, one a row, not a single string")
    if hasattr(texts, "columns"):  # a DataFrame, told so because importing pandas takes as long as loading a model
        if len(texts.columns) != 1:
            raise InputError(f"texts is a DataFrame of {len(texts.columns)} columns: give the column with the text")
        texts = np.asarray(texts)[:, 0]
    texts = list(texts)
    for row, text in enumerate(texts):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"row {row} has no text: it is {text!r}")
    if not texts:
        raise InputError("there are no rows of text")
    check_length(sum(map(len, texts)))
    return texts


def tokenize(
    tokenizer: Tokenizer,
    texts: Iterable[str],
    groups: Iterable[Hashable] | None,
    joining: str,
    context: int,
    space_lone_words: bool = False,
) -> list[Passage]:
    """Passages, with no special tokens, in which each row ends where a token does. `joining` is one of `JOININGS`.

    A row that stops inside a token gets a passage of its own, with at least `context` tokens of the text so far.
    """
    if joining not in JOININGS:
        raise unknown("joining", joining, JOININGS)
    if joining in ("written", "space"):
        joined = tokenize_joined(tokenizer, texts, groups, joining, space_lone_words)
        return [passage for whole in joined for passage in _part_shared_tokens(tokenizer, whole, context)]
    texts = check_texts(texts)
    members = rows_by_group(groups, len(texts))
    if joining == "brainscore":
        return [passage for rows in members for passage in _tokenize_prefixes(tokenizer, texts, rows)]
    alone = tokenize_joined(tokenizer, texts, None, "space")
    pieces = [[alone[row].ids for row in rows] for rows in members]
    return [
        _consecutive(np.concatenate(ids), rows, list(itertools.accumulate(map(len, ids))))
        for rows, ids in zip(members, pieces, strict=True)
    ]


def tokenize_joined(
    tokenizer: Tokenizer,
    texts: Iterable[str],
    groups: Iterable[Hashable] | None,
    joining: str,
    space_lone_words: bool = False,
) -> list[JoinedPassage]:
    """Each group as one text. With `space_lone_words`, a text of one word is spelled as it is in running text."""
    if joining not in ("written", "space"):
        raise unknown("joining", joining, ("written", "space"))
    # The ends are stripped, or a lone space would become the token that stands for the row.
    texts = [text.strip() for text in check_texts(texts)]
    passages = []
    for rows in rows_by_group(groups, len(texts)):
        pieces = [texts[row] for row in rows]
        spaced = spaces_after(pieces) if joining == "written" else [True] * len(rows)
        lone = space_lone_words and len(rows) == 1 and is_spaced_word(pieces[0]) and not tokenizer.adds_space
        pieces = [f" {piece}" if space else piece for piece, space in zip(pieces, [lone, *spaced], strict=False)]
        passages.append(_tokenize_pieces(tokenizer, pieces, rows, np.array(spaced)))
    return passages


def _tokenize_pieces(tokenizer: Tokenizer, pieces: list[str], rows: list[int], spaced: np.ndarray) -> JoinedPassage:
    text, stops = "".join(pieces), np.cumsum([len(piece) for piece in pieces])
    encoding = tokenizer.backend.encode(text, add_special_tokens=False)
    spans = np.array(encoding.offsets, int).reshape(-1, 2)
    # Going by where tokens end gives the joining space, when it is a token by itself, to the row after it.
    ends = np.searchsorted(spans[:, 1], stops, side="right")
    starts, shares = np.append(0, ends[:-1]), np.zeros(len(rows))
    for index in np.flatnonzero(~spaced & (ends < len(spans))):
        first, last = spans[ends[index]]
        if first < stops[index]:
            shares[index] = len(text[first : stops[index]].lstrip()) / len(text[first:last].lstrip())
    if len(empty := np.flatnonzero((starts == ends) & (shares == 0))):
        row, piece = rows[empty[0]], pieces[empty[0]].strip()
        raise InputError(f"row {row} ({piece!r}) gets no token of its own from this model's tokenizer")
    ids = np.array(encoding.ids, np.int32)
    return JoinedPassage(ids, np.array(rows), starts, ends, text, stops, spans, spaced, shares)


def _part_shared_tokens(tokenizer: Tokenizer, passage: JoinedPassage, context: int) -> Iterator[Passage]:
    """A token that runs on into the next row would give that row away, so the text so far is tokenised anew."""
    whole = passage.shares == 0
    yield Passage(passage.ids, passage.rows[whole], passage.starts[whole], passage.ends[whole])
    for index in np.flatnonzero(~whole):
        # Twice the context keeps the place where the text is cut out of the window.
        earliest = passage.starts[index] - 2 * context
        cut = passage.spans[earliest, 0] if earliest > 0 else 0
        encoding = tokenizer.backend.encode(passage.text[cut : passage.stops[index]], add_special_tokens=False)
        before = passage.stops[index - 1] - cut if index else 0
        starts = np.searchsorted([end for _, end in encoding.offsets], [before], side="right")
        yield Passage(np.array(encoding.ids, np.int32), passage.rows[[index]], starts, np.array([len(encoding)]))


def _consecutive(ids: np.ndarray, rows: list[int], ends: list[int]) -> Passage:
    return Passage(ids, np.array(rows), np.array([0, *ends[:-1]]), np.array(ends))


def _tokenize_prefixes(tokenizer: Tokenizer, texts: list[str], rows: list[int]) -> Iterator[Passage]:
    """Brain-Score tokenises the text so far anew for each row. Rows share a pass while each extends the last."""
    ids, start = np.zeros(0, np.int32), 0
    ends: list[int] = []
    prefixes = itertools.accumulate((texts[row] for row in rows), lambda before, text: f"{before} {text}")
    for index, prefix in enumerate(prefixes):
        longer = tokenizer.encode(re.sub(r"\s+([.,!?;:])", r"\1", prefix))
        if len(longer) == len(ids) or not np.array_equal(longer[: len(ids)], ids):
            yield _consecutive(ids, rows[start:index], ends)
            start, ends = index, []
        ids = longer
        ends.append(len(ids))
    yield _consecutive(ids, rows[start:], ends)
