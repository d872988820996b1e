"""High-gamma files in MNE's format, alone or in a BIDS folder laid out like the Podcast dataset's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxalign.ecog.data.recording import SignalSource
from jaxalign.ecog.podcast import HIGH_GAMMA, choose_subjects
from jaxalign.errors import InputError, first_line
from jaxalign.io.tables import Table, read_table

_INTRACRANIAL = ("ecog", "seeg", "dbs")


def existing_file(path: Path) -> Path:
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a git-annex link without its content: run datalad get on it")
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    return path


def bids_sources(folder: Path, subjects: Sequence[str]) -> list[SignalSource]:
    held = sorted(path.name for path in folder.glob("derivatives/ecogprep/sub-*") if path.is_dir())
    if not held:
        raise InputError(f"{folder} has no high-gamma files: expected {HIGH_GAMMA.format(subject='sub-01')}")
    sources = []
    for subject in choose_subjects(subjects, held):
        sidecar, bad = folder / subject / "ieeg" / f"{subject}_task-podcast_channels.tsv", []
        if sidecar.exists():
            table = read_table(sidecar, ["name"])
            bad = np.array(table.text("name"))[marked_bad(table)].tolist()
        sources.append(fif_source(folder / HIGH_GAMMA.format(subject=subject), subject, bad))
    return sources


def marked_bad(table: Table) -> np.ndarray:
    """From the `status` column of a table of channels, if it has one."""
    if not table.has("status"):
        return np.zeros(len(table.rows), bool)
    cells = table.verbatim("status")
    states = [cell.strip().lower() for cell in cells]
    for row, state in enumerate(states):
        if state not in ("good", "bad", "n/a", ""):
            raise InputError(f"{table.where(row)}: the status must be good or bad, not {cells[row]!r}")
    return np.array(states) == "bad"


def fif_source(path: Path, subject: str = "", bad: Sequence[str] = ()) -> SignalSource:
    try:
        import mne  # an extra
    except ImportError:
        raise InputError("reading .fif files needs MNE: pip install 'jaxalign[ecog]'") from None

    def unreadable(error: Exception) -> InputError:
        return InputError(f"{path} is damaged, or is no continuous MNE recording: {first_line(error)}")

    existing_file(path)
    try:
        raw = mne.io.read_raw_fif(path, verbose="error")
    except Exception as error:  # MNE raises whatever its parser meets
        raise unreadable(error) from error
    picks = np.flatnonzero(np.isin(raw.get_channel_types(), _INTRACRANIAL))
    if not len(picks):
        raise InputError(f"{path} has no channels of type {', '.join(_INTRACRANIAL)}")

    def read(start: int, stop: int) -> np.ndarray:
        try:
            return raw.get_data(picks[start:stop], verbose="error")
        except (ValueError, RuntimeError) as error:
            raise unreadable(error) from error

    names = np.array(raw.ch_names)[picks]
    positions = np.array([raw.info["chs"][pick]["loc"][:3] for pick in picks])
    x = np.where(positions.any(axis=1), 1000 * positions[:, 0], np.nan)
    marked = np.isin(names, [*bad, *raw.info["bads"]])
    channels = pd.DataFrame({"subject": subject, "electrode": names, "x": x, "bad": marked})
    return SignalSource(read, channels, raw.info["sfreq"], int(raw.n_times))
