"""`extract` and `surprisal` on sentences of 20 words, beside transformers with padded batches of 16.

    python -m perf.sentences [extract] [surprisal] [--sentences 16 160] [--precision=bfloat16]

Each side has a process of its own, with an empty compilation cache. The peer is always in float32.
"""

import argparse
import csv
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from perf.common import DATA, compare, run_process, timed, transformer_flops

MODEL, WORDS, BATCH = "openai-community/gpt2", 20, 16


def ours(job: str, sentences: list[str], precision: str) -> Callable[[], np.ndarray]:
    import jaxalign

    model, options = jaxalign.load_model(MODEL), {"precision": precision, "progress": False}
    if job == "extract":
        return lambda: jaxalign.extract(model, sentences, bos=False, **options)
    words, groups = " ".join(sentences).split(), np.repeat(range(len(sentences)), WORDS)
    options |= {"boundary_correction": False, "joining": "space"}
    return lambda: jaxalign.surprisal(model, words, groups, **options).reshape(-1, WORDS).sum(axis=1)


def theirs(job: str, sentences: list[str], _: str) -> Callable[[], np.ndarray]:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, use_cache=False).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, pad_token="<|endoftext|>")

    def states(texts: list[str]) -> torch.Tensor:
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        layers = model.transformer(**batch, output_hidden_states=True).hidden_states
        return torch.stack([layer[range(len(texts)), batch.attention_mask.sum(1) - 1] for layer in layers])

    def bits(texts: list[str]) -> torch.Tensor:
        batch = tokenizer([tokenizer.bos_token + text for text in texts], padding=True, return_tensors="pt")
        logits, targets = model(**batch).logits.flatten(0, 1), batch.input_ids.roll(-1, 1).flatten()
        nats = torch.nn.functional.cross_entropy(logits, targets, reduction="none").view(len(texts), -1)
        return (nats[:, :-1] * batch.attention_mask[:, 1:]).sum(1) / np.log(2)

    read, axis = (states, 1) if job == "extract" else (bits, 0)
    return lambda: torch.cat([read(sentences[at : at + BATCH]) for at in range(0, len(sentences), BATCH)], axis).numpy()


def read_sentences(count: int) -> list[str]:
    with (DATA / "naturalstories" / "all_stories.tok").open() as file:
        words = [row["word"] for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]
    return [" ".join(words[at : at + WORDS]) for at in range(0, count * WORDS, WORDS)]


def child(side: str, job: str, count: str, precision: str, out: str) -> None:
    start = time.perf_counter()
    work = {"ours": ours, "theirs": theirs}[side](job, read_sentences(int(count)), precision)
    first, values = timed(work)
    from_imports = time.perf_counter() - start
    np.savez(out, values=values, seconds=[from_imports, first, timed(work)[0]])


def race(job: str, count: int, precision: str) -> None:
    from jaxalign.models.hub import locate
    from jaxalign.models.tokenizer import read_tokenizer

    found = []
    for side in ("ours", "theirs"):
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch) / "out.npz"
            command = [sys.executable, "-m", "perf.sentences", "child", side, job, str(count), precision, out]
            run_process(command, out.parent)
            found.append(dict(np.load(out)))
    mine, peer = found
    error = np.linalg.norm(mine["values"] - peer["values"], axis=-1) / np.linalg.norm(peer["values"], axis=-1)
    tokenizer = read_tokenizer(locate(MODEL, weights=False), "gpt2")
    tokens = sum(len(tokenizer.encode(text)) for text in read_sentences(count))
    flops = transformer_flops(tokens, tokens // count // 2, tokens if job == "surprisal" else 0)
    tolerance = 1e-4 if precision == "float32" else 0.03
    stages = {"imports, loading and a first call": 0.0, "first call": 0.0, "second call": flops}
    for (stage, counted), one, other in zip(stages.items(), mine["seconds"], peer["seconds"], strict=True):
        compare(f"{job}, {count} sentences, {stage}", one, "transformers", other, error.max(), tolerance, counted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["extract", "surprisal"])
    parser.add_argument("--sentences", type=int, nargs="+", default=[16, 160], help="at most 512")
    parser.add_argument("--precision", default="float32")
    options = parser.parse_args()
    for job in options.jobs:
        for count in options.sentences:
            race(job, count, options.precision)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["child"] else main()
