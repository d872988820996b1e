"""Which documents are left out, where boilerplate and leaks look alike."""

import random

import numpy as np

import jaxalign
from jaxalign.benchmarks.measured_texts import passages
from jaxalign.corpora.formats import _document
from jaxalign.corpora.overlap import Passages, Screen


def prose(seed, words):
    draw = random.Random(seed)
    return " ".join("".join(draw.choices("etaoinshrdlucmf", k=5)) for _ in range(words))


def admitted(kept_out, texts, kind="measured"):
    documents = [_document(text, "document") for text in texts]
    screen = Screen(lambda: iter(documents))
    screen.keep_out(Passages(kept_out, kind))
    return [screen.admits(document) for document in documents]


def test_a_short_sentence_of_a_passage_is_kept_out():
    stimuli = [prose(seed, 8) for seed in range(8)]
    benchmark = jaxalign.Benchmark.from_arrays(stimuli, np.arange(8.0), context=np.arange(8) // 4)
    assert admitted(passages(benchmark), [f"{prose(20, 50)} {stimuli[1]} {prose(21, 50)}", prose(22, 99)]) == [
        False,
        True,
    ]


def test_many_editions_of_one_test_article_are_no_boilerplate():
    article = prose(0, 500)
    editions = [f"{prose(seed, 20)} {article}" for seed in range(2, 5)]
    assert admitted([f"{article} {prose(1, 900)}"], [*editions, prose(9, 500)]) == [False, False, False, True]


def test_each_of_several_headers_is_boilerplate():
    texts = [f"{prose(number % 8, 40)} {prose(100 + number, 100)}" for number in range(160)]
    assert all(admitted(texts[:16], texts[16:], "validation"))
