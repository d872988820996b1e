"""Which lines of a table are the same stimulus, and in what order the stimuli were read."""

import collections
import itertools
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from jaxalign.datasets.benchmark import natural_codes
from jaxalign.errors import InputError
from jaxalign.io.tables import Table


def order_stimuli(
    table: Table,
    text_column: str,
    context_column: str | None,
    order_column: str | None,
    subjects: Sequence[str] | None = None,
    keys: Sequence[Hashable] | None = None,
) -> np.ndarray:
    """For each line, its stimulus's place in reading order. Lines share a stimulus only if `subjects` differ."""
    count = len(table.rows)
    contexts = natural_codes(table.labels(context_column)) if context_column else np.zeros(count, int)
    readers = subjects or [""] * count
    if order_column:
        places = table.complete_numbers(order_column)
    else:
        _check_adjacent(table, contexts, readers, context_column)
        identities = keys or table.text(text_column)
        places = (
            _merge_orders(table, contexts, readers, identities) if context_column else _first_seen(readers, identities)
        )
    stimuli = np.unique(np.column_stack([contexts, places]), axis=0, return_inverse=True)[1].ravel()
    if order_column:
        within = f" within one {context_column!r}" if context_column else ""
        check_distinct(table, list(zip(readers, stimuli.tolist(), strict=True)), f"{order_column!r}{within}")
    return stimuli


def first_conflict(keys: Iterable[Hashable], values: Sequence[Hashable]) -> tuple[int, int] | None:
    """The first row whose key came earlier with another value, and that earlier row."""
    first: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if values[earlier := first.setdefault(key, row)] != values[row]:
            return row, earlier
    return None


def check_distinct(table: Table, keys: Sequence[Hashable], what: str) -> None:
    if conflict := first_conflict(keys, table.lines):
        raise InputError(f"{table.where(conflict[0])}: repeats the {what} of line {table.lines[conflict[1]]}")


def per_stimulus(table: Table, cells: Sequence[str], stimuli: np.ndarray, column: str) -> list[str]:
    """A column's value for each stimulus, on which all of its lines must agree."""
    if conflict := first_conflict(stimuli.tolist(), cells):
        row, earlier = conflict
        raise InputError(
            f"{table.where(row)}: {column!r} is {cells[row]!r}, but {cells[earlier]!r} for the same stimulus on "
            f"line {table.lines[earlier]}"
        )
    return [cells[row] for row in np.unique(stimuli, return_index=True)[1]]


def _check_adjacent(table: Table, contexts: np.ndarray, readers: Sequence[str], column: str | None) -> None:
    current: dict[str, int] = {}
    begun = set()
    for row, (reader, context) in enumerate(zip(readers, contexts.tolist(), strict=True)):
        if current.get(reader) != context and (reader, context) in begun:
            raise InputError(
                f"{table.where(row)}: the rows of {column} {table.text(str(column))[row]!r} are not adjacent, so the "
                "file is not in reading order; name the column that gives the order with --order_column"
            )
        current[reader] = context
        begun.add((reader, context))


def _first_seen(readers: Sequence[str], identities: Sequence[Hashable]) -> np.ndarray:
    """With no context, order cannot change a feature: a reader's nth line with a text is that text's nth stimulus."""
    occurrences: dict[Hashable, itertools.count] = collections.defaultdict(itertools.count)
    places: dict[Hashable, int] = {}
    lines = zip(readers, identities, strict=True)
    return np.array([places.setdefault((line[1], next(occurrences[line])), len(places)) for line in lines])


def _merge_orders(
    table: Table, contexts: np.ndarray, readers: Sequence[str], identities: Sequence[Hashable]
) -> np.ndarray:
    """Each context's order is that of its most complete reader, which the others must fit in exactly one way."""
    lines: dict[int, dict[str, list[int]]] = {}
    for row, (context, reader) in enumerate(zip(contexts.tolist(), readers, strict=True)):
        lines.setdefault(context, {}).setdefault(reader, []).append(row)
    places = np.empty(len(contexts), int)
    for by_reader in lines.values():
        whole = [identities[row] for row in max(by_reader.values(), key=len)]
        place_of = {identity: place for place, identity in enumerate(whole)}
        for reader, rows in by_reader.items():
            own = [identities[row] for row in rows]
            places[rows] = np.arange(len(own)) if own == whole else [place_of.get(identity, -1) for identity in own]
            if own != whole and (len(place_of) < len(whole) or (np.diff(places[rows], prepend=-1) <= 0).any()):
                raise InputError(
                    f"{table.where(rows[0])}: the stimuli of subject {reader!r} cannot be lined up with those of the "
                    "others; name the column that gives their order with --order_column"
                )
    return places
