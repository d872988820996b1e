"""An experiment of seconds, and ways to run it in other processes."""

import functools
import os
import pathlib
import signal

from jaxalign.experiments import run, workspace
from jaxalign.training import join_hosts
from tests.training import small

BASE = """
benchmarks = [{{ name = "lab", table = "{table}", text_column = "text", response_columns = ["a", "b"], \
context_column = "passage" }}]
protocols = [{{ name = "grouped", resamples = 125 }}]
perplexity = {{ text = "grammar", max_words = 200 }}
corpus = {{ sources = ["grammar"], tokenizer = 300, words = [500, "2k"], validation_words = 200 }}
initialisation = {{ series = "mine" }}

[train.mine]
config = "laptop"
milestones = [4, "100%"]
settings = {{ depth = 1, width = 16, context = 16, batch = 4, steps = 12, validate_every = 4, save_seconds = 0 }}
"""
TABLES = ("scores", "gains", "subjects", "folds", "models", "curves", "answers", "training", "weights", "activations")


def extend(base, path, text):
    path.write_text(f'extends = "{base}"\n{text}', encoding="utf-8")
    return path


def start(config, out, log, kill_at="nowhere", host=None):
    """A worker, or with `host` (a coordinator and an index) one of two hosts of two devices."""
    line = ["experiment", f"--config={config}", f"--out={out}"]
    return small.start(line, 2 if host else 1, functools.partial(_prepare, log, kill_at, host))


def _prepare(log, kill_at, host):
    stream = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(stream, 1)
    os.dup2(stream, 2)
    run.write_report = lambda _: None  # drawing is slow, and has tests of its own
    replace, load = pathlib.Path.replace, workspace.Workspace.load

    def replace_or_die(draft, target):
        """Runs just before a file or folder would take its place."""
        if target.match(kill_at):
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(draft, target)

    def load_and_tell(self, spec):
        model = load(self, spec)
        os.write(1, f"<device {model.params['embedding']['tokens'].device.id}>".encode())
        return model

    pathlib.Path.replace = replace_or_die
    if host:
        join_hosts(host[0], 2, host[1])
        workspace.Workspace.load = load_and_tell


def tables(folder):
    return {name: (folder / f"{name}.csv").read_text(encoding="utf-8") for name in TABLES}
