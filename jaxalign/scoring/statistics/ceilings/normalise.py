"""Scores as shares of a ceiling."""

import numpy as np

from jaxalign.encoding.nan_statistics import mean_present, median_present
from jaxalign.scoring.protocols import Summarising
from jaxalign.scoring.statistics import aggregate
from jaxalign.scoring.statistics.ceilings.choose import Ceiling

# Dividing by less than this magnifies noise and nothing else.
LOWEST_CEILING = 0.01
_MAD_TO_DEVIATION = 1.4826


def normalise(
    ceiling: Ceiling,
    settings: Summarising,
    by_experiment: np.ndarray,
    by_target: np.ndarray,
    subject_of_target: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each score, its normalised value, and the spread of that over subjects (not a standard error)."""
    missing = np.full(len(by_target), np.nan)
    if ceiling.value is None or min(ceiling.by_experiment or [ceiling.value]) < LOWEST_CEILING:
        return missing, missing
    limits = (0, 1) if settings.clip else (-np.inf, np.inf)
    if settings.aggregation == "pooled":
        return np.clip(by_experiment / ceiling.by_experiment, *limits).mean(axis=1), missing
    if settings.normalisation == "targets" and ceiling.by_target is not None:
        # The original's optimiser stops just short of a ceiling of 0, which leaves such targets huge but signed.
        subjects = aggregate.by_subject(by_target / np.maximum(ceiling.by_target, 1e-12), subject_of_target)
    else:
        subjects = aggregate.by_subject(by_target, subject_of_target) / ceiling.value
    middle = median_present(subjects)
    if settings.spread == "mad":
        spread = _MAD_TO_DEVIATION * median_present(np.abs(subjects - middle[:, None]))
    else:
        mean = mean_present(subjects, axis=1)
        spread = np.sqrt(mean_present(np.square(subjects - mean[:, None]), axis=1))
    return np.clip(middle, *limits), spread
