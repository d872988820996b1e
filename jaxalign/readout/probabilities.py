"""Log probabilities of tokens, from windows over a text."""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.interface import Arrays, Batch, LanguageModel
from jaxalign.progress import Progress
from jaxalign.readout.features import FeatureReader
from jaxalign.readout.packing import run_windows
from jaxalign.readout.windows import Window

_NONE = -1


def log_probabilities(
    model: LanguageModel,
    windows: Sequence[Window],
    targets: np.ndarray,
    token_set: Sequence[int],
    progress: Progress,
    reader: FeatureReader | None = None,
) -> np.ndarray:
    """[2, slot]: the natural log probability of each slot's target, and of `token_set`. NaN for unread slots.

    A `reader` of a causal model's features gets the states of those of its windows that these passes cover.
    """
    result = np.full((2, len(targets)), np.nan)
    if reader:
        passes = _shared_passes(reader, windows, targets, token_set, progress)
    else:
        passes = run_windows(
            model, windows, lambda batch, slots: model.log_probabilities(batch, targets[slots], token_set), progress
        )
    for slots, values in passes:
        if not np.isfinite(values[0]).all():
            raise InputError(f"{model.name} gives non-finite logits: its weights are damaged or training diverged")
        result[:, slots] = values
    return result


def _shared_passes(
    reader: FeatureReader, windows: Sequence[Window], targets: np.ndarray, token_set: Sequence[int], progress: Progress
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yields slots with their log probabilities, and hands the reader its states on the way."""
    partners, reader.unread = _pair_up(windows, reader.unread)
    merged, tables, count = [], [], 0
    for pair in zip(windows, partners, strict=True):
        reads = np.union1d(*(window.reads for window in pair))
        table = np.full((2, len(reads)), _NONE)
        for column, window in zip(table, pair, strict=True):
            column[np.searchsorted(reads, window.reads)] = window.slots
        merged.append(Window(max((window.ids for window in pair), key=len), reads, count + np.arange(len(reads))))
        tables.append(table)
        count += len(reads)
    slot_of_read, row_of_read = np.concatenate(tables, axis=1)

    def compute(batch: Batch, reads: np.ndarray) -> Arrays:
        wanted = targets[slot_of_read[reads]]
        return reader.model.states_and_log_probabilities(batch, reader.layers, reader.final_norm, wanted, token_set)

    for reads, (*states, of_target, of_set) in run_windows(reader.model, merged, compute, progress):
        slots, rows = slot_of_read[reads], row_of_read[reads]
        reader.add(rows[rows != _NONE], (layer[rows != _NONE] for layer in states))
        yield slots[slots != _NONE], [of_target[slots != _NONE], of_set[slots != _NONE]]


def _pair_up(windows: Sequence[Window], others: Sequence[Window]) -> tuple[list[Window], list[Window]]:
    """For each window, one of `others` that begins it or that it begins, or else an empty one. Then those left over."""
    left = sorted(others, key=_spelling)
    partners = []
    for window in windows:
        # In this order, a text comes just before those that continue it.
        place = bisect.bisect_left(left, _spelling(window), key=_spelling)
        fits = [at for at in (place, place - 1) if 0 <= at < len(left) and _overlay(window.ids, left[at].ids)]
        partners.append(left.pop(fits[0]) if fits else Window(*np.zeros((3, 0), int)))
    return partners, left


def _spelling(window: Window) -> bytes:
    return window.ids.tobytes()


def _overlay(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one[: len(other)], other[: len(one)])
