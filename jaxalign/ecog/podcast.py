"""The files of the Podcast dataset (Zada et al. 2025; OpenNeuro ds005574, CC0) that the analyses read."""

from collections.abc import Sequence
from pathlib import Path

from jaxalign.downloads import RemoteFile, data_folder, fetch_file
from jaxalign.errors import unknown

NAME = "podcast"
TRANSCRIPT = "stimuli/podcast_transcript.csv"
HIGH_GAMMA = "derivatives/ecogprep/{subject}/ieeg/{subject}_task-podcast_desc-highgamma_ieeg.fif"
# From the git-annex links in OpenNeuroDatasets/ds005574 at 963cda8.
TRANSCRIPT_SHA256 = "f3c4a1d3f46cddcf230fec4812c293e45d9e057ec5d49d8f60d1252c9c9fcd9e"
HIGH_GAMMA_SHA256 = {
    "sub-01": "c68a24f0461198b146b931511dce657acd298621cfd8bb81a043527f0d7daec4",
    "sub-02": "707d996c47237dd5db22885becd6c92ff14ba10eb10aa67a3cf874b6f3675d30",
    "sub-03": "834b88d28ca29bea341ac6362a6c2a5daf478f331e99edabad18a388f76496a3",
    "sub-04": "e52fcdd2ef47691a33656b6786e12bf8875e61ed357f4f9eb2f98f33d8147c12",
    "sub-05": "7cd1e8706253145244d8279a4ec80e608671e4d87088de2c3ffeb78ef87d099d",
    "sub-06": "2c315f0af890108e57d9e4dc004ac3b54d8c5e13c889e29fec92138aeb3d95cf",
    "sub-07": "f8e2035344ab2ba080a1d2da1b73866ab91cdb7f7a39597a0b8112f99729dea2",
    "sub-08": "4ee1660c3aaf13fb9aa0b433fa69ad1d64c3487701799b2762784a6305df594b",
    "sub-09": "803da6c56d07716b2647d9f95e13320de9d082092971147b6f53b0023001f66b",
}
_HOST, _FOLDER = "https://s3.amazonaws.com/openneuro.org", "ds005574"


def fetch_podcast(subjects: Sequence[str] = (), progress: bool = True) -> Path:
    """The dataset's folder, holding the transcript and the high-gamma files of `subjects`: by default, all 4.7 GB."""
    chosen = choose_subjects(subjects, list(HIGH_GAMMA_SHA256))
    signals = {HIGH_GAMMA.format(subject=subject): HIGH_GAMMA_SHA256[subject] for subject in chosen}
    for name, sha256 in ({TRANSCRIPT: TRANSCRIPT_SHA256} | signals).items():
        fetch_file(RemoteFile(_HOST, f"{_FOLDER}/{name}", sha256=sha256), progress)
    return data_folder() / _FOLDER


def choose_subjects(subjects: Sequence[str], known: Sequence[str]) -> list[str]:
    """All by default. "3", "03" and "sub-03" are the same."""

    def short(subject: str) -> str:
        return str(subject).removeprefix("sub-").lstrip("0")

    if absent := [subject for subject in subjects if short(subject) not in map(short, known)]:
        raise unknown("subject", str(absent[0]), known)
    return [subject for subject in known if not subjects or short(subject) in map(short, subjects)]
