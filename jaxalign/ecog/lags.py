"""Lagged encoding: how well word vectors predict each electrode, from 2 s before a word's onset to 2 s after."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.ecog import estimate
from jaxalign.ecog.lagged import LAGS_MS, Design, make_design
from jaxalign.ecog.protocols import Protocol, choose_protocol
from jaxalign.ecog.recording import Recording
from jaxalign.ecog.results import Encoding, labelled, make_record
from jaxalign.ecog.significance import map_electrodes, none_selected
from jaxalign.ecog.store import Store
from jaxalign.ecog.targets import Target, Targets, for_encoding, make_targets


def lagged_encoding(
    recording: Recording,
    targets: Targets | None = None,
    protocol: str | Protocol | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    on_result: Callable[[Encoding], None] | None = None,
    **changes: Any,
) -> Encoding:
    """Cross-validated r at 161 lags for every electrode, with a p-value for each electrode's best lag.

    Args:
        targets: the word vectors. The simulated recording has its own.
        protocol: "train_only" by default, "goldstein2022", or "quick", the default for `load_recording("simulated")`.
        out: a folder for the tables and the figure. A run that is interrupted resumes from it.
        progress: print an estimate of the time first, and show a progress bar.
        on_result: called before the result is written, so that a full disk does not lose it.
        changes: fields of `Protocol` to change, such as `surrogates=0`, which skips the test.
    """
    chosen = choose_protocol(protocol, changes, demonstration=bool(recording.planted))
    store = Store(None if out is None else Path(out))
    kinds = for_encoding(make_targets(recording, targets, chosen, progress), chosen)
    designs = [whole_design(recording, target) for target in kinds]
    if progress:
        estimate.announce(estimate.encoding_estimate(designs[0], len(designs) * len(recording.electrodes), chosen))
    r, tables = map_electrodes(recording, designs, chosen, store, progress)

    curves, notes = [], []
    for target, values, table in zip(kinds, r, tables, strict=True):
        table["target"] = target.name
        names = table[["target", "subject", "electrode"]].loc[table.index.repeat(len(LAGS_MS))]
        curves.append(names.assign(lag_ms=np.tile(LAGS_MS, len(table)), r=values.ravel()))
        if not table["selected"].any():
            notes.append(f"With {target.name} vectors, {none_selected(table, chosen)}.")
    by_lag, electrodes = (labelled(each, recording, chosen, "target") for each in (curves, tables))
    result = Encoding(by_lag, electrodes, make_record(recording, kinds, chosen, notes))
    if on_result:
        on_result(result)
    if out is not None:
        result.save(out)
    return result


def whole_design(recording: Recording, target: Target) -> Design:
    onsets = recording.transcript.onsets[target.words]
    return make_design(target.reduced(), onsets, recording.rate, [(0, recording.samples)])
