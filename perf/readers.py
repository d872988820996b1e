"""Times one layer against 180 simulated readers of the 10,256 Natural Stories words, and a scikit-learn loop.

    python -m perf.readers

The features are GPT-2's. scikit-learn is timed on the first few readers and scaled up by their share of the responses.
"""

from collections.abc import Callable
from unittest import mock

import jax
import numpy as np
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

import jaxalign
from jaxalign.datasets.published_readers import read_natural_stories_means
from jaxalign.encoding.solvers import lanczos
from jaxalign.encoding.solvers.penalty import RELATIVE_ALPHAS
from perf.common import DATA, compare, timed

READERS, TIMED_READERS, LAYER = 180, 3, 6


def main() -> None:
    folder = DATA / "naturalstories"
    corpus = read_natural_stories_means(folder / "all_stories.tok", folder / "processed_wordinfo.tsv")
    stories = corpus["groupings"]["context"]
    x = jaxalign.extract(jaxalign.load_model("openai-community/gpt2"), corpus["texts"], stories, cache=True)[LAYER]
    random = np.random.default_rng(0)
    y = np.log(corpus["responses"]) + random.normal(0, 0.3, (len(x), READERS))
    # Each reader has five of the stories, less a few words.
    read = random.permuted(np.tile(np.arange(10) < 5, (READERS, 1)), axis=1)
    y[~read.T[stories - 1] | (random.random(y.shape) < 0.02)] = np.nan
    folds = list(GroupKFold(5).split(x, groups=stories))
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
    # The products depend on how soon the iteration converges, so they are counted on the timed readers.
    solve, products = lanczos._solve_shifted, []

    def counting(apply: Callable, sides: jax.Array, *rest: jax.Array) -> jax.Array:
        def counted(vectors: jax.Array) -> jax.Array:
            jax.debug.callback(lambda _: products.append(sides.size), vectors[0, 0])
            return apply(vectors)

        return solve(counted, sides, *rest)

    jax.clear_caches()
    with mock.patch.object(lanczos, "_solve_shifted", counting):
        jaxalign.ridge_scores(x, y[:, :TIMED_READERS], folds, stories, progress=False)
    flops = 4 * sum(products) * np.isfinite(y).sum() / TIMED_READERS
    compare("180 readers, compilation included", ours, "RidgeCV (scaled up)", choosing * scale, difference, 1e-3, flops)


if __name__ == "__main__":
    main()
