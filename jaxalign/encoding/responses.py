"""Responses of any size: in memory, or left where they are and read a block of targets at a time."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxalign.encoding.splits import members_of
from jaxalign.errors import InputError

MOST_BYTES_IN_MEMORY = 2**30
_BLOCK_VALUES = 2**23


class Gaps(NamedTuple):
    """Which responses are present. Targets far outnumber their patterns of gaps."""

    patterns: np.ndarray  # [row, pattern]
    of_target: np.ndarray  # [target], indices of patterns

    def observed(self, target: int) -> np.ndarray:
        """[row]: where a target has a response."""
        return self.patterns[:, self.of_target[target]]

    def cohorts(self) -> list[np.ndarray]:
        """The targets that have the same gaps, leaving out those with no response."""
        return [targets for targets in members_of(self.of_target) if self.observed(targets[0]).any()]

    def missing(self) -> int:
        return int((~self.patterns).sum(axis=0)[self.of_target].sum())


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
    """Some rows and columns of a [row, target] array, of which only `source[:, start:stop]` is ever asked."""

    source: Any
    rows: np.ndarray
    columns: np.ndarray
    gaps: Gaps

    @classmethod
    def of(cls, source: Any) -> "Stored":
        rows, columns = source.shape
        return cls(source, np.arange(rows), np.arange(columns), gaps_of(source))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:, :], dtype)

    def __getitem__(self, index: tuple[slice, slice | np.ndarray]) -> np.ndarray:
        rows, columns = self.rows[index[0]], self.columns[index[1]]
        windows = columns // block_width(self.source.shape[0])
        pieces = []
        for near in np.split(columns, np.flatnonzero(np.diff(windows)) + 1):
            values = as_floats(self.source[:, near.min() : near.max() + 1])[rows]
            pieces.append(values if (np.diff(near) == 1).all() else values[:, near - near.min()])
        return np.concatenate(pieces, axis=1)


type Responses = np.ndarray | Stored


def as_floats(values: Any) -> np.ndarray:
    array = np.asarray(values)
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def block_width(rows: int) -> int:
    return max(_BLOCK_VALUES // rows, 1)


def blocks(responses: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Consecutive targets, and their [row, target] values."""
    rows, targets = responses.shape
    for start in range(0, targets, block_width(rows)):
        columns = slice(start, min(start + block_width(rows), targets))
        yield columns, as_floats(responses[:, columns])


def take(responses: Responses, rows: np.ndarray, columns: np.ndarray) -> Responses:
    if isinstance(responses, np.ndarray):
        return responses[np.ix_(rows, columns)]
    used, of_target = np.unique(responses.gaps.of_target[columns], return_inverse=True)
    patterns, merged = np.unique(responses.gaps.patterns[np.ix_(rows, used)], axis=1, return_inverse=True)
    gaps = Gaps(patterns, merged.ravel()[of_target])
    return Stored(responses.source, responses.rows[rows], responses.columns[columns], gaps)


def gaps_of(responses: Any) -> Gaps:
    """Also refuses infinite values, since it has to read them all."""
    if isinstance(responses, Stored):
        return responses.gaps
    rows, targets = responses.shape
    seen: dict[bytes, int] = {}
    of_target = np.empty(targets, int)
    for columns, values in blocks(responses):
        present = np.isfinite(values)
        if not present.all() and (infinite := np.isinf(values)).any():
            raise InputError(f"responses are infinite at row {np.argwhere(infinite)[0, 0]}: mark missing ones NaN")
        of_target[columns] = _number_patterns(present, seen)
    return _gaps(seen, of_target, rows)


def same_gaps(present: np.ndarray) -> list[np.ndarray]:
    """The columns of a [row, target] mask that are alike, leaving out those that are all false."""
    seen: dict[bytes, int] = {}
    return _gaps(seen, _number_patterns(present, seen), len(present)).cohorts()


def _number_patterns(present: np.ndarray, seen: dict[bytes, int]) -> np.ndarray:
    packed = np.ascontiguousarray(np.packbits(present[:, :1] if present.all() else present, axis=0).T)
    return np.broadcast_to([seen.setdefault(each.tobytes(), len(seen)) for each in packed], present.shape[1])


def _gaps(seen: dict[bytes, int], of_target: np.ndarray, rows: int) -> Gaps:
    bits = np.frombuffer(b"".join(seen), np.uint8).reshape(len(seen), -1)
    return Gaps(np.unpackbits(bits, axis=1, count=rows).T.astype(bool), of_target)


def without_offsets(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float64 may hold its variation below float32's last digit, so one value of each target is taken off it."""
    if values.dtype == np.float32:
        return values, np.zeros(values.shape[1], np.float32)
    offsets = np.nan_to_num(np.fmax.reduce(values, axis=0))
    return np.subtract(values, offsets, out=np.empty(values.shape, np.float32), casting="same_kind"), offsets
