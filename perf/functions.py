"""The public functions that have no script of their own, beside their peers, at a usual size and ten times that.

    python -m perf.functions [wide_table] [tall_table] [least_squares] [ridge] [weights]

Each side has a new process, which imports its library and calls it twice. Responses are simulated.
"""

import importlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxalign
from jaxalign.encoding.nan_statistics import pearson
from perf.common import compare, run_process, timed

ROWS, UNITS, TARGETS = 500, 768, 2000
ALPHAS = np.logspace(1, 7, 13)
FOLDS = [(np.delete(np.arange(ROWS), test), test) for test in np.split(np.arange(ROWS), 5)]


class Race(NamedTuple):
    function: str  # of jaxalign
    ours: Callable
    peer: str  # a module, and a name in it
    theirs: Callable  # is given what the peer's name stands for
    tolerance: float
    flops: float = 0


def arrays(scale: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((ROWS, columns), np.float32) for columns in (UNITS, TARGETS * scale))
    return x, y + x[:, :1]


def wide_table(scale: int, folder: Path) -> Race:
    return _table(arrays(scale)[1], folder / "table.csv")


def tall_table(scale: int, folder: Path) -> Race:
    """pandas is at its best with fewer columns."""
    return _table(arrays(scale)[1].T, folder / "table.csv")


def _table(responses: np.ndarray, path: Path) -> Race:
    if not path.exists():
        header = ",".join(["text", "passage", *(f"v{target}" for target in range(responses.shape[1]))])
        lines = (
            f'"Well, this is row {row}.",{row // 10},' + ",".join(map(str, own)) for row, own in enumerate(responses)
        )
        path.write_text("\n".join([header, *lines, ""]))
    columns = {"text_column": "text", "context_column": "passage", "response_columns": "v*"}
    return Race(
        "load_benchmark",
        lambda: jaxalign.load_benchmark(path, **columns).responses,
        "pandas.read_csv",
        lambda read_csv: read_csv(path).drop(columns=["text", "passage"]).to_numpy(),
        1e-9,
    )


def least_squares(scale: int, _: Path) -> Race:
    x, y = arrays(scale)
    return Race(
        "ols_scores",
        lambda: jaxalign.ols_scores(x, y, FOLDS, progress=False).r[0],
        "sklearn.linear_model.LinearRegression",
        lambda peer: [pearson(peer().fit(x[a], y[a]).predict(x[b]), y[b]) for a, b in FOLDS],
        1e-3,
        2 * 5 * 400 * (ROWS * UNITS + 100 * y.shape[1]),
    )


def ridge(scale: int, _: Path) -> Race:
    x, y = arrays(scale)
    return Race(
        "ridge_scores",
        lambda: jaxalign.ridge_scores(x, y, FOLDS, alphas=ALPHAS, standardize=False, progress=False).r[0],
        "sklearn.linear_model.RidgeCV",
        lambda peer: [pearson(peer(ALPHAS).fit(x[a], y[a]).predict(x[b]), y[b]) for a, b in FOLDS],
        1e-4,
        2 * ROWS * ROWS * (UNITS + 2 * y.shape[1] + 3 * len(ALPHAS) * ROWS),
    )


def weights(scale: int, _: Path) -> Race:
    x, y = arrays(scale)
    return Race(
        "fit_ridge",
        lambda: jaxalign.fit_ridge(x, y, alphas=ALPHAS, standardize=False, progress=False).weights,
        "sklearn.linear_model.RidgeCV",
        lambda peer: peer(ALPHAS).fit(x, y).coef_.T,
        1e-4,
        2 * ROWS * (UNITS + ROWS) * (y.shape[1] + 2 * ROWS),
    )


RACES = {race.__name__: race for race in (wide_table, tall_table, least_squares, ridge, weights)}


def run_side(side: str, name: str, scale: str, folder: str) -> None:
    race = RACES[name](int(scale), Path(folder))
    module, _, attribute = race.peer.rpartition(".") if side == "peer" else ("jaxalign", ".", race.function)
    importing, function = timed(lambda: getattr(importlib.import_module(module), attribute))
    work = (lambda: race.theirs(function)) if side == "peer" else race.ours
    first, found = timed(work)
    again = timed(work)[0] if first < 3 else first  # a slow peer has nothing to warm up
    np.savez(Path(folder, side), seconds=[importing + first, first, again], found=found)


def main() -> None:
    for name in sys.argv[1:] or RACES:
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as scratch:
                folder, race = Path(scratch), RACES[name](scale, Path(scratch))
                for side in ("ours", "peer"):
                    run_process(
                        [sys.executable, "-m", "perf.functions", "child", side, name, str(scale), folder], folder
                    )
                ours, theirs = (dict(np.load(folder / f"{side}.npz")) for side in ("ours", "peer"))
            difference, peer = np.abs(ours["found"] - theirs["found"]).max(), race.peer.rpartition(".")[2]
            states = "import and first call", "first call", "again"
            for state, own, other in zip(states, ours["seconds"], theirs["seconds"], strict=True):
                flops = race.flops if state == "again" else 0
                compare(f"{name} x {scale}, {state}", own, peer, other, difference, race.tolerance, flops)


if __name__ == "__main__":
    run_side(*sys.argv[2:]) if sys.argv[1:2] == ["child"] else main()
