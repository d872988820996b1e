"""What the two analyses return, and the files that they write."""

import dataclasses
import functools
import importlib.metadata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import pandas as pd

import jaxalign
from jaxalign.ecog.folder import write_run
from jaxalign.ecog.protocols import Protocol
from jaxalign.ecog.recording import Recording
from jaxalign.ecog.store import FORMAT
from jaxalign.ecog.targets import Target
from jaxalign.files import digest, write_json
from jaxalign.io.write import write_csv


@dataclasses.dataclass(frozen=True, eq=False)
class Encoding:
    by_lag: pd.DataFrame  # r for each target, electrode and lag
    electrodes: pd.DataFrame  # for each target and electrode: its peak, p, q and whether it is selected
    record: dict[str, Any]

    def save(self, out: str | Path) -> None:
        """Another run's files in `out` are moved to a folder in `out/earlier`."""
        from jaxalign.ecog.figures import plot_encoding

        figures = {"r_by_lag.png": functools.partial(plot_encoding, self.by_lag, self.electrodes)}
        _write(Path(out), "encoding", self.record, figures, by_lag=self.by_lag, electrodes=self.electrodes)


@dataclasses.dataclass(frozen=True, eq=False)
class Decoding:
    by_lag: pd.DataFrame  # for each target and lag: means over folds, and the interval of the AUC
    folds: pd.DataFrame  # the same for each fold, with its sizes and epochs
    words: pd.DataFrame  # each label's AUC, for each target, lag and fold
    electrodes: pd.DataFrame  # for each fold and electrode: what selected it, or did not
    record: dict[str, Any]

    def save(self, out: str | Path) -> None:
        """Another run's files in `out` are moved to a folder in `out/earlier`."""
        from jaxalign.ecog.figures import plot_decoding, plot_words

        tables = {name: getattr(self, name) for name in ("by_lag", "folds", "words", "electrodes")}
        figures = {
            "auc_by_lag.png": functools.partial(plot_decoding, self.by_lag),
            "auc_by_word.png": functools.partial(plot_words, self.words, self.by_lag),
        }
        _write(Path(out), "decoding", self.record, figures, **tables)


def labelled(tables: Sequence[pd.DataFrame], recording: Recording, protocol: Protocol, *first: str) -> pd.DataFrame:
    """One table that says where it came from, with the columns `first` in front."""
    table = pd.concat(tables, ignore_index=True)
    table = table[[*first, *table.columns.drop(list(first))]]
    return table.assign(recording=recording.name, simulated=recording.simulated, protocol=protocol.name)


def make_record(
    recording: Recording, targets: Sequence[Target], protocol: Protocol, notes: Sequence[str]
) -> dict[str, Any]:
    notes = [*recording.notes, *notes]
    words = len(recording.transcript.words)
    used = {each.name: len(set(each.words)) for each in targets}
    for count in sorted(set(used.values()) - {words}):
        names = ", ".join(name for name in used if used[name] == count)
        notes.append(f"{count:,} of the {words:,} words have the vectors needed, and are used ({names}).")
    if protocol.published and recording.electrodes["x"].isna().any():
        notes.append("Electrodes with no position are taken to be in the left hemisphere.")
    if protocol.name.startswith("quick"):
        notes.append("The quick protocol is a demonstration: it does a small part of the full analysis's work.")
    versions = {name: importlib.metadata.version(name) for name in ("jax", "flax", "numpy", "scipy")}
    return {
        "format": FORMAT,
        "recording": recording.name,
        "simulated": recording.simulated,
        "electrodes": len(recording.electrodes),
        "rate": recording.rate,
        "samples": recording.samples,
        "words": words,
        "transcript_sha256": digest(recording.transcript.words, recording.transcript.onsets),
        "targets": {
            each.name: {"rows": len(each.words), "sha256": digest(each.vectors), **each.origin} for each in targets
        },
        "protocol": dataclasses.asdict(protocol),
        "notes": notes,
        "versions": {"jaxalign": jaxalign.__version__, **versions},
        "device": jax.devices()[0].device_kind,
    }


def _write(
    out: Path, analysis: str, record: dict[str, Any], figures: Mapping[str, Callable], **tables: pd.DataFrame
) -> None:
    writers: dict[str, Callable] = {
        f"{analysis}_{name}.csv": functools.partial(write_csv, table) for name, table in tables.items()
    }
    writers[f"{analysis}_record.json"] = functools.partial(write_json, content=record)
    write_run(out, analysis, {**writers, **figures})
