"""The texts that models are measured on, which a corpus must keep out."""

from collections.abc import Iterable, Sequence

import pandas as pd

from jaxalign.corpora.overlap import SHORT_RUN, letters_of
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.by_name import load_benchmark
from jaxalign.datasets.catalogue import DATASETS
from jaxalign.readout import wikitext
from jaxalign.readout.wikitext import load_text


def measured_texts(names: Sequence[str]) -> list[str]:
    """Each name is a published benchmark, WikiText or a text file."""
    texts: list[str] = []
    for name in names:
        if name.lower() in DATASETS:
            texts += passages(load_benchmark(name))
        else:
            texts.append(load_text(name))
            if name.lower() != wikitext.NAME:  # whose headings are stock phrases
                texts += long_sentences(texts[-1].splitlines())
    return texts


def passages(benchmark: Benchmark) -> tuple[str, ...]:
    """The stimuli of each context, as one text, and the sentences. Without contexts, each stimulus and all in a row."""
    if (contexts := benchmark.grouping("context")) is None:
        return (*benchmark.stimuli, " ".join(benchmark.stimuli))
    joined = pd.Series(benchmark.stimuli).groupby(contexts, sort=False).agg(" ".join)
    return (*joined, *long_sentences(benchmark.stimuli))


def long_sentences(stimuli: Iterable[str]) -> list[str]:
    """Those long enough to be looked for by themselves."""
    return [text for text in stimuli if len(letters_of(text)) >= SHORT_RUN]
