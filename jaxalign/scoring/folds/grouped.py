"""The default folds: which subjects share them, and which of the `layouts` suits their data."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.encoding.responses import Responses
from jaxalign.encoding.splits import contiguous_blocks
from jaxalign.errors import InputError, unknown
from jaxalign.scoring.folds import layouts, smoothness
from jaxalign.scoring.folds.coverage import Coverage
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, TargetSet, repeat_codes, row_groups
from jaxalign.scoring.protocols import FEWEST_FOLDS, Folding

_NO_GROUPS = (
    "There are no groups to hold out whole, so the folds are contiguous blocks with a gap around each. To name them, "
    "give --fold_column or --context_column (in Python, folds= or context=)."
)
_FEW_GROUPS = (
    "A subject has too few groups to hold out whole, so the folds are contiguous blocks with a gap around each. "
    "--fold_column names finer groups."
)


def grouped_folds(benchmark: Benchmark, responses: Responses, coverage: Coverage, folding: Folding) -> list[TargetSet]:
    """The target sets of one experiment."""
    order = np.argsort(benchmark.stimulus_of_row[coverage.rows], kind="stable")
    coverage = dataclasses.replace(coverage, rows=coverage.rows[order], present=coverage.present[order])
    labels = row_groups(benchmark, folding.fold_grouping)
    groups = None if labels is None else np.unique(labels[coverage.rows], return_inverse=True)[1]
    experiment = _Experiment(benchmark, responses, coverage, groups, folding)
    target_sets = [experiment.with_test_groups()] if folding.test_groups else list(experiment.with_folds())
    repeats = repeat_codes(benchmark)
    return [_without_repeats(each, repeats[each.rows], benchmark) for each in target_sets]


@dataclasses.dataclass(frozen=True)
class _Experiment:
    benchmark: Benchmark
    responses: Responses
    coverage: Coverage  # with its rows in reading order
    given_groups: np.ndarray | None  # [row] codes
    folding: Folding

    @property
    def groups(self) -> np.ndarray:
        return np.zeros(len(self.coverage.rows), int) if self.given_groups is None else self.given_groups

    def with_folds(self) -> Iterator[TargetSet]:
        """Folds of whole groups. Subjects with too few get contiguous blocks, with those who read the same text."""
        folds, count = self.folding.folds, self.groups.max() + 1
        if count < folds and self.folding.fold_grouping in self.benchmark.groupings:
            raise InputError(
                f"{self.benchmark.name} has {count} fold groups, and {folds} folds need at least {folds}; give a "
                "finer fold column, or none for contiguous blocks"
            )
        fold_of_row = layouts.deal_groups(self.groups, folds, self.folding.seed)
        # A subject who lacks a few runs still has whole ones held out.
        fewest_groups = 1 if self.benchmark.scans and count >= folds else folds
        subjects_by_text = collections.defaultdict(list)  # None stands for all who have enough groups
        for cohorts in self.coverage.by_subject():
            seen = self.coverage.seen(cohorts)
            if seen.sum() >= folds * FEWEST_TEST_ROWS:
                enough = len(np.unique(self.groups[seen])) >= fewest_groups and _fills(np.bincount(fold_of_row[seen]))
                subjects_by_text[None if enough else self._text_of(cohorts)].append(cohorts)
        for text, subjects in subjects_by_text.items():
            if text is None:
                yield from self._by_groups(subjects)
            else:
                yield self._by_blocks(np.concatenate(subjects))

    def with_test_groups(self) -> TargetSet:
        """One fold, which tests on the named groups, or on those that hold the named contexts."""
        cohorts = np.concatenate(self.coverage.by_subject())
        places, reach = self._in_recording_order(cohorts)
        rows, groups = self.coverage.rows[places], self.groups[places]
        tested = np.isin(groups, groups[self._named(rows)])
        if tested.all() or tested.sum() < FEWEST_TEST_ROWS:
            raise InputError(f"the test groups hold {tested.sum():,} of the {len(rows):,} rows with responses")
        apart = layouts.away_from(tested, reach)
        if apart.sum() < (~tested).sum() / 2:
            raise InputError(
                f"the responses run on for {reach} rows, and most training rows lie that near a test group: name test "
                "groups that were recorded together"
            )
        repeats = repeat_codes(self.benchmark)[rows]
        trained = apart & ~np.isin(repeats, repeats[tested])
        if len(np.unique(groups[trained])) == 1:
            # One group cannot be left out of itself, so blocks of it are.
            groups = np.full(len(rows), self.folding.folds)
            groups[trained] = contiguous_blocks(trained.sum(), self.folding.folds)
        notes = (
            f"Responses run on across the groups' borders, so training rows within {reach} of a test row are left out.",
        )
        fold = np.flatnonzero(apart), np.flatnonzero(tested)
        return TargetSet(rows, self.coverage.targets(cohorts), [fold], groups, notes=notes if reach else ())

    def _named(self, rows: np.ndarray) -> np.ndarray:
        """[row]: whether its fold group or its context is among the test groups."""
        groupings = self.benchmark.groupings
        roles = [role for role in ("context", self.folding.fold_grouping) if role in groupings]
        known = {label.casefold(): (role, label) for role in roles for label in set(groupings[role])}
        named = np.zeros(len(rows), bool)
        for name in self.folding.test_groups:
            if name.casefold() not in known:
                raise unknown("test group", name, sorted(label for _, label in known.values()))
            role, label = known[name.casefold()]
            named |= groupings[role][self.benchmark.stimulus_of_row[rows]] == label
        return named

    def _by_groups(self, subjects: list[np.ndarray]) -> Iterator[TargetSet]:
        """One set, unless its folds would leave some subjects' rows in too few of them. Those get their own."""
        cohorts = np.concatenate(subjects)
        places, reach = self._in_recording_order(cohorts)
        rows, targets = self.coverage.rows[places], self.coverage.targets(cohorts)
        target_set = layouts.by_groups(rows, targets, self.groups[places], reach, self.folding)

        subjects_by_text = collections.defaultdict(list)  # None stands for all whom these folds serve
        for own in subjects:
            seen = self.coverage.seen(own)[places]
            served = _fills(np.array([seen[test].sum() for _, test in target_set.folds]))
            subjects_by_text[None if served else self._text_of(own)].append(own)
        if len(subjects_by_text) == 1:
            yield target_set
        else:
            for alike in subjects_by_text.values():
                yield from self._by_groups(alike)

    def _by_blocks(self, cohorts: np.ndarray) -> TargetSet:
        rows, targets = self.coverage.rows[self.coverage.seen(cohorts)], self.coverage.targets(cohorts)
        noise = smoothness.sample_noise(self.benchmark, self.responses, rows, targets)
        reach = smoothness.reach(noise.values, layouts.widest_gap(len(rows), self.folding))
        note = _NO_GROUPS if self.given_groups is None else _FEW_GROUPS
        return layouts.by_blocks(rows, targets, reach, self.folding, note)

    def _text_of(self, cohorts: np.ndarray) -> bytes:
        """Equal for subjects who read the same groups, or without groups the same stretches of the text."""
        pieces = self.given_groups
        if pieces is None:
            pieces = contiguous_blocks(len(self.coverage.rows), layouts.STRETCHES)
        return np.unique(pieces[self.coverage.seen(cohorts)]).tobytes()

    def _in_recording_order(self, cohorts: np.ndarray) -> tuple[np.ndarray, int]:
        """The places of these cohorts' rows, and for how many of them the noise runs on into the next group."""
        places = np.flatnonzero(self.coverage.seen(cohorts))
        if self.benchmark.scans:  # a story's runs are recorded apart
            return places, 0
        rows = self.coverage.rows[places]
        noise = smoothness.sample_noise(self.benchmark, self.responses, rows, self.coverage.targets(cohorts))
        orders = smoothness.possible_orders(self.benchmark, rows)
        order, reach = smoothness.run_on(
            noise, self.groups[places], orders, layouts.widest_gap(len(rows), self.folding)
        )
        return places[order], reach


def _fills(test_rows: np.ndarray) -> bool:
    """Whether a subject with that many rows in each fold can be scored."""
    return bool((test_rows >= FEWEST_TEST_ROWS).sum() >= FEWEST_FOLDS)


def _without_repeats(target_set: TargetSet, repeats: np.ndarray, benchmark: Benchmark) -> TargetSet:
    """A model that has been fitted to another showing of a test sentence could score by rote."""
    folds = []
    for train, test in target_set.folds:
        kept = train[~np.isin(repeats[train], repeats[test])]
        if len(kept) < len(train) and (len(kept) < len(train) / 4 or len(np.unique(target_set.groups[kept])) < 2):
            remedy = "name a --subject_column, or a --fold_column that keeps repeats together, such as the text"
            if benchmark.scans:
                remedy = "give the repeats one run name, so that they are averaged"
            raise InputError(
                f"{benchmark.name} repeats its texts across folds, which leaves too little to train on: {remedy}"
            )
        folds.append((kept, test))
    return dataclasses.replace(target_set, folds=folds)
