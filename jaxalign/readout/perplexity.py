"""How well a model predicts a whole text."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.interface import LanguageModel
from jaxalign.models.named import ModelOrName, as_model
from jaxalign.progress import Progress
from jaxalign.readout.probabilities import log_probabilities
from jaxalign.readout.tokens import check_length
from jaxalign.readout.windows import Window, causal_windows, choose_window, framed_window, window_starts

# Each pass masks every seventh token, close to the 15% that such models are trained with.
MASKING_PASSES = 7


@dataclasses.dataclass(frozen=True)
class Likelihood:
    masked: bool  # if so, the figures are pseudo-likelihoods, not comparable with a causal model's
    tokens: int
    scored_tokens: int  # all but a causal model's first, which has no context
    scored_bytes: int  # of UTF-8
    nats: float  # the summed loss
    context: int
    stride: int

    @property
    def perplexity(self) -> float:
        return math.exp(self.nats / self.scored_tokens)

    @property
    def bits_per_byte(self) -> float:
        """Unlike perplexity, comparable between tokenizers."""
        return self.nats / math.log(2) / self.scored_bytes

    @property
    def label(self) -> str:
        return "pseudo-perplexity (masked; not comparable with causal perplexity)" if self.masked else "perplexity"


def perplexity(
    model: ModelOrName,
    text: str,
    context: int | None = None,
    stride: int | None = None,
    *,
    max_tokens: int | None = None,
    precision: str = "float32",
    progress: Progress = True,
) -> float:
    """How well a model predicts a text: exp of the mean loss per token. For a masked model, a pseudo-perplexity.

    Args:
        model: from `load_model`, or its name.
        text: one string, of any length.
        context: the most tokens in one pass. Default: the model's limit.
        stride: how far the window slides. Default: half the context, or all of it for a masked model.
        max_tokens: score only this many tokens from the start.
        precision: of the model's products. "bfloat16" is quicker and less exact.
        progress: show the time left on standard error.

    A model that has learnt nothing scores about the size of its vocabulary, which here is 330:

    >>> import jaxalign
    >>> untrained = jaxalign.load_model("untrained-normal-all:tiny-gpt2")
    >>> round(jaxalign.perplexity(untrained, "The boats turned home."), -1)
    330.0
    """
    fit = text_likelihood(model, text, context, stride, max_tokens=max_tokens, precision=precision, progress=progress)
    return fit.perplexity


def text_likelihood(
    model: ModelOrName,
    text: str,
    context: int | None = None,
    stride: int | None = None,
    *,
    max_tokens: int | None = None,
    precision: str = "float32",
    progress: Progress = True,
) -> Likelihood:
    """Scores each token of `text`, or of its first `max_tokens`, exactly once.

    Args:
        model: from `load_model`, or its name. A masked one runs each window seven times, masking different tokens.
        text: one string, of any length.
        context: the most tokens in one pass. Default: the model's limit.
        stride: how far the window slides. Default: half the context, or all of it for a masked model.
        max_tokens: score only this many tokens from the start.
        precision: of the model's products. "bfloat16" is quicker and less exact.
        progress: show the time left on standard error.

    Returns:
        The summed loss in `nats`, the counts of tokens and bytes, and from them `perplexity` and `bits_per_byte`.

    >>> import jaxalign
    >>> fit = jaxalign.text_likelihood("tiny-gpt2", "The boats turned home.", max_tokens=5)
    >>> fit.tokens, fit.scored_tokens, fit.label
    (5, 4, 'perplexity')
    """
    if not isinstance(text, str):
        raise InputError(f"the text must be one string, not a {type(text).__name__}")
    if max_tokens is not None and max_tokens < 2:
        raise InputError(f"max_tokens must be at least 2, not {max_tokens}")
    check_length(len(text))
    model = as_model(model, precision)
    if stride is None and not model.causal:
        stride = context or model.context
    context, stride = choose_window(model, context, stride)
    encoding = model.tokenizer.backend.encode(text, add_special_tokens=False)
    ids = np.array(encoding.ids[:max_tokens], np.int32)
    if len(ids) < 2:
        raise InputError("the text needs at least two tokens")

    if model.causal:
        opening = model.tokenizer.frame[0]
        slots = np.arange(0 if opening else 1, len(ids))
        stream, reads = np.concatenate([opening, ids]).astype(np.int32), slots + len(opening) - 1
        windows = list(causal_windows(stream, reads, slots, context, stride, pinned=len(opening), predicting=True))
    else:
        slots = np.arange(len(ids))
        windows = list(_masked_windows(model, ids, context, stride))
    losses = -log_probabilities(model, windows, ids, [], progress)[0, slots]

    spans = encoding.offsets
    first = spans[0][1] if slots[0] else 0
    last = len(text) if len(ids) == len(encoding) else spans[len(ids) - 1][1]
    scored_bytes = max(len(text[first:last].encode()), 1)
    return Likelihood(not model.causal, len(ids), len(slots), scored_bytes, float(losses.sum()), context, stride)


def _masked_windows(model: LanguageModel, ids: np.ndarray, context: int, stride: int) -> Iterator[Window]:
    mask = model.tokenizer.special_id("mask")
    if mask is None:
        raise InputError(f"the tokenizer of {model.name} has no mask token")
    size = context - sum(map(len, model.tokenizer.frame))
    scored = 0
    for start in window_starts(len(ids), size, min(stride, size)):
        end = min(start + size, len(ids))
        for first in range(scored, min(scored + MASKING_PASSES, end)):
            slots = np.arange(first, end, MASKING_PASSES)
            masked = ids[start:end].copy()
            masked[slots - start] = mask
            yield framed_window(masked, slots - start, slots, model.tokenizer.frame)
        scored = end
