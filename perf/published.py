"""Checks the Brain-Score protocols against brainscore-language itself, from the file that its writer makes.

    python -m perf.published --peer_python=PATH

The text is made up, the responses are simulated, and the model is a tiny GPT-2 whose window the texts overflow.
"""

import argparse
import dataclasses
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import jaxalign
from jaxalign.datasets.catalogue import DATASETS
from jaxalign.scoring.design import prepare
from jaxalign.scoring.protocols import PROTOCOLS
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling, split_half_reliability

SHUFFLE = "linear_pearsonr", {"splits": 10, "train_size": 0.9, "kfold": False, "random_state": 1}


def ridge_by(coordinate: str, splits: int = 10) -> tuple[str, dict[str, Any]]:
    return "ridge_pearsonr", {"split_coord": coordinate, "kfold": "group", "random_state": 1234, "splits": splits}


def ask_peer(python: str, jobs: list[dict[str, Any]]) -> list[Any]:
    """Runs `published_peer.py`. Each job has a `task`, `responses`, and the coordinates `rows` and `targets`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, job in enumerate(jobs):
            np.save(folder / f"{index}.npy", job["responses"])
        (folder / "jobs.json").write_text(json.dumps([job | {"responses": None} for job in jobs]))
        # Otherwise Brain-Score runs pip whenever it loads a metric.
        environment = os.environ | {"BS_INSTALL_DEPENDENCIES": "no"}
        command = [python, Path(__file__).with_name("published_peer.py"), folder]
        done = subprocess.run(command, capture_output=True, env=environment)
        if done.returncode:
            raise SystemExit(done.stderr.decode()[-2000:])
        return json.loads((folder / "answers.json").read_text())


def main() -> None:
    from tests import tiny
    from tests.datasets import assemblies

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", required=True, help="An interpreter that has brainscore-language 2.3.0.")
    parser.add_argument("--keep_file", help="Where to copy the Pereira2018 file that Brain-Score wrote.")
    flags = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    os.environ["JAXALIGN_CACHE"] = str(folder / "cache")
    model = tiny.write_model(folder / "model", "gpt2")
    settings = json.loads((model / "tokenizer_config.json").read_text())
    (model / "tokenizer_config.json").write_text(json.dumps(settings | {"model_max_length": tiny.CONTEXT}))

    def job(task: str, layout: assemblies.Layout, rows: np.ndarray, **more: Any) -> dict[str, Any]:
        described = {"rows": layout.rows.iloc[rows].to_dict("list"), "targets": layout.targets.to_dict("list")}
        return {"task": task, "responses": layout.data[rows], "dimension": layout.dimension, **described, **more}

    cases = {
        "pereira2018": ("passage_label", "story", ridge_by("story")),
        "blank2014": ("story", "story", ridge_by("story", 8)),
        "fedorenko2016": ("sentence_id", "sentence_id", ridge_by("sentence_id")),
        "tuckute2024": ("stimulus_id", "stimulus_id", ("ridge_pearsonr", {})),
    }
    jobs = {}
    for name, (context, groups, ridge) in cases.items():
        layout = assemblies.LAYOUTS[name]()
        order = layout.order if name == "pereira2018" else np.sort(layout.order)  # Brain-Score reads in file order
        jobs[name, "write"] = job("write", layout, order, path=str(folder / name))
        experiments = layout.rows.assign(experiment=layout.rows.get("experiment", "all"))["experiment"].to_numpy()
        for experiment in np.unique(experiments):
            options = {"model": str(model), "module": "transformer.h.2", "context": context, "groups": groups}
            metrics = {"brainscore": ridge, "brainscore-shuffle": SHUFFLE}
            rows = order[experiments[order] == experiment]
            jobs[name, experiment] = job("score", layout, rows, metrics=metrics, **options)
    layout = assemblies.fedorenko()
    layout.targets = layout.targets.rename(columns={"subject_UID": "subject"}).astype(str)
    metric, options = ridge_by("sentence_id")
    jobs["ceiling", ""] = job("ceiling", layout, layout.order, metric=metric, options=options)
    times = assemblies.futrell()
    times.targets["correct"] = 6
    # Brain-Score discards a halving if any word has no reader in one half; jaxalign leaves out only that word.
    times.data[:, 1:3] = np.nan_to_num(times.data[:, 1:3], nan=350)
    jobs["halves", ""] = job("split_half", times, times.order)
    answers = dict(zip(jobs, ask_peer(flags.peer_python, list(jobs.values())), strict=True))
    if flags.keep_file:
        shutil.copy(folder / "pereira2018", flags.keep_file)

    def check(what: str, ours: float, theirs: float, tolerance: float) -> bool:
        print(f"{what}: jaxalign {ours:.5f}, Brain-Score {theirs:.5f}, differ by {abs(ours - theirs):.1e}", flush=True)
        return abs(ours - theirs) <= tolerance

    agree = []
    benchmarks = {
        name: jaxalign.Benchmark.from_arrays(name=name, **DATASETS[name].read(folder / name)) for name in cases
    }
    for name, benchmark in benchmarks.items():
        for protocol in ("brainscore", "brainscore-shuffle"):
            changed = dataclasses.replace(PROTOCOLS[protocol], ceiling=False, layers=(-1,))
            result = jaxalign.score(model, benchmark, changed, progress=False)
            for experiment, r in zip(result.experiments, result.by_experiment[result.headline], strict=True):
                agree.append(check(f"{name} ({experiment}), {protocol}", r, answers[name, experiment][protocol], 1e-3))
    ceiling = find_ceiling(prepare(benchmarks["fedorenko2016"], "brainscore"), progress=False)
    agree.append(check("extrapolated ceiling", ceiling.value, np.median([*answers["ceiling", ""].values()]), 0.01))
    agree.append(check("split-half ceiling", split_half_reliability(times.data), answers["halves", ""], 1e-6))
    if not all(agree):
        raise SystemExit("the answers differ")


if __name__ == "__main__":
    main()
