"""The words that were heard, and when."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxalign.errors import InputError

MOST_WORDS = 200_000
# Aligners and overlapping speakers step back a little and seldom. Anything more is a table in some other order.
_MOST_BACKWARD_SHARE, _MOST_BACKWARD_SECONDS = 0.05, 10


@dataclasses.dataclass(frozen=True, eq=False)
class Transcript:
    """In reading order."""

    words: np.ndarray  # [word], as written
    onsets: np.ndarray  # [word], in seconds from the first sample
    labels: np.ndarray | None  # [word], the user's own
    given_rows: np.ndarray  # [word], where each stood among the `given` rows
    given: int
    notes: tuple[str, ...]

    def check_within(self, seconds: float, rate: float) -> None:
        first, last = self.onsets.min(), self.onsets.max()
        if first < 0:
            raise InputError(f"an onset is negative ({first:g}): onsets are seconds from the first sample")
        if last < seconds:
            return
        problem = f"the onsets run to {last:,.1f} but the recording lasts {seconds:,.1f} s"
        # Nobody speaks with ten seconds between most words.
        if np.median(np.diff(np.sort(self.onsets))) > 10:
            unit = "milliseconds" if last / rate >= seconds else "milliseconds, or samples"
            raise InputError(f"{problem}: they look like {unit}, and must be in seconds")
        raise InputError(
            f"{problem}: {(self.onsets >= seconds).sum():,} words lie beyond its end; check the sampling rate "
            f"({rate:g} Hz), and that onsets count from the first sample"
        )


def make_transcript(
    words: Iterable[str], onsets: Any, labels: Iterable[Any] | None = None, notes: Iterable[str] = ()
) -> Transcript:
    words, notes = list(words), list(notes)
    try:
        onsets = np.asarray(onsets, float)
    except (TypeError, ValueError):
        raise InputError("onsets must be numbers of seconds") from None
    own = None if labels is None else np.array([_label(row, label) for row, label in enumerate(labels)])
    if onsets.shape != (len(words),):
        raise InputError(f"there are {len(words):,} words: each needs one onset")
    if own is not None and len(own) != len(words):
        raise InputError(f"there are {len(words):,} words: each needs one label")
    if not 2 <= len(words) <= MOST_WORDS:
        raise InputError(f"the transcript has {len(words):,} words, and must have from 2 to {MOST_WORDS:,}")
    for row, word in enumerate(words):
        if not isinstance(word, str) or not word.strip():
            raise InputError(f"word {row} has no text: it is {word!r}")
        if not np.isfinite(onsets[row]):
            raise InputError(f"word {row} ({word!r}) has no onset")

    first_rows: dict[tuple[str, float], int] = {}
    for row, heard in enumerate(zip(words, onsets, strict=True)):
        first_rows.setdefault(heard, row)
    rows = np.array(list(first_rows.values()))
    if len(rows) < len(words):
        notes.append(f"{len(words) - len(rows):,} rows repeat a word and its onset, and count once.")
    steps = np.diff(onsets[rows])
    if (steps < 0).sum() > _MOST_BACKWARD_SHARE * len(steps) or (steps < -_MOST_BACKWARD_SECONDS).any():
        rows = rows[np.argsort(onsets[rows], kind="stable")]
        notes.append("The words were not in the order of their onsets, and have been sorted.")
    texts = np.array([word.strip() for word in words])
    return Transcript(texts[rows], onsets[rows], None if own is None else own[rows], rows, len(words), tuple(notes))


def _label(row: int, label: Any) -> str:
    """A missing label would otherwise be decoded as the class "nan"."""
    if label is None or (not isinstance(label, str) and str(label) in ("nan", "<NA>")) or not str(label).strip():
        raise InputError(f"word {row} has no label: it is {label!r}")
    return str(label)
