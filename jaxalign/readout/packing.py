"""Windows to batches of few shapes, and the loop that runs them."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxalign.models.interface import Batch, LanguageModel
from jaxalign.progress import Progress, progress_bar
from jaxalign.readout.windows import Window

# A CPU is at full speed on a batch that still fits its cache; an accelerator needs far more.
_CPU_BATCH_TOKENS = 1024
# A job of fewer batches than this halves them, since their padding would cost more than their size gains.
_FEWEST_CPU_BATCHES = 12
_ACCELERATOR_BATCH_TOKENS = 16384
_SHORTEST_LINE = 128
_FEWEST_PICKS = 64

_Line = list[Window]


class _Layout(NamedTuple):
    """Where the windows of one batch go."""

    lines: list[_Line]
    length: int  # tokens in a line, padding included


def _round_up(size: int, smallest: int) -> int:
    """To the next of 128, 256, 384, 512, 768, 1024, 1536 and so on, or of the powers of two below those."""
    power = max(1 << (size - 1).bit_length(), smallest)
    return power * 3 // 4 if power >= 512 and size <= power * 3 // 4 else power


def _packed(windows: Sequence[Window], batch_tokens: int) -> list[_Layout]:
    """Longest first, each window goes to the fullest line that has room for it."""
    shortest = min(_SHORTEST_LINE, _round_up(sum(len(window.ids) for window in windows), 16))
    lines_by_length: dict[int, list[_Line]] = {}
    lines_by_room: dict[int, list[_Line]] = {}
    rooms: list[int] = []  # the sorted keys of `lines_by_room`
    for window in sorted(windows, key=lambda window: -len(window.ids)):
        fitting = bisect.bisect_left(rooms, len(window.ids))
        if fitting < len(rooms):
            room = rooms[fitting]
            line = lines_by_room[room].pop()
            if not lines_by_room[room]:
                del lines_by_room[rooms.pop(fitting)]
        else:
            room, line = _round_up(len(window.ids), shortest), []
            lines_by_length.setdefault(room, []).append(line)
        line.append(window)
        room -= len(window.ids)
        if room not in lines_by_room:
            bisect.insort(rooms, room)
        lines_by_room.setdefault(room, []).append(line)

    layouts = []
    for length, lines in lines_by_length.items():
        count = min(max(batch_tokens // length, 1), _round_up(len(lines), 1))
        lines += [[]] * (-len(lines) % count)
        layouts += [_Layout(lines[start : start + count], length) for start in range(0, len(lines), count)]
    return layouts


def _padded(windows: Sequence[Window], batch_tokens: int) -> list[_Layout]:
    """A line for each window, batched with others of nearly its length."""
    remaining = iter(sorted(windows, key=lambda window: -len(window.ids)))
    layouts = []
    for longest in remaining:
        others = itertools.islice(remaining, max(batch_tokens // len(longest.ids) - 1, 0))
        layouts.append(_Layout([[window] for window in (longest, *others)], len(longest.ids)))
    return layouts


def _assemble(layout: _Layout, pad_picks: bool) -> tuple[Batch, np.ndarray]:
    lines, length = layout
    tokens, positions, segments = np.zeros((3, len(lines), length), np.int32)
    picks, slots = [], []
    for index, line in enumerate(lines):
        start = 0
        for segment, window in enumerate(line, 1):
            span = np.s_[index, start : start + len(window.ids)]
            tokens[span], segments[span] = window.ids, segment
            positions[span] = np.arange(len(window.ids)) if window.depths is None else window.depths
            picks.append(index * length + start + window.reads)
            slots.append(window.slots)
            start += len(window.ids)
    flat = np.concatenate(picks).astype(np.int32)
    if pad_picks:
        flat = np.pad(flat, (0, _round_up(len(flat), min(_FEWEST_PICKS, tokens.size)) - len(flat)))
    branching = any(window.depths is not None for line in lines for window in line)
    return Batch(tokens, positions, segments, flat, branching), np.concatenate(slots)


def _batch_tokens(windows: Sequence[Window]) -> int:
    if jax.default_backend() != "cpu":
        return _ACCELERATOR_BATCH_TOKENS
    short = sum(len(window.ids) for window in windows) < _FEWEST_CPU_BATCHES * _CPU_BATCH_TOKENS
    return _CPU_BATCH_TOKENS // 2 if short else _CPU_BATCH_TOKENS


def run_windows(
    model: LanguageModel, windows: Sequence[Window], compute: Callable[[Batch, np.ndarray], Any], progress: Progress
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Calls `compute(batch, slots)` for arrays of [pick, ...], and yields the slots and results of real reads."""
    if not windows:
        return
    layouts = (_packed if model.packs else _padded)(windows, _batch_tokens(windows))

    def launch(layout: _Layout) -> tuple[int, np.ndarray, Any]:
        batch, slots = _assemble(layout, pad_picks=model.packs)
        return batch.tokens.size, slots, compute(batch, np.pad(slots, (0, len(batch.picks) - len(slots))))

    total = sum(len(lines) * length for lines, length in layouts)
    with progress_bar(f"Running {model.name}", total, "token", progress) as bar:
        launched = map(launch, layouts)
        following = next(launched, None)
        while following:
            size, slots, results = following
            following = next(launched, None)  # it runs on the device while these results are copied back
            yield slots, [result[: len(slots)] for result in jax.device_get(results)]
            bar.update(size)
