"""GPT-2 on the Pereira sentences with simulated voxels, from process start to exit, beside Brain-Score.

    python -m perf.whole_process --peer_python=PEER/bin/python

PEER is an environment with `brainscore-language==2.3.0` and `six`. The model must be in the hub's cache already.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from perf.common import DATA, compare, run_process, timed, transformer_flops

VOXELS = {243: (8031, 6), 384: (12155, 9)}  # and subjects, as in the real experiments
# GPT-2 on the sentences' tokens; then for each of 12 layers and 10 folds, a kernel and the [test, train] map.
FLOPS = transformer_flops(9_227, 30) + sum(
    120 * 2 * 0.9 * rows * rows * (768 + 0.1 * voxels) for rows, (voxels, _) in VOXELS.items()
)


def write_inputs(folder: Path, data: Path) -> list[Path]:
    import pandas as pd

    random = np.random.default_rng(0)
    for sentences, (voxels, subjects) in VOXELS.items():
        table = pd.read_csv(data / "pereira2018" / f"network_mean_{sentences}.csv")
        signal = table[["response"]].to_numpy() / table["response"].std() * random.uniform(0, 1, voxels)
        np.savez(
            folder / f"{sentences}.npz",
            stimulus=table["sentence"].to_numpy(str),
            passage_label=table["passage"].to_numpy(str),
            story=table["story"].to_numpy(str),
            responses=signal + random.normal(size=signal.shape),
            subjects=np.arange(voxels) * subjects // voxels,
        )
    return [folder / f"{sentences}.npz" for sentences in VOXELS]


def score_with_jaxalign(protocol_name: str, out: str, *inputs: str) -> None:
    import dataclasses

    import jaxalign
    from jaxalign.scoring.protocols import PROTOCOLS

    model = jaxalign.load_model("openai-community/gpt2")
    protocol = dataclasses.replace(PROTOCOLS[protocol_name], layers=tuple(range(1, 13)), ceiling=False)
    scores = []
    for data in map(np.load, inputs):
        labels = {"context": data["passage_label"], "folds": data["story"], "subjects": data["subjects"]}
        benchmark = jaxalign.Benchmark.from_arrays(data["stimulus"], data["responses"], simulated=True, **labels)
        scores.append(jaxalign.score(model, benchmark, protocol, cache=False, progress=False).r[:12])
    np.savez(out, r=scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", help="without it, only jaxalign is timed")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--grouped", action="store_true", help="also time the default protocol, without its ceiling")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inputs, ours = write_inputs(folder, options.data), {}
        for protocol in ["brainscore"] + ["grouped"] * options.grouped:
            command = [
                sys.executable,
                "-m",
                "perf.whole_process",
                "child",
                protocol,
                folder / f"{protocol}.npz",
                *inputs,
            ]
            for state in ("cold", "warm"):
                seconds, memory = timed(lambda command=command: run_process(command, folder / command[3]))
                ours[protocol, state] = seconds
                print(f"jaxalign, {protocol}, {state} compilation cache: {seconds:.1f} s, {memory:.2f} GB", flush=True)
        if options.peer_python:
            command = [
                options.peer_python,
                Path(__file__).with_name("brainscore_peer.py"),
                "pereira",
                folder / "peer.npz",
            ]
            theirs, memory = timed(lambda: run_process([*command, *inputs], folder))
            print(f"Brain-Score: {theirs:.1f} s, {memory:.2f} GB")
            difference = np.abs(np.load(folder / "peer.npz")["r"] - np.load(folder / "brainscore.npz")["r"]).max()
            for state in ("cold", "warm"):
                seconds = ours["brainscore", state]
                compare(f"Whole process, {state}", seconds, "Brain-Score", theirs, difference, 1e-3, FLOPS)


if __name__ == "__main__":
    score_with_jaxalign(*sys.argv[2:]) if sys.argv[1:2] == ["child"] else main()
