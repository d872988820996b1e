"""A model's features and surprisal for a benchmark's stimuli, read out as the protocol says."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxalign
from jaxalign.cache import cached
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.own_features import Features, load_features
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.io.arrays import is_array_file, split_key
from jaxalign.io.tables import TABLE_SUFFIXES
from jaxalign.models.interface import LanguageModel
from jaxalign.models.load import load_model
from jaxalign.readout.features import choose_layers, extract
from jaxalign.readout.probabilities import log_probabilities
from jaxalign.readout.spacing import choose_joining
from jaxalign.readout.surprisal import surprisal
from jaxalign.readout.tokens import tokenize_joined
from jaxalign.readout.windows import Window
from jaxalign.scoring.design import Plan
from jaxalign.scoring.protocols import READ_OUT, Protocol

Source = LanguageModel | Features


def is_features(source: Any) -> bool:
    """Whether it is an array, or the name of a file of features, and not a model or its name."""
    if isinstance(source, str | Path):
        return split_key(source)[0].is_file() and (
            is_array_file(source) or Path(source).suffix.lower() in TABLE_SUFFIXES
        )
    return isinstance(source, list | tuple) or hasattr(source, "__array__")


def load_source(source: Any, benchmark: Benchmark) -> Source:
    if is_features(source):
        return load_features(source, benchmark)
    return load_model(source) if isinstance(source, str | Path) else source


def scored_layers(source: Source, layers: Iterable[int] | None) -> list[int]:
    if not isinstance(source, Features):
        return sorted(set(choose_layers(source, layers)))
    chosen = source.layers if layers is None else [layer + (source.depth + 1) * (layer < 0) for layer in layers]
    if not chosen or not set(chosen) <= set(source.layers):
        raise InputError(f"{source.name} has the layers {source.layers}, not {layers}")
    return sorted(set(chosen))


def hidden_states(source: Source, plan: Plan, layers: list[int], cache: bool, progress: bool) -> np.ndarray:
    """[layer, stimulus, unit]."""
    if isinstance(source, Features):
        return (
            source.values if layers == source.layers else source.values[[source.layers.index(each) for each in layers]]
        )
    groups = plan.benchmark.grouping(plan.protocol.context)
    return read_out(source, plan.benchmark.stimuli, groups, plan.protocol, layers, cache, progress)


def read_out(
    model: LanguageModel,
    texts: list[str],
    groups: Any,
    protocol: Protocol,
    layers: list[int],
    cache: bool,
    progress: bool,
) -> np.ndarray:
    options = {name: getattr(protocol, name) for name in READ_OUT if name != "window"}
    context = _window(model, protocol)
    return extract(model, texts, groups, layers=layers, context=context, cache=cache, progress=progress, **options)


def word_surprisal(model: Source, plan: Plan, cache: bool, progress: bool) -> np.ndarray:
    """[stimulus] bits. Brain-Score's are plain sums over tokens, with no start token."""
    if isinstance(model, Features):
        raise InputError(f"{plan.protocol.name} scores reading times by surprisal, so it needs a model")
    if not model.causal:
        raise InputError(f"{plan.protocol.name} scores reading times by surprisal, and {model.name} is a masked model")
    words, groups = plan.benchmark.stimuli, plan.benchmark.grouping(plan.protocol.context)
    plain, context, stride = plan.protocol.estimator == "surprisal", _window(model, plan.protocol), plan.protocol.stride
    joining = "written" if choose_joining(plan.protocol.joining, plan.protocol.bos) == "written" else "space"

    def compute() -> np.ndarray:
        if plain and stride == 1 and joining == "space":
            return _surprisal_word_by_word(model, words, groups, context, progress)
        corrected = not plain and bool(model.tokenizer.word_openers)
        options: dict[str, Any] = {"joining": joining, "context": context, "stride": stride}
        return surprisal(
            model, words, groups, bos=not plain, boundary_correction=corrected, progress=progress, **options
        )

    if not cache:
        return compute()
    sources = jaxalign.__version__, jax.default_backend(), model.fingerprint, model.tokenizer.fingerprint
    return cached("surprisal", digest(*sources, words, groups, plain, joining, context, stride), compute)


def _window(model: LanguageModel, protocol: Protocol) -> int:
    return min(protocol.window or model.context, model.context)


def _surprisal_word_by_word(
    model: LanguageModel, words: list[str], groups: np.ndarray | None, context: int, progress: bool
) -> np.ndarray:
    """All of a word's tokens are scored in the one window that ends with it."""
    passages = tokenize_joined(model.tokenizer, words, groups, "space")
    offsets = np.cumsum([0] + [len(passage.ids) for passage in passages])[:-1]
    windows = []
    for passage, offset in zip(passages, offsets, strict=True):
        # The words that end within the first window share it.
        ends = passage.ends[max(np.searchsorted(passage.ends, context, side="right") - 1, 0) :]
        for first, end in zip(np.append(0, ends[:-1]), ends, strict=True):
            start = max(end - context, 0)
            if len(scored := np.arange(max(first, start + 1), end)):
                windows.append(Window(passage.ids[start : end - 1], scored - 1 - start, offset + scored))
    tokens = np.concatenate([passage.ids for passage in passages])
    of_token = log_probabilities(model, windows, tokens, [], progress)[0]
    rows = np.concatenate([passage.row_of_token for passage in passages])
    return -np.bincount(rows, of_token) / np.log(2)
