"""The second stage of scoring: a model's features and surprisal for a benchmark's stimuli."""

import dataclasses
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
from jaxalign.io.tables import is_table
from jaxalign.models.interface import LanguageModel
from jaxalign.models.named import as_model
from jaxalign.readout.features import FeatureReader, choose_layers, feature_windows
from jaxalign.readout.probabilities import log_probabilities
from jaxalign.readout.spacing import choose_joining
from jaxalign.readout.surprisal import word_bits
from jaxalign.readout.tokens import tokenize_joined
from jaxalign.readout.windows import Window, choose_window
from jaxalign.scoring.design import Design
from jaxalign.scoring.protocols import Reading
from jaxalign.scoring.published import declared_layer

Source = LanguageModel | Features

# To share a pass with features, surprisal's later windows must begin with the start token in place of a word. That
# hardly matters if the word lies this many tokens before all that are scored.
_DISTANT = 512


@dataclasses.dataclass(frozen=True)
class ModelFeatures:
    layers: list[int]
    states: np.ndarray  # [layer, stimulus, unit]
    headline: int | None  # the layer to report; None if each fold chooses its own
    surprisal: np.ndarray | None  # [stimulus] bits, where the design needs them

    @property
    def headline_candidates(self) -> np.ndarray:
        """The states of the layers that the headline score may use."""
        return self.states if self.headline is None else self.states[[self.layers.index(self.headline)]]


def read_out(source: Source, design: Design, cache: bool, progress: bool) -> ModelFeatures:
    benchmark, reading, options = design.benchmark, design.reading, {"cache": cache, "progress": progress}
    if design.fitting.estimator == "surprisal":
        if isinstance(source, Features) or not source.causal:
            fault = "so it needs a model" if isinstance(source, Features) else f"and {source.name} is a masked model"
            raise InputError(f"{design.protocol.name} scores reading times by surprisal, {fault}")
        bits = word_surprisal(source, benchmark, reading, plain=True, cache=cache, progress=progress)
        return ModelFeatures([], np.zeros((0, len(bits), 0)), source.depth, bits)

    layers = candidate_layers(source, reading) if reading.units else scored_layers(source, reading.layers)
    reading = dataclasses.replace(reading, units=None)  # they are picked out of these layers afterwards
    headline = _headline_layer(source, design, layers)
    if benchmark.reading_times and design.protocol.fits_gains and not isinstance(source, Features) and source.causal:
        reader = _reader(source, benchmark.stimuli, benchmark.grouping(reading.context), reading, layers)
        bits = word_surprisal(source, benchmark, reading, plain=False, reader=reader, **options)
        return ModelFeatures(layers, reader.read(**options), headline, bits)
    return ModelFeatures(layers, hidden_states(source, benchmark, reading, layers, **options), headline, None)


def _headline_layer(source: Source, design: Design, layers: list[int]) -> int | None:
    if design.reading.headline_layer is not None:
        (layer,) = scored_layers(source, [design.reading.headline_layer])
        if layer not in layers:
            raise InputError(f"the headline layer, {layer}, is not among the layers that are scored")
        return layer
    if design.protocol.nested:
        return None
    declared = declared_layer(design.protocol.original, design.benchmark.name, source.name, source.depth, source.causal)
    return declared if declared in layers else layers[-1]


def is_features(source: Any) -> bool:
    """Whether it is an array, or the name of a file of features, and not a model or its name."""
    if isinstance(source, str | Path):
        return split_key(source)[0].is_file() and (is_array_file(source) or is_table(source))
    return isinstance(source, list | tuple) or hasattr(source, "__array__")


def load_source(source: Any, benchmark: Benchmark) -> Source:
    if is_features(source):
        return load_features(source, benchmark)
    return source if isinstance(source, Features) else as_model(source)


def scored_layers(source: Source, layers: Iterable[int] | None) -> list[int]:
    if not isinstance(source, Features):
        return sorted(set(choose_layers(source, layers)))
    chosen = source.layers if layers is None else [layer + source.depth + 1 if layer < 0 else layer for layer in layers]
    if not chosen or not set(chosen) <= set(source.layers):
        raise InputError(f"{source.name} has the layers {source.layers}, not {layers}")
    return sorted(set(chosen))


def candidate_layers(source: Source, reading: Reading) -> list[int]:
    """Those that language-selective units are chosen from. It refuses a source that has too few."""
    if isinstance(source, Features):
        raise InputError(f"units are chosen by running a model on the localiser, and {source.name} is only features")
    layers = scored_layers(source, reading.layers)
    if reading.layers is None and reading.joining == "brainscore":
        layers.remove(0)  # Brain-Score reads the blocks alone
    if (reading.units or 0) > (count := len(layers) * source.width):
        raise InputError(f"{source.name} has {count:,} units in {len(layers)} layer(s), so not {reading.units:,}")
    return layers


def hidden_states(
    source: Source, benchmark: Benchmark, reading: Reading, layers: list[int], **options: bool
) -> np.ndarray:
    """[layer, stimulus, unit]. The `options` are `cache` and `progress`."""
    if reading.units:
        raise InputError("this fits whole layers: only `score` and experiments take a protocol with units")
    if not isinstance(source, Features):
        return read_texts(source, benchmark.stimuli, benchmark.grouping(reading.context), reading, layers, **options)
    if layers == source.layers:
        return source.values
    return source.values[[source.layers.index(layer) for layer in layers]]


def read_texts(
    model: LanguageModel, texts: list[str], groups: Any, reading: Reading, layers: list[int], **options: bool
) -> np.ndarray:
    return _reader(model, texts, groups, reading, layers).read(**options)


def _reader(model: LanguageModel, texts: list[str], groups: Any, reading: Reading, layers: list[int]) -> FeatureReader:
    model = as_model(model, reading.precision)
    settings = {name: getattr(reading, name) for name in ("bos", "joining", "stride", "closing_token", "pooling")}
    windows = feature_windows(model, texts, groups, context=_window(model, reading), **settings)
    return FeatureReader(model, windows, choose_layers(model, layers), reading.final_norm)


def word_surprisal(
    model: LanguageModel,
    benchmark: Benchmark,
    reading: Reading,
    *,
    plain: bool,
    cache: bool,
    progress: bool,
    reader: FeatureReader | None = None,
) -> np.ndarray:
    """[stimulus] bits. Brain-Score's are `plain` sums over tokens, with no start token. A `reader` shares the pass."""
    model = as_model(model, reading.precision)
    words, groups = benchmark.stimuli, benchmark.grouping(reading.context)
    context, stride = choose_window(model, _window(model, reading), reading.stride)
    joining = "written" if choose_joining(reading.joining, reading.bos) == "written" else "space"
    reopen = not plain and reading.bos and context - stride >= _DISTANT

    def compute() -> np.ndarray:
        if plain and reading.stride == 1 and joining == "space":
            return _surprisal_word_by_word(model, words, groups, context, progress)
        corrected = not plain and bool(model.tokenizer.word_openers)
        settings = not plain, corrected, joining, context, stride, progress
        return word_bits(model, words, groups, *settings, reopen=reopen, reader=reader)

    if not cache:
        return compute()
    sources = jaxalign.__version__, jax.default_backend(), model.fingerprint, model.tokenizer.fingerprint
    return cached("surprisal", digest(*sources, words, groups, plain, joining, context, stride, reopen), compute)


def _window(model: LanguageModel, reading: Reading) -> int:
    return min(reading.window or model.context, model.context)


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
