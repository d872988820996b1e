"""A source's documents, and the seeded order in which they are drawn."""

import bisect
import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TextIO

import numpy as np

from jaxalign.corpora.words import read_words

TURNS = 256  # over which a part's documents are spread, where parts are opened one a turn


@dataclasses.dataclass(frozen=True)
class Document:
    name: str
    open: Callable[[], AbstractContextManager[TextIO]]

    def words(self) -> Iterator[list[str]]:
        with self.open() as file:
            yield from read_words(file, self.name)


Contents = tuple[int, Callable[[int], Document]]  # how many documents, and the one at an index


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """Documents that are fetched, unpacked or indexed together: a file, or a Parquet row group."""

    load: Callable[[], Contents]
    known_count: int | None = None  # without loading
    packed: bool = False  # to read one document, all must be unpacked

    @functools.cached_property
    def _contents(self) -> Contents:
        return self.load()

    @property
    def count(self) -> int:
        return self._contents[0] if self.known_count is None else self.known_count

    def document(self, index: int) -> Document:
        return self._contents[1](index)


@dataclasses.dataclass(frozen=True)
class Documents:
    parts: Sequence[Part]
    commit: str | None = None  # of a hub dataset

    @functools.cached_property
    def _staggered(self) -> bool:
        """A plain shuffle soon needs every part, which is too dear if they must be fetched, or many unpacked."""
        return self.commit is not None or sum(part.packed for part in self.parts) > TURNS

    @property
    def count(self) -> int | None:
        """None if parts would have to be opened only to count them."""
        if self._staggered and any(part.known_count is None for part in self.parts):
            return None
        return sum(part.count for part in self.parts)

    def draw(self, seed: Sequence[int]) -> Iterator[Document]:
        """Every document once. Each is as likely as any other to come early."""
        order = _staggered if self._staggered else _shuffled
        return (part.document(index) for part, index in order(self.parts, np.random.default_rng(seed)))


def _shuffled(parts: Sequence[Part], random: np.random.Generator) -> Iterator[tuple[Part, int]]:
    starts = [0, *itertools.accumulate(part.count for part in parts)]
    for index in map(int, random.permutation(starts[-1])):
        place = bisect.bisect_right(starts, index) - 1
        yield parts[place], index - starts[place]


def _staggered(parts: Sequence[Part], random: np.random.Generator) -> Iterator[tuple[Part, int]]:
    """Each turn adds one part, in a shuffled order, and gives each of its documents one of the next `TURNS` turns.

    Neighbours in a file tend to be alike, so taking parts whole would make a small corpus narrow.
    """
    order = random.permutation(len(parts))
    due: dict[int, list[tuple[Part, np.ndarray]]] = collections.defaultdict(list)
    for turn in range(len(parts) + TURNS):
        if turn < len(parts):
            part = parts[order[turn]]
            waits = random.integers(TURNS, size=part.count)
            for wait in np.unique(waits).tolist():
                due[turn + wait].append((part, np.flatnonzero(waits == wait)))
        drawn = [(each, index) for each, indices in due.pop(turn, []) for index in indices.tolist()]
        yield from (drawn[place] for place in random.permutation(len(drawn)))
