"""What the two analyses return, and the files that they write."""

import dataclasses
import functools
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import pandas as pd

import jaxalign
from jaxalign.ecog.data.recording import Recording
from jaxalign.ecog.data.word_vectors import WordVectors
from jaxalign.ecog.output_folder import FORMAT, write_run
from jaxalign.ecog.protocols import Protocol
from jaxalign.files import digest


@dataclasses.dataclass(frozen=True, eq=False)
class Encoding:
    """What `lagged_encoding` returns. In the tables, `target` names the kind of word vector.

    Attributes:
        by_lag: r for each kind of vector, electrode and lag.
        electrodes: for each kind and electrode, its peak, p, q and whether it is selected.
        record: the settings, versions and notes.

    >>> from jaxalign import ecog
    >>> result = ecog.lagged_encoding(ecog.load_recording("simulated"), surrogates=0, progress=False)
    >>> result.by_lag.columns[:5].tolist()
    ['target', 'subject', 'electrode', 'lag_ms', 'r']
    """

    by_lag: pd.DataFrame
    electrodes: pd.DataFrame
    record: dict[str, Any]

    def save(self, out: str | Path) -> None:
        """Writes the tables, record and figures. Another run's files in `out` move to a folder in `out/earlier`."""
        from jaxalign.ecog.figures import plot_encoding  # Matplotlib is slow to import

        figures = {"r_by_lag.png": functools.partial(plot_encoding, self.by_lag, self.electrodes)}
        write_run(Path(out), "encoding", vars(self), figures)


@dataclasses.dataclass(frozen=True, eq=False)
class Decoding:
    """What `decode` returns; its example shows one. In the tables, `target` names the kind of word vector.

    Attributes:
        by_lag: for each kind of vector and lag, means over folds, and the interval of the AUC.
        folds: the same for each fold, with its sizes and epochs.
        words: each label's AUC, for each kind, lag and fold.
        electrodes: for each fold and electrode, what selected it, or did not.
        record: the settings, versions and notes.
    """

    by_lag: pd.DataFrame
    folds: pd.DataFrame
    words: pd.DataFrame
    electrodes: pd.DataFrame
    record: dict[str, Any]

    def save(self, out: str | Path) -> None:
        """Writes the tables, record and figures. Another run's files in `out` move to a folder in `out/earlier`."""
        from jaxalign.ecog.figures import plot_decoding, plot_words  # Matplotlib is slow to import

        figures = {
            "auc_by_lag.png": functools.partial(plot_decoding, self.by_lag),
            "auc_by_word.png": functools.partial(plot_words, self.words, self.by_lag),
        }
        write_run(Path(out), "decoding", vars(self), figures)


def labelled(tables: Sequence[pd.DataFrame], recording: Recording, protocol: Protocol, *first: str) -> pd.DataFrame:
    """One table that says where it came from, with the columns `first` in front."""
    table = pd.concat(tables, ignore_index=True)
    table = table[[*first, *table.columns.drop(list(first))]]
    return table.assign(recording=recording.name, simulated=recording.simulated, protocol=protocol.name)


def make_record(
    recording: Recording, kinds: Sequence[WordVectors], protocol: Protocol, notes: Sequence[str]
) -> dict[str, Any]:
    notes = [*recording.notes, *notes]
    words = len(recording.transcript.words)
    used = {each.name: len(set(each.words)) for each in kinds}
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
            each.name: {"rows": len(each.words), "sha256": digest(each.vectors), **each.origin} for each in kinds
        },
        "protocol": dataclasses.asdict(protocol),
        "notes": notes,
        "versions": {"jaxalign": jaxalign.__version__, **versions},
        "device": jax.devices()[0].device_kind,
    }
