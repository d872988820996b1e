"""Sets of targets that share their folds, and the rows that belong together."""

import dataclasses
import functools

import numpy as np

from jaxalign.datasets.benchmark import Benchmark, natural_codes
from jaxalign.encoding.responses import Responses, take
from jaxalign.encoding.splits import Fold
from jaxalign.readout.tokens import rows_by_group

# With two rows, r is always 1 or -1.
FEWEST_TEST_ROWS = 3


@dataclasses.dataclass(frozen=True)
class TargetSet:
    """Targets that share folds, and so a penalty and a choice of layer. A target is in one for each experiment."""

    rows: np.ndarray  # indices into the benchmark's response rows
    targets: np.ndarray
    folds: list[Fold]  # indices into `rows`
    groups: np.ndarray  # [row]: what is left out together when choosing the penalty
    contiguous: bool = False  # the folds are blocks of neighbouring rows, not groups
    experiment: int = 0
    stretch: int = 0  # if groups are not independent: how many neighbouring rows are resampled or permuted as one
    cells: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))  # [row]: see `cells.py`
    notes: tuple[str, ...] = ()  # why the folds are not the usual ones

    @property
    def tested_rows(self) -> list[np.ndarray]:
        """For each fold, indices into the benchmark's response rows."""
        return [self.rows[test] for _, test in self.folds]


@dataclasses.dataclass(frozen=True, eq=False)
class FoldedData:
    """A benchmark with its responses as they are fitted, and their folds."""

    benchmark: Benchmark
    responses: Responses  # [row, target]
    target_sets: list[TargetSet]
    readers: np.ndarray | None  # [row, reader], where `responses` is their mean

    @functools.cached_property
    def subject_of_target(self) -> np.ndarray:
        """[target] codes from 0."""
        return natural_codes(self.benchmark.subjects)

    @property
    def experiments(self) -> dict[int, list[TargetSet]]:
        """The target sets of each experiment that has any, in order."""
        codes = sorted({each.experiment for each in self.target_sets})
        return {code: [each for each in self.target_sets if each.experiment == code] for code in codes}

    @property
    def scored_targets(self) -> np.ndarray:
        """[target]: whether it is in any set."""
        return np.isin(np.arange(self.responses.shape[1]), np.concatenate([each.targets for each in self.target_sets]))

    def responses_of(self, target_set: TargetSet) -> Responses:
        if (len(target_set.rows), len(target_set.targets)) == self.responses.shape and all(
            (np.diff(each) > 0).all() for each in (target_set.rows, target_set.targets)
        ):
            return self.responses
        return take(self.responses, target_set.rows, target_set.targets)

    def features_at(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From [layer, stimulus, unit] to these response rows, without a copy when that is all of them."""
        if self.benchmark.scans:
            features = self.benchmark.scans.resample(features)
        else:
            rows = self.benchmark.stimulus_of_row[rows]
        return features if np.array_equal(rows, np.arange(features.shape[1])) else features[:, rows]


def row_groups(benchmark: Benchmark, fold_grouping: str = "fold") -> np.ndarray | None:
    """[row] codes of the groups that belong together: the fold grouping, or else the context."""
    groups = benchmark.grouping(fold_grouping)
    groups = benchmark.grouping("context") if groups is None else groups
    return None if groups is None else groups[benchmark.stimulus_of_row]


def repeat_codes(benchmark: Benchmark) -> np.ndarray:
    """[row] codes, equal for the same place in the same whole text. Lone words recur anywhere, and do not count."""
    codes = np.arange(len(benchmark.stimuli))
    first: dict[tuple, list[int]] = {}
    for members in rows_by_group(benchmark.grouping("context"), len(codes)):
        texts = tuple(tuple(benchmark.stimuli[member].split()) for member in members)
        if sum(map(len, texts)) > 1:
            earlier = first.setdefault(texts, members)
            codes[members] = earlier
            if benchmark.scans and earlier is not members:
                # Scans of two showings need not line up, so the whole text counts as one.
                codes[earlier] = codes[members] = earlier[0]
    return codes[benchmark.stimulus_of_row]
