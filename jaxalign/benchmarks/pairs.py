"""Scoring several models on minimal pairs into a folder, whose tables gather every result that it holds."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from jaxalign.analyses.pairs import PairScores, describe_pairs, minimal_pairs, pairs_frame
from jaxalign.datasets.pairs import Pairs
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.io.write import write_csv
from jaxalign.models.load import check_model_name, load_model
from jaxalign.readout.sentences import encode_sentences

_SUMMARY, _BY_PAIR, _STORE = "pairs.csv", "pair_scores.csv", "pair_results"


def score_pairs_into(
    folder: Path, models: Sequence[str], pairs: Pairs, *, on_result: Callable[[PairScores], None], progress: bool
) -> None:
    """Checks all input first, then works with one model in memory at a time. A stored result is reused."""
    store = folder / _STORE
    if not store.exists() and (taken := [name for name in (_SUMMARY, _BY_PAIR) if (folder / name).exists()]):
        raise InputError(
            f"{folder / taken[0]} was not written by jaxalign pairs and would be replaced: choose another --out"
        )
    for name in models:
        check_model_name(name)
    for name in models[1:]:  # the first is checked as it starts
        encode_sentences(load_model(name), pairs.sentences)

    stored = _load(store)
    try:
        for name in models:
            model = load_model(name)
            store.mkdir(parents=True, exist_ok=True)
            record = describe_pairs(model, pairs)
            path = store / f"{digest(_model_key(record), pairs.fingerprint)[:16]}.npz"
            result = stored.get(path) or minimal_pairs(model, pairs, progress=progress)
            result = dataclasses.replace(result, input=pairs.name)  # the file may have been renamed
            on_result(result)
            result.save(path)
            del model
    finally:
        if any(store.glob("*.npz")):  # what was finished reaches the tables even if a later model fails
            _write_tables(folder)


def _model_key(record: dict[str, Any]) -> str:
    return digest(record["model"], record["weights_sha256"], record["tokenizer_sha256"], record["versions"]["jaxalign"])


def _load(store: Path) -> dict[Path, PairScores]:
    return {path: PairScores.load(path) for path in store.glob("*.npz")}


def _write_tables(folder: Path) -> None:
    # Several jobs may share a folder; the lock keeps one that started earlier from writing last.
    with filelock.FileLock(folder / _STORE / ".lock"):
        results = list(_load(folder / _STORE).values())
        models = _labels([(each.model, _model_key(each.record)) for each in results])
        inputs = _labels([(each.input, each.record["pairs_sha256"]) for each in results])
        labelled = zip(results, models, inputs, strict=True)
        results = [dataclasses.replace(each, model=model, input=name) for each, model, name in labelled]
        results.sort(key=lambda each: (each.input, each.model))
        write_csv(pairs_frame(results), folder / _SUMMARY)
        write_csv(pd.concat([each.pair_frame() for each in results]), folder / _BY_PAIR)


def _labels(named: list[tuple[str, str]]) -> list[str]:
    """For names and hashes: the name, with a little of the hash wherever it stands for two things."""
    meanings = collections.Counter(name for name, _ in set(named))
    return [name if meanings[name] == 1 else f"{name} #{key[:6]}" for name, key in named]
