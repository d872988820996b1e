"""Praat's TextGrids, in its three text forms. The libraries for them lose minus signs and last lines."""

import codecs
import itertools
import re
from pathlib import Path

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io.delimited import check_size

# To Praat, a file is its quoted texts and its free-standing numbers. All else is a comment.
_TOKEN = re.compile(r'"((?:""|[^"])*)"|![^\n]*|(?<![^\s=])([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)')

Entry = tuple[float, float, str]  # the start, end and text of an interval or a point
Tier = tuple[str, list[Entry]]


def read_words_tiers(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The text, start and end of each filled interval in the tier of words, or in those of all the speakers."""
    every = read_tiers(path)
    tiers = [tier for tier in every if "word" in tier[0].lower()] or (every if len(every) == 1 else [])
    if not tiers:
        raise InputError(f"{path} must have a tier with 'word' in its name, but has {[name for name, _ in every]}")
    filled = [(name, [entry for entry in entries if entry[2]]) for name, entries in tiers]
    for (name, one), (other_name, other) in itertools.combinations(filled, 2):
        if _are_one_speaker(one, other):
            raise InputError(f"{path}: the tiers {name!r} and {other_name!r} cover the same speech; remove one")
    entries = sorted((entry for _, own in filled for entry in own), key=lambda entry: entry[0])
    starts, ends = np.array([entry[:2] for entry in entries]).reshape(-1, 2).T
    return [text for *_, text in entries], starts, ends


def _are_one_speaker(one: list[Entry], other: list[Entry]) -> bool:
    """Speakers overlap, but do not keep saying the same word at once, or starting and ending together."""
    few, many = sorted((one, other), key=len)
    spans, said = {entry[:2] for entry in many}, {(round(start), text.casefold()) for start, _, text in many}
    alike = sum((start, end) in spans or (round(start), text.casefold()) in said for start, end, text in few)
    return alike > max(len(few) / 2, 1)


def read_tiers(path: Path) -> list[Tier]:
    check_size(path)
    content = path.read_bytes()
    # Praat writes UTF-16 as soon as a label is not ASCII.
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        found = [each for each in _TOKEN.finditer(content.decode(encoding)) if each.lastindex]
        return _parse([float(each[2]) if each[2] else each[1].replace('""', '"') for each in reversed(found)])
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is cut short, or is not a TextGrid saved as UTF-8 or UTF-16 text") from error


def _parse(tokens: list) -> list[Tier]:
    """`tokens` is in reverse."""

    def take(count: int) -> list:
        return [tokens.pop() for _ in range(count)]

    def entry(kind: str) -> Entry:
        *times, text = take(3 if kind == "IntervalTier" else 2)
        return times[0], times[-1], text.strip()

    chronological = "chronological" in tokens[-1]
    *_, count = take(4 if chronological else 5)
    kinds, tiers = [], []
    for _ in range(int(count)):
        kind, name, *_ = take(4)
        kinds.append(kind)
        tiers.append((name.strip(), [entry(kind) for _ in range(0 if chronological else int(tokens.pop()))]))
    while chronological and tokens:
        tier = int(tokens.pop()) - 1
        tiers[tier][1].append(entry(kinds[tier]))
    return tiers
