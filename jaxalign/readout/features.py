"""Hidden states for rows of text."""

from collections.abc import Hashable, Iterable, Sequence

import jax
import numpy as np

import jaxalign
from jaxalign.cache import cached
from jaxalign.errors import InputError, unknown
from jaxalign.files import digest
from jaxalign.models.interface import LanguageModel
from jaxalign.models.named import ModelOrName, as_model
from jaxalign.progress import Progress
from jaxalign.readout.packing import run_windows
from jaxalign.readout.spacing import choose_joining
from jaxalign.readout.tokens import tokenize
from jaxalign.readout.windows import Window, causal_windows, choose_window, row_windows, start_tokens

POOLINGS = ("last", "mean")


def extract(
    model: ModelOrName,
    texts: Iterable[str],
    groups: Iterable[Hashable] | None = None,
    *,
    layers: Iterable[int] | None = None,
    pooling: str = "last",
    final_norm: bool = True,
    context: int | None = None,
    stride: int | None = None,
    bos: bool = True,
    joining: str | None = None,
    closing_token: bool = True,
    cache: bool = False,
    progress: Progress = True,
) -> np.ndarray:
    """Hidden states as float32 [layer, row, unit]. No row's features depend on later rows.

    Args:
        model: from `load_model`, or its name.
        texts: one string a row: a word, a sentence or more.
        groups: a label for each row. Rows of one group are read in order as one text, and share context.
            Without groups each row stands alone.
        layers: Hugging Face's hidden-state numbers, where 0 is the embedding and -1 the top. Default: all.
        pooling: "last" for the state at a row's last token, or "mean" for the mean over its tokens.
        final_norm: whether a causal model's top layer is taken after its final norm.
        context: the most tokens in one pass. Default: the model's limit.
        stride: how far a causal model's window slides over a longer text. Default: half the context.
        bos: open each of a causal model's windows with its start token, so that no state is read at position 0, and
            give a text of one word a leading space. Without it, the model gets only what its tokenizer adds.
        joining: "written" for spaces where a writer puts them, "space" for one between all rows, or the "separate"
            and "brainscore" tokenisations of the published protocols. Default: "written", or "space" without `bos`.
        closing_token: whether a masked model's input ends in its separator, as it did in training.
        cache: keep the result on disk, and reuse it for the same weights, tokens and settings.
        progress: show the time left on standard error.

    >>> import jaxalign
    >>> model = jaxalign.load_model("tiny-gpt2")  # three blocks of 24 units
    >>> sentences = ["A storm was coming.", "The boats turned home."]
    >>> jaxalign.extract(model, sentences, groups=["story", "story"]).shape
    (4, 2, 24)
    >>> jaxalign.extract(model, sentences, layers=[-1], pooling="mean").shape
    (1, 2, 24)
    """
    if pooling not in POOLINGS:
        raise unknown("pooling", pooling, POOLINGS)
    model = as_model(model)
    chosen = choose_layers(model, layers)
    context, stride = choose_window(model, context, stride)
    if joining == "brainscore" and pooling != "last":
        raise InputError("Brain-Score's tokenisation defines only a row's last token, so it cannot be pooled")
    opening, closing = model.tokenizer.frame
    if bos and model.causal:
        opening = start_tokens(model)
    windows: list[Window] = []
    for passage in tokenize(model.tokenizer, texts, groups, choose_joining(joining, bos), context, bos):
        reads, rows = (passage.ends - 1, passage.rows) if pooling == "last" else (passage.tokens, passage.row_of_token)
        if model.causal:
            ids = np.concatenate([opening, passage.ids]).astype(np.int32)
            windows += causal_windows(ids, reads + len(opening), rows, context, stride, pinned=len(opening))
        else:
            windows += row_windows(passage.ids, reads, rows, context, (opening, closing if closing_token else []))

    def compute() -> np.ndarray:
        return _pooled_states(model, windows, chosen, final_norm, progress)

    if not cache:
        return compute()
    # The windows are all that the model sees, so they stand for the tokenizer, the text and the other settings.
    inputs = (array for window in windows for array in (window.ids, window.reads, window.slots))
    key = digest(jaxalign.__version__, jax.default_backend(), model.fingerprint, chosen, bool(final_norm), *inputs)
    return cached("features", key, compute)


def choose_layers(model: LanguageModel, layers: Iterable[int] | None) -> list[int]:
    every = range(model.depth + 1)
    try:
        chosen = list(every) if layers is None else [every[layer] for layer in layers]
    except (IndexError, TypeError):
        chosen = []
    if not chosen:
        raise InputError(f"layers must be a list of numbers from 0 to {model.depth} for {model.name}, not {layers}")
    return chosen


def _pooled_states(
    model: LanguageModel, windows: Sequence[Window], layers: list[int], final_norm: bool, progress: Progress
) -> np.ndarray:
    reads_per_row = np.bincount(np.concatenate([window.slots for window in windows]))
    features = np.zeros((len(layers), len(reads_per_row), model.width), np.float32)
    for rows, states in run_windows(model, windows, lambda batch, _: model.states(batch, layers, final_norm), progress):
        if not np.isfinite(states).all():
            raise InputError(f"{model.name} gives non-finite features: its weights are damaged or training diverged")
        if len(rows) == reads_per_row[rows].sum():  # one read a row
            features[:, rows] = states
            continue
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        for row, total in zip(rows[firsts], np.add.reduceat(states, firsts, axis=1).swapaxes(0, 1), strict=True):
            features[:, row] += total / reads_per_row[row]
    return features
