"""A whole experiment on checkpoints of GPT-2's size, with no network. The weights are random and the data simulated.

    python -m perf.experiment [--checkpoints=4] [--depth=12] [--width=768] [--voxels=1350]

Each model gets scores for 384 sentences and 9 subjects, a surprisal effect, minimal pairs and a perplexity.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxalign
from jaxalign.benchmarks.throughput import random_model
from jaxalign.datasets import grammar
from jaxalign.training import TrainingConfig
from perf.common import run_process, timed

PASSAGES, SENTENCES, TOPICS, SUBJECTS, VOCABULARY = 96, 4, 24, 9, 50_257
CONFIG = """
effects = ["simulated-reading"]
pairs = ["grammar"]
perplexity = {{ text = "grammar", max_words = "2k" }}

[[benchmarks]]
name = "simulated-voxels"
table = {table}
responses = {responses}
text_column = "sentence"
context_column = "passage"
fold_column = "topic"

[checkpoints.random]
repositories = [{series}]
steps = {steps}
words_per_step = 1_000_000
untrained = ["normal"]
"""


def write_inputs(folder: Path, options: argparse.Namespace) -> Path:
    random, passages = np.random.default_rng(0), np.arange(PASSAGES).repeat(SENTENCES)
    roles = random.choice(grammar.ROLES, PASSAGES)
    sentences = [text for role in roles for text in grammar.passage(random, role, SENTENCES)[0]]
    table, files = folder / "sentences.csv", [folder / f"simulated-{subject}.npy" for subject in range(SUBJECTS)]
    pd.DataFrame({"sentence": sentences, "passage": passages, "topic": passages % TOPICS}).to_csv(table, index=False)
    for file in files:
        np.save(file, random.standard_normal((len(sentences), options.voxels), np.float32))
    steps = list(range(1, options.checkpoints + 1))
    for step in steps:
        config = TrainingConfig(depth=options.depth, width=options.width, tied=True, seed=step)
        jaxalign.export(random_model(config, VOCABULARY), folder / "series" / f"checkpoint-{step}")
    values = {"table": table, "responses": files, "series": folder / "series", "steps": steps}
    spelled = {name: json.dumps(value, default=str) for name, value in values.items()}
    (folder / "config.toml").write_text(CONFIG.format(**spelled))
    return folder / "config.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=int, default=4)
    parser.add_argument("--depth", type=int, default=12)
    parser.add_argument("--width", type=int, default=768, help="a multiple of 12")
    parser.add_argument("--voxels", type=int, default=1350, help="for each subject")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [sys.executable, "-m", "jaxalign", "experiment", f"--config={write_inputs(folder, options)}"]
        seconds, memory = timed(lambda: run_process([*command, f"--out={folder / 'out'}"], folder))
        scores = pd.read_csv(folder / "out" / "scores.csv")
    models, highest = scores["model"].nunique(), scores["r"].abs().max(skipna=False)
    print(f"{models} models on {jax.devices()[0].device_kind}: {seconds:.1f} s from empty caches, {memory:.1f} GB")
    # The responses are noise. A subject's median r has a standard error of about 0.07 / sqrt(voxels).
    if not highest < 0.5 / options.voxels**0.5:
        raise SystemExit(f"noise was predicted with r = {highest:.3f}")


if __name__ == "__main__":
    main()
