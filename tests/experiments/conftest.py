import os
import shutil

import filelock
import pandas as pd
import pytest

from jaxalign.datasets.simulated import simulate
from jaxalign.experiments import run
from tests.experiments import small


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("config")
    benchmark = simulate().benchmark
    table = {"text": benchmark.stimuli, "passage": benchmark.groupings["context"]}
    pd.DataFrame(table).assign(a=benchmark.responses[:, 0], b=benchmark.responses[:, 1])[:80].to_csv(folder / "lab.csv")
    (folder / "base.toml").write_text(small.BASE.format(table=folder / "lab.csv"))
    return folder / "base.toml"


@pytest.fixture(scope="session")
def finished(config, tmp_path_factory):
    """The small experiment's folder, without its report. Tests that change it take `copy`."""
    base = tmp_path_factory.getbasetemp()
    # Pytest's workers share it.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "finished"
    with filelock.FileLock(f"{folder}.lock"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXALIGN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(run, "write_report", lambda _: None)
        if not (folder / "experiment.json").exists():
            assert not run.run_experiment(config, folder, progress=False).unfinished
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(run, "write_report", lambda _: None)
