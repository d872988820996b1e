"""The decoder's five folds, and what each is given at one lag."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxalign.ecog.data.recording import Recording
from jaxalign.ecog.data.word_vectors import WordVectors
from jaxalign.ecog.decoding.network import BINS
from jaxalign.ecog.encoding.least_squares import LAGS_MS, WINDOW_SECONDS, LaggedDesign, make_design
from jaxalign.ecog.protocols import Protocol
from jaxalign.errors import InputError

FOLDS = 5
BINS_A_SECOND = 16
# How far from its onset a word's signal is read when electrodes are selected.
ENCODING_REACH = LAGS_MS.max() / 1000 + WINDOW_SECONDS


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """Rows of one kind of word vector."""

    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class FoldData:
    """All that one fold's networks see at one lag."""

    signal: np.ndarray  # [row, bin, electrode], scaled on the training rows
    vectors: np.ndarray  # [row, dimension]
    fold: Fold


@dataclasses.dataclass(frozen=True, eq=False)
class FoldedWords:
    """All that is settled about decoding one kind of vector before a network is trained."""

    name: str
    onsets: np.ndarray  # [row]
    labels: np.ndarray  # [row]
    folds: list[Fold]
    usable: dict[int, list[Fold]]  # by lag: the rows of `folds` that are left there
    vectors: list[np.ndarray]  # for each fold, [row, dimension]

    def problems(self, lag: int, binned: Sequence[np.ndarray]) -> list[FoldData]:
        """`binned` holds each fold's own electrodes, [bin, electrode]."""
        windows = window_bins(self.onsets, lag)
        return [
            FoldData(scaled_windows(signal, windows, fold.train), vectors, fold)
            for signal, vectors, fold in zip(binned, self.vectors, self.usable[lag], strict=True)
        ]

    def training_designs(self, recording: Recording) -> list[LaggedDesign]:
        """For selecting each fold's electrodes from its training words, and from the signal around those alone."""
        designs = []
        for vectors, fold in zip(self.vectors, self.folds, strict=True):
            stretches = training_stretches(self.onsets, fold, recording)
            designs.append(make_design(vectors[fold.train], self.onsets[fold.train], recording.rate, stretches))
        return designs


def fold_words(recording: Recording, kind: WordVectors, word_labels: np.ndarray, protocol: Protocol) -> FoldedWords:
    onsets, labels = recording.transcript.onsets[kind.words], word_labels[kind.words]
    blocks, bins = split(onsets, protocol), bin_count(recording)
    usable = {
        lag: [usable_rows(fold, window_bins(onsets, lag), bins, labels, protocol) for fold in blocks]
        for lag in protocol.lags
    }
    vectors = [kind.reduced()] * len(blocks) if protocol.published else [kind.reduced(f.train) for f in blocks]
    return FoldedWords(kind.name, onsets, labels, blocks, usable, vectors)


def split(onsets: np.ndarray, protocol: Protocol) -> list[Fold]:
    """Contiguous blocks: one to test on, the one before it to stop by, and three to train on.

    Unless the protocol is the published one, words whose signal could overlap a test word's are in neither of those.
    """
    if len(onsets) < FOLDS:
        raise InputError(f"only {len(onsets)} words have a vector, too few to decode")
    blocks = np.array_split(np.arange(len(onsets)), FOLDS)  # the longer ones first, as in scikit-learn's KFold
    reach = max(LAGS_MS.max(), *map(abs, protocol.lags)) / 1000 + (BINS / 2 + 1) / BINS_A_SECOND
    gap = 2 * max(reach, ENCODING_REACH)
    folds = []
    for index in range(FOLDS):
        test, dev = blocks[4 - index], blocks[3 - index]
        train = np.setdiff1d(np.arange(len(onsets)), np.concatenate([test, dev]))
        if not protocol.published:
            apart = (onsets < onsets[test].min() - gap) | (onsets > onsets[test].max() + gap)
            train, dev = train[apart[train]], dev[apart[dev]]
        folds.append(Fold(train, dev, test))
    return folds


def training_stretches(onsets: np.ndarray, fold: Fold, recording: Recording) -> list[tuple[int, int]]:
    """The samples around the training words that come before the test block, and around those after it."""
    times = onsets[fold.train]
    earlier = times < onsets[fold.test].min()
    spans = [(side.min(), side.max()) for side in (times[earlier], times[~earlier]) if len(side)]
    edges = np.clip((np.array(spans) + np.array([-1, 1]) * ENCODING_REACH) * recording.rate, 0, recording.samples)
    return [(int(start), int(np.ceil(stop))) for start, stop in edges]


def bin_count(recording: Recording) -> int:
    return int(recording.samples * BINS_A_SECOND / recording.rate)


def bin_signal(recording: Recording, electrodes: np.ndarray) -> np.ndarray:
    """[bin, electrode]: means over 62.5 ms, on a grid fixed to the recording."""
    edges = np.ceil(np.arange(bin_count(recording) + 1) * recording.rate / BINS_A_SECOND).astype(int)
    sums = [np.add.reduceat(block[:, : edges[-1]], edges[:-1], axis=1) for _, block in recording.blocks(electrodes)]
    return np.ascontiguousarray((np.concatenate(sums) / np.diff(edges)).T)


def shift_of(lag_ms: int) -> int:
    """In whole bins, towards zero."""
    return int(lag_ms * BINS_A_SECOND / 1000)


def window_bins(onsets: np.ndarray, lag_ms: int) -> np.ndarray:
    """[row, 10]: the 625 ms centred on the lag."""
    return np.floor(onsets * BINS_A_SECOND).astype(int)[:, None] + shift_of(lag_ms) + np.arange(BINS) - BINS // 2


def usable_rows(fold: Fold, windows: np.ndarray, bins: int, labels: np.ndarray, protocol: Protocol) -> Fold:
    """Without words whose window leaves the recording, and with only repeated labels in the dev and test rows."""
    inside = (windows[:, 0] >= 0) & (windows[:, -1] < bins)
    train, dev, test = (rows[inside[rows]] for rows in (fold.train, fold.dev, fold.test))
    classes, counts = np.unique(labels[train], return_counts=True)
    repeated = classes[counts >= protocol.least_repeats]
    dev, test = (rows[np.isin(labels[rows], repeated)] for rows in (dev, test))
    if protocol.vocabulary is not None:
        test = test[np.isin(np.char.lower(labels[test]), protocol.vocabulary)]
    if (tested := len(set(labels[test]))) < 2 or not len(dev):
        listed = "" if protocol.vocabulary is None else " in the vocabulary"
        raise InputError(
            f"too few repeated words: of the labels that occur {protocol.least_repeats} times among a fold's "
            f"{len(train):,} training words, its test words have {tested}{listed} (2 are needed) and its dev words "
            f"{len(set(labels[dev]))} (1 is needed); use a longer recording, or lower least_repeats"
        )
    return Fold(train, dev, test)


def scaled_windows(binned: np.ndarray, windows: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Float32 [row, bin, electrode], z-scored for each electrode over the training rows and their bins."""
    signal = binned.take(windows, axis=0, mode="clip")
    mean, spread = signal[train].mean(axis=(0, 1)), signal[train].std(axis=(0, 1))
    return ((signal - mean) / np.where(spread > 0, spread, 1)).astype(np.float32)
