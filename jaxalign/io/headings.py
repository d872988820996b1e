"""Columns by their names, and the header by its columns."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxalign.errors import InputError, unknown

HEADER_SEARCH_LINES = 50
_LONGEST_SHOWN = 24
_WORD_MARK = re.compile(r"\s+|-(?!\d)")

Candidate = tuple[str, int, list[str]]  # for the header: a separator or a sheet, a line from 0, and its cells


class Headings:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._keys = list(map(_key, names))

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, key in enumerate(self._keys):
            places.setdefault(key, []).append(index)
        return places

    def named(self, name: str) -> list[int]:
        return self._places.get(_key(name), [])

    def matching(self, pattern: str) -> list[str]:
        """`*` stands for any text, but matches no column without a name."""
        if (exact := self.named(pattern)) or "*" not in pattern:
            return [self._names[index] for index in exact]
        fits = re.compile(fnmatch.translate(_key(pattern))).match
        return [name for name, key in zip(self._names, self._keys, strict=True) if key and fits(key)]


def _key(name: str) -> str:
    """Letter case and the mark between words are a matter of taste. A hyphen before a digit may be a minus sign."""
    return name.casefold() if name.isidentifier() else _WORD_MARK.sub("_", name.strip().casefold())


def has_text(cells: Iterable[str]) -> bool:
    return any(cell.strip() for cell in cells)


def has_all(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    return has_text(cells) and all(map(Headings(cells).matching, wanted))


def find_header(candidates: Iterable[Candidate], wanted: Sequence[str], path: Path) -> Candidate:
    """The first that has the wanted columns, since the text further down may hold the same words."""
    seen = []
    for name, start, cells in candidates:
        if has_all(cells, wanted):
            return name, start, cells
        if has_text(cells):
            seen.append((name, start, cells))
    if not seen:
        raise InputError(f"{path} is empty")

    def merit(candidate: Candidate) -> tuple[int, bool, bool, int]:
        name, start, cells = candidate
        found = sum(map(bool, map(Headings(cells).matching, wanted)))
        return found, name != " ", sum(map(bool, cells)) > 1, -start

    header = [cell.strip() for cell in max(seen, key=merit)[2]]
    missing = next(column for column in wanted if not Headings(header).matching(column))
    beside = re.search(rf"(?i)([^\w\s\"]){re.escape(missing)}\b|\b{re.escape(missing)}([^\w\s\"])", header[0])
    if len(header) == 1 and beside:
        raise InputError(
            f"{path} has {beside[1] or beside[2]!r} between its columns: the separator must be a comma, semicolon, "
            "tab, bar or space"
        )
    shown = (name if len(name) <= _LONGEST_SHOWN else f"{name[:_LONGEST_SHOWN]}..." for name in header if name)
    raise InputError(f"{path}: {unknown('column', missing, shown)}")
