"""The one reader of words and their times, from a table, a Praat TextGrid or Whisper's JSON."""

import collections
import dataclasses
import logging
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io.tables import TableSource, read_table
from jaxalign.io.textgrid import read_words_tiers
from jaxalign.io.whisper import read_whisper

_LONGEST_WORD = 30
_STARTS = ("onset", "start", "start_time", "time")
_ONSETS = ("start", "onset", "start_time", "time")  # the same, as ECoG prefers them in a table with several
_ENDS = ("offset", "end", "end_time", "stop")
# "NA", "none" and "null" can be spoken, so they stay. Whisper cuts "[door closes]" in two.
_NO_WORD = re.compile(r"|#?n/a|<[^<>]+>|[\[{][^\]}]*[\]}]?[.,]?|[^\[{]*[\]}]", re.IGNORECASE)
# What aligners write, even without brackets, for pauses, breaths, laughs and other noises.
_NOISE = re.compile(r"sp|spn|sil|br|lg|ls|ns|cg|sentence_start|sentence_end", re.IGNORECASE)
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_SHOUTED_SHARE = 0.9
_MOST_UNTIMED_SHARE, _MOST_BACKWARD_SHARE = 0.5, 0.1
_FEWEST_COPIES, _MOST_COPIED_SHARE = 3, 0.45


@dataclasses.dataclass(frozen=True, eq=False)
class Words:
    """In the file's order."""

    texts: list[str]
    starts: np.ndarray  # in seconds
    ends: np.ndarray  # the start again, where no end is known
    dropped: Sequence[str] = ()  # the entries that are no words
    lower_cased: int = 0  # words, as are the next two
    endless: int = 0
    untimed: int = 0
    labels: list[str] | None = None
    table_notes: tuple[str, ...] = ()

    @property
    def middles(self) -> np.ndarray:
        return (self.starts + self.ends) / 2


def read_words(
    path: TableSource,
    text_column: str | None = None,
    start_columns: Sequence[str] = _STARTS,
    label_column: str | None = None,
    with_ends: bool = True,
) -> Words:
    """The spoken words of a file, each with a time.

    Args:
        path: a table or DataFrame, a .TextGrid or a .json file.
        text_column: a table's words. Default: `word`.
        start_columns: the first of these that a table has holds the starts.
        label_column: a table's labels, if they are wanted.
        with_ends: whether to read a table's ends or durations.

    Example:
        >>> _ = Path("words.csv").write_text("word,start\\nWE,1\\n<unk>,2\\nSAW,3\\n10,\\nBOATS,5\\n")
        >>> words = read_words("words.csv")
        >>> words.texts, words.starts.tolist(), words.dropped
        (['we', 'saw', '10', 'boats'], [1.0, 3.0, 4.0, 5.0], ['<unk>'])
    """
    if not isinstance(path, str | Path) or (suffix := Path(path).suffix.lower()) not in (".textgrid", ".json"):
        return _read_table(path, text_column or "word", start_columns, label_column, with_ends)
    if column := label_column or (start_columns[0] if len(start_columns) == 1 else None):
        raise InputError(f"{path} is not a table, and has no column {column!r}")
    texts, starts, ends = read_whisper(Path(path)) if suffix == ".json" else read_words_tiers(Path(path))
    return _spoken(Words(texts, starts, ends), path, lambda row: f"{path}, entry {row + 1}", suffix != ".json")[0]


def describe(files: Collection[Words]) -> tuple[str, ...]:
    """Sentences on what was dropped or changed, in all these files together."""
    marks = collections.Counter(mark or "empty" for words in files for mark in words.dropped)
    counts = {
        "Words in capitals were lower-cased": sum(words.lower_cased for words in files),
        "Words with no end or duration are timed by their start": sum(words.endless for words in files),
        "Words with no time were placed between their neighbours": sum(words.untimed for words in files),
    }
    notes = [note for words in files for note in words.table_notes]
    notes += [f"Entries that are no words were dropped: {marks.total():,} ({_listed(marks)})."] if marks else []
    return (*notes, *(f"{what}: {count:,}." for what, count in counts.items() if count))


