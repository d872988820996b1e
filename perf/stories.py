"""Story fMRI's regressions beside himalaya, on simulated words and voxels.

    python -m perf.stories [voxels | banded] [--scans=3000] [--voxels=20000] [--runs=10]

Features are words' vectors with a language model's falling spectrum, resampled to scans, with four delays. The last
run is held out, and each of the others is left out in turn to choose a penalty for each voxel.
"""

import argparse

import numpy as np
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV, MultipleKernelRidgeCV
from sklearn.model_selection import LeaveOneGroupOut

import jaxalign
from jaxalign.encoding.resampling import delayed, lanczos_weights
from jaxalign.scoring.statistics.aggregate import pearson
from perf.common import compare, timed

ALPHAS = np.logspace(1, 10, 10)
WEIGHTS = np.array([[0.5, 0.5], [0.1, 0.9], [0.9, 0.1]])


def story_features(random: np.random.Generator, runs: np.ndarray, units: int) -> np.ndarray:
    mixing = random.standard_normal((units, units), np.float32) * np.arange(1, units + 1, dtype="f")[:, None] ** -0.6
    each = []
    for scans in np.bincount(runs):
        weights = lanczos_weights(np.sort(random.uniform(0, 2 * scans, 5 * scans)), 2.0 * np.arange(scans) + 1)
        each.append(delayed(weights @ random.standard_normal((5 * scans, units), np.float32) @ mixing, (1, 2, 3, 4)))
    features = np.concatenate(each)
    return (features - features.mean(axis=0)) / features.std(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=["voxels", "banded"])
    parser.add_argument("--scans", type=int, default=3000)
    parser.add_argument("--voxels", type=int, default=20000)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--backends", nargs="*", default=["numpy", "torch"])
    flags = parser.parse_args()
    random = np.random.default_rng(0)
    runs = np.sort(random.choice(flags.runs, flags.scans, p=random.dirichlet([40] * flags.runs)))
    spaces = [story_features(random, runs, units) for units in (768, 128)]
    responses = random.standard_normal((flags.scans, flags.voxels), np.float32)
    for space in spaces:
        strength = random.exponential(0.25 / np.sqrt(space.shape[1]), flags.voxels).astype(np.float32)
        responses += space @ (random.standard_normal((space.shape[1], flags.voxels), np.float32) * strength)
    train, test = np.flatnonzero(runs < flags.runs - 1), np.flatnonzero(runs == flags.runs - 1)
    responses -= responses[train].mean(axis=0)
    inner = list(LeaveOneGroupOut().split(train, groups=runs[train]))
    options = {"alphas": ALPHAS, "standardize": False, "equal_groups": True, "progress": False}
    batches = {"n_targets_batch": 2000, "n_targets_batch_refit": 1000}

    def our_voxels() -> np.ndarray:
        return jaxalign.ridge_scores(spaces[0], responses, [(train, test)], runs, per_target=True, **options).r[0, 0]

    def our_banded() -> np.ndarray:
        return jaxalign.banded_scores(spaces, responses, [(train, test)], runs, weights=WEIGHTS, **options).r[0]

    def their_voxels() -> np.ndarray:
        model = KernelRidgeCV(ALPHAS, cv=inner, fit_intercept=True, solver_params=batches, warn=False)
        return model.fit(spaces[0][train], responses[train]).predict(spaces[0][test])

    def their_banded() -> np.ndarray:
        settings = {"n_iter": WEIGHTS, "alphas": ALPHAS, "progress_bar": False, **batches}
        model = MultipleKernelRidgeCV("precomputed", solver_params=settings, cv=inner, fit_intercept=True)
        model.fit(np.stack([x[train] @ x[train].T for x in spaces]), responses[train])
        return model.predict(np.stack([x[test] @ x[train].T for x in spaces]))

    for work in flags.work:
        ours, theirs = {"voxels": (our_voxels, their_voxels), "banded": (our_banded, their_banded)}[work]
        first, r = timed(ours)
        again = timed(ours)[0] if work == "voxels" else None
        # For each candidate: the projection, about four products for the penalties, and the left-out runs' systems.
        per_voxel = len(train) * (5.2 * min(len(train), 3072) + len(ALPHAS) * len(test))
        flops = 2 * per_voxel * flags.voxels * (1 if work == "voxels" else len(WEIGHTS))
        for name in flags.backends:
            backend = set_backend(name)
            seconds, predicted = timed(theirs)
            differences = np.abs(r - pearson(backend.to_numpy(predicted).astype(float), responses[test]))
            # Where two candidates tie within float32's rounding, each library may take either.
            print(f"{(differences > 1e-3).sum()} of {differences.size} voxels differ by over 1e-3")
            difference = np.quantile(differences, 0.999)
            for state, own in {"first call": first, "compiled": again}.items():
                if own:
                    compare(f"{work}, {state}", own, f"himalaya ({name})", seconds, difference, 1e-3, flops)


if __name__ == "__main__":
    main()
