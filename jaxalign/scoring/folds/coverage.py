"""Which targets have responses to which of an experiment's rows."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.encoding.responses import Responses, gaps_of
from jaxalign.encoding.splits import members_of
from jaxalign.scoring.protocols import Folding


@dataclasses.dataclass(frozen=True)
class Coverage:
    """A cohort is one subject's targets with the same gaps. They get the same folds, and are far fewer than targets."""

    experiment: int
    rows: np.ndarray  # those with any response, as indices into the benchmark's
    present: np.ndarray  # [row, cohort]
    subjects: np.ndarray  # [cohort]
    members: list[np.ndarray]  # each cohort's targets

    def targets(self, cohorts: np.ndarray) -> np.ndarray:
        return np.sort(np.concatenate([self.members[cohort] for cohort in cohorts]))

    def seen(self, cohorts: np.ndarray) -> np.ndarray:
        """[row]: whether any of these has a response."""
        return np.asarray(self.present[:, cohorts].any(axis=1))

    def by_subject(self) -> list[np.ndarray]:
        """Each subject's cohorts that have any response."""
        answered = np.flatnonzero(self.present.any(axis=0))
        return [answered[own] for own in members_of(np.unique(self.subjects[answered], return_inverse=True)[1])]


def coverages(benchmark: Benchmark, responses: Responses, folding: Folding) -> Iterator[Coverage]:
    """One for each experiment that has responses."""
    gaps = gaps_of(responses)
    kinds = np.unique(benchmark.subjects, return_inverse=True)[1] * gaps.patterns.shape[1] + gaps.of_target
    members = sorted(members_of(kinds), key=lambda targets: targets[0])
    firsts = [targets[0] for targets in members]
    subjects = benchmark.subjects[firsts]
    included = ~np.isin(subjects, folding.excluded_subjects)

    experiments = benchmark.grouping("experiment")
    experiment_of_row = np.zeros(len(responses), int) if experiments is None else experiments[benchmark.stimulus_of_row]
    for rows in members_of(experiment_of_row):
        present = gaps.patterns[np.ix_(rows, gaps.of_target[firsts])] & included
        answered = present.any(axis=1)
        rows, present = rows[answered], present[answered]
        if folding.complete_targets:
            present &= present.all(axis=0)
        if present.any():
            yield Coverage(int(experiment_of_row[rows[0]]), rows, present, subjects, members)
