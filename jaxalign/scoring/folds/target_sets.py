"""Targets that share their folds, and the rows that belong together."""

import dataclasses

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.encoding.splits import Fold
from jaxalign.readout.tokens import rows_by_group
from jaxalign.scoring.protocols import Protocol

# With two rows, r is always 1 or -1.
FEWEST_TEST_ROWS = 3


@dataclasses.dataclass(frozen=True)
class Part:
    """Targets that share folds, and so a penalty and a choice of layer. Each has one part in each experiment."""

    rows: np.ndarray  # indices into the benchmark's response rows
    targets: np.ndarray
    folds: list[Fold]  # indices into `rows`
    groups: np.ndarray  # [row]: what is left out together when choosing the penalty
    contiguous: bool = False  # the folds are blocks of neighbouring rows, not groups
    experiment: int = 0
    stretch: int = 0  # if groups are not independent: how many neighbouring rows are resampled or permuted as one
    notes: tuple[str, ...] = ()  # why the folds are not the usual ones


def row_groups(benchmark: Benchmark, protocol: Protocol) -> np.ndarray | None:
    """[row] codes of the groups that belong together: the fold grouping, or else the context."""
    groups = benchmark.grouping(protocol.fold_grouping)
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
