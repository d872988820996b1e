"""Time and peak memory of `jaxalign score` on simulated story fMRI of the size of a LeBel et al. subject.

    python -m perf.large_story [--scans=9461] [--voxels=95000] [further flags of jaxalign score]

One layer of 768 units with four delays, in 26 runs, of which one is held out. It needs 8 GB of temporary files.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from jaxalign.datasets.scans import Scans
from perf.common import run_process, timed

RUNS, UNITS = 26, 768


def write_data(folder: Path, scans: int, voxels: int) -> None:
    random = np.random.default_rng(0)
    mixing = random.standard_normal((UNITS, UNITS), np.float32) * np.arange(1, UNITS + 1, dtype="f")[:, None] ** -0.6
    causes = random.standard_normal((4 * UNITS, 50), np.float32)
    loadings, features = random.standard_normal((50, voxels), np.float32) * random.exponential(0.05, voxels), []
    for run, count in enumerate(random.multinomial(scans, random.dirichlet([15] * RUNS))):
        times = np.sort(random.uniform(0, 2 * count, 5 * count))
        words = [f"word{number}" for number in random.integers(5000, size=len(times))]
        pd.DataFrame({"word": words, "time": times}).to_csv(folder / f"story{run}.csv", index=False)
        features.append(random.standard_normal((len(times), UNITS), np.float32) @ mixing)
        signal = Scans([times], [2.0 * np.arange(count) + 1]).resample(features[-1][None])[0] @ causes
        bold = signal / signal.std() @ loadings.astype(np.float32) + random.standard_normal((count, voxels), np.float32)
        np.save(folder / f"story{run}.npy", bold)
    np.save(folder / "features.npy", np.concatenate(features))
    (folder / "runs.csv").write_text("words,responses\n" + "".join(f"story{n}.csv,story{n}.npy\n" for n in range(RUNS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=9461)
    parser.add_argument("--voxels", type=int, default=95000)
    flags, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        write_data(folder := Path(name), flags.scans, flags.voxels)
        data = f"--benchmark={folder}/runs.csv", f"--features={folder}/features.npy", "--tr=2", "--test_groups=story0"
        command = [sys.executable, "-m", "jaxalign", "score", *data, f"--out={folder}/out", *others]
        seconds, gigabytes = timed(lambda: run_process(command, folder))
        print(pd.read_csv(folder / "out" / "scores.csv")[["name", "r", "r_low", "r_high"]])
    print(f"{flags.scans:,} scans x {4 * UNITS:,} features -> {flags.voxels:,}: {seconds:.0f} s, {gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
