"""Which stretches of a text the model is run on, and what is read from each."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.interface import LanguageModel


@dataclasses.dataclass(frozen=True)
class Window:
    ids: np.ndarray  # [token], one input to the model
    reads: np.ndarray  # [read], positions in `ids`
    slots: np.ndarray  # [read], where in the caller's result each belongs
    depths: np.ndarray | None = None  # [token], if `ids` is a tree of texts, depth first. Only for a model that packs


def choose_window(model: LanguageModel, context: int | None, stride: int | None) -> tuple[int, int]:
    """Checks the context and stride, and fills in the defaults: the model's limit, and half of the context."""
    context = model.context if context is None else context
    shortest = 2 + sum(map(len, model.tokenizer.frame))
    if not shortest <= context <= model.context:
        raise InputError(f"context must be from {shortest} to {model.context} tokens for {model.name}, not {context}")
    stride = context // 2 if stride is None else stride
    if not 1 <= stride <= context:
        raise InputError(f"stride must be from 1 to the context length, {context}, not {stride}")
    return context, stride


def start_tokens(model: LanguageModel) -> list[int]:
    """What a causal model reads before a text."""
    if opening := model.tokenizer.frame[0]:
        return opening
    for role in ("bos", "eos"):  # without a start token, texts follow the end of the one before
        if (start := model.tokenizer.special_id(role)) is not None:
            return [start]
    raise InputError(f"the tokenizer of {model.name} has no start or end token: pass bos=False or --nobos")


def window_starts(length: int, size: int, stride: int) -> np.ndarray:
    """Every window is full, and the last ends at the text's end."""
    last = max(length - size, 0)
    return np.append(np.arange(0, last, stride), last)


def causal_windows(
    ids: np.ndarray,
    reads: np.ndarray,
    slots: np.ndarray,
    context: int,
    stride: int,
    *,
    pinned: int = 0,
    predicting: bool = False,
) -> Iterator[Window]:
    """Reads each of the ascending positions `reads` in the first window that holds it, where it has most context.

    The first `pinned` ids are start tokens, which open every window. When `predicting`, the window must also hold
    the next token, unless the stride is so long that no window holds both.
    """
    starts = window_starts(len(ids), context, min(stride, context - pinned))
    window_of_read = np.searchsorted(starts + context, np.minimum(reads + predicting, len(ids) - 1), side="right")
    window_of_read -= (window_of_read > 0) & (reads < starts[window_of_read] + pinned)
    for members in np.split(np.arange(len(reads)), np.flatnonzero(np.diff(window_of_read)) + 1):
        start = starts[window_of_read[members[0]]]
        # Tokens after the last read cannot change it.
        window = ids[start : reads[members[-1]] + 1]
        if pinned:
            window = np.concatenate([ids[:pinned], window[pinned:]])
        yield Window(window, reads[members] - start, slots[members])


def framed_window(
    ids: np.ndarray, reads: np.ndarray, slots: np.ndarray, frame: tuple[Sequence[int], Sequence[int]]
) -> Window:
    """`ids` between a bidirectional model's opening and closing tokens."""
    opening, closing = frame
    return Window(np.concatenate([opening, ids, closing]).astype(np.int32), reads + len(opening), slots)


def row_windows(
    ids: np.ndarray, reads: np.ndarray, rows: np.ndarray, context: int, frame: tuple[Sequence[int], Sequence[int]]
) -> Iterator[Window]:
    """A bidirectional model would look ahead, so each row gets a pass that stops at its own end."""
    size = context - sum(map(len, frame))
    for members in np.split(np.arange(len(reads)), np.flatnonzero(np.diff(rows)) + 1):
        # Only a pooled row that is longer than the window needs more than one.
        for stop in range(len(members), 0, -size):
            part = members[max(stop - size, 0) : stop]
            end = reads[part[-1]] + 1
            start = max(end - size, 0)
            yield framed_window(ids[start:end], reads[part] - start, rows[part], frame)
