"""How the size of the signal, or of the noise, differs between folds."""

from collections.abc import Sequence

import numpy as np


def fold_profile(by_row: np.ndarray, tests: Sequence[np.ndarray]) -> np.ndarray:
    """[fold]: the mean of `by_row` in each fold's test rows, relative to the other folds'. 1 where it is all NaN.

    The means are drawn together until they vary only by what chance does not explain.
    """
    samples = [by_row[test][~np.isnan(by_row[test])] for test in tests]
    known = np.array([len(sample) > 1 for sample in samples])
    means = np.array([sample.mean() for sample in samples if len(sample) > 1])
    profile = np.ones(len(tests))
    if len(means) > 1 and means.mean() > 0:
        chance = np.mean([sample.var(ddof=1) / len(sample) for sample in samples if len(sample) > 1])
        if means.var(ddof=1) > chance:
            kept = np.sqrt(1 - chance / means.var(ddof=1))
            profile[known] = np.maximum(1 + kept * (means / means.mean() - 1), 0)
    return profile / profile.mean()
