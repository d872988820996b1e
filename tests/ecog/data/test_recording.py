import functools
import http.server
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

from jaxalign.ecog import Protocol, Recording, Targets, lagged_encoding, load_recording, podcast
from jaxalign.ecog.data.recording import full_names
from jaxalign.errors import InputError
from jaxalign.io.word_times import read_word_onsets, read_word_times
from tests.ecog.podcast_folder import checksums, write_subject, write_transcript

WORDS, ONSETS = ["Act", "one,", "monkey", "in"], [0.5, 1.0, 1.5, 3.9]


def noise(electrodes, samples=2048):
    return np.random.default_rng(electrodes).normal(size=(electrodes, samples)).astype(np.float32)


def signal_of(recording):
    return np.concatenate([block for _, block in recording.blocks()])


@pytest.fixture
def bids(tmp_path):
    write_transcript(tmp_path / "ds005574", WORDS, ONSETS)
    write_subject(tmp_path / "ds005574", "sub-01", ["G1", "G2", "G3"], noise(3), bad_in_sidecar=["G2"])
    write_subject(tmp_path / "ds005574", "sub-02", ["G1", "G2"], noise(2), x=[0.04, -0.04], bad_in_file=["G2"])
    return tmp_path / "ds005574"


def test_a_bids_folder_is_read_in_blocks_without_its_bad_channels(bids, monkeypatch):
    monkeypatch.setattr("jaxalign.ecog.data.recording._BLOCK_BYTES", 2 * 2048 * 8)
    recording = load_recording(bids)
    assert full_names(recording.electrodes).tolist() == ["sub-01:G1", "sub-01:G3", "sub-02:G1"]
    assert recording.electrodes["x"].tolist() == pytest.approx([-50, -50, 40])
    assert recording.transcript.words.tolist() == WORDS and len(list(recording.blocks())) == 3
    np.testing.assert_allclose(signal_of(recording), 1e-5 * np.r_[noise(3)[[0, 2]], noise(2)[:1]], rtol=1e-6)
    assert full_names(load_recording(bids, subjects=["1"], exclude=["sub-01:G1"]).electrodes).tolist() == ["sub-01:G3"]


def test_faults_of_a_bids_folder_are_named(bids, monkeypatch):
    path = next(bids.glob("derivatives/*/sub-02/ieeg/*.fif"))
    path.write_bytes(b"<html>not found</html>")
    with pytest.raises(InputError, match="is damaged"):
        load_recording(bids)
    path.unlink()
    path.symlink_to(bids / ".git/annex/objects/absent")
    with pytest.raises(InputError, match="git-annex link without its content"):
        load_recording(bids)
    monkeypatch.setitem(sys.modules, "mne", None)
    with pytest.raises(InputError, match=r"jaxalign\[ecog\]"):
        load_recording(bids)


def test_an_array_with_its_tables(tmp_path):
    np.savez(tmp_path / "signal.npz", **{"ecog/power": np.r_[noise(3), np.ones((1, 2048))].T}, other=np.zeros(3))
    (tmp_path / "words.tsv").write_text("Token\tOnset\tkind\nb\t2\tNoun\nnull\t1\tVerb\nnull\t1\tVerb\nc\t3\tNoun\n")
    (tmp_path / "electrodes.csv").write_text("name,status\nA,good\nA,\nB,Bad\nC,good\n")
    files = {"transcript": tmp_path / "words.tsv", "electrodes": tmp_path / "electrodes.csv"}
    columns = {"word_column": "token", "onset_column": "onset", "label_column": "kind"}
    recording = load_recording(f"{tmp_path}/signal.npz:ecog/power", rate=512, **files, **columns)
    assert recording.electrodes["electrode"].tolist() == ["A", "A#2"]
    np.testing.assert_array_equal(signal_of(recording), noise(3)[:2])
    assert recording.transcript.words.tolist() == ["null", "b", "c"]
    assert recording.transcript.labels.tolist() == ["Verb", "Noun", "Noun"] and len(recording.notes) == 5


