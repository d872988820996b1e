"""A BIDS folder in the Podcast dataset's layout, written by MNE, with simulated signal."""

import hashlib

import mne
import numpy as np
import pandas as pd

from jaxalign.ecog import podcast, simulate_signal
from jaxalign.ecog.data.labels import bare
from jaxalign.ecog.data.word_vectors import read_glove

GLOVE = "podcast/glove.6B.50d.subset.txt"


def write_subject(folder, subject, names, signal, rate=512, x=None, bad_in_sidecar=(), bad_in_file=()):
    info = mne.create_info(list(names), rate, "ecog", verbose="error")
    raw = mne.io.RawArray(signal * 1e-5, info, verbose="error")
    x = np.full(len(names), -0.05) if x is None else x
    fiducials = {"nasion": [0, 0.1, 0], "lpa": [-0.08, 0, 0], "rpa": [0.08, 0, 0]}
    positions = {name: [each, 0.01, 0.02] for name, each in zip(raw.ch_names, x, strict=True)}
    raw.set_montage(mne.channels.make_dig_montage(positions, **fiducials, coord_frame="head"))
    raw.info["bads"] = list(bad_in_file)
    path = folder / f"derivatives/ecogprep/{subject}/ieeg/{subject}_task-podcast_desc-highgamma_ieeg.fif"
    sidecar = folder / f"{subject}/ieeg/{subject}_task-podcast_channels.tsv"
    for each in (path, sidecar):
        each.parent.mkdir(parents=True)
    raw.save(path, verbose="error")
    status = ["bad" if name in bad_in_sidecar else "good" for name in names]
    channels = pd.DataFrame({"name": names, "type": "ECOG", "status": status, "status_description": "n/a"})
    channels.to_csv(sidecar, sep="\t", index=False, encoding="utf-8-sig")
    return path


def write_transcript(folder, words, onsets):
    (folder / "stimuli").mkdir(parents=True)
    table = pd.DataFrame({"word": words, "start": onsets, "end": np.asarray(onsets) + 0.1})
    table.to_csv(folder / "stimuli/podcast_transcript.csv", index=False)


def checksums(folder):
    """The constants of `podcast` that make the files in `folder` the published ones."""

    def sha256(name):
        return hashlib.sha256((folder / name).read_bytes()).hexdigest()

    subjects = sorted(each.name for each in folder.glob("sub-*"))
    signals = {subject: sha256(podcast.HIGH_GAMMA.format(subject=subject)) for subject in subjects}
    return {"TRANSCRIPT_SHA256": sha256(podcast.TRANSCRIPT), "HIGH_GAMMA_SHA256": signals}


def real_words(data):
    """The story's words, onsets and GloVe vectors."""
    table = pd.read_csv(data / "podcast/transcript.tsv", sep="\t", keep_default_na=False)
    words = table["word"].tolist()
    return words, table["start"].to_numpy(), read_glove(data / GLOVE, [bare(word).lower() for word in words])


def write_planted(folder, data, strengths, lag_ms):
    """Two subjects, each with electrodes G0, G1 and so on that carry the real words at those `strengths`."""
    words, onsets, vectors = real_words(data)
    write_transcript(folder, words, onsets)
    for number in (1, 2):
        signal = simulate_signal(onsets, vectors, 512, 1800, np.array(strengths), lag_ms, seed=number)
        write_subject(folder, f"sub-0{number}", [f"G{each}" for each in range(len(signal))], signal)
