"""Which electrodes encode the words: each one's best r over lags, against that of its phase-randomised surrogates."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from jaxalign.cache import Arrays
from jaxalign.ecog.data.recording import Recording, full_names
from jaxalign.ecog.encoding.least_squares import LAGS_MS, LaggedDesign
from jaxalign.ecog.output_folder import resumed
from jaxalign.ecog.protocols import Protocol
from jaxalign.ecog.time_estimate import duration, seconds_each
from jaxalign.files import digest
from jaxalign.parallel import run_jobs, stop_if_given_up
from jaxalign.progress import progress_bar
from jaxalign.scoring.statistics.significance import q_values

# Besag and Clifford (1991): once this many surrogates have matched an electrode, more would only refine a large p.
ENOUGH_MATCHES = 20
_USUAL_SHARE = 1 / 8  # of the Podcast dataset's electrodes are significant


def p_value(matches: np.ndarray, published: bool) -> tuple[float, int]:
    """From whether each surrogate in turn reached the observed value. Also returns how many of them counted."""
    if published:
        return matches.mean(), len(matches)
    if matches.sum() < ENOUGH_MATCHES:
        return (matches.sum() + 1) / (len(matches) + 1), len(matches)
    drawn = int(np.flatnonzero(matches)[ENOUGH_MATCHES - 1]) + 1
    return ENOUGH_MATCHES / drawn, drawn


def score_electrode(design: LaggedDesign, series: np.ndarray, protocol: Protocol, name: str) -> Arrays:
    """`r` by lag, its `p`, and the `surrogates` that p rests on. They depend on the seed and the electrode's name."""
    spectrum = design.spectrum(series)
    r = np.full(len(LAGS_MS), np.nan, np.float32) if spectrum is None else design.r(spectrum)
    if spectrum is None or np.isnan(r).all() or not protocol.surrogates:
        return {"r": r, "p": np.array(np.nan), "surrogates": np.array(0)}
    random = np.random.default_rng(int(digest(name, protocol.seed), 16))
    seeds = random.integers(1, 2**32, size=(-(-protocol.surrogates // design.batch), design.batch), dtype=np.uint32)
    matches: list[np.ndarray] = []
    matched = 0
    for batch in seeds:
        stop_if_given_up()
        matches.append(np.fmax.reduce(design.surrogate_r(spectrum, batch), axis=1) >= np.nanmax(r))
        matched += matches[-1].sum()
        if matched >= ENOUGH_MATCHES and not protocol.published:
            break
    p, drawn = p_value(np.concatenate(matches)[: protocol.surrogates], protocol.published)
    return {"r": r, "p": np.array(p), "surrogates": np.array(drawn)}


def score_electrodes(
    recording: Recording, designs: Sequence[LaggedDesign], protocol: Protocol, resume: Path | None, progress: bool
) -> tuple[np.ndarray, list[pd.DataFrame]]:
    """r as [design, electrode, lag], and for each design a table with a row an electrode. Reads the signal once."""
    names = full_names(recording.electrodes).tolist()
    settings = protocol.surrogates, protocol.published, protocol.seed
    keys = [
        digest(*jax.device_get(design.operator), design.stretches, design.half_window, settings) for design in designs
    ]
    r = np.empty((len(designs), len(names), len(LAGS_MS)), np.float32)
    p, drawn = np.empty(r.shape[:2]), np.empty(r.shape[:2], int)

    def score(index: int, number: int, series: np.ndarray) -> None:
        compute = functools.partial(score_electrode, designs[index], series, protocol, names[number])
        found = resumed(resume, "electrode", [keys[index], names[number], series], compute)
        r[index, number], p[index, number], drawn[index, number] = found["r"], found["p"], found["surrogates"]
        bar.update()

    electrodes = (each for block in recording.blocks() for each in zip(*block, strict=True))
    with progress_bar("Lagged encoding", p.size, "test", progress) as bar:
        # A copy, or a slow electrode would keep its whole block in memory.
        run_jobs(
            functools.partial(score, index, number, series.copy())
            for number, series in electrodes
            for index in range(len(designs))
        )
    return r, [_electrode_table(recording, *each, protocol) for each in zip(r, p, drawn, strict=True)]


def _electrode_table(
    recording: Recording, r: np.ndarray, p: np.ndarray, drawn: np.ndarray, protocol: Protocol
) -> pd.DataFrame:
    peaks, q = np.nan_to_num(r, nan=-np.inf).argmax(axis=1), q_values(p)
    best = r[np.arange(len(r)), peaks]
    table = recording.electrodes[["subject", "electrode", "x"]]
    lag = np.where(np.isnan(best), np.nan, LAGS_MS[peaks])
    eligible = ~np.isnan(best)
    if protocol.published:
        eligible &= ~(table["x"].to_numpy() >= 0)  # the left hemisphere, and electrodes with no position
    if protocol.top_electrodes is None:
        selected = eligible & (q <= protocol.fdr)
    else:
        selected = pd.Series(best).where(eligible).rank(method="first", ascending=False) <= protocol.top_electrodes
    return table.assign(peak_lag_ms=lag, r=best, p=p, q=q, surrogates=drawn, selected=selected)


def none_selected(table: pd.DataFrame, protocol: Protocol) -> str:
    """Says that no electrode of this table was selected, and why."""
    if table["r"].isna().all():
        return "no electrode was selected: all are constant around these words"
    if not protocol.surrogates and protocol.top_electrodes is None:
        return "no electrode was selected: without surrogates none can be tested"
    if protocol.top_electrodes is not None or (table["q"] <= protocol.fdr).any():
        return "no electrode was selected: goldstein2022 keeps only those of the left hemisphere"
    message = f"no electrode was selected: none is significant at a false discovery rate of {protocol.fdr:g}"
    if table["p"].min() <= 1 / (protocol.surrogates + 1):
        return f"{message}, though some beat all {protocol.surrogates:,} surrogates, so more surrogates may find them"
    return message


def encoding_estimate(design: LaggedDesign, tests: int, protocol: Protocol) -> str:
    """For `tests` pairs of an electrode and a design like this one."""
    spectrum = jax.numpy.zeros((design.grid[0], design.grid[1] // 2 + 1), np.complex64)
    seconds = seconds_each(lambda: map(design.r, itertools.repeat(spectrum))) / design.batch
    most = tests * seconds * (protocol.surrogates + design.batch)
    if protocol.published or protocol.surrogates <= ENOUGH_MATCHES:
        return f"lagged encoding takes about {duration(most)}"
    least = tests * seconds * ENOUGH_MATCHES * (1 + np.log(protocol.surrogates / ENOUGH_MATCHES))
    usual = least + _USUAL_SHARE * (most - least)
    return f"lagged encoding takes {duration(usual)} if one electrode in eight is significant, {duration(most)} if all"
