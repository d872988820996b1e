"""Features with no linguistic content, which a model has to beat."""

from collections.abc import Iterator, Sequence

import lazy_loader
import numpy as np
import scipy

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.words import places_in, places_in_sentence
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.splits import members_of
from jaxalign.errors import unknown
from jaxalign.readout.tokens import rows_by_group
from jaxalign.scoring.folds.target_sets import TargetSet

wordfreq = lazy_loader.load("wordfreq")  # slow to import, and only reading times need it

POSITION_AND_LENGTH = "position and length"
WORD_PROPERTIES = "length, frequency and position"
WORD_RATE = "word rate and length"
SAME_CONTEXT = "same context"
CONTENT_FREE = "content-free control"

_MARKED_PLACES = 8
_PLACE_COLUMNS = 5  # the last of the word properties
_MOST_NAMED_COVARIATES = 6
# The columns of each baseline whose effects may be curved: lengths and frequencies.
_CURVED = {POSITION_AND_LENGTH: slice(-2, None), WORD_RATE: slice(1, 2), WORD_PROPERTIES: slice(-_PLACE_COLUMNS)}
# In rows. The control's authors searched from 0.1 to 4.8.
_SMOOTHING_WIDTHS = (0.5, 1.0, 1.7, 2.8, 4.8)


def places_in_context(benchmark: Benchmark) -> np.ndarray:
    return places_in(benchmark.grouping("context"), len(benchmark.stimuli))


def position_and_length(benchmark: Benchmark) -> np.ndarray:
    """[stimulus, 11]: its place in its context group, one-hot and as a ramp, and its words and characters."""
    places = places_in_context(benchmark)
    lengths = [(len(text.split()), len(text.strip())) for text in benchmark.stimuli]
    return np.column_stack([places[:, None] == np.arange(_MARKED_PLACES), places, lengths]).astype(np.float32)


def simplest(benchmark: Benchmark) -> tuple[str, np.ndarray]:
    """The baseline that every score has beside it, and its name. Resampled to scans, a constant is the word rate."""
    if benchmark.scans:
        return WORD_RATE, np.array([(1, len(text.strip())) for text in benchmark.stimuli], np.float32)
    return POSITION_AND_LENGTH, position_and_length(benchmark)


def built_in(benchmark: Benchmark, language: str | None) -> dict[str, np.ndarray]:
    """[stimulus, column] features by name, the strongest last. Reading times get word properties in a `language`."""
    columns = dict([simplest(benchmark)])
    if benchmark.reading_times and language:
        columns[WORD_PROPERTIES] = word_properties(benchmark, language)
    return columns


def with_covariates(benchmark: Benchmark, name: str, usual: np.ndarray) -> tuple[str, np.ndarray]:
    """The baseline that the user's covariates make of the `usual` one, and its name. It lacks those `by_trial`."""
    if (covariates := benchmark.covariates) is None:
        return name, usual
    names = list(covariates.names)
    if len(names) > _MOST_NAMED_COVARIATES:
        names = [f"{len(names)} covariates"]
    if covariates.with_default:
        names.insert(0, name)
    else:
        usual = usual[:, :0]
    columns = usual if covariates.vary_by_trial else np.column_stack([usual, _standardised(covariates.values[0])])
    return " + ".join(names), columns


def by_trial(benchmark: Benchmark, target_set: TargetSet) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For covariates that vary by trial: the places in the set of targets that share them, and [row, column] values."""
    assert benchmark.covariates
    versions, stimuli = benchmark.covariates.version_of_target[target_set.targets], benchmark.stimulus_of_row
    for own in members_of(versions):
        yield own, _standardised(benchmark.covariates.values[versions[own[0]], stimuli[target_set.rows]])


def _standardised(values: np.ndarray) -> np.ndarray:
    """Before they are rounded to float32, which would lose a clock's seconds. A row with no response gets the mean."""
    centred = values - mean_present(values, axis=0)
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    spread = np.sqrt(mean_present(np.square(centred), axis=0))
    return np.nan_to_num(centred / np.where(varies, spread, np.inf)).astype(np.float32)


