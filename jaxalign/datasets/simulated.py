"""The `simulated` benchmark: passages from the grammar, and simulated subjects whose true signal is known."""

import dataclasses

import numpy as np

from jaxalign.datasets import grammar
from jaxalign.datasets.benchmark import Benchmark

_PASSAGES_PER_TOPIC = 3
_SENTENCES_PER_PASSAGE = 4


@dataclasses.dataclass(frozen=True)
class Simulation:
    benchmark: Benchmark
    causes: np.ndarray  # [row, kind], one-hot: the features of a perfect model
    signal: np.ndarray  # [row, target], the responses without their noise


def simulate(seed: int = 0, subjects: int = 6, targets_per_subject: int = 40, reliability: float = 0.4) -> Simulation:
    """Each target responds to the kind of thing that a sentence ends on, plus independent noise.

    `reliability` is the signal's share of the variance, so no model can exceed r = sqrt(reliability) but by chance.
    """
    random = np.random.default_rng(seed)
    texts, kinds = [], []
    for role in np.repeat(grammar.ROLES, _PASSAGES_PER_TOPIC):
        sentences, their_kinds = grammar.passage(random, role, _SENTENCES_PER_PASSAGE)
        texts += sentences
        kinds += their_kinds
    causes = np.eye(len(grammar.KINDS))[kinds]
    signal = causes @ random.normal(size=(len(grammar.KINDS), subjects * targets_per_subject))
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0) * np.sqrt(reliability)
    benchmark = Benchmark.from_arrays(
        texts,
        signal + np.sqrt(1 - reliability) * random.normal(size=signal.shape),
        name="simulated",
        context=np.arange(len(texts)) // _SENTENCES_PER_PASSAGE,
        folds=np.repeat(grammar.ROLES, _PASSAGES_PER_TOPIC * _SENTENCES_PER_PASSAGE),
        subjects=np.repeat([f"simulated-{index + 1}" for index in range(subjects)], targets_per_subject),
        simulated=True,
        source=f"simulated with seed {seed}; the true signal has r = {np.sqrt(reliability):.3f}",
    )
    return Simulation(benchmark, causes, signal)
