"""Lagged encoding: how well word vectors predict each electrode, from 2 s before a word's onset to 2 s after."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.ecog.data.recording import Recording
from jaxalign.ecog.data.word_vectors import Targets, WordVectors, for_encoding, make_word_vectors
from jaxalign.ecog.encoding.electrode_selection import encoding_estimate, none_selected, score_electrodes
from jaxalign.ecog.encoding.least_squares import LAGS_MS, LaggedDesign, make_design
from jaxalign.ecog.output_folder import resume_folder
from jaxalign.ecog.protocols import Protocol, choose_protocol
from jaxalign.ecog.results import Encoding, labelled, make_record
from jaxalign.ecog.time_estimate import announce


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
        recording: from `load_recording` or `Recording.from_arrays`.
        targets: the word vectors. The simulated recording has its own.
        protocol: "train_only" by default, "goldstein2022", or "quick", the default for `load_recording("simulated")`.
        out: a folder for the tables and the figure. A run that is interrupted resumes from it.
        progress: print an estimate of the time first, and show a progress bar.
        on_result: called before the result is written, so that a full disk does not lose it.
        changes: fields of `Protocol` to change, such as `surrogates=0`, which skips the test.

    >>> from jaxalign import ecog
    >>> result = ecog.lagged_encoding(ecog.load_recording("simulated"), surrogates=0, progress=False)
    >>> best = result.electrodes.nlargest(1, "r")
    >>> best["target"].item(), abs(best["peak_lag_ms"].item() - 250) <= 25
    ('planted', True)
    """
    chosen = choose_protocol(protocol, changes, demonstration=bool(recording.planted))
    resume = resume_folder(out)
    kinds = for_encoding(make_word_vectors(recording, targets, chosen, progress), chosen)
    designs = [whole_design(recording, kind) for kind in kinds]
    if progress:
        announce(encoding_estimate(designs[0], len(designs) * len(recording.electrodes), chosen))
    r, tables = score_electrodes(recording, designs, chosen, resume, progress)

    curves, notes = [], []
    for kind, values, table in zip(kinds, r, tables, strict=True):
        table["target"] = kind.name
        names = table[["target", "subject", "electrode"]].loc[table.index.repeat(len(LAGS_MS))]
        curves.append(names.assign(lag_ms=np.tile(LAGS_MS, len(table)), r=values.ravel()))
        if not table["selected"].any():
            notes.append(f"With {kind.name} vectors, {none_selected(table, chosen)}.")
    by_lag, electrodes = (labelled(each, recording, chosen, "target") for each in (curves, tables))
    result = Encoding(by_lag, electrodes, make_record(recording, kinds, chosen, notes))
    if on_result:
        on_result(result)
    if out is not None:
        result.save(out)
    return result


def whole_design(recording: Recording, kind: WordVectors) -> LaggedDesign:
    onsets = recording.transcript.onsets[kind.words]
    return make_design(kind.reduced(), onsets, recording.rate, [(0, recording.samples)])
