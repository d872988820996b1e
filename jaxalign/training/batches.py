"""The lines of each step. They follow from the seed and the step alone, so a run can start anywhere at once."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.tokenizer import Tokenizer
from jaxalign.training.config import TrainingConfig

# Independent streams of random numbers under one seed.
_ORDER, _STEP, _VALIDATION = range(3)


class Lines(NamedTuple):
    """Examples for either objective."""

    tokens: np.ndarray  # [line, token]
    picks: np.ndarray | None  # [line, pick]: the places that predict; None for all
    targets: np.ndarray  # [line, pick]
    weights: np.ndarray  # [line, pick]: 1 where the prediction counts, else 0
    seeds: np.ndarray  # [line], for dropout


@dataclasses.dataclass(frozen=True, eq=False)
class Batches:
    """Cuts a run of ids into lines. The run is read as a ring, so the last document's end token precedes the first."""

    ids: np.ndarray
    tokenizer: Tokenizer
    config: TrainingConfig

    @property
    def stride(self) -> int:
        """The tokens of text in a line. RoBERTa's also has a start and an end token."""
        return self.config.context - (2 if self.config.family == "roberta" else 0)

    def __post_init__(self) -> None:
        if len(self.ids) < 2:
            raise InputError("a corpus needs at least two tokens")

    def training(self, step: int) -> Lines:
        """The batch of `step`, counted from 0. An epoch takes each line once, in a new order and with new cuts."""
        per_epoch = max(len(self.ids) // self.stride, 1)
        epochs, places = np.divmod(step * self.config.batch + np.arange(self.config.batch), per_epoch)
        starts = np.empty(self.config.batch, np.int64)
        for epoch in np.unique(epochs):
            shift, order = _epoch(self.config.seed, int(epoch), per_epoch, len(self.ids))
            starts[epochs == epoch] = shift + order[places[epochs == epoch]] * self.stride
        return self._lines(starts, np.random.default_rng([self.config.seed, _STEP, step]), validating=False)

    def validation(self, lines: int) -> Iterator[Lines]:
        """The whole text once, `lines` at a time. Masks are the same for every seed, step and number of lines."""
        starts = np.arange(0, len(self.ids), self.stride)
        random = np.random.default_rng([0, _VALIDATION])
        for first in range(0, len(starts), lines):
            yield self._lines(starts[first : first + lines], random, validating=True)

    def _lines(self, starts: np.ndarray, random: np.random.Generator, validating: bool) -> Lines:
        places = starts[:, None] + np.arange(-1, self.stride)[None]
        text = self.ids[places % len(self.ids)].astype(np.int32)
        counted = (places[:, 1:] < len(self.ids)) | (not validating)
        seeds = np.zeros(len(starts), np.uint32) if validating else random.integers(2**32, size=len(starts), dtype="u4")
        if self.config.family != "roberta":
            return Lines(text[:, :-1], None, text[:, 1:], counted.astype(np.float32), seeds)
        return self._masked(text[:, 1:], counted, seeds, random, validating)

    def _masked(
        self, text: np.ndarray, counted: np.ndarray, seeds: np.ndarray, random: np.random.Generator, validating: bool
    ) -> Lines:
        # Every line has the same number of picks, so the output layer can run on those alone.
        count = max(round(self.config.mask_rate * self.stride), 1)
        counted = counted & (text != self.tokenizer.special_id("eos"))
        picks = np.argsort(random.random(text.shape) + ~counted, axis=1)[:, :count]
        rows = np.arange(len(text))[:, None]
        targets, weights = text[rows, picks], counted[rows, picks]
        shown = np.full_like(targets, self.tokenizer.special_id("mask"))
        if not validating:  # a token left in view would flatter the perplexity
            draws = random.random(picks.shape)
            shown = np.where(draws < 0.1, random.choice(self._ordinary_ids, picks.shape), shown)
            shown = np.where(draws >= 0.9, targets, shown)
        text[rows, picks] = np.where(weights, shown, targets)
        (start,), (end,) = self.tokenizer.frame
        tokens = np.pad(text, ((0, 0), (1, 1)), constant_values=((0, 0), (start, end)))
        return Lines(tokens, picks.astype(np.int32) + 1, targets, weights.astype(np.float32), seeds)

    @functools.cached_property
    def _ordinary_ids(self) -> np.ndarray:
        special = [self.tokenizer.special_id(role) or 0 for role in self.tokenizer.special_tokens]
        return np.setdiff1d(np.arange(self.tokenizer.backend.get_vocab_size()), special)


@functools.lru_cache(maxsize=2)
def _epoch(seed: int, epoch: int, lines: int, tokens: int) -> tuple[int, np.ndarray]:
    random = np.random.default_rng([seed, _ORDER, epoch])
    return int(random.integers(tokens)), random.permutation(lines)