def check_language(language: str) -> None:
    if language not in wordfreq.available_languages():
        raise unknown("language", language, sorted(wordfreq.available_languages()))


def word_properties(benchmark: Benchmark, language: str) -> np.ndarray:
    """[stimulus, column]: length and log frequency with spill-over, and the place in the text and in the sentence."""
    own = np.column_stack(list(length_and_frequency(benchmark, language).values()))
    return np.column_stack([with_spill_over(own, benchmark), *word_places(benchmark).values()]).astype(np.float32)


def length_and_frequency(benchmark: Benchmark, language: str) -> dict[str, np.ndarray]:
    return {
        "length": np.array([len(text.strip()) for text in benchmark.stimuli]),
        "zipf_frequency": np.array([wordfreq.zipf_frequency(text, language) for text in benchmark.stimuli]),
    }


def word_places(benchmark: Benchmark) -> dict[str, np.ndarray]:
    in_text, in_sentence = places_in_context(benchmark), places_in_sentence(benchmark)
    return {
        "place_in_text": in_text,
        "log_place_in_text": np.log1p(in_text),
        "place_in_sentence": in_sentence,
        "opens_sentence": in_sentence == 0,
        "closes_sentence": np.append(in_sentence[1:], 0) == 0,
    }


def with_hinges(name: str, baseline: np.ndarray) -> np.ndarray:
    """A named [stimulus, column] baseline whose slopes may change at the tertiles of its lengths and frequencies.

    Without them, features that carry only a curved effect of length would seem to add something.
    """
    curved = baseline[:, _CURVED[name]]
    hinges = [np.maximum(curved - knots, 0) for knots in np.quantile(curved, [1 / 3, 2 / 3], axis=0)]
    return np.column_stack([baseline, *hinges]).astype(np.float32)


def with_spill_over(values: np.ndarray, benchmark: Benchmark) -> np.ndarray:
    """[stimulus, column] beside its values for the preceding words. Before a text starts they are the mean."""
    lagged = np.tile(values.mean(axis=0), (1 + benchmark.earlier_words, len(values), 1))
    for members in rows_by_group(benchmark.grouping("context"), len(values)):
        for lag in range(min(len(lagged), len(members))):
            lagged[lag, members[lag:]] = values[members[: len(members) - lag]]
    return np.concatenate(list(lagged), axis=1)


def folds_cut_contexts(benchmark: Benchmark, target_sets: Sequence[TargetSet]) -> bool:
    """Whether test rows have training rows as neighbours in their text. Contiguous blocks keep a gap between them."""
    if (contexts := benchmark.grouping("context")) is None:
        return False
    of_row = contexts[benchmark.stimulus_of_row]
    return any(
        np.isin(of_row[target_set.rows[test]], of_row[target_set.rows[train]]).any()
        for target_set in target_sets
        if not target_set.contiguous
        for train, test in target_set.folds
    )


def content_free(benchmark: Benchmark, target_set: TargetSet) -> np.ndarray:
    """[width, row, row]: OASM (Feghhi et al. 2024), an identity matrix smoothed inside each context group."""
    stimuli, contexts = benchmark.stimulus_of_row[target_set.rows], benchmark.grouping("context")
    assert contexts is not None
    features = np.zeros((len(_SMOOTHING_WIDTHS), len(stimuli), len(stimuli)), np.float32)
    for members in map(np.array, rows_by_group(contexts[stimuli], len(stimuli))):
        rows = members[np.argsort(stimuli[members])]
        for layer, width in zip(features, _SMOOTHING_WIDTHS, strict=True):
            layer[np.ix_(rows, rows)] = scipy.ndimage.gaussian_filter1d(np.eye(len(rows)), width, axis=1)
    return features
