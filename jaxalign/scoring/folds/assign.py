"""Which rows are held out together, for which targets."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.encoding.responses import Responses, gaps_of
from jaxalign.encoding.similarity import check_shape
from jaxalign.encoding.splits import members_of
from jaxalign.errors import InputError, unknown
from jaxalign.scoring.folds import layouts, smoothness
from jaxalign.scoring.folds.splitters import splitter_parts
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, Part, repeat_codes, row_groups
from jaxalign.scoring.protocols import Protocol

_NoiseOf = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from rows and targets to a sample of their responses

_NO_GROUPS = (
    "There are no groups to hold out whole, so the folds are contiguous blocks with a gap around each. To name them, "
    "give --fold_column or --context_column (in Python, folds= or context=)."
)
_FEW_GROUPS = (
    "A subject has too few groups to hold out whole, so the folds are contiguous blocks with a gap around each. "
    "--fold_column names finer groups."
)


def plan_parts(benchmark: Benchmark, responses: Responses, protocol: Protocol) -> list[Part]:
    experiments = benchmark.grouping("experiment")
    experiment_of_row = np.zeros(len(responses), int) if experiments is None else experiments[benchmark.stimulus_of_row]
    # A subject's targets with the same gaps fare alike, so one stands for all until the parts are made.
    gaps = gaps_of(responses)
    kinds = np.unique(benchmark.subjects, return_inverse=True)[1] * gaps.patterns.shape[1] + gaps.of_target
    members = sorted(members_of(kinds), key=lambda targets: targets[0])
    leaders = [targets[0] for targets in members]
    led = dataclasses.replace(benchmark, subjects=benchmark.subjects[leaders])
    included = ~np.isin(led.subjects, protocol.excluded_subjects)

    def all_targets(own_leaders: np.ndarray) -> np.ndarray:
        return np.sort(np.concatenate([members[leader] for leader in own_leaders]))

    def noise_of(rows: np.ndarray, own_leaders: np.ndarray) -> np.ndarray:
        return smoothness.sample_noise(benchmark, responses, rows, all_targets(own_leaders))

    parts: list[Part] = []
    for experiment in np.unique(experiment_of_row):
        rows = np.flatnonzero(experiment_of_row == experiment)
        present = gaps.patterns[np.ix_(rows, gaps.of_target[leaders])] & included[None]
        answered = present.any(axis=1)
        rows, present = rows[answered], present[answered]
        if protocol.complete_targets:
            present &= present.all(axis=0)[None]
        if not present.any():
            continue
        if protocol.metric:
            own_parts = _subject_parts(led, protocol, rows, present)
        elif protocol.splitter == "groups":
            own_parts = _group_parts(led, protocol, rows, present, noise_of)
        else:
            own_parts = splitter_parts(led, protocol, rows, present)
        for part in own_parts:
            parts.append(dataclasses.replace(part, targets=all_targets(part.targets), experiment=int(experiment)))
    if protocol.metric:
        for part in parts:
            check_shape(protocol.metric, len(part.rows), len(part.targets))
    elif protocol.splitter == "groups":
        repeats = repeat_codes(benchmark)
        parts = [_without_repeats(part, repeats[part.rows], benchmark) for part in parts]
    if not parts:
        raise InputError(
            f"{benchmark.name} has too few responses: {protocol.folds} folds need at least "
            f"{protocol.folds * FEWEST_TEST_ROWS} rows for a subject"
            + (", and targets with none missing" if protocol.complete_targets else "")
        )
    return parts


def _group_parts(
    benchmark: Benchmark, protocol: Protocol, rows: np.ndarray, present: np.ndarray, noise_of: _NoiseOf
) -> Iterator[Part]:
    """Folds of whole groups. Subjects with too few groups get contiguous blocks, with those who read the same text."""
    order = np.argsort(benchmark.stimulus_of_row[rows], kind="stable")
    rows, present = rows[order], present[order]
    all_groups = row_groups(benchmark, protocol)
    groups = np.zeros(len(rows), int) if all_groups is None else np.unique(all_groups[rows], return_inverse=True)[1]
    if protocol.test_groups:
        targets = np.flatnonzero(present.any(axis=0))
        order, reach = _run_on(benchmark, protocol, rows, targets, groups, noise_of)
        yield _held_out_part(benchmark, protocol, rows[order], targets, groups[order], reach)
        return
    enough = groups.max() + 1 >= protocol.folds
    if not enough and protocol.fold_grouping in benchmark.groupings:
        raise InputError(
            f"{benchmark.name} has {groups.max() + 1} fold groups, and {protocol.folds} folds need at least "
            f"{protocol.folds}; give a finer fold column, or none for contiguous blocks"
        )
    fold_of_row = layouts.deal_groups(groups, protocol.folds, protocol.seed)
    stretches = groups if all_groups is not None else np.arange(len(rows)) * layouts.STRETCHES // len(rows)

    # A subject who lacks a few runs still has whole ones held out.
    fewest_groups = 1 if benchmark.scans and enough else protocol.folds
    targets_by_text: dict[bytes | None, list[int]] = {}
    for subject in np.unique(benchmark.subjects):
        targets = np.flatnonzero((benchmark.subjects == subject) & present.any(axis=0))
        seen = present[:, targets].any(axis=1)
        usable_folds = (np.bincount(fold_of_row[seen]) >= FEWEST_TEST_ROWS).sum()
        if seen.sum() >= protocol.folds * FEWEST_TEST_ROWS:
            by_group = len(np.unique(groups[seen])) >= fewest_groups and usable_folds >= layouts.FEWEST_FOLDS
            key = None if by_group else np.unique(stretches[seen]).tobytes()
            targets_by_text.setdefault(key, []).extend(targets)

    for key, members in targets_by_text.items():
        targets = np.sort(members)
        seen = present[:, targets].any(axis=1)
        if key is None:
            order, reach = _run_on(benchmark, protocol, rows[seen], targets, groups[seen], noise_of)
            yield layouts.by_groups(rows[seen][order], targets, groups[seen][order], reach, protocol)
        else:
            reach = smoothness.reach(noise_of(rows[seen], targets), layouts.widest_gap(seen.sum(), protocol))
            yield layouts.by_blocks(
                rows[seen], targets, reach, protocol, _NO_GROUPS if all_groups is None else _FEW_GROUPS
            )


def _run_on(
    benchmark: Benchmark,
    protocol: Protocol,
    rows: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    noise_of: _NoiseOf,
) -> tuple[np.ndarray, int]:
    """The order in which the rows were recorded, and for how many of them the noise runs on into the next group."""
    if benchmark.scans is None:  # a story's runs are recorded apart
        noise = noise_of(rows, targets)
        if (order := smoothness.order_across_borders(benchmark, rows, noise, groups)) is not None:
            return order, smoothness.reach(noise[order], layouts.widest_gap(len(rows), protocol))
    return np.arange(len(rows)), 0


def _held_out_part(
    benchmark: Benchmark, protocol: Protocol, rows: np.ndarray, targets: np.ndarray, groups: np.ndarray, reach: int
) -> Part:
    """One fold, which tests on the named groups, or on those that hold the named contexts."""
    roles = [role for role in (protocol.fold_grouping, "context") if role in benchmark.groupings]
    known = {label.casefold(): (role, label) for role in roles[::-1] for label in set(benchmark.groupings[role])}
    named = np.zeros(len(rows), bool)
    for name in map(str, protocol.test_groups):
        if name.casefold() not in known:
            raise unknown("test group", name, sorted(label for _, label in known.values()))
        role, label = known[name.casefold()]
        named |= benchmark.groupings[role][benchmark.stimulus_of_row[rows]] == label
    tested = np.isin(groups, groups[named])
    if tested.all() or tested.sum() < FEWEST_TEST_ROWS:
        raise InputError(f"the test groups hold {tested.sum():,} of the {len(rows):,} rows with responses")
    repeats = repeat_codes(benchmark)[rows]
    apart = layouts.away_from(tested, reach)
    if apart.sum() < 2 * FEWEST_TEST_ROWS and reach:
        raise InputError(
            f"the responses run on for {reach} rows, and hardly any lie that far from a test group: name test groups "
            "that were recorded together"
        )
    trained = ~np.isin(repeats, repeats[tested]) & apart
    if len(np.unique(groups[trained])) == 1:
        # One group cannot be left out of itself, so blocks of it are.
        groups = np.where(trained, (np.cumsum(trained) - 1) * protocol.folds // trained.sum(), protocol.folds)
    return Part(rows, targets, [(np.flatnonzero(apart), np.flatnonzero(tested))], groups)


def _subject_parts(benchmark: Benchmark, protocol: Protocol, rows: np.ndarray, present: np.ndarray) -> Iterator[Part]:
    """For measures that fit nothing: all of a subject's rows, with the targets that have no gap in them."""
    for subject in np.unique(benchmark.subjects[present.any(axis=0)]):
        seen = present[:, benchmark.subjects == subject].any(axis=1)
        targets = np.flatnonzero((benchmark.subjects == subject) & present[seen].all(axis=0))
        if not len(targets):
            raise InputError(f"{protocol.name} needs targets without gaps, and subject {str(subject)!r} has none")
        places = np.arange(seen.sum())
        yield Part(rows[seen], targets, [(places[:0], places)], places)


def _without_repeats(part: Part, repeats: np.ndarray, benchmark: Benchmark) -> Part:
    """A model that has been fitted to another showing of a test sentence could score by rote."""
    folds = [(train[~np.isin(repeats[train], repeats[test])], test) for train, test in part.folds]
    for (kept, _), (train, _) in zip(folds, part.folds, strict=True):
        if len(kept) < len(train) and (len(kept) < len(train) / 4 or len(np.unique(part.groups[kept])) < 2):
            remedy = "name a --subject_column, or a --fold_column that keeps repeats together, such as the text"
            raise InputError(
                f"{benchmark.name} repeats its texts across folds, which leaves too little to train on: "
                + ("give the repeats one run name, so that they are averaged" if benchmark.scans else remedy)
            )
    return dataclasses.replace(part, folds=folds)
