"""`jaxalign score` with GPT-2 under the default protocol, from process start to exit.

    python -m perf.default [ROW ...] [--released=CHECKOUT] [--keep=FOLDER]

pereira   Pereira's 384 sentences, with 9 simulated subjects of 1,350 voxels. All caches are empty.
second    The same for a second model, in a new process that finds the first one's caches.
within    What a further model adds to that process, as in an experiment.
stories   Natural Stories' mean reading times. All caches are empty.
maze      The Maze times of 63 readers, on five layers. Only the features and surprisal are cached.
n400      Frank's N400 of 24 subjects, with the rejected trials blank. All caches are empty.

GPT-2 must be in the hub's cache already.
"""

import argparse
import dataclasses
import json
import shutil
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd

from perf.common import CHECKOUT, DATA, product_rate, run_process, timed, transformer_flops

MODEL = "openai-community/gpt2"
ROWS = ("pereira", "second", "within", "stories", "maze", "n400")
SUBJECTS, VOXELS = 9, 1350

# The model; on 5 folds, the kernels, inner errors and predictions of 13 layers and the gain; and the bootstrap.
PEREIRA_FLOPS = (
    transformer_flops(5_543, 30)
    + 14 * 5 * 2 * 307 * (384 * 768 + 14 * 307 * 307 + 77 * SUBJECTS * VOXELS)
    + 16 * 2 * 1000 * 3 * 24 * SUBJECTS * VOXELS
)
# The model on overlapping windows, with its output layer; and the Gram matrices.
STORIES_FLOPS = transformer_flops(17_500, 450, 12_373) + 14 * 5 * 2 * 8_200 * 768 * 768
FLOPS = {"pereira": PEREIRA_FLOPS, "second": PEREIRA_FLOPS, "within": PEREIRA_FLOPS, "stories": STORIES_FLOPS}


def pereira_flags(data: Path, folder: Path) -> list[str]:
    table = data / "pereira2018" / "network_mean_384.csv"
    response, random = pd.read_csv(table)[["response"]].to_numpy(), np.random.default_rng(0)
    files = [folder / f"simulated-{subject}.npy" for subject in range(SUBJECTS)]
    for file in files:
        signal = response / response.std() * random.uniform(0, 1, VOXELS)
        np.save(file, (signal + random.normal(size=signal.shape)).astype(np.float32))
    columns = "--text_column=sentence --context_column=passage --fold_column=story"
    return [f"--benchmark={table}", f"--responses={','.join(map(str, files))}", *columns.split()]


def reading_flags(data: Path, table: str, responses: str) -> list[str]:
    columns = f"--text_column=word --context_column=item --order_column=zone --key_columns=item,zone {responses}"
    folder = data / "naturalstories"
    files = f"--benchmark={folder / table}", f"--stimuli={folder / 'all_stories.tok'}"
    return [*files, *columns.split(), "--reading_times"]


def n400_flags(data: Path, folder: Path) -> list[str]:
    table = pd.read_csv(data / "frank" / "data_EEG.csv", sep="\t", keep_default_na=False)
    table.assign(N400=table["N400"].mask(table["reject_data"])).to_csv(folder / "n400.csv", index=False)
    columns = "--text_column=word --context_column=sent_nr --order_column=word_pos --subject_column=subj_nr"
    return [f"--benchmark={folder / 'n400.csv'}", *columns.split(), "--response_columns=N400"]


def another_model(folder: Path) -> Path:
    """GPT-2 with one weight changed, so that nothing which was cached for its weights is of use."""
    source = Path(huggingface_hub.hf_hub_download(MODEL, "config.json", local_files_only=True)).parent
    folder.mkdir(exist_ok=True)
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        shutil.copyfile(source / name, folder / name)
    with (folder / "model.safetensors").open("r+b") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        file.seek(header["ln_f.bias"]["data_offsets"][0], 1)
        file.write(np.float32(len(folder.name)).tobytes())
    return folder


@dataclasses.dataclass(frozen=True)
class Run:
    seconds: float
    memory: float
    r: np.ndarray  # of the layers


