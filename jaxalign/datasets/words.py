"""Where sentences start in text that is presented word by word."""

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.readout.tokens import rows_by_group

_SENTENCE_ENDS = (".", "?", "!", ".'", "?'", "!'", ";'", '."', '?"', '!"')


def sentence_numbers(words: list[str], texts: np.ndarray | None) -> np.ndarray:
    """[word], from 1, by the rule that gives Natural Stories its 481 sentences. `texts` labels each word's text."""
    numbers, count = np.zeros(len(words), int), 0
    for members in rows_by_group(texts, len(words)):
        for place, row in enumerate(members):
            if place == 0 or _starts_sentence(words[members[place - 1]], words[row]):
                count += 1
            numbers[row] = count
    return numbers


def _starts_sentence(before: str, word: str) -> bool:
    return before.endswith(_SENTENCE_ENDS) and before != "Mr." and not word.islower()


def places_in(groups: np.ndarray | None, count: int) -> np.ndarray:
    """[stimulus]: how many stimuli of its group come before it."""
    places = np.zeros(count, int)
    for members in rows_by_group(groups, count):
        places[members] = np.arange(len(members))
    return places


def places_in_sentence(benchmark: Benchmark) -> np.ndarray:
    sentences = benchmark.groupings.get("sentence")
    if sentences is None:
        sentences = sentence_numbers(benchmark.stimuli, benchmark.grouping("context"))
    return places_in(sentences, len(sentences))
