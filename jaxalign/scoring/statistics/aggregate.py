"""From r for each fold and target to one number."""

from collections.abc import Sequence

import numpy as np

from jaxalign.encoding.nan_statistics import mean_present as mean_present
from jaxalign.encoding.nan_statistics import median_present as median_present
from jaxalign.encoding.nan_statistics import pearson as pearson
from jaxalign.scoring.folds.target_sets import Part


def mean_over_parts(values: Sequence[np.ndarray], columns: Sequence[np.ndarray], targets: int) -> np.ndarray:
    """From each part's [..., its target] values to [..., target]. A target's parts are its experiments."""
    total, count = np.zeros((2, *values[0].shape[:-1], targets), np.float32)
    for part_values, part_columns in zip(values, columns, strict=True):
        present = ~np.isnan(part_values)
        chosen = slice(None) if len(part_columns) == targets else part_columns
        total[..., chosen] += np.where(present, part_values, 0)
        count[..., chosen] += present
    return total / np.where(count, count, np.nan)


def by_target(parts: Sequence[Part], r: Sequence[np.ndarray], targets: int) -> np.ndarray:
    """Each part's [score, fold, its target] to [score, target]."""
    return mean_over_parts([mean_present(each, axis=1) for each in r], [part.targets for part in parts], targets)


def by_subject(values: np.ndarray, subject_codes: np.ndarray) -> np.ndarray:
    """[..., target] to [..., subject]."""
    subjects = range(subject_codes.max() + 1)
    return np.stack([median_present(values[..., subject_codes == subject]) for subject in subjects], axis=-1)


def by_experiment(parts: Sequence[Part], r: Sequence[np.ndarray], subject_codes: np.ndarray) -> np.ndarray:
    """[score, experiment]: the median over subjects, for each experiment alone."""
    experiments = []
    for experiment in sorted({part.experiment for part in parts}):
        own = [index for index, part in enumerate(parts) if part.experiment == experiment]
        targets = by_target([parts[index] for index in own], [r[index] for index in own], len(subject_codes))
        experiments.append(median_present(by_subject(targets, subject_codes)))
    return np.stack(experiments, axis=-1)


def pooled(parts: Sequence[Part], r: Sequence[np.ndarray]) -> np.ndarray:
    """[score, experiment]: the mean over folds of the median over all targets."""
    experiments = []
    for experiment in sorted({part.experiment for part in parts}):
        own = [each for part, each in zip(parts, r, strict=True) if part.experiment == experiment]
        experiments.append(mean_present(median_present(np.concatenate(own, axis=-1)), axis=1))
    return np.stack(experiments, axis=-1)
