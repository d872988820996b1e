"""The texts that models are measured on, which a corpus must keep out."""

from collections.abc import Sequence

import pandas as pd

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.by_name import load_benchmark
from jaxalign.datasets.catalogue import DATASETS
from jaxalign.readout.wikitext import load_text


def measured_texts(names: Sequence[str]) -> list[str]:
    """Each name is a published benchmark, WikiText or a text file."""
    texts: list[str] = []
    for name in names:
        if name.lower() in DATASETS:
            texts += passages(load_benchmark(name))
        else:
            texts.append(load_text(name))
    return texts


def passages(benchmark: Benchmark) -> tuple[str, ...]:
    """The stimuli of each context, as one text. Without contexts, each stimulus and all of them in a row."""
    if (contexts := benchmark.grouping("context")) is None:
        return (*benchmark.stimuli, " ".join(benchmark.stimuli))
    return tuple(pd.Series(benchmark.stimuli).groupby(contexts, sort=False).agg(" ".join))
