"""The one reader of words and their times, from a table or a Praat TextGrid."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io.tables import Table, read_table
from jaxalign.io.textgrid import read_tiers

_LONGEST_WORD = 30
_STARTS = ("onset", "start", "start_time", "time")
_ONSETS = ("start", "onset", "start_time", "time")  # the same, as ECoG prefers them in a table with several
_ENDS = ("offset", "end", "end_time", "stop")
# What aligners write for pauses, breaths, laughs and other noises.
_MARKER = re.compile(r"\{?(sp|sil|br|lg|ls|ns|cg|sentence_start|sentence_end)\}?|<(eps|unk|sil)>", re.IGNORECASE)


def read_word_times(path: str | Path, text_column: str | None = None) -> tuple[list[str], np.ndarray]:
    """The words in the file's order, and the middle of each in seconds."""
    if Path(path).suffix.lower() == ".textgrid":
        words, starts, ends = _read_textgrid(Path(path))
        return words, (starts + ends) / 2
    table, starts = _read_starts(path, [text_column or "word"], _STARTS)
    ends = starts
    if end_columns := table.names(_ENDS):
        ends = table.complete_numbers(end_columns[0])
    elif table.has("duration"):
        ends = starts + table.complete_numbers("duration")
    if (ends < starts).any():
        raise InputError(f"{table.where(int(np.argmax(ends < starts)))}: the word ends before it starts")
    if (long := ends - starts > _LONGEST_WORD).any():
        raise InputError(
            f"{table.where(int(np.argmax(long)))}: the word lasts over {_LONGEST_WORD} s; times must be in seconds, "
            "not milliseconds, with no row of totals"
        )
    return table.text(text_column or "word"), (starts + ends) / 2


def read_word_onsets(
    path: str | Path, text_column: str = "word", onset_column: str | None = None, label_column: str | None = None
) -> tuple[list[str], np.ndarray, list[str] | None]:
    """The words in the file's order, the start of each in seconds, and their labels if a column is named."""
    if Path(path).suffix.lower() == ".textgrid":
        if onset_column or label_column:
            raise InputError(f"{path} is a TextGrid, which has no column {onset_column or label_column!r}")
        words, starts, _ = _read_textgrid(Path(path))
        return words, starts, None
    table, starts = _read_starts(path, [text_column, label_column], [onset_column] if onset_column else _ONSETS)
    return table.text(text_column), starts, table.labels(label_column) if label_column else None


def _read_starts(path: str | Path, columns: list[str | None], names: Sequence[str]) -> tuple[Table, np.ndarray]:
    """The table with `columns`, and the times under the first of `names` that it has."""
    try:  # the usual name tells the right sheet from others that also list words
        table = read_table(path, [*columns, names[0]])
    except InputError:
        table = read_table(path, columns)
    if not (found := table.names(names)):
        raise InputError(f"{path} needs the words' times in seconds, in a column named {' or '.join(names)}")
    return table, table.complete_numbers(found[0])


def _read_textgrid(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    every = read_tiers(path)
    tiers = [tier for tier in every if "word" in tier[0].lower()] or every
    if len(tiers) != 1:
        raise InputError(f"{path} must have one tier with 'word' in its name, but has {[name for name, _ in every]}")
    entries = [(start, end, text) for start, end, text in tiers[0][1] if text and not _MARKER.fullmatch(text)]
    if not entries:
        raise InputError(f"{path} has no words in its tier {tiers[0][0]!r}")
    starts, ends, words = zip(*entries, strict=True)
    # Some aligners write all in capitals, which a model would read as shouting.
    shouted = " ".join(words).isupper()
    return [word.lower() if shouted else word for word in words], np.array(starts), np.array(ends)
