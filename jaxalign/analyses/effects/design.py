"""All of the analysis that needs no model: which trials count, their covariates and their folds.

It imports no JAX, so that bad input is refused at once.
"""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxalign
from jaxalign.analyses.effects.regression import Regression
from jaxalign.datasets.benchmark import LONGEST_TIME, SHORTEST_TIME, Benchmark, natural_codes
from jaxalign.datasets.by_name import as_benchmark
from jaxalign.datasets.words import places_in, places_in_sentence
from jaxalign.encoding.splits import members_of
from jaxalign.errors import InputError
from jaxalign.io.missing_codes import refuse_codes
from jaxalign.readout.spacing import tidy
from jaxalign.scoring import baselines
from jaxalign.scoring.folds.layouts import deal_groups
from jaxalign.scoring.identity import panel_key
from jaxalign.scoring.protocols import Protocol, Reading

NAME = "effects"  # of the protocol in a record
FOLDS = 10
MOST_RESPONSES = 1000

_FEWEST_GROUPS, _MOST_GROUPS = 5, 1000
_LONGEST_GROUP = 50  # in words
_MOST_WORDS_IN_A_ROW = 4  # on average: a reading study may show short phrases
_TRIALS_FOR_A_PARAMETER = 3
_LATEST_START = 4  # texts whose numbers mostly start later than this carry on one another's numbering
_LONGEST_GAP = 50  # a longer one is part of the numbering, as from 112 to 201 for the next sentence
_KEEP_ALL_WORDS = (
    "keep every word's line and mark those to leave out with --exclude, or give the full text as --stimuli"
)


@dataclasses.dataclass(frozen=True, eq=False)
class EffectsDesign:
    """A benchmark, checked for `estimate_effects`. One serves any number of models."""

    benchmark: Benchmark
    protocol: Protocol  # only its language, and how the model reads, count
    values: np.ndarray  # [row, target] as they are fitted, with NaN for what is left out
    responses: dict[str, np.ndarray]  # each one's targets
    built_in: dict[str, np.ndarray]  # [stimulus] covariates
    group_of_stimulus: np.ndarray
    notes: tuple[str, ...]

    @property
    def reading(self) -> Reading:
        return self.protocol.only(Reading)

    @property
    def covariates(self) -> list[str]:
        return [*self.built_in, *(self.benchmark.covariates.columns if self.benchmark.covariates else ())]

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """The data and the settings, under the names that `scoring.identity` reads."""
        benchmark = self.benchmark
        return {
            "benchmark": benchmark.name,
            "simulated": benchmark.simulated,
            "source": benchmark.source,
            "protocol": dataclasses.asdict(self.protocol),
            "data_sha256": benchmark.fingerprint,
            "selection": dict(benchmark.selection),
            "reading_times": benchmark.reading_times,
            "covariates": self.covariates,
            "spillover": benchmark.earlier_words,
            "notes": list(self.notes),
            "versions": {"jaxalign": jaxalign.__version__},
        }

    @property
    def fingerprint(self) -> str:
        """A hash of the data, the settings and jaxalign's version."""
        return panel_key(self.record)

    def regression(self, response: str) -> tuple[np.ndarray, Regression]:
        """The stimulus of each of a response's trials, and their regression."""
        rows, targets = self._trials(response)
        stimuli, own = self.benchmark.stimulus_of_row[rows], self.benchmark.covariates
        columns = [values[stimuli] for values in self.built_in.values()]
        if own:
            columns.append(own.values[own.version_of_target[targets], stimuli])
        subjects = natural_codes(self.benchmark.subjects)[targets]
        subjects, items, groups = map(_codes, (subjects, stimuli, self.group_of_stimulus[stimuli]))
        if (count := groups.max() + 1) > _MOST_GROUPS:  # neighbours are joined, to keep the draws small
            groups = groups * _MOST_GROUPS // count
        folds = deal_groups(groups, min(FOLDS, count), seed=0)
        values, covariates = self.values[rows, targets], np.column_stack(columns).astype(float)
        return stimuli, Regression(values, covariates, subjects, items, groups, folds)

    def with_earlier_words(self, bits: np.ndarray) -> np.ndarray:
        """[stimulus, lag], from [stimulus]. The trials are those of words that have all of them."""
        return baselines.with_spill_over(np.asarray(bits, float)[:, None], self.benchmark)

    def trial_frame(self, bits: np.ndarray, labels: dict[str, Any]) -> pd.DataFrame:
        """A row for each trial that is fitted, with the [stimulus] surprisal `bits`, and `labels` as last columns."""
        benchmark, lagged, frames = self.benchmark, self.with_earlier_words(bits), []
        for response in self.responses:
            (rows, targets), (stimuli, regression) = self._trials(response), self.regression(response)
            columns = {"response": response, "subject": benchmark.subjects[targets], "item": stimuli + 1}
            columns |= {
                "context": benchmark.groupings["context"][stimuli],
                "word_number": baselines.places_in_context(benchmark)[stimuli] + 1,
                "word": np.array(benchmark.stimuli, object)[stimuli],
            }
            columns |= {"group": regression.groups + 1, "fold": regression.folds + 1, "y": regression.response}
            if benchmark.reading_times:
                columns["ms"] = np.asarray(benchmark.responses)[rows, targets]
            columns |= _by_lag("surprisal", lagged[stimuli])
            for name, values in zip(self.covariates, regression.covariates.T, strict=True):
                columns[f"own_{name}" if name in columns or name in labels else name] = values
            frames.append(pd.DataFrame(columns | labels))
        return pd.concat(frames, ignore_index=True)

    def _trials(self, response: str) -> tuple[np.ndarray, np.ndarray]:
        """The row and the target of each."""
        own = self.responses[response]
        places, rows = np.nonzero(~np.isnan(self.values[:, own].T))
        return rows, own[places]


