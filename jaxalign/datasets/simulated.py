"""The simulated benchmarks: passages from the grammar, and simulated subjects whose true signal is known."""

import dataclasses

import numpy as np

from jaxalign.datasets import grammar
from jaxalign.datasets.benchmark import Benchmark

_PASSAGES_PER_TOPIC = 3
_SENTENCES_PER_PASSAGE = 4
READING_SLOPE = 0.03  # log ms per bit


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


def simulate_reading(seed: int = 0, readers: int = 8) -> Benchmark:
    """Log reading times rise with each word's surprisal under the grammar, and each reader has a pace of their own."""
    random = np.random.default_rng([seed, 3])
    words, bits, passages = [], [], list[str]()
    for role in grammar.ROLES:
        sentences, kinds = grammar.passage(random, role, _SENTENCES_PER_PASSAGE)
        words += " ".join(sentences).split()
        bits += grammar.surprisal(sentences, kinds, role)
        passages += [role] * (len(words) - len(passages))
    paces, noise = random.normal(np.log(300), 0.1, readers), random.normal(0, 0.15, (len(words), readers))
    return Benchmark.from_arrays(
        words,
        np.exp(paces + READING_SLOPE * np.array(bits)[:, None] + noise),
        name="simulated-reading",
        context=passages,
        subjects=[f"simulated-{index + 1}" for index in range(readers)],
        reading_times=True,
        simulated=True,
        source=f"simulated with seed {seed}; the true slope is {READING_SLOPE} log ms per bit",
    )


SIMULATED = {"simulated": lambda: simulate().benchmark, "simulated-reading": simulate_reading}
