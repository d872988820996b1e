"""Praat's TextGrids, in its three text forms. The libraries for them lose minus signs and last lines."""

import codecs
import re
from pathlib import Path

from jaxalign.errors import InputError
from jaxalign.io.tables import check_size

# To Praat, a file is its quoted texts and its free-standing numbers. All else is a comment.
_TOKEN = re.compile(r'"((?:""|[^"])*)"|![^\n]*|(?<![^\s=])([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)')

Tier = tuple[str, list[tuple[float, float, str]]]  # its name, and the start, end and text of each interval or point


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

    def entry(kind: str) -> tuple[float, float, str]:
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
