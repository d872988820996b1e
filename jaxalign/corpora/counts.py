"""Counts as people write them: 250000, 250k, 0.1M, 1B."""

import re
from fractions import Fraction

from jaxalign.errors import InputError

_UNITS = {"B": 10**9, "M": 10**6, "K": 10**3, "": 1}


def parse_count(text: str | int) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d{1,15})?) ?([KMB]?)", str(text).strip().upper().replace("_", ""))
    if not match or (count := Fraction(match[1]) * _UNITS[match[2]]).denominator != 1:
        raise InputError(f"{text!r} is not a whole count such as 5000, 250k, 10M or 1B")
    return int(count)


def format_count(count: int) -> str:
    """The shortest spelling that `parse_count` reads back exactly."""
    return next(f"{count // size}{unit}" for unit, size in _UNITS.items() if count % size == 0).replace("K", "k")
