"""Fixtures for every test and docstring example: isolated caches, tiny models, and data that is not ours to ship."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
import scipy.linalg  # noqa: F401  its BLAS must be loaded before it can be limited
import threadpoolctl

from tests import tiny

ROOT = Path(__file__).parent
# A few tests have a longer form: all the stories, the whole quickstart, and every one of the paper's configs.
FULL = bool(os.environ.get("JAXALIGN_FULL_TESTS"))

# Silent broadcasting hides mixed-up axes. Float64 stays off, as it is for users.
jax.config.update("jax_numpy_rank_promotion", "raise")
# Most of the suite's time is compilation, which workers and subprocesses can share.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".pytest_cache" / "compiled"))
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
# The reference loops use small matrices, where BLAS threads only spin against the other workers.
threadpoolctl.threadpool_limits(1, "blas")


def pytest_configure(config):
    # xdist would leave the files with the fewest tests to the end, and those are the slowest.
    config.option.loadscopereorder = False


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("JAXALIGN_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True, scope="module")
def room_for_compiled_code():
    """Each compiled function maps memory, and a process that passes Linux's usual 65,530 maps crashes."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()


@pytest.fixture(autouse=True)
def folder_for_examples(request, monkeypatch):
    """A docstring's example runs in a folder of its own, where `tiny-gpt2` is a model."""
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
        Path("tiny-gpt2").symlink_to(request.getfixturevalue("gpt2_folder"))


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs third-party data at ../shared/data, which is not part of the project")
    return folder


@pytest.fixture(scope="session")
def gpt2_folder(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("gpt2"), "gpt2")


@pytest.fixture(scope="session")
def roberta_folder(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("roberta"), "roberta")


@pytest.fixture
def command(capsys):
    """Runs a jaxalign command in this process, and returns its status and output."""
    from jaxalign.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run


@pytest.fixture
def process():
    """Runs a jaxalign command as its own process, with extra environment variables."""

    def run(*arguments, **environment):
        line = [sys.executable, "-m", "jaxalign", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, env=os.environ | environment, cwd=ROOT)

    return run
