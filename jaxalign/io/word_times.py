"""A story's words and their times, from a table or a Praat TextGrid."""

import re
from pathlib import Path

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io.tables import read_table
from jaxalign.io.textgrid import read_tiers

_LONGEST_WORD = 30
_STARTS = ("onset", "start", "start_time", "time")
_ENDS = ("offset", "end", "end_time", "stop")
# What aligners write for pauses, breaths, laughs and other noises.
_MARKER = re.compile(r"\{?(sp|sil|br|lg|ls|ns|cg|sentence_start|sentence_end)\}?|<(eps|unk|sil)>", re.IGNORECASE)


def read_word_times(path: str | Path, text_column: str | None = None) -> tuple[list[str], np.ndarray]:
    """The words in the file's order, and the middle of each in seconds."""
    if Path(path).suffix.lower() == ".textgrid":
        return _read_textgrid(Path(path))
    table = read_table(path, [text_column or "word"])
    start, end = (next(filter(table.has, names), None) for names in (_STARTS, _ENDS))
    if start is None:
        raise InputError(f"{path} needs the words' times in seconds, in a column named {' or '.join(_STARTS)}")
    length = end or ("duration" if table.has("duration") else start)
    starts, others = table.complete_numbers(start), table.complete_numbers(length)
    ends = starts + others if length == "duration" else others
    if (ends < starts).any():
        raise InputError(f"{table.where(int(np.argmax(ends < starts)))}: the word ends before it starts")
    if (long := ends - starts > _LONGEST_WORD).any():
        raise InputError(
            f"{table.where(int(np.argmax(long)))}: the word lasts over {_LONGEST_WORD} s; times must be in seconds, "
            "not milliseconds, with no row of totals"
        )
    return table.text(text_column or "word"), (starts + ends) / 2


def _read_textgrid(path: Path) -> tuple[list[str], np.ndarray]:
    every = read_tiers(path)
    tiers = [tier for tier in every if "word" in tier[0].lower()] or every
    if len(tiers) != 1:
        raise InputError(f"{path} must have one tier with 'word' in its name, but has {[name for name, _ in every]}")
    entries = [(time, text) for time, text in tiers[0][1] if text and not _MARKER.fullmatch(text)]
    if not entries:
        raise InputError(f"{path} has no words in its tier {tiers[0][0]!r}")
    times, words = zip(*entries, strict=True)
    # Some aligners write all in capitals, which a model would read as shouting.
    shouted = " ".join(words).isupper()
    return [word.lower() if shouted else word for word in words], np.array(times)
