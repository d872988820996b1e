"""Times one layer against 180 simulated readers of the 10,256 Natural Stories words, and a scikit-learn loop.

    python -m perf.readers [--readers=180]

The features are GPT-2's. scikit-learn is timed on the first reader and scaled up by its share of responses.
"""

import argparse
from unittest import mock

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

import jaxalign
from jaxalign.datasets.published_readers import read_natural_stories_means
from jaxalign.encoding.solvers import shifted
from jaxalign.encoding.solvers.penalty import RELATIVE_ALPHAS
from perf.common import DATA, compare, timed

TIMED_READERS, LAYER = 1, 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readers", type=int, default=180)
    readers = parser.parse_args().readers
    folder = DATA / "naturalstories"
    corpus = read_natural_stories_means(folder / "all_stories.tok", folder / "processed_wordinfo.tsv")
    stories = corpus["groupings"]["context"]
    x = jaxalign.extract(jaxalign.load_model("openai-community/gpt2"), corpus["texts"], stories, cache=True)[LAYER]
    random = np.random.default_rng(0)
    y = np.log(corpus["responses"]) + random.normal(0, 0.3, (len(x), readers))
    # Each reader has five of the stories, less a few words.
    read = random.permuted(np.tile(np.arange(10) < 5, (readers, 1)), axis=1)
    y[~read.T[stories - 1] | (random.random(y.shape) < 0.02)] = np.nan
    folds = list(GroupKFold(5).split(x, groups=stories))
    solve, products = shifted.solve, []

    def counted(features: np.ndarray, systems: shifted.Systems, *rest: object) -> shifted.Solved:
        """The products depend on how soon the iteration converges. Only those with fitted rows count."""
        solved = solve(features, systems, *rest)
        products.append(4 * int(solved.steps) * int(systems.fitted.sum()) * x.shape[1])
        return solved

    with mock.patch.object(shifted, "solve", counted):
        ours, fit = timed(lambda: jaxalign.ridge_scores(x, y, folds, stories, progress=False))

    def loop(choosing: bool) -> np.ndarray:
        r = np.full((len(folds), TIMED_READERS), np.nan)
        for reader, fold in np.ndindex(r.T.shape):
            train, test = (rows[~np.isnan(y[rows, reader])] for rows in folds[fold])
            if len(test):
                scaler = StandardScaler().fit(x[train])
                ridge = RidgeCV(np.array(RELATIVE_ALPHAS) * x.shape[1]) if choosing else Ridge(fit.alpha[0, fold])
                predicted = ridge.fit(scaler.transform(x[train]), y[train, reader]).predict(scaler.transform(x[test]))
                r[fold, reader] = np.corrcoef(predicted, y[test, reader])[0, 1]
        return r

    scale = np.isfinite(y).sum() / np.isfinite(y[:, :TIMED_READERS]).sum()
    (choosing, _), (given, r) = timed(lambda: loop(True)), timed(lambda: loop(False))
    difference = np.nanmax(np.abs(r - fit.r[0, :, :TIMED_READERS]))
    print(f"Penalties {fit.alpha[0].round()}. Ridge, told those penalties and choosing none: {given * scale:.0f} s.")
    work = f"{readers} readers of {len(x):,} words x {x.shape[1]}, compilation included"
    compare(work, ours, "RidgeCV (scaled up)", choosing * scale, difference, 1e-4, sum(products))


if __name__ == "__main__":
    main()
