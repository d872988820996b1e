"""A recording from its name or its files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jaxalign.ecog import podcast
from jaxalign.ecog.data import bids
from jaxalign.ecog.data.recording import Recording, array_source, assemble
from jaxalign.ecog.data.transcript import make_transcript
from jaxalign.ecog.protocols import SIMULATED
from jaxalign.errors import InputError
from jaxalign.io.arrays import is_array_file, open_array
from jaxalign.io.tables import TableSource, read_table
from jaxalign.io.word_times import read_word_onsets


def load_recording(
    recording: str | Path,
    *,
    transcript: TableSource | None = None,
    word_column: str = "word",
    onset_column: str | None = None,
    label_column: str | None = None,
    rate: float | None = None,
    electrodes: str | Path | None = None,
    subjects: Sequence[str] = (),
    exclude: Sequence[str] = (),
    progress: bool = True,
) -> Recording:
    """Opens and checks a recording. Its signal is not kept in memory.

    Args:
        recording: "simulated", "podcast" (a 4.7 GB download), a BIDS folder laid out like that dataset, a .fif file,
            or an array as "file" or "file:key", whose longer axis is time.
        transcript: a table or DataFrame of words and onsets in seconds, or a TextGrid. A BIDS folder has its own.
        word_column: the table's words.
        onset_column: its onsets. Default: `start`, or else `onset`, `start_time` or `time`.
        label_column: its own classes to decode the words into, such as parts of speech.
        rate: an array's samples a second.
        electrodes: a table with a row for each of an array's electrodes: `name`, and optionally `subject`,
            `status` (good or bad) and `x` (negative on the left).
        subjects: some of a BIDS folder's. Default: all, side by side.
        exclude: electrodes to leave out, each as "name", or as "subject:name" where there are subjects.
        progress: show the progress of a download.

    >>> import numpy as np, pandas as pd
    >>> from jaxalign import ecog
    >>> np.save("simulated.npy", np.random.default_rng(0).normal(size=(3, 640)))
    >>> pd.DataFrame({"word": ["Act", "one"], "start": [1.0, 1.4]}).to_csv("words.csv", index=False)
    >>> recording = ecog.load_recording("simulated.npy", rate=64, transcript="words.csv")
    >>> len(recording.electrodes), recording.samples
    (3, 640)
    """
    name, path = str(recording), Path(recording)
    options = {"transcript": transcript, "label_column": label_column, "rate": rate, "electrodes": electrodes}
    given = {key for key, value in options.items() if value is not None}
    given |= {key for key, value in {"subjects": subjects, "exclude": exclude}.items() if len(value)}

    def refuse(kind: str, *unused: str) -> None:
        if wrong := given.intersection(unused):
            raise InputError(f"{min(wrong)} does not apply to {kind}")

    if name == SIMULATED:
        refuse("the simulated recording", *given)
        from jaxalign.ecog.data.simulated import simulated_recording  # SciPy's filters take a second to import

        return simulated_recording()
    columns = word_column, onset_column, label_column
    # Read first, so that a fault in it does not wait for a download.
    words = make_transcript(*read_word_onsets(transcript, *columns)) if transcript is not None else None
    if name == podcast.NAME or path.is_dir():
        refuse("a BIDS folder", "rate", "electrodes")
        subjects = [subjects] if isinstance(subjects, str) else subjects
        if name == podcast.NAME:
            path = podcast.fetch_podcast(subjects, progress)
        sources = bids.bids_sources(path, subjects)
        words = words or make_transcript(*read_word_onsets(bids.existing_file(path / podcast.TRANSCRIPT), *columns))
    elif name.endswith((".fif", ".fif.gz")):
        refuse("a .fif file", "rate", "electrodes", "subjects")
        sources = [bids.fif_source(path)]
    elif not (path.suffix or path.exists() or is_array_file(name)):
        raise InputError(f"the recording {name!r} is no file or folder, nor {SIMULATED} or {podcast.NAME}")
    else:
        refuse("an array", "subjects")
        if rate is None:
            raise InputError("an array needs its sampling rate: give rate, in Hz")
        sources = [array_source(open_array(name), rate, _read_electrodes(electrodes) if electrodes else None)]
    if words is None:
        raise InputError("the recording needs its words: give transcript, a table of words and onsets in seconds")
    return assemble(name, sources, words, exclude)


def _read_electrodes(path: str | Path) -> pd.DataFrame:
    table = read_table(path, ["name"])
    channels = pd.DataFrame({"electrode": table.text("name"), "bad": bids.marked_bad(table)})
    if table.has("subject"):
        channels["subject"] = table.labels("subject")
    if table.has("x"):
        channels["x"] = table.numbers(["x"])[:, 0]
    return channels