def read_word_times(path: TableSource, text_column: str | None = None) -> tuple[list[str], np.ndarray]:
    """The words and the middle of each, for a command that keeps no record: the notes go to the terminal."""
    words = read_words(path, text_column)
    for note in describe([words]):
        logging.getLogger(__name__).warning(note)
    return words.texts, words.middles


def read_word_onsets(
    path: TableSource, text_column: str = "word", onset_column: str | None = None, label_column: str | None = None
) -> tuple[list[str], np.ndarray, list[str] | None, tuple[str, ...]]:
    """The words, the start of each, their labels if a column is named, and the notes."""
    words = read_words(path, text_column, [onset_column] if onset_column else _ONSETS, label_column, with_ends=False)
    return words.texts, words.starts, words.labels, describe([words])


def _read_table(
    path: TableSource, text_column: str, start_columns: Sequence[str], label_column: str | None, with_ends: bool
) -> Words:
    try:  # the usual name tells the right sheet from others that also list words
        table = read_table(path, [text_column, label_column, start_columns[0]])
    except InputError:
        table = read_table(path, [text_column, label_column])
    if not (found := table.names(start_columns)):
        names = " or ".join(start_columns)
        raise InputError(f"{table.path} needs the words' times in seconds, in a column named {names}")
    ends = starts = table.numbers(found[:1])[:, 0]
    if with_ends and (end_columns := table.names(_ENDS)):
        ends = table.numbers(end_columns[:1])[:, 0]
    elif with_ends and table.has("duration"):
        ends = starts + table.numbers(["duration"])[:, 0]
    words, rows = _spoken(Words(table.verbatim(text_column), starts, ends), table.path, table.where, aligned=True)
    labels = table.only(rows).labels(label_column) if label_column else None
    return dataclasses.replace(words, labels=labels, table_notes=table.notes)


def _spoken(entries: Words, path: str | Path, where: Callable[[int], str], aligned: bool) -> tuple[Words, list[int]]:
    """The entries that are words, as a model should read them, and their rows.

    Only an `aligned` file has bare marks for noises.
    """
    texts = [" ".join(text.split()) for text in entries.texts]
    dropped = np.array([bool(_NO_WORD.fullmatch(text) or (aligned and _NOISE.fullmatch(text))) for text in texts], bool)
    if dropped.all():
        raise InputError(f"{path} has no words")
    # A last "total" that was spoken has a time.
    dropped[-1] |= (~dropped).sum() > 1 and bool(_TOTAL.fullmatch(texts[-1])) and np.isnan(entries.starts[-1])
    rows = np.flatnonzero(~dropped)

    words = [texts[row] for row in rows]
    # Some aligners write all in capitals, which a model would read as shouting.
    cased = [word.isupper() for word in words if word.lower() != word.upper()]
    shouted = sum(cased) if sum(cased) >= _SHOUTED_SHARE * len(cased) else 0
    words = [word.lower() for word in words] if shouted else words

    starts, ends = entries.starts[rows], entries.ends[rows]
    _check_no_copies(words, starts, lambda word: where(rows[word]))
    _check_no_codes(starts, lambda word: where(rows[word]))
    _check_times(starts, ends, lambda word: where(rows[word]))
    endless = int((np.isnan(ends) & ~np.isnan(starts)).sum())
    starts, ends = np.fmin(starts, ends), np.fmax(starts, ends)
    if (untimed := np.isnan(starts)).any():
        starts[untimed] = ends[untimed] = _between_neighbours(starts, ends, where(rows[untimed][0]))
    marks = [texts[row] for row in np.flatnonzero(dropped)]
    return Words(words, starts, ends, marks, shouted, endless, int(untimed.sum())), rows.tolist()


