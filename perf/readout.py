"""The read-outs beside their peers, with models loaded and compiled.

    python -m perf.readout perplexity roberta conversion
    python -m perf.readout story --peer_python=PEER/bin/python

PEER is an environment with `brainscore-language==2.3.0` and `six`.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import jaxalign
from jaxalign.readout.wikitext import load_text
from perf.common import DATA, compare, run_process, timed, transformer_flops

GPT2, ROBERTA = "openai-community/gpt2", "FacebookAI/roberta-base"


def relative(ours: np.ndarray, theirs: np.ndarray) -> float:
    return (np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max()


def story(options: argparse.Namespace) -> None:
    table = pd.read_csv(options.data / "naturalstories" / "all_stories.tok", sep="\t", quoting=3, keep_default_na=False)
    words, model = table["word"][:200].to_numpy(str), jaxalign.load_model(GPT2)
    like_peer = {"layers": range(1, 13), "final_norm": False, "bos": False}
    ours, features = timed(lambda: jaxalign.extract(model, words, [0] * 200, **like_peer), 7)
    tokens = len(model.tokenizer.encode(" ".join(words)))
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/words.npy", words)
        peer = [options.peer_python, Path(__file__).with_name("brainscore_peer.py"), "story"]
        subprocess.run([*peer, f"{folder}/out.npz", f"{folder}/words.npy"], check=True, capture_output=True)
        theirs = dict(np.load(f"{folder}/out.npz"))
    compare(
        "200 words of a story",
        ours,
        "Brain-Score",
        theirs["seconds"],
        relative(features, theirs["features"]),
        1e-4,
        transformer_flops(tokens, tokens // 2),
    )


def perplexity(options: argparse.Namespace) -> None:
    text = load_text(str(options.data / "wikitext" / "wiki.test.raw"), wikitext_rows=True)[: 8 * options.tokens]
    model, peer = jaxalign.load_model(GPT2), transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)

    def strided_loop(tokens: int) -> float:
        ids, loss, scored = tokenizer(text, return_tensors="pt").input_ids[:, :tokens], 0.0, 0
        for start in range(0, tokens - 512, 512):
            window = ids[:, start : start + 1024]
            labels = window.clone()
            labels[:, : max(scored - start, 1)] = -100
            loss += peer(window, labels=labels).loss.item() * (labels >= 0).sum().item()
            scored = start + 1024
        return math.exp(loss / (tokens - 1))

    flops = transformer_flops(2 * options.tokens - 1024, 512, options.tokens)
    strided_loop(1024)
    jaxalign.perplexity(model, text, max_tokens=1536, progress=False)
    ours, value = timed(lambda: jaxalign.perplexity(model, text, max_tokens=options.tokens, progress=False))
    theirs, expected = timed(lambda: strided_loop(options.tokens))
    compare(
        f"Perplexity of {options.tokens} tokens", ours, "transformers", theirs, abs(value / expected - 1), 1e-4, flops
    )


def roberta(options: argparse.Namespace) -> None:
    table = pd.concat(pd.read_csv(options.data / "pereira2018" / f"network_mean_{count}.csv") for count in (243, 384))
    table = table[: options.sentences].assign(sentence=lambda rows: rows["sentence"].str.strip())
    model, peer = jaxalign.load_model(ROBERTA), transformers.AutoModel.from_pretrained(ROBERTA)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ROBERTA)

    lengths = []

    def pass_per_sentence() -> np.ndarray:
        rows = []
        for _, passage in table.groupby("passage", sort=False)["sentence"]:
            for end in range(len(passage)):
                inputs = tokenizer(" ".join(passage.iloc[: end + 1]), return_tensors="pt")
                lengths.append(inputs.input_ids.numel())
                rows.append(torch.cat(peer(**inputs, output_hidden_states=True).hidden_states)[:, -2].numpy())
        return np.stack(rows, axis=1)

    ours, features = timed(lambda: jaxalign.extract(model, table["sentence"], table["passage"], progress=False))
    theirs, expected = timed(pass_per_sentence)
    work = f"RoBERTa on {len(table)} sentences, compilation included"
    compare(work, ours, "transformers", theirs, relative(features, expected), 1e-4, transformer_flops(sum(lengths), 40))


def conversion(_: argparse.Namespace) -> None:
    """Peak memory while converting a pickled checkpoint in the form of Stanford's."""
    peer = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    for dtype in (torch.float32, torch.float16):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            peer.config.save_pretrained(folder)
            transformers.AutoTokenizer.from_pretrained(GPT2).backend_tokenizer.model.save(scratch)
            torch.save(peer.to(dtype).state_dict(), folder / "pytorch_model.bin")
            command = [sys.executable, "-c", "import jaxalign, sys; jaxalign.load_model(sys.argv[1])", folder]
            for state in ("converting", "loading again"):
                seconds, memory = timed(lambda command=command, folder=folder: run_process(command, folder))
                print(f"124M parameters in {dtype}, {state}: {seconds:.1f} s, {memory:.2f} GB", flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (story, perplexity, roberta, conversion)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--peer_python")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--tokens", type=int, default=6144, help="a multiple of 512")
    parser.add_argument("--sentences", type=int, default=627)
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    for chosen in arguments.jobs:
        jobs[chosen](arguments)
