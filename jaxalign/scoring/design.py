"""The first stage of scoring, which needs no model: the settings, the responses, the folds and the baselines.

It checks the data against the protocol, and imports no JAX, so that bad input is refused at once.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.by_name import as_benchmark
from jaxalign.datasets.words import places_in_sentence
from jaxalign.encoding.inputs import check_cohorts
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import Responses, blocks, gaps_of
from jaxalign.encoding.similarity import check_shape
from jaxalign.errors import InputError
from jaxalign.io.missing_codes import refuse_codes
from jaxalign.readout.spacing import tidy
from jaxalign.scoring import baselines
from jaxalign.scoring.folds.cells import with_cells
from jaxalign.scoring.folds.coverage import Coverage, coverages
from jaxalign.scoring.folds.grouped import grouped_folds
from jaxalign.scoring.folds.splitters import by_splitter
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, FoldedData, TargetSet, row_groups
from jaxalign.scoring.protocols import Fitting, Folding, Protocol, Reading, Summarising, get_protocol
from jaxalign.scoring.published import adapt

_FEWEST_GROUPS_TO_DRAW = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Design(FoldedData):
    """All of a scoring job that depends on no model. One serves any number of them."""

    protocol: Protocol  # with the settings for this benchmark
    _made: dict[Callable, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)
    _making: Any = dataclasses.field(default_factory=threading.RLock, init=False, repr=False)

    @property
    def reading(self) -> Reading:
        return self.protocol.only(Reading)

    @property
    def fitting(self) -> Fitting:
        return self.protocol.only(Fitting)

    @property
    def summarising(self) -> Summarising:
        return self.protocol.only(Summarising)

    @functools.cached_property
    def baselines(self) -> dict[str, np.ndarray]:
        """[stimulus, column] features by name. Covariates that vary by trial are added to them for each target."""
        if self.benchmark.covariates is None:
            return self._built_in
        return dict([baselines.with_covariates(self.benchmark, *list(self._built_in.items())[-1])])

    @functools.cached_property
    def _built_in(self) -> dict[str, np.ndarray]:
        return baselines.built_in(self.benchmark, self.protocol.language if self.protocol.fits_gains else None)

    @property
    def strongest_baseline(self) -> str:
        """The one that a model must add to."""
        return list(self.baselines)[-1]

    @property
    def bent_baseline(self) -> np.ndarray:
        """The strongest, with hinges in its built-in part. The user's covariates count as they are given."""
        name, columns = list(self._built_in.items())[-1]
        return baselines.with_covariates(self.benchmark, name, baselines.with_hinges(name, columns))[1]

    @property
    def varies_by_trial(self) -> bool:
        """Whether targets have baselines of their own."""
        return self.benchmark.covariates is not None and self.benchmark.covariates.vary_by_trial

    def once[Value](self, make: Callable[..., Value], **options: Any) -> Value:
        """`make(design, **options)`, kept for the next model: the baselines' fits and the ceiling are made so."""
        with self._making:  # an experiment's workers share a design
            if make not in self._made:
                self._made[make] = make(self, **options)
        return self._made[make]


def prepare(benchmark: Benchmark | str | Path, protocol: Protocol | str = "grouped") -> Design:
    benchmark = as_benchmark(benchmark)
    protocol = _settled(adapt(get_protocol(protocol), benchmark), benchmark)
    if (tidied := tidy(benchmark.stimuli, protocol.joining)) != benchmark.stimuli:
        benchmark = dataclasses.replace(benchmark, stimuli=tidied)
    responses = benchmark.log_times() if benchmark.reading_times and protocol.log_times else benchmark.responses
    _check(benchmark, responses, protocol)
    if protocol.estimator == "surprisal":
        return _for_the_mean_reader(benchmark, np.asarray(responses), protocol)

    target_sets = list(_target_sets(benchmark, responses, protocol))
    if not target_sets:
        complete = ", and targets with none missing" if protocol.complete_targets else ""
        raise InputError(
            f"{benchmark.name} has too few responses: {protocol.folds} folds need at least "
            f"{protocol.folds * FEWEST_TEST_ROWS} rows for a subject{complete}"
        )
    if protocol.resamples or protocol.is_similarity:
        target_sets = with_cells(target_sets, _groups_to_draw(benchmark, target_sets, protocol), responses.shape[1])
    return Design(benchmark, responses, target_sets, None, protocol)


