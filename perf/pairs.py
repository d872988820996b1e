"""Minimal pairs beside minicons at its best batch size, with models loaded and compiled.

    python -m perf.pairs causal masked

It takes some of BLiMP's paradigms, from a folder of its files. All 1,000 pairs of one would share more than 50 do.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from minicons import scorer

import jaxalign
from jaxalign.datasets.pairs import Pairs, load_pairs
from perf.common import DATA, compare, timed

# The model, the pairs of each paradigm, minicons' scorer with its settings, and the batch sizes that it tries.
KINDS = {
    "causal": ("openai-community/gpt2", 50, scorer.IncrementalLMScorer, {"bos_token": True}, (16, 32, 64, 128)),
    "masked": ("FacebookAI/roberta-base", 4, scorer.MaskedLMScorer, {"PLL_metric": "within_word_l2r"}, (1, 2, 4, 8)),
}


def sample(folder: Path, paradigms: int, count: int) -> Pairs:
    files = sorted(folder.glob("*.jsonl"))
    parts = [load_pairs(files[index]) for index in np.linspace(0, len(files) - 1, paradigms, dtype=int)]
    columns = ("paradigms", "good", "bad", "phenomena")
    return Pairs("sample", *([cell for part in parts for cell in getattr(part, name)[:count]] for name in columns))


def race(kind: str, options: argparse.Namespace) -> None:
    name, count, peer_class, settings, sizes = KINDS[kind]
    pairs = sample(options.blimp, options.paradigms, count)
    model, peer = jaxalign.load_model(name), peer_class(name, "cpu")
    peer.tokenizer.batch_encode_plus = peer.tokenizer.__call__  # minicons calls it by a name that transformers 5 lacks
    # Side by side, a pair's sentences need the least padding.
    sentences = [sentence for pair in zip(pairs.good, pairs.bad, strict=True) for sentence in pair]

    def by_minicons(size: int, most: int | None = None) -> list[float]:
        batches = [sentences[start : start + size] for start in range(0, most or len(sentences), size)]
        return [each for batch in batches for each in peer.sequence_score(batch, lambda x: x.sum().item(), **settings)]

    by_minicons(sizes[0], most=1)
    trials = {size: timed(functools.partial(by_minicons, size)) for size in options.batch_sizes or sizes}
    print("minicons by batch size:", ", ".join(f"{size}: {seconds:.1f} s" for size, (seconds, _) in trials.items()))
    theirs, expected = min(trials.values())
    ours, scores = [timed(lambda: jaxalign.minimal_pairs(model, pairs, progress=False)) for _ in range(2)][-1]
    difference = abs(scores.log_probabilities.T.ravel() - expected).max()
    compare(f"{len(pairs.good)} pairs, {name}", ours, "minicons", theirs, difference, 1e-3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=KINDS)
    parser.add_argument("--blimp", type=Path, default=DATA / "blimp")
    parser.add_argument("--paradigms", type=int, default=6)
    parser.add_argument("--batch_sizes", type=int, nargs="*")
    options = parser.parse_args()
    for kind in options.kinds:
        race(kind, options)
