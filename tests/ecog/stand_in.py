"""Small recordings for the docs' examples: a stand-in for the Podcast dataset, with simulated signal and vectors."""

import numpy as np
import pandas as pd

from jaxalign.ecog import podcast, simulate_signal, time_estimate
from jaxalign.ecog.data import simulated, word_vectors
from jaxalign.ecog.decoding import ensemble, word_decoding, word_scores
from tests.ecog.podcast_folder import checksums, write_subject, write_transcript

# Every decoder gets 400 words, 8 electrodes and 8 dimensions, so that one compilation serves them all.
WORDS, CHANNELS, RATE, SECONDS = 400, {"sub-01": 4, "sub-02": 4}, 16, 150


def install(data, monkeypatch):
    """Puts the dataset in the folder `data`, and GloVe's file in the current one."""
    random, types = np.random.default_rng(0), np.array(["the", "old", "keeper", "lit", "a", "lamp"])
    vectors = random.normal(size=(len(types), 50))
    pd.DataFrame(vectors, types).to_csv("glove.6B.50d.txt", sep=" ", header=False)
    # One word more, as the first has no contextual vector.
    drawn, onsets = random.integers(len(types), size=WORDS + 1), np.linspace(3, SECONDS - 3, WORDS + 1)
    write_transcript(data / "ds005574", types[drawn], onsets)
    for seed, (subject, count) in enumerate(CHANNELS.items()):
        signal = simulate_signal(onsets, vectors[drawn], RATE, SECONDS, np.full(count, 3), seed=seed)
        write_subject(data / "ds005574", subject, [f"G{each}" for each in range(count)], signal, RATE)
    sizes = {
        podcast: checksums(data / "ds005574"),
        simulated: {"WORDS": WORDS, "UNITS": 8},
        word_vectors: {"DIMENSIONS": 8},
        ensemble: {"_ROW_PADDING": 128},
        word_decoding: {"_USUAL_ELECTRODES": 8},
        time_estimate: {"_TIMED_SECONDS": 0.01},
        word_scores: {"DRAWS": 100},
    }
    for module, own in sizes.items():
        for name, size in own.items():
            monkeypatch.setattr(module, name, size)
