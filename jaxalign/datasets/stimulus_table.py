"""Which lines of a table are the same stimulus, and in what order the stimuli were read."""

import collections
import itertools
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from jaxalign.datasets.benchmark import natural_codes
from jaxalign.errors import InputError
from jaxalign.io.tables import Table

_FEWEST_COPIES = 10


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
        if len(set(readers)) == 1:
            places = np.arange(count)
        elif context_column:
            places = _merge_orders(table, contexts, readers, identities)
        else:
            places = _first_seen(readers, identities)
    ranks = np.unique(places, return_inverse=True)[1]
    stimuli = np.unique(contexts * count + ranks, return_inverse=True)[1]
    if order_column:
        within = f" within one {context_column!r}" if context_column else ""
        hint = "" if subjects else "; a long table needs --subject_column"
        check_distinct(table, list(zip(readers, stimuli.tolist(), strict=True)), f"{order_column!r}{within}", hint)
    return stimuli


def readers_of(table: Table, columns: Iterable[str | None]) -> list[str]:
    """For each line of a long table, its labels in the columns that tell apart the lines of one stimulus."""
    return [", ".join(each) for each in zip(*map(table.labels, filter(None, columns)), strict=True)]


def first_lines(stimulus_of_line: np.ndarray) -> list[int]:
    """The line on which each stimulus first appears, in the file's order."""
    return np.sort(np.unique(stimulus_of_line, return_index=True)[1]).tolist()


def check_not_pasted_twice(table: Table, stimuli: Sequence[Hashable], values: np.ndarray) -> None:
    """Copies would pass for repeats with no noise. They show as a run of earlier lines, or as all lines in pairs."""
    if len(set(stimuli)) == len(stimuli):
        return
    responses = [hash(row.tobytes()) for row in values]
    first: dict[Hashable, int] = {}
    original = np.array([first.setdefault(line, row) for row, line in enumerate(zip(stimuli, responses, strict=True))])
    is_copy = original != np.arange(len(original))
    paired = not (np.bincount(original) % 2).any()
    copies = np.flatnonzero(is_copy)
    breaks = np.flatnonzero((np.diff(copies) != 1) | (np.diff(original[copies]) != 1)) + 1
    for run in [copies] if paired else np.split(copies, breaks):
        # A few ratings or accuracies may be the same by chance.
        if len(run) >= _FEWEST_COPIES and len({responses[row] for row in run}) >= _FEWEST_COPIES:
            raise InputError(
                f"{table.where(run[0])}: {len(run):,} lines are identical to earlier ones, this to "
                f"{table.place(original[run[0]])}; if they were pasted twice, remove the copy"
            )


def first_conflict(keys: Iterable[Hashable], values: Sequence[Hashable]) -> tuple[int, int] | None:
    """The first row whose key came earlier with another value, and that earlier row."""
    first: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if values[earlier := first.setdefault(key, row)] != values[row]:
            return row, earlier
    return None


def check_distinct(table: Table, keys: Sequence[Hashable], what: str, hint: str = "") -> None:
    if conflict := first_conflict(keys, table.lines):
        raise InputError(f"{table.where(conflict[0])}: repeats the {what} of {table.place(conflict[1])}{hint}")


def per_stimulus(table: Table, cells: Sequence[str], stimuli: np.ndarray, column: str) -> list[str]:
    """A column's value for each stimulus, on which all of its lines must agree."""
    if conflict := first_conflict(stimuli.tolist(), cells):
        row, earlier = conflict
        raise InputError(
            f"{table.where(row)}: {column!r} is {cells[row]!r}, but {cells[earlier]!r} for the same stimulus on "
            f"{table.place(earlier)}"
        )
    return [cells[row] for row in np.unique(stimuli, return_index=True)[1]]


def _check_adjacent(table: Table, contexts: np.ndarray, readers: Sequence[str], column: str | None) -> None:
    current: dict[str, int] = {}
    begun = set()
    for row, (reader, context) in enumerate(zip(readers, contexts.tolist(), strict=True)):
        if current.get(reader) != context and (reader, context) in begun:
            raise InputError(
                f"{table.where(row)}: the rows of {column} {table.text(str(column))[row]!r} are not adjacent, so the "
                "file is not in reading order; name the column that gives the order with --order_column, or the "
                "subject with --subject_column"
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
