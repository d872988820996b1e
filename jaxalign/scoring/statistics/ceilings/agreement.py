"""What subjects with the same targets have in common, and so the r that their shared response would reach."""

from collections.abc import Sequence

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.fold_profile import fold_profile
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses, block_width, take
from jaxalign.encoding.splits import members_of, stack_padded
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, TargetSet

_STEPS = 60
_TINY = 1e-12


def same_targets(benchmark: Benchmark) -> np.ndarray:
    """[name, subject]: the targets that have each name, padded with -1. A name needs two subjects."""
    subjects, subject_codes = np.unique(benchmark.subjects, return_inverse=True)
    if benchmark.reading_times and len(subjects) == len(subject_codes):
        return np.arange(len(subjects))[None]
    shared = []
    if benchmark.named_targets:
        names = np.unique(benchmark.targets, return_inverse=True)[1]
        # A name that a subject has twice, such as a region's on each of its voxels, does not say which is which.
        _, pairs, counts = np.unique(names * len(subjects) + subject_codes, return_inverse=True, return_counts=True)
        single = counts[pairs] == 1
        shared = [each[single[each]] for each in members_of(names) if single[each].sum() > 1]
    return stack_padded(shared) if shared else np.zeros((0, 0), int)


def shared_ceilings(
    responses: Responses, target_sets: Sequence[TargetSet], same: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[draw, target] for one experiment's sets, with [draw, row] `weights`. NaN for a target that nobody shares."""
    ceilings = np.full((len(weights), responses.shape[1]), np.nan, np.float32)
    width = block_width(4 * max(weights.shape) * same.shape[1])
    for start in range(0, len(same), width):
        targets = same[start : start + width]
        real = targets >= 0
        scores, shares = np.zeros((2, *targets.shape, len(responses)))
        scores[real], shares[real] = standardise(responses, target_sets, targets[real])
        loadings, products = _loadings(scores, shares, weights)
        for target_set in target_sets:
            own = np.isin(targets, target_set.targets)
            # One fold has too few rows for loadings of its own, but a score is a mean over folds of such roots.
            profile = fold_profile(mean_present(products[own], axis=0), target_set.tested_rows)
            ceilings[:, targets[own]] = loadings[own].T * np.sqrt(profile).mean()
    return ceilings


def standardise(responses: Responses, target_sets: Sequence[TargetSet], targets: np.ndarray) -> np.ndarray:
    """Two of [target, row]: z-scores within each test fold, and each row's share of its fold. Both are 0 in a gap.

    A score is a mean of r within folds, so no level or scale of a subject or fold counts, and folds count alike.
    """
    result = np.zeros((2, len(targets), len(responses)))
    order = np.argsort(targets)
    values = np.asarray(take(responses, np.arange(len(responses)), targets[order]), float)
    for target_set in target_sets:
        own = np.flatnonzero(np.isin(targets[order], target_set.targets))
        for rows in target_set.tested_rows:
            tested = values[np.ix_(rows, own)]
            tested -= np.fmax.reduce(tested, axis=0)  # so that a constant target is exactly 0
            tested -= mean_present(tested, axis=0)
            spread, count = np.sqrt(mean_present(np.square(tested), axis=0)), (~np.isnan(tested)).sum(axis=0)
            scores = (tested / np.where((spread > 0) & (count >= FEWEST_TEST_ROWS), spread, np.nan)).T
            place = np.ix_(order[own], rows)
            result[0][place], result[1][place] = (
                np.nan_to_num(scores),
                ~np.isnan(scores) / np.maximum(count, 1)[:, None],
            )
    return result


def _loadings(scores: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[name, subject, draw]: each subject's r with the shared response, from [name, subject, row] arrays.

    The r between two subjects is the product of their loadings. So a subject's mean r with the others is their own
    loading times the mean of the others' loadings, which is solved for all at once (Thurstone's centroid).
    Also returns the products of each response with the others' mean.
    """
    present = shares > 0
    others = present.sum(axis=1, keepdims=True) - present
    shares = np.where(others > 0, shares, 0)
    per_other = shares / np.maximum(others, 1)
    squares = np.square(scores)
    products = scores * (scores.sum(axis=1, keepdims=True) - scores)
    own, theirs = shares * squares, per_other * (squares.sum(axis=1, keepdims=True) - squares)
    scale = np.sqrt(np.maximum((own @ weights.T) * (theirs @ weights.T), _TINY))
    mean_r = np.maximum((per_other * products) @ weights.T, 0) / scale
    # [name, subject, other]: how much each of the others counts in that mean, given who has which rows.
    overlap = per_other @ present.swapaxes(1, 2).astype(float) * (1 - np.eye(scores.shape[1]))
    total = overlap.sum(axis=2, keepdims=True)
    overlap /= np.maximum(total, _TINY)
    # This is already the answer for equally noisy subjects, and all that can be said of two.
    loadings = np.sqrt(mean_r)
    for _ in range(_STEPS):
        loadings = np.minimum(np.sqrt(loadings * mean_r / np.maximum(overlap @ loadings, _TINY)), 1)
    return np.where(total > 0, loadings, np.nan), products / np.where(shares > 0, others, np.nan)
