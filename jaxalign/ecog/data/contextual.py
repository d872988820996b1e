"""A language model's state just before each word: the one from which it predicts that word."""

import jax
import numpy as np

import jaxalign
from jaxalign.cache import cached
from jaxalign.ecog.data.labels import bare
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.models.interface import LanguageModel
from jaxalign.readout.features import choose_layers, extract
from jaxalign.readout.packing import run_windows
from jaxalign.readout.tokens import tokenize_joined
from jaxalign.readout.windows import causal_windows, choose_window


def before_words(
    model: LanguageModel, words: list[str], layer: int, stride: int | None, progress: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all words but the first, and [word, unit]: the state at the last token of the word before."""
    states = extract(model, words, [0] * len(words), layers=[layer], stride=stride, cache=True, progress=progress)
    return np.arange(1, len(words)), states[0, :-1]


def before_tokens(
    model: LanguageModel, words: list[str], layer: int, stride: int | None, progress: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The authors' rows: for each token but the first and punctuation, its word's number and the state before it."""
    if not model.causal or any(model.tokenizer.frame):
        raise InputError(f"goldstein2022 needs a model like GPT-2, causal and with no start token, not {model.name}")
    layers = choose_layers(model, [layer])
    context, stride = choose_window(model, None, 1 if stride is None else stride)
    (passage,) = tokenize_joined(model.tokenizer, words, [0] * len(words), "space")
    spelled = model.tokenizer.backend.decode_batch(passage.ids[:, None].tolist())
    tokens = np.array([at for at, text in enumerate(spelled) if at and bare(text)], int)

    def compute() -> np.ndarray:
        states = np.zeros((len(tokens), model.width), np.float32)
        windows = list(causal_windows(passage.ids, tokens - 1, np.arange(len(tokens)), context, stride))
        for rows, found in run_windows(model, windows, lambda batch, _: model.states(batch, layers, True), progress):
            states[rows] = found[0]
        return states

    key = digest(jaxalign.__version__, jax.default_backend(), model.fingerprint, layers, stride, passage.ids, tokens)
    return passage.row_of_token[tokens], cached("features", key, compute)
