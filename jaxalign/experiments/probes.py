"""A look inside a model, for the initialisation study."""

from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.interface import LanguageModel
from jaxalign.readout.features import extract

_BINS = 60


def weight_rows(model: LanguageModel) -> list[dict[str, Any]]:
    """For each kind of weight, a histogram as the share of its values in each bin."""
    assert isinstance(model, FlaxModel)
    kinds: dict[str, list[np.ndarray]] = {"matrices and embeddings": [], "biases": [], "norm gains": []}
    for path, array in flatten_dict(model.params, sep="/").items():
        kind = {"scale": "norm gains", "bias": "biases"}.get(path.rpartition("/")[2], "matrices and embeddings")
        kinds[kind].append(np.asarray(array, np.float32))
    rows = []
    for kind, arrays in kinds.items():
        if not arrays:  # a Llama has no biases
            continue
        least, most = float(min(map(np.min, arrays))), float(max(map(np.max, arrays)))
        # The padding gives a constant, such as all gains being 1, a narrow bin of its own.
        edges = np.linspace(least - 0.001, most + 0.001, _BINS + 1)
        counts = np.sum([np.histogram(array, edges)[0] for array in arrays], axis=0)
        rows += [
            {"kind": kind, "low": low, "high": high, "share": share}
            for low, high, share in np.column_stack([edges[:-1], edges[1:], counts / counts.sum()]).tolist()
        ]
    return rows


def activation_rows(model: LanguageModel, sentences: list[str]) -> list[dict[str, Any]]:
    """By layer: the root mean square of the last token's state, and the mean cosine between different sentences'."""
    # The final norm would hide the top layer's size.
    features = extract(model, sentences, final_norm=False, progress=False).astype(float)
    directions = features / np.linalg.norm(features, axis=2, keepdims=True)
    count = len(sentences)
    cosines = ((directions.sum(axis=1) ** 2).sum(axis=1) - count) / (count * (count - 1))
    return [
        {"layer": layer, "size": float(np.sqrt(np.mean(states**2))), "similarity": float(cosine), "sentences": count}
        for layer, (states, cosine) in enumerate(zip(features, cosines, strict=True))
    ]