def _listed(marks: collections.Counter[str]) -> str:
    """The commonest, and always <unk>, which stands for words that were spoken."""
    shown = [each for rank, each in enumerate(marks.most_common()) if rank < 4 or each[0].lower() == "<unk>"]
    return ", ".join([f"{count:,} {mark[:20]}" for mark, count in shown] + (["..."] if len(shown) < len(marks) else []))


def _check_times(starts: np.ndarray, ends: np.ndarray, where: Callable[[int], str]) -> None:
    if (infinite := np.isinf(starts) | np.isinf(ends)).any():
        raise InputError(f"{where(int(np.argmax(infinite)))}: the word's time is infinite")
    if (ends < starts).any():
        raise InputError(f"{where(int(np.argmax(ends < starts)))}: the word ends before it starts")
    if (long := ends - starts > _LONGEST_WORD).any():
        raise InputError(
            f"{where(int(np.argmax(long)))}: the word lasts over {_LONGEST_WORD} s; times must be in seconds, "
            "not milliseconds, with no row of totals"
        )


def _check_no_codes(starts: np.ndarray, where: Callable[[int], str]) -> None:
    """Words may precede the first scan, but then they neither share a time nor interrupt later ones."""
    early = np.flatnonzero(starts < 0)
    times, first, counts = np.unique(starts[early], return_index=True, return_counts=True)
    in_order = (np.diff(starts[starts >= 0]) >= 0).all()
    interrupts = in_order & (np.fmax.accumulate(starts)[early[first]] >= 0)
    far = times <= -99 if len(times) == 1 else np.zeros(len(times), bool)
    if (codes := (times == times.round()) & ((counts > 1) | interrupts | far)).any():
        raise InputError(
            f"{where(int(early[first[codes][0]]))}: the time {times[codes][0]:g} looks like a code; leave the cells "
            "of an untimed word empty"
        )


def _check_no_copies(words: list[str], starts: np.ndarray, where: Callable[[int], str]) -> None:
    """Copies show as a run, or, once the file is sorted, as half of it."""
    timed = np.flatnonzero(~np.isnan(starts))
    first: dict[tuple[str, float], int] = {}
    copies = np.flatnonzero([first.setdefault((words[word], starts[word]), word) != word for word in timed.tolist()])
    most = len(copies) > _MOST_COPIED_SHARE * len(timed)
    for run in [copies] if most else np.split(copies, np.flatnonzero(np.diff(copies) > 1) + 1):
        if len(set(starts[timed[run]])) >= _FEWEST_COPIES:
            raise InputError(
                f"{where(int(timed[run[0]]))}: {len(run):,} words repeat earlier ones, with the same times; if they "
                "were pasted twice, remove the copy"
            )


def _between_neighbours(starts: np.ndarray, ends: np.ndarray, first: str) -> np.ndarray:
    """Times for the untimed words, evenly through each gap, such that sorting by time keeps them in their place."""
    timed, untimed = np.flatnonzero(~np.isnan(starts)), np.flatnonzero(np.isnan(starts))
    if len(untimed) > _MOST_UNTIMED_SHARE * len(starts):
        raise InputError(f"{first}: the word has no time, nor have most others")
    if (np.diff(starts[timed]) < 0).sum() > _MOST_BACKWARD_SHARE * len(timed):
        raise InputError(f"{first}: the word has no time, and the words are not in order, so it has no neighbours")
    place = np.searchsorted(timed, untimed)
    before, after = timed[np.maximum(place - 1, 0)], timed[np.minimum(place, len(timed) - 1)]
    earliest = np.clip(starts[after], (starts[before] + ends[before]) / 2, ends[before])
    latest = np.maximum(starts[after], earliest)
    times = earliest + (latest - earliest) * (untimed - before) / np.maximum(after - before, 1)
    return np.select([place == 0, place == len(timed)], [starts[after], ends[before]], times)
