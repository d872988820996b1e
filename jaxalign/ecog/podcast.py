"""The files of the Podcast dataset (Zada et al. 2025; OpenNeuro ds005574, CC0) that the analyses read."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jaxalign.downloads import RemoteFile, data_folder, fetch_file
from jaxalign.errors import InputError, unknown

NAME = "podcast"
TRANSCRIPT = "stimuli/podcast_transcript.csv"
HIGH_GAMMA = "derivatives/ecogprep/{subject}/ieeg/{subject}_task-podcast_desc-highgamma_ieeg.fif"
SAMPLES, WORDS = 921_600, 5_136
CHANNELS = {f"sub-{at:02}": count for at, count in enumerate((99, 90, 235, 143, 159, 166, 116, 72, 188), 1)}
_HOST, _FOLDER = "https://s3.amazonaws.com/openneuro.org", "ds005574"
_MOST_HEADER_BYTES = 2**20


@dataclasses.dataclass(frozen=True)
class _SizedFile(RemoteFile):
    """No checksums of these files are known to jaxalign. Their sizes catch a cut download or an error page."""

    channels: int = 0  # none for the transcript

    def is_at(self, path: Path) -> bool:
        if not path.is_file():
            return False
        if self.channels:
            return 0 < path.stat().st_size - 4 * self.channels * SAMPLES < _MOST_HEADER_BYTES
        return len(path.read_bytes().strip().splitlines()) == WORDS + 1


def fetch_podcast(subjects: Sequence[str] = (), progress: bool = True) -> Path:
    """The dataset's folder, holding the transcript and the high-gamma files of `subjects`: by default, all 4.7 GB."""
    chosen = choose_subjects(subjects, list(CHANNELS))
    wanted = {TRANSCRIPT: 0} | {HIGH_GAMMA.format(subject=subject): CHANNELS[subject] for subject in chosen}
    for name, channels in wanted.items():
        try:
            fetch_file(_SizedFile(_HOST, f"{_FOLDER}/{name}", "", channels=channels), progress)
        except InputError as error:
            raise InputError(str(error).replace("wrong checksum", "wrong size")) from error
    return data_folder() / _FOLDER


def choose_subjects(subjects: Sequence[str], known: Sequence[str]) -> list[str]:
    """All by default. "3", "03" and "sub-03" are the same."""

    def short(subject: str) -> str:
        return str(subject).removeprefix("sub-").lstrip("0")

    if absent := [subject for subject in subjects if short(subject) not in map(short, known)]:
        raise unknown("subject", str(absent[0]), known)
    return [subject for subject in known if not subjects or short(subject) in map(short, subjects)]
