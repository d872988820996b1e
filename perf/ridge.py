"""`ridge_scores` beside scikit-learn and himalaya, on simulated features and voxels of Pereira's size.

    python -m perf.ridge [--scale=10] [--backends torch numpy]

The peers fit layers one after another, so they are timed on one layer, and all figures are per layer.
"""

import argparse

import numpy as np
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut

import jaxalign
from jaxalign.encoding.nan_statistics import pearson
from perf.common import compare, timed

LAYERS, ROWS, UNITS, TARGETS = 13, 380, 768, 12155
ALPHAS = np.logspace(-1, 5, 13)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of targets")
    parser.add_argument("--backends", nargs="*", default=["torch"], help="himalaya's; the quickest counts")
    flags = parser.parse_args()
    targets = int(TARGETS * flags.scale)
    print(
        f"{LAYERS} layers of {ROWS} x {UNITS} -> {targets:,}; 5 folds, {len(ALPHAS)} penalties; times are for one layer"
    )
    random = np.random.default_rng(0)
    features = random.standard_normal((LAYERS, ROWS, UNITS), np.float32) * np.geomspace(3, 0.1, UNITS, dtype=np.float32)
    responses = features[0] @ random.standard_normal((UNITS, targets), np.float32) / 30
    responses += random.standard_normal(responses.shape, np.float32)
    groups = np.arange(ROWS) * 5 // ROWS
    folds = list(GroupKFold(5).split(responses, groups=groups))
    x = features[0]

    def ours(**options: object) -> tuple[float, float, np.ndarray]:
        def work() -> np.ndarray:
            return jaxalign.ridge_scores(
                features, responses, folds, alphas=ALPHAS, standardize=False, progress=False, **options
            ).r

        cold, _ = timed(work)
        warm, r = timed(work, 1 if options else 3)
        return cold / LAYERS, warm / LAYERS, r[0]

    def scikit_learn() -> np.ndarray:
        fitted = ((RidgeCV(ALPHAS).fit(x[train], responses[train]), test) for train, test in folds)
        return np.array([pearson(model.predict(x[test]), responses[test]) for model, test in fitted])

    def himalaya(backend_name: str) -> np.ndarray:
        backend, r = set_backend(backend_name), []
        for train, test in folds:
            inner = list(LeaveOneGroupOut().split(train, groups=groups[train]))
            model = KernelRidgeCV(ALPHAS, cv=inner, fit_intercept=True, solver_params={"n_targets_batch": 2000})
            predicted = model.fit(x[train], responses[train]).predict(x[test])
            r.append(pearson(backend.to_numpy(predicted), responses[test]))
        return np.array(r)

    train, test = map(len, folds[0])
    shared = len(folds) * 2 * train * (ROWS * UNITS + len(ALPHAS) * train**2 + (test + train / LAYERS) * targets)
    each = len(folds) * 2 * train * (ROWS * UNITS + (0.6 * len(ALPHAS) * train + ROWS) * targets)
    cold, warm, r = ours()
    theirs, expected = timed(scikit_learn)
    for state, seconds in (("first call", cold), ("compiled", warm)):
        compare(f"Shared penalty, {state}", seconds, "RidgeCV", theirs, np.abs(r - expected).max(), 1e-3, shared)

    cold, warm, r = ours(groups=groups, per_target=True)
    (theirs, expected), name = min(
        ((timed(lambda name=name: himalaya(name)), name) for name in flags.backends), key=lambda run: run[0][0]
    )
    # Where two penalties tie within float32's rounding, each library may take either.
    differences = np.abs(r - expected)
    print(
        f"{(differences > 1e-3).sum()} of {differences.size} values differ by over 1e-3; below is the 99.9th percentile"
    )
    for state, seconds in (("first call", cold), ("compiled", warm)):
        compare(
            f"Penalty per target, {state}",
            seconds,
            f"himalaya ({name})",
            theirs,
            np.quantile(differences, 0.999),
            1e-3,
            each,
        )


if __name__ == "__main__":
    main()
