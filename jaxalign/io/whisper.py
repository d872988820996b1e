"""The words of a JSON file from Whisper, WhisperX, whisper-timestamped or OpenAI's transcription service."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.errors import InputError, first_line
from jaxalign.io.tables import read_text


def read_whisper(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The words, their starts and their ends, with NaN for a time that is not given."""
    text = read_text(path)
    try:
        entries = _entries(json.loads(text))
        times = np.array([[entry.get("start"), entry.get("end")] for entry in entries], float).reshape(-1, 2)
        pieces = [entry.get("word", entry.get("text")) or "" for entry in entries]
        begins = np.array([piece.startswith(" ") for piece in pieces], bool)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON as Whisper or WhisperX writes it ({first_line(error)})") from error
    if not entries:
        raise InputError(f"{path} has no times for single words: run Whisper with --word_timestamps True")
    # Whisper puts a space before each word, and cuts some in pieces, as in " well", "-known". WhisperX does neither.
    firsts = np.union1d(0, np.flatnonzero(begins)) if begins.mean() > 0.5 else np.arange(len(pieces))
    words = ["".join(pieces[first:stop]) for first, stop in zip(firsts, [*firsts[1:], None], strict=True)]
    return words, np.fmin.reduceat(times[:, 0], firsts), np.fmax.reduceat(times[:, 1], firsts)


def _entries(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, list):  # saved from Python: the segments alone, or the words alone
        content = {"segments" if any("words" in each for each in content) else "words": content}
    segments = content.get("segments") or []
    if any(segment.get("words") for segment in segments):
        return [entry for segment in segments for entry in _of_segment(segment)]
    return [entry for entry in content.get("word_segments") or content.get("words") or [] if "word" in entry]


def _of_segment(segment: dict[str, Any]) -> list[dict[str, Any]]:
    """WhisperX lists no words where it could not align. An untimed word at either end takes the segment's time."""
    entries = segment.get("words") or [{"word": f" {word}"} for word in segment.get("text", "").split()]
    for entry, side in zip(entries[:1] + entries[-1:], ("start", "end"), strict=False):
        if entry.get("start") is None:
            entry["start"] = entry["end"] = segment.get(side)
    return entries
