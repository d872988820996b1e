"""How the default `jaxalign score` grows with ten times the rows, targets, subjects, groups, layers or models.

    python -m perf.growth [WHAT ...]

Features and responses are simulated, and the caches are empty. Subjects have gaps of their own under `gappy_subjects`.
"""

import dataclasses
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from perf.common import run_process, timed


@dataclasses.dataclass(frozen=True)
class Size:
    rows: int = 400
    groups: int = 20
    targets: int = 200  # of each subject
    subjects: int = 6
    layers: int = 4
    models: int = 3
    gaps: float = 0  # the share of rows that each subject lacks


USUAL, UNITS = Size(), 128
GAPPY = dataclasses.replace(USUAL, gaps=0.1, targets=20)
PAIRS = {
    name: (USUAL, dataclasses.replace(USUAL, **{name: 10 * getattr(USUAL, name)}))
    for name in ("rows", "targets", "subjects", "groups", "layers", "models")
} | {"gappy_subjects": (GAPPY, dataclasses.replace(GAPPY, subjects=60))}


def write_inputs(size: Size, folder: Path) -> list[str]:
    """Returns the flags of `jaxalign score`."""
    random = np.random.default_rng(0)
    texts = [f"Row {row} {'again ' * (row % 5)}ends." for row in range(size.rows)]
    groups = np.arange(size.rows) * size.groups // size.rows
    pd.DataFrame({"text": texts, "passage": groups}).to_csv(folder / "stimuli.csv", index=False)
    cause = random.standard_normal((size.rows, 1), np.float32)
    models = [str(folder / f"model-{model}.npy") for model in range(size.models)]
    for file in models:
        np.save(file, cause + 4 * random.standard_normal((size.layers, size.rows, UNITS), np.float32))
    subjects = [str(folder / f"subject-{subject}.npy") for subject in range(size.subjects)]
    for file in subjects:
        responses = cause + 3 * random.standard_normal((size.rows, size.targets), np.float32)
        responses[random.random(size.rows) < size.gaps] = np.nan
        np.save(file, responses)
    files = (
        f"--features={','.join(models)}",
        f"--responses={','.join(subjects)}",
        f"--benchmark={folder / 'stimuli.csv'}",
    )
    return [*files, "--text_column=text", "--context_column=passage", f"--out={folder / 'out'}"]


def measure(size: Size) -> tuple[float, float]:
    """Seconds and GB."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "jaxalign", "score", *write_inputs(size, Path(scratch))]
        return timed(lambda: run_process(command, Path(scratch)))


def main() -> None:
    measured: dict[Size, tuple[float, float]] = {}
    for name in sys.argv[1:] or PAIRS:
        measured |= {size: measure(size) for size in PAIRS[name] if size not in measured}
        (seconds, memory), (longer, larger) = (measured[size] for size in PAIRS[name])
        print(f"{name}: {seconds:.1f} s and {memory:.2f} GB, then {longer:.1f} s and {larger:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
