"""Several runs into one folder."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def lags(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxalign.ecog.figures.plot_encoding", lambda *given: given[-1].write_text("figure"))
    pd.DataFrame({"word": [f"w{row % 70}" for row in range(200)], "start": 3 + np.arange(200) * 0.3}).to_csv(
        "words.csv"
    )

    def run(seed, *flags):
        np.save("simulated.npy", np.random.default_rng(seed).normal(size=(4400, 2)))
        usual = "--recording=simulated.npy --rate=64 --transcript=words.csv --arbitrary --surrogates=0 --out=out"
        return command("lags", *usual.split(), "--noprogress", *flags)

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*.*")}


def test_another_signal_or_setting_keeps_the_earlier_run_whole(lags):
    runs = []
    for arguments in ([1], [2], [2, "--seed=1"]):
        assert lags(*arguments).returncode == 0
        runs.append(files("out"))
    assert "kept in out/earlier" in lags(2, "--seed=1").stdout and files("out") == runs[2]
    kept = [files(folder) for folder in Path("out/earlier").glob("encoding-simulated-*")]
    assert len(runs[0]) == 4 and kept in (runs[:2], runs[1::-1])


def test_without_room_the_results_are_printed_and_the_file_is_named(lags, monkeypatch):
    def full(*_, **__):
        Path("/dev/full").write_text("more")

    lags(1)
    before = files("out")
    monkeypatch.setattr(np, "savez", full)
    monkeypatch.setattr("jaxalign.io.write.csv", SimpleNamespace(writer=full))
    done = lags(2)
    assert "peak (ms)" in done.stdout and "error: out/encoding_by_lag.csv: No space left" in done.stderr
    assert done.returncode == 2 and files("out") == before
