"""The folds of the published protocols, which are scikit-learn's."""

import warnings
from collections.abc import Iterator

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.encoding.responses import same_gaps
from jaxalign.encoding.splits import Fold
from jaxalign.errors import InputError, first_line
from jaxalign.scoring.folds.coverage import Coverage
from jaxalign.scoring.folds.target_sets import TargetSet, row_groups
from jaxalign.scoring.protocols import Folding


def by_splitter(benchmark: Benchmark, coverage: Coverage, folding: Folding) -> Iterator[TargetSet]:
    """The published splitters run over the positions of a target's responses, in the order of the data file."""
    # scikit-learn sorts the labels themselves, so they are passed as they are.
    labels = benchmark.groupings.get(folding.fold_grouping, benchmark.groupings.get("context"))
    if labels is None and folding.splitter in ("GroupKFold", "StratifiedKFold"):
        raise InputError(
            f"a published protocol needs groups for its folds: give {benchmark.name} a fold or context column"
        )
    split_by, groups = benchmark.grouping(folding.split_by), row_groups(benchmark, folding.fold_grouping)

    for cohorts in same_gaps(coverage.present):
        own = coverage.rows[coverage.present[:, cohorts[0]]]
        stimuli = benchmark.stimulus_of_row[own]
        own_labels = None if labels is None else _as_numbers_if_all(labels[stimuli])
        try:
            folds = _split(folding, len(own), own_labels)
        except ValueError as error:
            raise InputError(f"{benchmark.name} cannot be split by {folding.splitter}: {first_line(error)}") from error
        if split_by is not None:
            values = split_by[stimuli]
            folds = [
                (np.flatnonzero(np.isin(values, values[a])), np.flatnonzero(np.isin(values, values[b])))
                for a, b in folds
            ]
        yield TargetSet(own, coverage.targets(cohorts), folds, np.arange(len(own)) if groups is None else groups[own])


def _split(folding: Folding, rows: int, labels: np.ndarray | None) -> list[Fold]:
    if folding.splitter in ("KFold", "GroupKFold"):
        # These two only deal out shuffled groups, and importing scikit-learn takes half as long as their fits.
        groups = np.arange(rows) if labels is None or folding.splitter == "KFold" else labels
        shuffled = np.random.RandomState(folding.seed).permutation(np.unique(groups))
        if len(shuffled) < folding.folds:
            raise ValueError(f"{folding.folds} folds need as many groups, and there are {len(shuffled)}")
        tests = [np.isin(groups, each) for each in np.array_split(shuffled, folding.folds)]
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]

    from sklearn import model_selection  # slow to import

    options = {"train_size": 0.9} if folding.splitter == "ShuffleSplit" else {"shuffle": True}
    splitter = getattr(model_selection, folding.splitter)(folding.folds, random_state=folding.seed, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        return list(splitter.split(np.arange(rows), labels))


def _as_numbers_if_all(labels: np.ndarray) -> np.ndarray:
    """Whole-number labels sort as numbers in the original files."""
    return labels.astype(int) if np.char.isdecimal(labels).all() else labels
