"""Story fMRI's regressions beside himalaya, on simulated words and voxels.

    python -m perf.stories [voxels] [banded] [banded30] [--full] [--backends torch numpy]

Features are words' vectors with a language model's falling spectrum, resampled to scans, with four delays. The last
run is held out, and each of the others is left out in turn to choose a penalty for each voxel. Banded ridge adds
a second space, and tries 3 weightings of the two, or 30. The default sizes keep the shape of the full one, which is
3,000 scans of 3,072 units and 20,000 voxels.
"""

import argparse
from typing import Any

import numpy as np
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV, MultipleKernelRidgeCV
from sklearn.model_selection import LeaveOneGroupOut

import jaxalign
from jaxalign.encoding.nan_statistics import pearson
from jaxalign.encoding.resampling import delayed, lanczos_weights
from perf.common import compare, timed

ALPHAS = np.logspace(1, 10, 10)
TIE = 2e-6  # between errors: what jaxalign takes for equal, and rounding on both sides
RUNS, SCANS, UNITS, VOXELS = 10, 3000, (768, 128), 20_000
# For each work: the first space's weights, and the share of the full size that is timed by default.
WORKS = {"voxels": ([1], 2 / 3), "banded": ([0.5, 0.1, 0.9], 1 / 2), "banded30": (np.linspace(0.03, 0.97, 30), 1 / 3)}


def story_features(random: np.random.Generator, runs: np.ndarray, units: int) -> np.ndarray:
    mixing = random.standard_normal((units, units), np.float32) * np.arange(1, units + 1, dtype="f")[:, None] ** -0.6
    each = []
    for scans in np.bincount(runs):
        weights = lanczos_weights(np.sort(random.uniform(0, 2 * scans, 5 * scans)), 2.0 * np.arange(scans) + 1)
        each.append(delayed(weights @ random.standard_normal((5 * scans, units), np.float32) @ mixing, (1, 2, 3, 4)))
    features = np.concatenate(each)
    return (features - features.mean(axis=0)) / features.std(axis=0)


def run(work: str, scale: float, backends: list[str]) -> None:
    random, scans, voxels = np.random.default_rng(0), round(scale * SCANS), round(scale * VOXELS)
    shares = random.permutation(WORKS[work][0])
    weights = np.column_stack([shares, 1 - shares])
    runs = np.sort(random.choice(RUNS, scans, p=random.dirichlet([40] * RUNS)))
    spaces = [story_features(random, runs, round(scale * units)) for units in UNITS]
    responses = random.standard_normal((scans, voxels), np.float32)
    for space in spaces:
        strength = random.exponential(0.25 / np.sqrt(space.shape[1]), voxels).astype(np.float32)
        responses += space @ (random.standard_normal((space.shape[1], voxels), np.float32) * strength)
    train, test = np.flatnonzero(runs < RUNS - 1), np.flatnonzero(runs == RUNS - 1)
    responses -= responses[train].mean(axis=0)
    inner = list(LeaveOneGroupOut().split(train, groups=runs[train]))
    options = {"alphas": ALPHAS, "standardize": False, "equal_groups": True, "progress": False}
    batches = {"n_targets_batch": 2000, "n_targets_batch_refit": 1000}

    def our_voxels() -> tuple[np.ndarray, None]:
        fit = jaxalign.ridge_scores(spaces[0], responses, [(train, test)], runs, per_target=True, **options)
        return fit.r[0, 0], None

    def our_banded() -> tuple[np.ndarray, np.ndarray]:
        """Also each voxel's weighting."""
        fit = jaxalign.banded_scores(spaces, responses, [(train, test)], runs, weights=weights, **options)
        return fit.r[0], np.abs(fit.weights[0, 0] - shares[:, None]).argmin(axis=0)

    def their_voxels() -> tuple[Any, None]:
        model = KernelRidgeCV(ALPHAS, cv=inner, fit_intercept=True, solver_params=batches, warn=False)
        return model.fit(spaces[0][train], responses[train]).predict(spaces[0][test]), None

    def their_banded() -> tuple[Any, Any]:
        """Also the [weighting, voxel] inner errors."""
        settings = {"n_iter": weights, "alphas": ALPHAS, "progress_bar": False, **batches}
        model = MultipleKernelRidgeCV("precomputed", solver_params=settings, cv=inner, fit_intercept=True)
        model.fit(np.stack([x[train] @ x[train].T for x in spaces]), responses[train])
        return model.predict(np.stack([x[test] @ x[train].T for x in spaces])), -model.cv_scores_

    ours, theirs = (our_voxels, their_voxels) if work == "voxels" else (our_banded, their_banded)
    first, (r, chosen) = timed(ours)
    states = {"first call": first} | ({"compiled": timed(ours)[0]} if work == "voxels" else {})
    # For each candidate: the projection, about four products for the penalties, and the left-out runs' systems.
    flops = 2 * len(train) * (5.2 * len(train) + len(ALPHAS) * len(test)) * voxels * len(weights)
    size = f"{scans:,} scans x {spaces[0].shape[1]:,} -> {voxels:,} voxels"
    for name in backends:
        backend = set_backend(name)
        seconds, (predicted, errors) = timed(theirs)
        differences = np.abs(r - pearson(backend.to_numpy(predicted).astype(float), responses[test]))
        # Where two candidates tie within float32's rounding, each library may take either.
        print(f"{(differences > 1e-3).sum()} of {differences.size} voxels differ by over 1e-3")
        if errors is not None:
            errors = backend.to_numpy(errors)
            tied = (errors <= (1 + TIE) * errors.min(axis=0)) & (
                np.arange(len(errors))[:, None] != errors.argmin(axis=0)
            )
            differences = differences[~tied[chosen, np.arange(voxels)]]
            print(f"{(differences > 1e-3).sum()} do apart from ties between weightings")
        for state, own in states.items():
            label, difference = f"{work}, {size}, {state}", np.quantile(differences, 0.999)
            compare(label, own, f"himalaya ({name})", seconds, difference, 1e-3, flops)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", nargs="*", default=list(WORKS))
    parser.add_argument("--full", action="store_true", help="the full size, which takes minutes")
    parser.add_argument("--backends", nargs="*", default=["torch"])
    flags = parser.parse_args()
    for work in flags.work:
        run(work, 1 if flags.full else WORKS[work][1], flags.backends)


if __name__ == "__main__":
    main()
