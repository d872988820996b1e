"""The half of scoring that needs no model: settings, responses and folds."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.by_name import load_benchmark
from jaxalign.datasets.words import places_in_sentence
from jaxalign.encoding.inputs import check_cohorts
from jaxalign.encoding.responses import Responses, blocks, gaps_of, take
from jaxalign.errors import InputError
from jaxalign.readout.spacing import tidy
from jaxalign.scoring.baselines import check_language
from jaxalign.scoring.folds.assign import plan_parts
from jaxalign.scoring.folds.target_sets import FEWEST_TEST_ROWS, Part
from jaxalign.scoring.protocols import Protocol, get_protocol
from jaxalign.scoring.published import adapt
from jaxalign.scoring.statistics.aggregate import mean_present


@dataclasses.dataclass(frozen=True)
class Plan:
    """All of a scoring job that does not depend on the model. Making one checks the data against the protocol."""

    benchmark: Benchmark
    protocol: Protocol  # with the settings for this benchmark
    responses: Responses  # [row, target], as they are fitted
    parts: list[Part]
    readers: np.ndarray | None = None  # [row, reader], where `responses` is their mean

    def of_part(self, part: Part) -> Responses:
        return take(self.responses, part.rows, part.targets)

    def at_rows(self, features: np.ndarray, part: Part) -> np.ndarray:
        return self.at(features, part.rows)

    def at(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From [layer, stimulus, unit] to response rows, without a copy when that is all of them."""
        if self.benchmark.scans:
            features = self.benchmark.scans.resample(features)
        else:
            rows = self.benchmark.stimulus_of_row[rows]
        return features if np.array_equal(rows, np.arange(features.shape[1])) else features[:, rows]


def plan_scoring(benchmark: Benchmark | str | Path, protocol: Protocol | str = "grouped") -> Plan:
    benchmark = benchmark if isinstance(benchmark, Benchmark) else load_benchmark(benchmark)
    protocol = _for_scans(adapt(get_protocol(protocol), benchmark), benchmark)
    benchmark.grouping(protocol.context)
    tidied = tidy(benchmark.stimuli, protocol.joining)
    if tidied != benchmark.stimuli:
        benchmark = dataclasses.replace(benchmark, stimuli=tidied)
    responses = benchmark.log_times() if benchmark.reading_times and protocol.log_times else benchmark.responses
    if not any((np.fmax.reduce(each, axis=0) > np.fmin.reduce(each, axis=0)).any() for _, each in blocks(responses)):
        raise InputError(f"the responses of {benchmark.name} are constant, so nothing can correlate with them")
    if protocol.estimator == "surprisal":
        return _plan_mean_reader(benchmark, protocol, np.asarray(responses))
    if not protocol.metric and (protocol.equal_groups or not isinstance(responses, np.ndarray)):
        check_cohorts(gaps_of(responses))
    if benchmark.reading_times and protocol.fits_gains:
        check_language(protocol.language)
    return Plan(benchmark, protocol, responses, plan_parts(benchmark, responses, protocol))


def plan_all(
    benchmarks: Sequence[str],
    protocols: Sequence[str],
    columns: Mapping[str, Any],
    changes: Mapping[str, Any],
    progress: bool,
) -> list[Plan]:
    """`columns` describes any tables among the benchmarks, and `changes` are made to each protocol."""
    if not (benchmarks and protocols):
        raise InputError("scoring needs at least one benchmark and protocol")
    chosen = [dataclasses.replace(get_protocol(name), **changes) for name in protocols]
    loaded = [load_benchmark(name, progress=progress, **columns) for name in benchmarks]
    return [plan_scoring(benchmark, protocol) for benchmark in loaded for protocol in chosen]


def _for_scans(protocol: Protocol, benchmark: Benchmark) -> Protocol:
    """Settles what depends on whether the rows are scans of stories."""
    stories = benchmark.scans is not None
    if stories and protocol.original:
        raise InputError(f"{protocol.name} has no settings for scans of stories: use grouped")
    per_target = stories and protocol.estimator == "ridge" if protocol.per_target is None else protocol.per_target
    equal_groups = stories and per_target if protocol.equal_groups is None else protocol.equal_groups
    runs = len(np.unique(benchmark.groupings["fold"])) if stories and "fold" in benchmark.groupings else protocol.folds
    return dataclasses.replace(
        protocol, per_target=per_target, equal_groups=equal_groups, folds=min(protocol.folds, runs)
    )


def _plan_mean_reader(benchmark: Benchmark, protocol: Protocol, readers: np.ndarray) -> Plan:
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
    part = Part(rows, np.arange(1), [(np.arange(0), np.arange(len(rows)))], np.zeros(len(rows), int))
    averaged = dataclasses.replace(benchmark, responses=means, subjects=name, targets=name)
    return Plan(averaged, protocol, means, [part], readers)