@pytest.mark.parametrize("column", ["start", "Onset", "start_time", "time"])
def test_onsets_have_the_names_that_stories_take_and_ends_are_not_read(column, tmp_path):
    np.save(tmp_path / "signal.npy", noise(2))
    pd.DataFrame({"word": WORDS, column: ONSETS, "end": [0.9, None, 0, 4]}).to_csv(tmp_path / "words.csv")
    recording = load_recording(tmp_path / "signal.npy", rate=512, transcript=tmp_path / "words.csv")
    assert recording.transcript.onsets.tolist() == ONSETS


def test_of_two_columns_ecog_reads_start_and_stories_read_onset(tmp_path):
    (path := tmp_path / "words.csv").write_text("word,onset,start,duration\na,1,11,2\nb,2,12,4\n")
    assert read_word_onsets(path)[1].tolist() == [11, 12] and read_word_times(path)[1].tolist() == [2, 4]
    assert read_word_onsets(path, onset_column="onset")[1].tolist() == [1, 2]
    with pytest.raises(InputError, match=r"in a column named time$"):
        read_word_onsets(path, onset_column="time")


def test_the_sheet_with_onsets_is_told_from_another_with_words(tmp_path):
    with pd.ExcelWriter(tmp_path / "words.xlsx") as book:
        pd.DataFrame({"word": ["in"], "count": [9]}).to_excel(book, sheet_name="counts", index=False)
        pd.DataFrame({"word": WORDS, "start": ONSETS}).to_excel(book, sheet_name="times", index=False)
    assert read_word_onsets(tmp_path / "words.xlsx")[1].tolist() == ONSETS


def test_a_textgrid_gives_ecog_the_starts_and_stories_the_middles(tmp_path):
    path = tmp_path / "words.TextGrid"
    path.write_text('"ooTextFile" "TextGrid" 0 5 <exists> 1 "IntervalTier" "words" 0 5 3 0 1 "sp" 1 2 "a" 2 5 "b"')
    words, onsets, *_ = read_word_onsets(path)
    assert (words, onsets.tolist(), read_word_times(path)[1].tolist()) == (["a", "b"], [1, 2], [1.5, 3.5])
    with pytest.raises(InputError, match="has no column 'kind'"):
        read_word_onsets(path, label_column="kind")


