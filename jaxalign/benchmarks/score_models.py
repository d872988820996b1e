"""Scoring several models on several benchmarks into one folder."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from jaxalign.benchmarks.folder import (
    add_maps,
    add_result,
    check_folder,
    file_of,
    holds_all,
    prepare_folder,
    write_tables,
)
from jaxalign.datasets.own_features import load_features
from jaxalign.models.load import check_model_name, load_model
from jaxalign.scoring.design import Design
from jaxalign.scoring.features import Source, candidate_layers
from jaxalign.scoring.identity import most_extras, variant_name
from jaxalign.scoring.record import describe_data, describe_source
from jaxalign.scoring.result import Result
from jaxalign.scoring.score import score_design
from jaxalign.scoring.statistics.regions import find_regions


def score_all(
    models: Sequence[str],
    features: Sequence[str],
    designs: Sequence[Design],
    folder: Path,
    *,
    changes: Mapping[str, Any],
    on_result: Callable[[Result, list[Path]], None],
    cache: bool,
    progress: bool,
) -> pd.DataFrame:
    """Checks all input first, then works with one model in memory at a time. Returns the folder's `scores.csv`.

    `changes` are those that were made to their protocols. `on_result` is called even if a result cannot be saved.
    """
    check_folder(folder)
    for name in models:
        check_model_name(name)
    if with_units := [design.reading for design in designs if design.protocol.units]:
        for later in map(load_model, models[1:]):  # the first is checked as it starts
            for reading in with_units:
                candidate_layers(later, reading)
            del later
    # The first pair is checked by being loaded.
    for name, benchmark in list(itertools.product(features, dict.fromkeys(each.benchmark for each in designs)))[1:]:
        load_features(name, benchmark)

    added = 0
    try:
        for name in [*features, *models]:
            model = None if name in features else load_model(name)
            for design in designs:
                source = model or load_features(name, design.benchmark)
                prepare_folder(folder)
                path = file_of(folder, describe_source(source) | describe_data(design))
                # Another job with the same identity waits, and then builds on this one's result.
                with filelock.FileLock(path.with_name(f".{path.stem}.lock")):
                    stored = Result.load(path) if path.exists() else None
                    result, maps = _score(source, design, stored, changes, cache, progress), []
                    try:
                        result = add_result(folder, result)
                        added += 1
                        maps = add_maps(folder, result, design.benchmark)
                    finally:
                        on_result(result, maps)
            del model, source
    finally:
        # What was finished reaches the tables even if a later model fails.
        results = write_tables(folder) if added else []
    return pd.concat([result.to_frame() for result in results], ignore_index=True)


def _score(
    source: Source, design: Design, stored: Result | None, changes: Mapping[str, Any], cache: bool, progress: bool
) -> Result:
    """A result that holds all that the design asks for, and all that the `stored` one of the same identity holds."""
    if stored is None:
        result = score_design(source, design, cache=cache, progress=progress)
        return dataclasses.replace(result, protocol=variant_name(design.protocol, changes))
    if cache and holds_all(stored, vars(design.protocol)) and (stored.regions or not design.once(find_regions)):
        # It has been asked for here, so an experiment that gathered it must not take it away.
        stored.record.pop("gathered", None)
        return stored
    wanted = most_extras(stored.record["protocol"], vars(design.protocol))
    design = dataclasses.replace(design, protocol=dataclasses.replace(design.protocol, **wanted))
    result = score_design(source, design, cache=cache, progress=progress)
    return dataclasses.replace(result, benchmark=stored.benchmark, protocol=stored.protocol)
