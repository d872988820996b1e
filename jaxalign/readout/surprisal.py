"""How unexpected each word is to a causal model."""

from collections.abc import Hashable, Iterable

import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.interface import LanguageModel
from jaxalign.models.named import ModelOrName, as_model
from jaxalign.progress import Progress
from jaxalign.readout.features import FeatureReader
from jaxalign.readout.probabilities import log_probabilities
from jaxalign.readout.tokens import JoinedPassage, tokenize_joined
from jaxalign.readout.windows import Window, causal_windows, choose_window, start_tokens


def surprisal(
    model: ModelOrName,
    words: Iterable[str],
    groups: Iterable[Hashable] | None = None,
    *,
    bos: bool = True,
    boundary_correction: bool = True,
    joining: str = "written",
    context: int | None = None,
    stride: int | None = None,
    precision: str = "float32",
    progress: Progress = True,
) -> np.ndarray:
    """How unexpected each word is after those before it: bits, [row].

    Args:
        model: a causal model from `load_model`, or its name.
        words: one string a row.
        groups: a label for each row. Rows of one group are read in order as one text. Default: each row alone.
        bos: condition a group's first word on the start token. Without it, that word's surprisal is NaN.
        boundary_correction: charge the space between two words to the first, which it ends, and not to the second,
            whose first token holds it (Pimentel and Meister 2024; Oh and Schuler 2024). Where rows are joined
            without a space, there is nothing to move.
        joining: "written" for spaces where a writer puts them, or "space" for one between all rows.
        context: the most tokens in one pass. Default: the model's limit.
        stride: how far the window slides over a longer text. Default: half the context.
        precision: of the model's products. "bfloat16" is quicker and less exact.
        progress: show the time left on standard error.

    >>> import jaxalign
    >>> model = jaxalign.load_model("tiny-gpt2")
    >>> bits = jaxalign.surprisal(model, ["The", "boats", "turned", "home."], groups=[1, 1, 1, 1])
    >>> bits.shape, bool((bits > 0).all())
    ((4,), True)
    """
    model = as_model(model, precision)
    return word_bits(model, words, groups, bos, boundary_correction, joining, context, stride, progress)


def word_bits(
    model: LanguageModel,
    words: Iterable[str],
    groups: Iterable[Hashable] | None,
    bos: bool,
    boundary_correction: bool,
    joining: str,
    context: int | None,
    stride: int | None,
    progress: Progress,
    *,
    reopen: bool = False,
    reader: FeatureReader | None = None,
) -> np.ndarray:
    """`surprisal`, whose passes also serve a `reader` of features wherever their windows agree.

    With `reopen` each window opens with the start token, as those of features do, even if the tokenizer adds none.
    """
    if not model.causal:
        raise InputError(f"surprisal needs a causal model, and {model.name} is a masked one")
    context, stride = choose_window(model, context, stride)
    opening = start_tokens(model) if bos else []
    pinned = len(opening) if reopen or model.tokenizer.frame[0] else 0
    passages = tokenize_joined(model.tokenizer, words, groups, joining)

    # Slot t of a passage holds the prediction of its token t. One more slot holds what follows the last token.
    offsets = np.cumsum([0] + [len(passage.ids) + 1 for passage in passages])
    targets = np.concatenate([np.pad(passage.ids, (0, 1)) for passage in passages]).astype(np.int32)
    windows: list[Window] = []
    for passage, offset in zip(passages, offsets, strict=False):
        ids = np.concatenate([opening, passage.ids]).astype(np.int32)
        reads = np.arange(max(len(opening) - 1, 0), len(ids))
        slots = offset + reads + 1 - len(opening)
        windows += causal_windows(ids, reads, slots, context, stride, pinned=pinned, predicting=True)
    boundaries = _word_boundaries(model) if boundary_correction else []
    end = model.tokenizer.special_id("eos")
    if bos and boundary_correction:  # the last slot holds the chance that a text ends before it begins
        windows.append(Window(np.array(opening, np.int32), np.array([len(opening) - 1]), np.array([len(targets)])))
    targets = np.append(targets, np.int32(end or 0))
    of_token, of_boundary = log_probabilities(model, windows, targets, boundaries, progress, reader)

    # A text's first word has no leading space, so it competes only with the other tokens that have none.
    unspaced_start = np.log(-np.expm1(of_boundary[-1]) + (0 if end is None else np.exp(of_token[-1])))
    spaced = set(boundaries)
    nats = np.empty(sum(len(passage.rows) for passage in passages))
    for passage, offset in zip(passages, offsets, strict=False):
        costs = -of_token[offset : offset + len(passage.ids)]
        endings = np.zeros(len(passage.rows))
        if boundary_correction:
            endings[passage.spaced] = -of_boundary[offset + passage.ends[passage.spaced]]
            costs[0] += of_boundary[offset] if passage.ids[0] in spaced else unspaced_start
            np.subtract.at(costs, passage.starts[1:], endings[:-1])
        nats[passage.rows] = _sum_by_row(passage, costs) + endings
    return nats / np.log(2)


def _sum_by_row(passage: JoinedPassage, costs: np.ndarray) -> np.ndarray:
    """Rows that share a token divide its cost by their numbers of its characters."""
    count, cut = len(passage.rows), passage.shares > 0
    early = np.zeros(count)
    early[cut] = passage.shares[cut] * costs[passage.ends[cut]]
    owners = np.repeat(np.arange(count), passage.ends - passage.starts)
    return np.bincount(owners, costs, count) + np.diff(early, prepend=0)


def _word_boundaries(model: LanguageModel) -> list[int]:
    """The tokens that show that the word before them has ended."""
    if not model.tokenizer.word_openers:
        raise InputError(f"the tokenizer of {model.name} has no leading-space tokens: turn boundary_correction off")
    end = model.tokenizer.special_id("eos")
    return model.tokenizer.word_openers + ([] if end is None else [end])
