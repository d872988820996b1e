"""Times permutations at Pereira2018's size (GPT-2 features, simulated responses) against refitting `RidgeCV`.

    python -m perf.permutations

Both sides choose the penalty anew by leaving out rows. scikit-learn is timed on one permutation and scaled up.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import scale

import jaxalign
from jaxalign.encoding.method import Method
from jaxalign.encoding.nan_statistics import pearson
from jaxalign.encoding.permutation import block_orders, permuted_r
from jaxalign.encoding.solvers.penalty import RELATIVE_ALPHAS
from jaxalign.encoding.solvers.problem import Problem
from perf.common import DATA, compare, timed

PERMUTATIONS, VOXELS, LAYER = 500, 12_155, 6


def main() -> None:
    table = pd.read_csv(DATA / "pereira2018" / "network_mean_384.csv")
    model = jaxalign.load_model("openai-community/gpt2")
    x = scale(jaxalign.extract(model, table["sentence"], table["passage"], cache=True)[LAYER].astype(float))
    random = np.random.default_rng(0)
    y = scale(x @ random.normal(size=(x.shape[1], VOXELS)) / 80 + random.normal(size=(len(x), VOXELS)))
    x, y = x.astype(np.float32), y.astype(np.float32)
    topics = pd.factorize(table["story"])[0]
    folds, alphas = list(GroupKFold(5).split(x, groups=topics)), tuple(768 * each for each in RELATIVE_ALPHAS)
    problem = Problem(y, folds, np.arange(len(x)), np.array(alphas), Method("shared", False, False))

    def draw_orders(rows: np.ndarray) -> np.ndarray:
        return block_orders(topics[rows], PERMUTATIONS, np.random.default_rng(1))

    ours, found = timed(lambda: permuted_r(problem, x[None], draw_orders, progress=False))

    moved = y[draw_orders(np.arange(len(x)))[1]]
    theirs, predicted = timed(lambda: [RidgeCV(alphas).fit(x[a], moved[a]).predict(x[b]) for a, b in folds])
    r = np.mean([pearson(each, moved[test]) for each, (_, test) in zip(predicted, folds, strict=True)], axis=0)
    flops = 2 * PERMUTATIONS * len(x) * len(x) * (VOXELS + 0.8 * len(x))
    work = f"{PERMUTATIONS} permutations, compilation included"
    compare(work, ours, "RidgeCV (scaled up)", theirs * PERMUTATIONS, np.abs(r - found[1]).max(), 1e-3, flops)


if __name__ == "__main__":
    main()