def score(checkout: Path, folder: Path, models: str, flags: list[str], empty: tuple[str, ...]) -> Run:
    """One process, whose caches are in `folder`. Those named by `empty` are emptied first."""
    for name in ("out", *empty):
        shutil.rmtree(folder / name, ignore_errors=True)
    python = sys.executable if checkout == CHECKOUT else checkout / ".venv" / "bin" / "python"
    command = [python, "-P", "-m", "jaxalign", "score", f"--model={models}", f"--out={folder / 'out'}", *flags]
    seconds, memory = timed(lambda: run_process(command, folder, checkout))
    scores = pd.read_csv(folder / "out" / "scores.csv")
    return Run(seconds, memory, scores.loc[scores["kind"] == "layer", "r"].to_numpy())


class Side:
    """Runs the rows for one checkout. A row that builds on another runs that one first, unless it has been run."""

    def __init__(self, checkout: Path, data: Path, folder: Path) -> None:
        self.checkout, self.data, self.folder = checkout, data, folder
        self.done: dict[str, Run] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, row: str) -> Run:
        if row not in self.done:
            self.done[row] = getattr(self, row)()
        return self.done[row]

    def pereira(self) -> Run:
        return self._pereira(MODEL, "cache", "compiled")

    def second(self) -> Run:
        if not (self.folder / "pereira" / "compiled").exists():
            self.run("pereira")
        return self._pereira(str(another_model(self.folder / "second")), "cache/features")

    def within(self) -> Run:
        alone = self.run("second")
        both = self._pereira(f"{self.folder / 'second'},{another_model(self.folder / 'third')}", "cache/features")
        return dataclasses.replace(both, seconds=both.seconds - alone.seconds)

    def stories(self) -> Run:
        flags = reading_flags(self.data, "processed_wordinfo.tsv", "--response_columns=meanItemRT")
        return score(self.checkout, self.folder / "stories", MODEL, flags, ("cache", "compiled"))

    def maze(self) -> Run:
        layers, folder = "--layers=0,3,6,9,12", self.folder / "maze"
        if not (folder / "cache" / "surprisal").exists():  # the means are of the same text, and quick to fit
            means = reading_flags(self.data, "processed_wordinfo.tsv", f"--response_columns=meanItemRT {layers}")
            score(self.checkout, folder, MODEL, means, ())
        readers = f"--response_columns=rt --subject_column=subject {layers}"
        flags = reading_flags(self.data, "maze_by_reader.tsv", readers)
        return score(self.checkout, folder, MODEL, flags, ("compiled", "cache/ceilings"))

    def n400(self) -> Run:
        flags = n400_flags(self.data, self.folder)
        return score(self.checkout, self.folder / "n400", MODEL, flags, ("cache", "compiled"))

    def _pereira(self, models: str, *empty: str) -> Run:
        return score(self.checkout, self.folder / "pereira", models, pereira_flags(self.data, self.folder), empty)


def report(row: str, ours: Run, released: Run | None) -> None:
    line = f"{row}: {ours.seconds:.1f} s, {ours.memory:.2f} GB"
    if row in FLOPS:
        arithmetic = FLOPS[row] / product_rate()
        line += f", {ours.seconds / arithmetic:.2f} times the arithmetic of {arithmetic:.1f} s"
    if released:
        line += f"; released {released.seconds:.1f} s, {released.memory:.2f} GB, {released.seconds / ours.seconds:.1f}x"
        line += f" (the layers' r differs by {np.abs(ours.r - released.r).max():.1e})"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", help="default: all")
    parser.add_argument("--released", type=Path, help="another checkout, after `make install`, to time beside this one")
    parser.add_argument("--keep", type=Path, help="for outputs and caches, which spare a later run its untimed steps")
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    if strays := set(options.rows) - set(ROWS):
        parser.error(f"{min(strays)} is not one of {', '.join(ROWS)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder, data = (options.keep or Path(scratch)).absolute(), options.data.absolute()
        ours = Side(CHECKOUT, data, folder / "this")
        released = options.released and Side(options.released.absolute(), data, folder / "released")
        for row in options.rows or ROWS:
            report(row, ours.run(row), released and released.run(row))


if __name__ == "__main__":
    main()