def _settled(protocol: Protocol, benchmark: Benchmark) -> Protocol:
    """With the defaults that depend on whether the rows are scans of stories."""
    stories = benchmark.scans is not None
    if stories and protocol.original:
        raise InputError(f"{protocol.name} has no settings for scans of stories: use grouped")
    per_target, equal_groups, folds = protocol.per_target, protocol.equal_groups, protocol.folds
    if per_target is None:
        per_target = stories and protocol.estimator == "ridge"
    if equal_groups is None:
        equal_groups = stories and per_target
    if stories and "fold" in benchmark.groupings:
        folds = min(folds, len(np.unique(benchmark.groupings["fold"])))
    return dataclasses.replace(protocol, per_target=per_target, equal_groups=equal_groups, folds=folds)


def _target_name(names: np.ndarray, row: int, target: int) -> str:
    return f"target {names[target]}"


def _check(benchmark: Benchmark, responses: Responses, protocol: Protocol) -> None:
    benchmark.grouping(protocol.context)
    if benchmark.covariates and protocol.estimator not in ("ridge", "ols"):
        raise InputError(f"--covariates need a regression, and {protocol.name} fits none on {benchmark.name}")
    if not (benchmark.listing or benchmark.source or benchmark.simulated):  # from arrays; files have been checked
        for own, block in blocks(responses):
            refuse_codes(block, functools.partial(_target_name, benchmark.targets[own]), "put NaN in its place")
    if not any((np.fmax.reduce(each, axis=0) > np.fmin.reduce(each, axis=0)).any() for _, each in blocks(responses)):
        raise InputError(f"the responses of {benchmark.name} are constant, so nothing can correlate with them")
    if protocol.estimator in ("ridge", "ols") and (protocol.equal_groups or not isinstance(responses, np.ndarray)):
        check_cohorts(gaps_of(responses))
    if benchmark.reading_times and protocol.fits_gains:
        baselines.check_language(protocol.language)


def _target_sets(benchmark: Benchmark, responses: Responses, protocol: Protocol) -> Iterator[TargetSet]:
    folding = protocol.only(Folding)
    for coverage in coverages(benchmark, responses, folding):
        if protocol.is_similarity:
            found = list(_whole_subjects(coverage, protocol.estimator))
        elif folding.splitter == "groups":
            found = grouped_folds(benchmark, responses, coverage, folding)
        else:
            found = list(by_splitter(benchmark, coverage, folding))
        yield from (dataclasses.replace(each, experiment=coverage.experiment) for each in found)


def _whole_subjects(coverage: Coverage, metric: Any) -> Iterator[TargetSet]:
    """For measures that fit nothing: all of a subject's rows, with the targets that have no gap in them."""
    for cohorts in coverage.by_subject():
        seen = coverage.seen(cohorts)
        complete = cohorts[coverage.present[np.ix_(seen, cohorts)].all(axis=0)]
        if not len(complete):
            subject = str(coverage.subjects[cohorts[0]])
            raise InputError(f"{metric} needs targets without gaps, and subject {subject!r} has none")
        check_shape(metric, seen.sum(), len(coverage.targets(complete)))
        yield _all_tested(coverage.rows[seen], coverage.targets(complete))


def _for_the_mean_reader(benchmark: Benchmark, readers: np.ndarray, protocol: Protocol) -> Design:
    """One target and one test set: the mean time for every word that does not start a sentence."""
    if 1 < len(np.unique(benchmark.subjects)) < len(benchmark.subjects):
        raise InputError(f"{protocol.name} averages over readers, so it takes one response column at a time")
    means = mean_present(readers, axis=1)[:, None]
    rows = np.flatnonzero((places_in_sentence(benchmark)[benchmark.stimulus_of_row] > 0) & ~np.isnan(means[:, 0]))
    if len(rows) < FEWEST_TEST_ROWS:
        raise InputError(
            f"{protocol.name} scores the words inside sentences, and {benchmark.name} has none: it needs a row for "
            "each word and a context column"
        )
    name = np.array(["mean of readers"])
    averaged = dataclasses.replace(benchmark, responses=means, subjects=name, targets=name)
    return Design(averaged, means, [_all_tested(rows, np.arange(1))], readers, protocol)


def _all_tested(rows: np.ndarray, targets: np.ndarray) -> TargetSet:
    places = np.arange(len(rows))
    return TargetSet(rows, targets, [(places[:0], places)], places)


def _groups_to_draw(benchmark: Benchmark, target_sets: list[TargetSet], protocol: Protocol) -> np.ndarray | None:
    """[row] codes. None where the test rows have too few groups to draw from, so that stretches are drawn instead."""
    groups = row_groups(benchmark, protocol.fold_grouping)
    if groups is None or not (benchmark.scans or protocol.test_groups or protocol.is_similarity):
        return groups
    tested = np.concatenate([rows for each in target_sets for rows in each.tested_rows])
    return groups if len(np.unique(groups[tested])) >= _FEWEST_GROUPS_TO_DRAW else None
