"""From r for each fold and target to one number."""

from collections.abc import Sequence

import numpy as np

from jaxalign.encoding.nan_statistics import mean_present, median_present
from jaxalign.scoring.folds.target_sets import TargetSet


def mean_over_sets(values: Sequence[np.ndarray], columns: Sequence[np.ndarray], targets: int) -> np.ndarray:
    """From each target set's [..., its target] values to [..., target]. A target has a set in each experiment."""
    if len(values) == 1 and len(columns[0]) == targets:
        return values[0].astype(np.float32, copy=False)
    total, count = np.zeros((2, *values[0].shape[:-1], targets), np.float32)
    for own_values, own_columns in zip(values, columns, strict=True):
        present = ~np.isnan(own_values)
        chosen = slice(None) if len(own_columns) == targets else own_columns
        total[..., chosen] += np.where(present, own_values, 0)
        count[..., chosen] += present
    return total / np.where(count, count, np.nan)


def by_target(target_sets: Sequence[TargetSet], r: Sequence[np.ndarray], targets: int) -> np.ndarray:
    """From each set's [..., fold, its target] to [..., target]."""
    return mean_over_sets([mean_present(each, axis=-2) for each in r], [each.targets for each in target_sets], targets)


def by_subject(values: np.ndarray, subject_of_target: np.ndarray) -> np.ndarray:
    """From [..., target] to [..., subject]."""
    subjects = range(subject_of_target.max() + 1)
    return np.stack([median_present(values[..., subject_of_target == subject]) for subject in subjects], axis=-1)


def by_experiment(
    target_sets: Sequence[TargetSet], r: Sequence[np.ndarray], subject_of_target: np.ndarray, pooled: bool
) -> np.ndarray:
    """[experiment]: the median over subjects or, if `pooled`, the mean over folds of the median over all targets."""
    scores = []
    for experiment in sorted({each.experiment for each in target_sets}):
        own = [index for index, each in enumerate(target_sets) if each.experiment == experiment]
        own_sets, own_r = [target_sets[index] for index in own], [r[index] for index in own]
        if pooled:
            scores.append(mean_present(median_present(np.concatenate(own_r, axis=-1)), axis=0))
        else:
            targets = by_target(own_sets, own_r, len(subject_of_target))
            scores.append(median_present(by_subject(targets, subject_of_target)))
    return np.array(scores)