def prepare_effects(
    benchmark: Benchmark | str | Path, *, language: str = "en", stride: int | None = None
) -> EffectsDesign:
    """Checks a benchmark of word-level responses. The arguments are those of `jaxalign.effects`."""
    benchmark, protocol = as_benchmark(benchmark), Protocol(name=NAME, language=language, stride=stride)
    benchmark = dataclasses.replace(benchmark, stimuli=tidy(benchmark.stimuli, protocol.joining))
    _check_words(benchmark)
    _check_no_words_missing(benchmark)
    responses = _responses(benchmark)
    values, notes = _values(benchmark)
    built_in: dict[str, np.ndarray] = {}
    if benchmark.covariates is None or benchmark.covariates.with_default:
        baselines.check_language(language)
        for name, own in baselines.length_and_frequency(benchmark, language).items():
            built_in |= _by_lag(name, baselines.with_spill_over(own[:, None], benchmark))
        built_in |= baselines.word_places(benchmark)
    design = EffectsDesign(benchmark, protocol, values, responses, built_in, _groups(benchmark), notes)
    for response in responses:
        _check_response(design, response)
    return design


def _by_lag(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{lag}" if lag else name: column for lag, column in enumerate(values.T)}


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _check_words(benchmark: Benchmark) -> None:
    words = np.mean([len(text.split()) for text in benchmark.stimuli])
    if benchmark.scans or words > _MOST_WORDS_IN_A_ROW:
        rows = "scans" if benchmark.scans else f"texts of about {words:.0f} words"
        raise InputError(
            f"effects needs a response to each word, and the rows of {benchmark.name} are {rows}: use score"
        )
    if "context" not in benchmark.groupings:
        raise InputError(
            f"surprisal needs to know which words of {benchmark.name} were read as one text: give --context_column "
            "(in Python, context_column= or context=)"
        )
    if not baselines.places_in_context(benchmark).any():
        raise InputError(f"each text of {benchmark.name} is a single word, which has no context: {_KEEP_ALL_WORDS}")


def _check_no_words_missing(benchmark: Benchmark) -> None:
    """Where the order column counts words, it shows any that were filtered out, and that the model would never read."""
    if not benchmark.listing or benchmark.listing.order_of_line is None:
        return
    numbers, first = np.empty(len(benchmark.stimuli)), baselines.places_in_context(benchmark) == 0
    numbers[benchmark.listing.stimulus_of_line] = benchmark.listing.order_of_line
    steps = np.diff(numbers, prepend=0)
    steps[first] = numbers[first] if np.median(numbers[first]) <= _LATEST_START else 1
    counts_words = (numbers == numbers.round()).all() and np.mean(steps[~first] == 1) >= 0.1
    if counts_words and len(gaps := np.flatnonzero((steps > 1) & (steps <= _LONGEST_GAP))):
        raise InputError(
            f"text {benchmark.groupings['context'][gaps[0]]} of {benchmark.name} has no word "
            f"{numbers[gaps[0]] - 1:.0f}, before {benchmark.stimuli[gaps[0]]!r}, so its surprisals would be wrong: "
            f"{_KEEP_ALL_WORDS}; if none is missing, number them 1, 2, 3"
        )


def _responses(benchmark: Benchmark) -> dict[str, np.ndarray]:
    """Targets of one name are one response. So are subjects who each have a single target, such as readers."""
    names, subjects = benchmark.targets, len(np.unique(benchmark.subjects))
    if subjects == len(names):
        unnamed = "reading time" if benchmark.reading_times else "response"
        return {str(names[0]) if benchmark.named_targets and len(set(names)) == 1 else unnamed: np.arange(subjects)}
    if subjects > 1 and not benchmark.named_targets:
        raise InputError(
            f"the targets of {benchmark.name} have only numbers, which do not say which are the same in two subjects: "
            "give them names, such as Cz or E12"
        )
    members = sorted(members_of(_codes(names)), key=lambda targets: targets[0])
    if len(members) > MOST_RESPONSES:
        raise InputError(
            f"{benchmark.name} has {len(members):,} responses, and effects takes at most {MOST_RESPONSES:,}"
        )
    return {str(names[targets[0]]): targets for targets in members}


def _values(benchmark: Benchmark) -> tuple[np.ndarray, tuple[str, ...]]:
    """[row, target] as they are fitted, and notes on what is left out."""
    given, notes = np.array(benchmark.responses, float), list(benchmark.notes)
    if not (benchmark.listing or benchmark.source or benchmark.simulated):  # from arrays; files have been checked
        refuse_codes(given, lambda _, target: f"target {benchmark.targets[target]}", "put NaN in its place")
    values = given
    if benchmark.reading_times:
        values = benchmark.log_times().astype(float)
        if outside := np.isnan(values).sum() - np.isnan(given).sum():
            notes.append(f"Left out {outside:,} time(s) outside {SHORTEST_TIME} to {LONGEST_TIME:,} ms.")
    elif benchmark.listing and "none" not in benchmark.selection.get("missing", "").split(","):
        _check_no_skipped_words(given, benchmark)
    early = baselines.places_in_context(benchmark)[benchmark.stimulus_of_row] < benchmark.earlier_words
    if count := np.isfinite(values[early]).sum():
        notes.append(f"Left out {count:,} response(s) to words with fewer than {benchmark.earlier_words} before them.")
    values[early] = np.nan
    return values, tuple(notes)


def _check_no_skipped_words(values: np.ndarray, benchmark: Benchmark) -> None:
    """Zeros among what look like milliseconds would be fitted as very quick readings."""
    for name in np.unique(benchmark.targets[(values == 0).any(axis=0)]).tolist():
        own = values[:, benchmark.targets == name]
        others = own[np.isfinite(own) & (own != 0)]
        if len(others) and others.min() > 0 and np.quantile(others, 0.1) > SHORTEST_TIME / 2:
            raise InputError(
                f"{name} has {(own == 0).sum():,} zeros, far below its other values: if they are skipped words, give "
                "--reading_times, or --missing=0 to stay in ms; if they are real, --missing=none"
            )


def _groups(benchmark: Benchmark) -> np.ndarray:
    """[stimulus] codes of what is held out together: the fold groups; or else short texts, and long ones' sentences.

    A reader of a single story needs some of it among the training rows, for an intercept.
    """
    if (given := benchmark.grouping("fold")) is not None:
        return given
    texts = benchmark.grouping("context")
    assert texts is not None
    order, is_long = np.argsort(texts, kind="stable"), np.bincount(texts)[texts] > _LONGEST_GROUP
    starts = np.where(is_long, places_in_sentence(benchmark) % _LONGEST_GROUP, places_in(texts, len(texts))) == 0
    return np.cumsum(starts[order])[np.argsort(order)]


def _check_response(design: EffectsDesign, response: str) -> None:
    where = f"{response} of {design.benchmark.name}"
    if np.isnan(design.values[:, design.responses[response]]).all():
        raise InputError(" ".join([f"{where} has no trials to fit.", *design.notes]))
    _, fit = design.regression(response)
    if (groups := fit.groups.max() + 1) < _FEWEST_GROUPS:
        kind = "fold groups" if "fold" in design.benchmark.groupings else "sentences or short texts"
        raise InputError(f"{where} has {groups} {kind}, and holding some out needs at least {_FEWEST_GROUPS}")
    parameters, trials = fit.parameters + 1 + design.benchmark.earlier_words, len(fit.response)
    if trials < _TRIALS_FOR_A_PARAMETER * parameters:
        raise InputError(f"{where} has {trials:,} trials, too few for {parameters:,} slopes and intercepts")
    if not fit.unexplained.any():
        raise InputError(f"{where} is constant, or its covariates explain all of it: is one of them a copy of it?")
    folds_of_subject = np.bincount(np.unique(fit.subjects * FOLDS + fit.folds) // FOLDS)
    if np.mean(folds_of_subject[fit.subjects] > 1) < 0.5:
        raise InputError(
            f"most subjects of {design.benchmark.name} lie within one fold, which leaves nothing to fit their "
            "intercepts to: give a finer --fold_column, or none"
        )