def test_shuffling_the_words_changes_nothing_and_published_selection_keeps_the_left(tmp_path):
    random = np.random.default_rng(0)
    onsets, vectors = np.linspace(1, 89, 303), random.normal(size=(303, 6))
    signal = noise(2, 64 * 90)
    signal[:, np.round(64 * onsets).astype(int)] += 20 * vectors[:, 0]
    write_subject(tmp_path, "sub-01", ["left", "right"], signal, rate=64, x=[-0.04, 0.04])
    results = []
    for name, order in {"sorted": np.arange(303), "shuffled": random.permutation(303)}.items():
        write_transcript(tmp_path / name, ["word"] * 303, onsets[order])
        recording = load_recording(tmp_path, transcript=tmp_path / name / "stimuli/podcast_transcript.csv")
        targets, protocol = Targets(vectors={"own": vectors[order]}), Protocol(published=True, surrogates=30)
        results.append(lagged_encoding(recording, targets, protocol, progress=False))
    np.testing.assert_array_equal(results[0].by_lag["r"], results[1].by_lag["r"])
    assert results[0].electrodes[["p", "selected"]].to_numpy().tolist() == [[0, True], [0, False]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"onsets": [500, 1000, 1500, 3900]}, "look like milliseconds, and must be in seconds"),
        ({"onsets": [256, 512, 768, 2000]}, "milliseconds, or samples"),
        ({"onsets": [1, 2, 4, 5]}, "2 words lie beyond its end"),
        ({"onsets": [-1, 1, 2, 3]}, "negative"),
        ({"onsets": [1, 2, np.nan, 3]}, r"word 2 \('monkey'\) has no onset"),
        ({"onsets": [1, 2]}, "each needs one onset"),
        ({"signal": np.where(np.arange(2048) // 2 == 256, np.nan, noise(1))}, "0 has 2 NaN .* first at 1.00 s"),
        ({"signal": np.ma.masked_greater(noise(1), 2)}, "NaN"),
        ({"signal": np.zeros((2, 2048))}, "no electrode is left"),
        ({"signal": np.zeros(2048)}, "by electrode and sample"),
        ({"labels": ["x", np.nan, "y", "x"]}, "word 1 has no label"),
        ({"names": ["one"]}, "2 electrodes, but there are 1 names"),
        ({"exclude": ["7"]}, "unknown electrode '7'"),
        ({"rate": 0.5}, "sampling rate must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        Recording.from_arrays(**{"signal": noise(2), "rate": 512, "words": WORDS, "onsets": ONSETS} | changes)


def test_fetch_gets_the_podcast_from_a_mirror_and_refuses_one_wrong_bit(bids, command, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=bids.parent)
    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("JAXALIGN_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("JAXALIGN_DATA", str(tmp_path / "data"))
        for name, value in checksums(bids).items():
            monkeypatch.setattr(podcast, name, value)
        damaged = bids / podcast.HIGH_GAMMA.format(subject="sub-02")
        content = bytearray(damaged.read_bytes())
        content[-1000] ^= 1
        damaged.write_bytes(content)
        failed = command("fetch", "--benchmark=podcast", "--noprogress")
        assert failed.returncode == 2 and "sub-02" in failed.stderr and "wrong checksum" in failed.stderr
        server.shutdown()
    assert command("fetch", "--benchmark=podcast", "--subjects=1").stdout == f"podcast: {tmp_path}/data/ds005574\n"
    np.testing.assert_allclose(signal_of(load_recording("podcast", subjects=["01"])), 1e-5 * noise(3), rtol=1e-6)


REFUSALS = {
    "decode --recording=signal.npy": "no word vectors",
    "decode --recording=simulated --lags=0.25": "whole milliseconds",
    "decode --recording=simulated --labels=x": "unknown labels 'x'",
    "decode --recording=simulated --labels=column": "needs --label_column",
    "decode --recording=simulated --rate=512": "rate does not apply",
    "lags --recording=simulated --protocol=x": "unknown protocol",
    "lags --recording=simulated --fdr=7": "fdr must be less than 1",
    "lags --recording=simulated --layer=3": "only with --model",
    "lags --recording=simulated --out=signal.npy": "must be a folder",
    "lags --recording=simulate --arbitrary": "no file or folder",
    "lags --recording=absent.fif --arbitrary": "absent.fif: no such file",
    "lags --recording=signal.npy --glove=absent.txt": "absent.txt: no such file",
    "lags --recording=signal.npy --arbitrary --transcript=absent.csv": "absent.csv: no such file",
    "lags --recording=signal.npy --arbitrary": "needs its sampling rate",
    "fetch --benchmark=nope": "unknown benchmark",
}


def test_bad_flags_get_one_line_before_anything_heavy_is_imported(tmp_path):
    np.save(tmp_path / "signal.npy", noise(2))
    script = (
        "import sys; from jaxalign.cli.main import main; assert {main(line.split()) for line in sys.argv[1:]} == {2};"
        "assert not {'jax', 'mne', 'scipy'} & set(sys.modules)"
    )
    lines = [line.replace(" --recording", " --out=out --recording") for line in REFUSALS]
    done = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and not (tmp_path / "out").exists(), done.stderr
    for message, line in zip(REFUSALS.values(), done.stderr.splitlines(), strict=True):
        assert message in line
