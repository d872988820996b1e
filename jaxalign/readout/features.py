"""Hidden states for rows of text."""

from collections.abc import Hashable, Iterable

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
    precision: str = "float32",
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
        precision: of the model's products. "bfloat16" is quicker and less exact.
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
    model = as_model(model, precision)
    chosen = choose_layers(model, layers)
    windows = feature_windows(model, texts, groups, pooling, context, stride, bos, joining, closing_token)
    return FeatureReader(model, windows, chosen, final_norm).read(cache, progress)


def feature_windows(
    model: LanguageModel,
    texts: Iterable[str],
    groups: Iterable[Hashable] | None,
    pooling: str,
    context: int | None,
    stride: int | None,
    bos: bool,
    joining: str | None,
    closing_token: bool,
) -> list[Window]:
    """What the model is run on for `extract`. A read's slot is its row."""
    if pooling not in POOLINGS:
        raise unknown("pooling", pooling, POOLINGS)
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
    return windows


def choose_layers(model: LanguageModel, layers: Iterable[int] | None) -> list[int]:
    every = range(model.depth + 1)
    try:
        chosen = list(every) if layers is None else [every[layer] for layer in layers]
    except (IndexError, TypeError):
        chosen = []
    if not chosen:
        raise InputError(f"layers must be a list of numbers from 0 to {model.depth} for {model.name}, not {layers}")
    return chosen


class FeatureReader:
    """Pools the states of windows into rows. A pass that is made for something else may take some of the windows."""

    def __init__(self, model: LanguageModel, windows: list[Window], layers: list[int], final_norm: bool) -> None:
        self.model, self.windows, self.layers, self.final_norm = model, windows, layers, bool(final_norm)
        self.unread = windows
        self._reads_per_row = np.bincount(np.concatenate([window.slots for window in windows]))
        self._features = np.zeros((len(layers), len(self._reads_per_row), model.width), np.float32)

    def add(self, rows: np.ndarray, states: Iterable[np.ndarray]) -> None:
        """Takes each layer's [read, unit] states."""
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        for features, layer in zip(self._features, states, strict=True):
            if not np.isfinite(layer).all():
                fault = "its weights are damaged or training diverged"
                raise InputError(f"{self.model.name} gives non-finite features: {fault}")
            if len(rows) == self._reads_per_row[rows].sum():  # one read a row
                features[rows] = layer
                continue
            for row, total in zip(rows[firsts], np.add.reduceat(layer, firsts), strict=True):
                features[row] += total / self._reads_per_row[row]

    def read(self, cache: bool, progress: Progress) -> np.ndarray:
        """[layer, row, unit], from the cache or by running the unread windows."""
        model, layers, final_norm = self.model, self.layers, self.final_norm

        def compute() -> np.ndarray:
            passes = run_windows(model, self.unread, lambda batch, _: model.states(batch, layers, final_norm), progress)
            for rows, states in passes:
                self.add(rows, states)
            self.unread = []
            return self._features

        if not cache:
            return compute()
        # The windows are all that the model sees, so they stand for the tokenizer, the text and the other settings.
        inputs = (array for window in self.windows for array in (window.ids, window.reads, window.slots))
        key = digest(jaxalign.__version__, jax.default_backend(), model.fingerprint, layers, final_norm, *inputs)
        return cached("features", key, compute)
