"""How well one half of the readers agrees with the other: the published protocols' ceilings for reading times."""

import numpy as np

from jaxalign.encoding.nan_statistics import mean_present, median_present, pearson
from jaxalign.scoring.folds.target_sets import FoldedData

_HALVINGS = 10


def split_half_reliability(times: np.ndarray, absolute: bool = True) -> float:
    """Of the mean over the readers of [word, reader]: the median over halvings of r, by Spearman and Brown."""
    random = np.random.RandomState(0)
    readers = np.arange(times.shape[1])
    values = []
    for _ in range(_HALVINGS):
        half = np.isin(readers, random.choice(readers, len(readers) // 2, replace=False))
        r = float(pearson(mean_present(times[:, half], axis=1), mean_present(times[:, ~half], axis=1)))
        r = abs(r) if absolute else max(r, 0)
        values.append(2 * r / (1 + r))
    return float(median_present(np.array(values)))


def of_readers(data: FoldedData) -> tuple[np.ndarray, float]:
    """A reader's r with the others' mean, corrected for that mean's own noise, estimates their r with the truth.

    Returns that for each target, and the reliability of the mean over readers.
    """
    benchmark = data.benchmark
    scored = data.scored_targets
    one_measure = len(np.unique(benchmark.subjects)) == len(benchmark.subjects)
    measures = np.zeros(len(scored)) if one_measure else benchmark.targets
    # Words have different readers, whose speeds would otherwise pass for differences between the words. A score is
    # r within a fold, so a change of speed from one fold to the next must not count either.
    tests = [np.ix_(rows, each.targets) for each in data.target_sets for rows in each.tested_rows]
    responses = np.asarray(data.responses)
    centred, others = np.full((2, *data.responses.shape), np.nan)
    for test in tests:
        centred[test] = responses[test] - mean_present(responses[test], axis=0)
    of_others, reliabilities = np.full(len(scored), np.nan), []
    for measure in np.unique(measures[scored]):
        columns = np.flatnonzero(scored & (measures == measure))
        times = centred[:, columns]
        present = ~np.isnan(times)
        counts = present.sum(axis=1, keepdims=True) - present
        others[:, columns] = (np.nansum(times, axis=1, keepdims=True) - times) / np.where(counts, counts, np.nan)
        reliabilities.append(split_half_reliability(times, absolute=False))
        readers = present.sum() / max(present.any(axis=1).sum(), 1)
        if reliabilities[-1] > 0 and readers > 1:
            # Spearman and Brown again, for a mean of one reader fewer.
            of_others[columns] = reliabilities[-1] * (readers - 1) / (readers - reliabilities[-1])
    by_fold = np.full((len(tests), len(scored)), np.nan)
    for r, test in zip(by_fold, tests, strict=True):
        r[test[1].ravel()] = pearson(centred[test], others[test])
    values = mean_present(by_fold, axis=0) / np.sqrt(of_others)
    return values, float(median_present(np.array(reliabilities)))
