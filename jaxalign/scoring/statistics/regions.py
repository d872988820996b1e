"""The sets of targets that get a score of their own."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxalign.datasets.benchmark import Benchmark, natural_codes
from jaxalign.encoding.splits import members_of
from jaxalign.scoring.design import Design
from jaxalign.scoring.statistics import aggregate

# More names than a dense EEG cap has are voxels; and more columns of reading times than these are readers.
MOST_NAMED_TARGETS, MOST_READING_MEASURES = 128, 8


class Region(NamedTuple):
    name: str
    targets: np.ndarray  # indices of those that are scored
    subject_of_target: np.ndarray  # for each of them, its code among all subjects
    subjects: int  # how many the benchmark has

    def by_subject(self, values: np.ndarray) -> np.ndarray:
        """From [..., any target] to [..., any subject], with NaN for a subject who lacks the region."""
        present, codes = np.unique(self.subject_of_target, return_inverse=True)
        medians = np.full((*values.shape[:-1], self.subjects), np.nan, values.dtype)
        medians[..., present] = aggregate.by_subject(values[..., self.targets], codes)
        return medians


@dataclasses.dataclass(frozen=True)
class Regions:
    """Empty, and so false, for a benchmark that has none."""

    members: list[Region]
    of_target: np.ndarray  # [target]: an index into `members`, or -1

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Region]:
        return iter(self.members)

    def within(self, targets: np.ndarray) -> np.ndarray | None:
        """`of_target` for some targets, or None if there are no regions."""
        return self.of_target[targets] if self.members else None


def find_regions(design: Design) -> Regions:
    """The benchmark's regions, or else its named targets. Regions come in natural order, and targets in their own."""
    benchmark, subjects = design.benchmark, design.subject_of_target
    labels = benchmark.regions
    # One target by itself has no pattern for RSA or CKA to compare.
    if labels is None and _names_are_regions(benchmark) and not design.fitting.is_similarity:
        labels = benchmark.targets
    members, of_target = [], np.full(len(subjects), -1)
    if labels is not None and design.readers is None:
        labelled = np.flatnonzero((labels != "") & design.scored_targets)
        found = [labelled[each] for each in members_of(natural_codes(labels[labelled]))] if len(labelled) else []
        if benchmark.regions is None:
            found.sort(key=lambda targets: targets[0])
        for index, targets in enumerate(found):
            members.append(Region(str(labels[targets[0]]), targets, subjects[targets], subjects.max() + 1))
            of_target[targets] = index
    return Regions(members, of_target)


def _names_are_regions(benchmark: Benchmark) -> bool:
    """Not if no two subjects share a name: then the names are those of readers, or of each one's own electrodes."""
    if not benchmark.named_targets:
        return False
    names, subjects = len(np.unique(benchmark.targets)), len(np.unique(benchmark.subjects))
    shared = subjects == 1 or len(set(zip(benchmark.subjects, benchmark.targets, strict=True))) > names
    return shared and 1 < names <= (MOST_READING_MEASURES if benchmark.reading_times else MOST_NAMED_TARGETS)
