"""Word decoding: select electrodes, then train and score an ensemble for each target, lag and fold."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.ecog import estimate
from jaxalign.ecog.ensemble import train_ensembles
from jaxalign.ecog.folds import BINS_A_SECOND, FOLDS, Problem, bin_count, bin_signal, shift_of
from jaxalign.ecog.labels import word_labels
from jaxalign.ecog.lagged import Design
from jaxalign.ecog.lags import whole_design
from jaxalign.ecog.network import BINS
from jaxalign.ecog.plan import Plan, make_plan
from jaxalign.ecog.protocols import Protocol, choose_protocol
from jaxalign.ecog.recording import Recording
from jaxalign.ecog.results import Decoding, labelled, make_record
from jaxalign.ecog.scores import interval, score_fold
from jaxalign.ecog.significance import map_electrodes, none_selected
from jaxalign.ecog.store import Arrays, Store
from jaxalign.ecog.targets import Targets, for_encoding, make_targets, on_shared_words
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.progress import progress_bar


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
    """
    if recording.transcript.labels is not None and not isinstance(protocol, Protocol):
        changes = {"labels": "column"} | changes  # or a named protocol's lemmas would take their place unasked
    chosen = choose_protocol(protocol, changes, demonstration=bool(recording.planted))
    store = Store(None if out is None else Path(out))
    labels = word_labels(recording.transcript, chosen.labels)
    kinds = make_targets(recording, targets, chosen, progress)
    kinds = kinds if chosen.published else on_shared_words(kinds)
    plans = [make_plan(recording, target, labels, chosen) for target in kinds]
    if chosen.published:
        designs = [whole_design(recording, for_encoding(kinds, chosen)[0])]
    else:
        designs = plans[0].training_designs(recording)
    selecting = dataclasses.replace(chosen, surrogates=0) if chosen.top_electrodes else chosen
    if progress:
        _announce(recording, plans, designs, selecting)
    selections = select_electrodes(recording, designs, selecting, store, progress)

    used = np.flatnonzero(np.any([table["selected"] for table in selections], axis=0))
    signal = bin_signal(recording, used)
    binned = [signal[:, table["selected"].to_numpy()[used]] for table in selections]
    runs, networks = [(plan, lag) for plan in plans for lag in chosen.lags], FOLDS * chosen.networks
    tables = []
    with progress_bar("Decoding", len(runs) * networks, "network", progress) as bar:
        for done, (plan, lag) in enumerate(runs, 1):
            tables.append(_tables(plan.name, lag, _run_lag(plan, lag, binned, chosen, store, bar.update)))
            bar.update(done * networks - bar.n)

    notes = [f"Electrodes were selected with the {plans[0].name} vectors."]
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
    recording: Recording, designs: Sequence[Design], protocol: Protocol, store: Store, progress: bool
) -> list[pd.DataFrame]:
    """A table for each fold. `designs` has one for each, or one for all."""
    _, tables = map_electrodes(recording, designs, protocol, store, progress)
    empty = [table for table in tables if not table["selected"].any()]
    if empty:
        where = f"in {len(empty)} of {FOLDS} folds, " if len(tables) > 1 else ""
        remedy = "" if protocol.top_electrodes else "; to decode from the best 20 anyway, give top_electrodes=20"
        raise InputError(f"{where}{none_selected(empty[0], protocol)}{remedy}")
    return tables * (FOLDS // len(tables))


def _announce(recording: Recording, plans: Sequence[Plan], designs: Sequence[Design], protocol: Protocol) -> None:
    electrodes = min(protocol.top_electrodes or estimate.USUAL_ELECTRODES, len(recording.electrodes))
    noise = np.random.default_rng(0).standard_normal((bin_count(recording), electrodes), np.float32)
    problem = plans[0].problems(protocol.lags[0], [noise] * FOLDS)[0]
    estimate.announce(
        estimate.encoding_estimate(designs[0], len(designs) * len(recording.electrodes), protocol),
        estimate.training_estimate(problem, len(plans) * len(protocol.lags), protocol),
    )


def _run_lag(
    plan: Plan,
    lag: int,
    binned: Sequence[np.ndarray],
    protocol: Protocol,
    store: Store,
    on_stop: Callable[[int], object],
) -> Arrays:
    problems = plan.problems(lag, binned)
    seed = int(digest(protocol.seed, shift_of(lag)), 16)
    settings = seed, protocol.published, protocol.networks, protocol.epochs, protocol.patience
    arrays = [array for each in problems for array in (each.signal, each.vectors, *vars(each.fold).values())]
    return store.remembered(
        "lag",
        [settings, plan.labels, *arrays],
        lambda: _train_and_score(problems, plan.labels, protocol, seed, on_stop),
    )


def _train_and_score(
    problems: Sequence[Problem], labels: np.ndarray, protocol: Protocol, seed: int, on_stop: Callable[[int], object]
) -> Arrays:
    """Record arrays of the folds and of their words, and bootstrap draws of the mean AUC."""
    random = np.random.default_rng(protocol.seed)
    folds, words, draws = [], [], []
    ensembles = train_ensembles(problems, protocol, seed, on_stop)
    for index, (problem, ensemble) in enumerate(zip(problems, ensembles, strict=True)):
        predicted = np.stack([network.predicted for network in ensemble])
        summary, by_class, drawn = score_fold(
            predicted, problem.vectors, labels, problem.fold, protocol.published, random
        )
        training = {
            name: np.mean([getattr(network, name) for network in ensemble])
            for name in ("epochs", "best_epoch", "dev_cosine")
        }
        folds.append({"fold": index, **summary, "electrodes": problem.signal.shape[2], **training})
        words.append(pd.DataFrame({"fold": index, **by_class}))
        draws.append(drawn)
    return {
        "folds": pd.DataFrame(folds).to_records(index=False),
        "words": pd.concat(words).to_records(index=False, column_dtypes={"word": labels.dtype}),
        "draws": np.mean(draws, axis=0),
    }


def _tables(target: str, lag: int, arrays: Arrays) -> list[pd.DataFrame]:
    """The lag's one row, its folds' rows and its words' rows."""
    folds = pd.DataFrame(arrays["folds"])
    means = folds.filter(regex="^(auc_|top)").mean().to_dict()
    low, high = interval(folds["auc"].mean(), arrays["draws"])
    window_end = (shift_of(lag) + BINS // 2) * 1000 / BINS_A_SECOND
    summary = {"window_end_ms": window_end, "auc": folds["auc"].mean(), "auc_low": low, "auc_high": high, **means}
    tables = pd.DataFrame([summary]), folds, pd.DataFrame(arrays["words"])
    return [table.assign(target=target, lag_ms=lag) for table in tables]
