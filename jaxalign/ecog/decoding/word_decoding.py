"""Word decoding: select electrodes, then train and score an ensemble for each kind of vector, lag and fold."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.cache import Arrays
from jaxalign.ecog.data.labels import word_labels
from jaxalign.ecog.data.recording import Recording
from jaxalign.ecog.data.word_vectors import Targets, for_encoding, make_word_vectors, on_shared_words
from jaxalign.ecog.decoding import folds
from jaxalign.ecog.decoding.ensemble import train_ensembles, training_estimate
from jaxalign.ecog.decoding.folds import FOLDS, FoldData, FoldedWords
from jaxalign.ecog.decoding.network import BINS
from jaxalign.ecog.decoding.word_scores import interval, score_fold
from jaxalign.ecog.encoding.electrode_selection import encoding_estimate, none_selected, score_electrodes
from jaxalign.ecog.encoding.lagged_encoding import whole_design
from jaxalign.ecog.encoding.least_squares import LaggedDesign
from jaxalign.ecog.output_folder import resume_folder, resumed
from jaxalign.ecog.protocols import Protocol, choose_protocol
from jaxalign.ecog.results import Decoding, labelled, make_record
from jaxalign.ecog.time_estimate import announce
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.progress import progress_bar

_USUAL_ELECTRODES = 160  # that are selected in the Podcast dataset
_TRAINING_COLUMNS = "epochs", "best_epoch", "dev_cosine"


def decode(
    recording: Recording,
    targets: Targets | None = None,
    protocol: str | Protocol | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    on_result: Callable[[Decoding], None] | None = None,
    **changes: Any,
) -> Decoding:
    """How well words can be told apart from 625 ms of signal, at each lag and with each kind of word vector.

    Takes the arguments of `lagged_encoding`. Usual `changes` are `lags`, `labels`, `vocabulary` and `top_electrodes`.
    The first kind of vector in `targets` selects the electrodes for all.

    >>> from jaxalign import ecog
    >>> recording = ecog.load_recording("simulated")
    >>> own = ecog.Targets(vectors=recording.planted)
    >>> result = ecog.decode(recording, own, lags=[250], top_electrodes=4, epochs=1, progress=False)
    >>> result.by_lag[["target", "lag_ms"]].to_numpy().tolist(), len(result.folds)
    ([['planted', 250]], 5)
    """
    if recording.transcript.labels is not None and not isinstance(protocol, Protocol):
        changes = {"labels": "column"} | changes  # or a named protocol's lemmas would take their place unasked
    chosen = choose_protocol(protocol, changes, demonstration=bool(recording.planted))
    resume = resume_folder(out)
    labels = word_labels(recording.transcript, chosen.labels)
    kinds = make_word_vectors(recording, targets, chosen, progress)
    kinds = kinds if chosen.published else on_shared_words(kinds)
    folded = [folds.fold_words(recording, kind, labels, chosen) for kind in kinds]
    if chosen.published:
        designs = [whole_design(recording, for_encoding(kinds, chosen)[0])]
    else:
        designs = folded[0].training_designs(recording)
    selecting = dataclasses.replace(chosen, surrogates=0) if chosen.top_electrodes else chosen
    if progress:
        _announce(recording, folded, designs, selecting)
    selections = select_electrodes(recording, designs, selecting, resume, progress)

    used = np.flatnonzero(np.any([table["selected"] for table in selections], axis=0))
    signal = folds.bin_signal(recording, used)
    binned = [signal[:, table["selected"].to_numpy()[used]] for table in selections]
    runs, networks = [(words, lag) for words in folded for lag in chosen.lags], FOLDS * chosen.networks
    tables = []
    with progress_bar("Decoding", len(runs) * networks, "network", progress) as bar:
        for done, (words, lag) in enumerate(runs, 1):
            tables.append(_tables(words.name, lag, _decode_lag(words, lag, binned, chosen, resume, bar.update)))
            bar.update(done * networks - bar.n)

    notes = [f"Electrodes were selected with the {folded[0].name} vectors."]
    if absent := sorted(set(chosen.vocabulary or ()) - set(np.char.lower(labels))):
        notes.append(f"{len(absent)} labels of the vocabulary never occur: {', '.join(absent[:10])}.")
    by_lag, by_fold, by_word = (
        labelled(each, recording, chosen, "target", "lag_ms") for each in zip(*tables, strict=True)
    )
    electrodes = labelled([table.assign(fold=at) for at, table in enumerate(selections)], recording, chosen, "fold")
    result = Decoding(by_lag, by_fold, by_word, electrodes, make_record(recording, kinds, chosen, notes))
    if on_result:
        on_result(result)
    if out is not None:
        result.save(out)
    return result


def select_electrodes(
    recording: Recording, designs: Sequence[LaggedDesign], protocol: Protocol, resume: Path | None, progress: bool
) -> list[pd.DataFrame]:
    """A table for each fold. `designs` has one for each, or one for all."""
    _, tables = score_electrodes(recording, designs, protocol, resume, progress)
    empty = [table for table in tables if not table["selected"].any()]
    if empty:
        where = f"in {len(empty)} of {FOLDS} folds, " if len(tables) > 1 else ""
        remedy = "" if protocol.top_electrodes else "; to decode from the best 20 anyway, give top_electrodes=20"
        raise InputError(f"{where}{none_selected(empty[0], protocol)}{remedy}")
    return tables * (FOLDS // len(tables))


def _announce(
    recording: Recording, folded: Sequence[FoldedWords], designs: Sequence[LaggedDesign], protocol: Protocol
) -> None:
    electrodes = min(protocol.top_electrodes or _USUAL_ELECTRODES, len(recording.electrodes))
    noise = np.random.default_rng(0).standard_normal((folds.bin_count(recording), electrodes), np.float32)
    problem = folded[0].problems(protocol.lags[0], [noise] * FOLDS)[0]
    announce(
        encoding_estimate(designs[0], len(designs) * len(recording.electrodes), protocol),
        training_estimate(problem, len(folded) * len(protocol.lags), protocol),
    )


def _decode_lag(
    words: FoldedWords,
    lag: int,
    binned: Sequence[np.ndarray],
    protocol: Protocol,
    resume: Path | None,
    on_stop: Callable[[int], object],
) -> Arrays:
    problems = words.problems(lag, binned)
    seed = int(digest(protocol.seed, folds.shift_of(lag)), 16)
    settings = seed, protocol.published, protocol.networks, protocol.epochs, protocol.patience
    arrays = [array for each in problems for array in (each.signal, each.vectors, *vars(each.fold).values())]
    compute = functools.partial(_train_and_score, problems, words.labels, protocol, seed, on_stop)
    return resumed(resume, "lag", [settings, words.labels, *arrays], compute)


def _train_and_score(
    problems: Sequence[FoldData], labels: np.ndarray, protocol: Protocol, seed: int, on_stop: Callable[[int], object]
) -> Arrays:
    """Record arrays of the folds and of their words, and bootstrap draws of the mean AUC."""
    random = np.random.default_rng(protocol.seed)
    by_fold, by_word, draws = [], [], []
    ensembles = train_ensembles(problems, protocol, seed, on_stop)
    for index, (problem, ensemble) in enumerate(zip(problems, ensembles, strict=True)):
        predicted = np.stack([network.predicted for network in ensemble])
        summary, by_class, drawn = score_fold(
            predicted, problem.vectors, labels, problem.fold, protocol.published, random
        )
        training = {name: np.mean([getattr(network, name) for network in ensemble]) for name in _TRAINING_COLUMNS}
        by_fold.append({"fold": index, **summary, "electrodes": problem.signal.shape[2], **training})
        by_word.append(pd.DataFrame({"fold": index, **by_class}))
        draws.append(drawn)
    return {
        "folds": pd.DataFrame(by_fold).to_records(index=False),
        "words": pd.concat(by_word).to_records(index=False, column_dtypes={"word": labels.dtype}),
        "draws": np.mean(draws, axis=0),
    }


def _tables(kind: str, lag: int, arrays: Arrays) -> list[pd.DataFrame]:
    """The lag's one row, its folds' rows and its words' rows."""
    by_fold = pd.DataFrame(arrays["folds"])
    auc, means = by_fold["auc"].mean(), by_fold.filter(regex="^(auc_|top)").mean().to_dict()
    low, high = interval(auc, arrays["draws"])
    window_end = (folds.shift_of(lag) + BINS // 2) * 1000 / folds.BINS_A_SECOND
    summary = {"window_end_ms": window_end, "auc": auc, "auc_low": low, "auc_high": high, **means}
    tables = pd.DataFrame([summary]), by_fold, pd.DataFrame(arrays["words"])
    return [table.assign(target=kind, lag_ms=lag) for table in tables]
