"""Language-selective units: those that most prefer sentences to non-words, scored as one feature space."""

import dataclasses
from collections.abc import Callable

import numpy as np

from jaxalign.datasets.localiser import load_localiser
from jaxalign.datasets.own_features import Features
from jaxalign.models.interface import LanguageModel
from jaxalign.readout.windows import start_tokens
from jaxalign.scoring.features import ModelFeatures, Source, candidate_layers, read_texts
from jaxalign.scoring.methods.fits import NESTED, Fits
from jaxalign.scoring.protocols import Reading
from jaxalign.scoring.result import UNITS, Gain, Label

_MOST_TOKENS = 12  # of each of the localiser's texts, as in Brain-Score


def choose_units(source: Source, reading: Reading, cache: bool, progress: bool) -> np.ndarray:
    """[unit, 3]: the layer, the place in it and Welch's t, from the highest t down. No response is involved."""
    layers, stimuli = candidate_layers(source, reading), load_localiser(reading.localiser)
    assert not isinstance(source, Features)
    texts = stimuli.sentences + stimuli.non_words
    alike = dataclasses.replace(reading, window=_equal_length(source, texts, reading), stride=None, pooling="last")
    states = read_texts(source, texts, None, alike, layers, cache=cache, progress=progress)
    t = np.array([_welch(*np.split(each.astype(float), [len(stimuli.sentences)])) for each in states])
    # NaN sorts last, so a unit that never varies is taken only if no other is left.
    layer, unit = np.unravel_index(np.argsort(-t, axis=None, kind="stable")[: reading.units], t.shape)
    return np.column_stack([np.take(layers, layer), unit, t[layer, unit]])


def _equal_length(model: LanguageModel, texts: list[str], reading: Reading) -> int:
    """Non-words take more tokens than words, so whole texts would pick the units that count positions."""
    special = len(start_tokens(model)) if reading.bos and model.causal else sum(map(len, model.tokenizer.frame))
    return min(_MOST_TOKENS, special + max(min(len(model.tokenizer.encode(text)) for text in texts), 2))


def _welch(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    error = np.sqrt(one.var(axis=0, ddof=1) / len(one) + other.var(axis=0, ddof=1) / len(other))
    return (one.mean(axis=0) - other.mean(axis=0)) / np.where(error > 0, error, np.nan)


def fit_units(method: Callable[[ModelFeatures], Fits], features: ModelFeatures, units: np.ndarray) -> Fits:
    """Fits them as the only layer, and then names them for what they are."""
    layer, unit = units[:, :2].T.astype(int)
    states = np.ascontiguousarray(features.states[np.searchsorted(features.layers, layer), :, unit].T)
    fits = method(dataclasses.replace(features, layers=[0], states=states[None], headline=0))
    label = Label(UNITS, f"{len(units)} units")
    baselines = {name: fitted for name, fitted in fits.scores.items() if name not in (fits.headline, NESTED)}
    gains = {Gain(UNITS, gain.baseline) if gain.of_features else gain: fitted for gain, fitted in fits.gains.items()}
    note = (
        f"The features are one space, not a layer: the {len(units):,} units that most prefer a localiser's sentences "
        "to its non-words, by Welch's t."
    )
    return Fits({label: fits.scores[fits.headline]} | baselines, label, [note, *fits.notes], gains, p=fits.p)
