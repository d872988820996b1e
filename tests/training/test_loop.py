import os
import shutil
import signal
import socket
import time

import filelock
import numpy as np
import pandas as pd
import pytest
from tensorboardX.proto.event_pb2 import Event, SessionLog

import jaxalign
from conftest import FULL
from jaxalign.errors import InputError
from jaxalign.models.folders import shelved
from jaxalign.training import Diverged, checkpoints, load_run, train
from jaxalign.training.hosts import require_agreement
from jaxalign.training.monitor import Monitor
from tests.training import small

TIMINGS = ["tokens_per_second", "utilisation"]


def wait_until(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.is_alive() and time.monotonic() < deadline
        time.sleep(0.002)


def tensorboard_losses(folder):
    """(step, loss) as TensorBoard reads them: files by name, and a session's start forgets the steps from there on."""
    losses = []
    for file in sorted(folder.glob("events.out.tfevents.*")):
        rest = file.read_bytes()
        # A record is its length in 8 bytes, a checksum in 4, the event and another checksum. A kill may cut the last.
        while len(rest) >= 16 + (length := int.from_bytes(rest[:8], "little")):
            event, rest = Event.FromString(rest[12 : 12 + length]), rest[16 + length :]
            if event.session_log.status == SessionLog.START:
                losses = [(step, loss) for step, loss in losses if step < event.step]
            losses += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "loss"]
    return losses


def assert_same_run(run, expected):
    pd.testing.assert_frame_equal(*(one.metrics().drop(columns=TIMINGS) for one in (run, expected)), check_exact=True)
    for ours, theirs in zip(*((one.latest, one.best, *one.milestones) for one in (run, expected)), strict=True):
        assert (ours.step, ours.validation_perplexity) == (theirs.step, theirs.validation_perplexity)
        assert small.weights(ours).tobytes() == small.weights(theirs).tobytes()
    steps, losses = zip(*tensorboard_losses(run.folder / "tensorboard"), strict=True)
    assert steps == tuple(range(1, 49))
    np.testing.assert_allclose(losses, expected.metrics().loss[1:], rtol=1e-7)
    assert [len(list((run.folder / shelf).iterdir())) for shelf in ("latest", "best", "milestones")] == [1, 1, 3]


def interrupt_at(step, number, monkeypatch):
    queue = Monitor.queue

    def queue_and_signal(monitor, now, outcome):
        queue(monitor, now, outcome)
        if now == step:
            os.kill(os.getpid(), number)

    monkeypatch.setattr(Monitor, "queue", queue_and_signal)


def test_every_checkpoint_loads_exports_and_knows_its_progress(finished, corpus, tmp_path):
    words_per_step = 320 * corpus.words / corpus.train.tokens
    assert [one.step for one in finished.milestones] == [0, 12, np.ceil(2000 / words_per_step)]
    assert finished.finished and finished.latest.words_seen == int(48 * words_per_step) > 2 * corpus.words
    metrics = finished.metrics().set_index("step")
    assert metrics.validation_perplexity.idxmin() == finished.best.step
    assert (metrics[TIMINGS].iloc[-1] > 0).all()
    for index, checkpoint in enumerate([finished.latest, finished.best, *finished.milestones]):
        assert checkpoint.validation_perplexity == pytest.approx(metrics.validation_perplexity[checkpoint.step])
        model = jaxalign.load_model(checkpoint.folder)
        jaxalign.export(model, tmp_path / str(index))
        assert jaxalign.load_model(tmp_path / str(index)).fingerprint == model.fingerprint
    with pytest.raises(InputError, match="name one"):
        jaxalign.load_model(finished.folder / "milestones")
    untrained = jaxalign.load_model(f"untrained-hf-1234:{finished.folder}")
    assert untrained.fingerprint == jaxalign.load_model(finished.milestones[0].folder).fingerprint


def test_it_stops_once_validation_has_stopped_improving(corpora, tmp_path):
    config = small.CONFIG.replace(steps=900, learning_rate=0.1, warmup=0.01, patience=2, milestones=[])
    run = train(config, corpora[0], tmp_path)
    assert run.finished and 0 < run.best.step == run.latest.step - 12 < 800
    assert run.best.validation_perplexity < run.latest.validation_perplexity
    for name, checkpoint in {"": run.best, "best": run.best, "latest": run.latest}.items():
        assert jaxalign.load_model(tmp_path / name).fingerprint == jaxalign.load_model(checkpoint.folder).fingerprint
    assert train(config, corpora[0], tmp_path) == run


def test_kills_change_no_bit(finished, corpus, tmp_path):
    random, during_saves = np.random.default_rng(0), 0
    line = small.arguments(corpus, tmp_path, small.CONFIG.replace(save_seconds=0))

    def drafts():
        return set(tmp_path.glob("*/.partial-*"))

    for kill, step in enumerate(np.sort(random.choice(np.arange(1, 30), 10 if FULL else 2, replace=False))):
        process, stale = small.start(line), drafts()
        wait_until(lambda: max(shelved(tmp_path / "latest"), default=0) >= step, process)  # noqa: B023
        if kill % 2:
            wait_until(lambda: drafts() - stale, process)  # noqa: B023
        time.sleep(random.uniform(0, 0.01 if kill % 2 else 0.05))
        process.kill()
        assert small.status_of(process) == -signal.SIGKILL
        during_saves += bool(drafts() - stale)
        jaxalign.load_model(tmp_path / "latest")
    assert during_saves or not FULL  # the next test stops at each point of a save
    assert_same_run(train(small.CONFIG, corpus, tmp_path), finished)


def test_the_folder_resumes_as_it_is_at_any_point_of_a_save(finished, corpus, tmp_path, monkeypatch):
    """A copy of the folder in the middle of a save is what a kill would leave."""
    copies = []

    def copying_first(function):
        def wrapped(*arguments):
            copies.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(copies))))
            function(*arguments)

        return wrapped

    with monkeypatch.context() as patch:
        interrupt_at(9, signal.SIGINT, patch)
        with pytest.raises(KeyboardInterrupt):
            train(small.CONFIG, corpus, tmp_path / "run")
        interrupt_at(12, signal.SIGINT, patch)  # a milestone, the best so far, and the latest
        for name in ("_flush_to_disk", "_remove"):
            patch.setattr(checkpoints, name, copying_first(getattr(checkpoints, name)))
        with pytest.raises(KeyboardInterrupt):
            train(small.CONFIG, corpus, tmp_path / "run")
    assert [load_run(copy).latest.step for copy in copies] == [9, 9, 9, 12, 12]
    for copy in copies:
        assert_same_run(train(small.CONFIG, corpus, copy), finished)


def test_checkpoints_from_after_the_latest_are_made_again(finished, corpus, tmp_path, monkeypatch):
    interrupt_at(9, signal.SIGINT, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        train(small.CONFIG, corpus, tmp_path)
    assert load_run(tmp_path).latest.step == 9
    for checkpoint in (finished.best, finished.milestones[1]):
        shutil.copytree(checkpoint.folder, tmp_path / checkpoint.folder.relative_to(finished.folder))
    shutil.copy(finished.folder / "metrics.csv", tmp_path)
    assert_same_run(train(small.CONFIG, corpus, tmp_path), finished)


def test_sigterm_saves_and_the_run_goes_on_with_four_devices(finished, corpus, tmp_path, monkeypatch):
    interrupt_at(5, signal.SIGTERM, monkeypatch)
    with pytest.raises(SystemExit, match="143"):
        train(small.CONFIG, corpus, tmp_path)
    assert (load_run(tmp_path).latest.step, load_run(tmp_path).finished) == (5, False)
    # Ten lines do not divide among four devices, so this covers the padding too.
    assert small.status_of(small.start(small.arguments(corpus, tmp_path), devices=4)) == 0
    columns = ["loss", "validation_loss"]
    np.testing.assert_allclose(load_run(tmp_path).metrics()[columns], finished.metrics()[columns], atol=1e-4)


def test_two_hosts_give_the_same_losses_and_stop_together(finished, corpus, tmp_path):
    def start_hosts(*extra):
        with socket.create_server(("127.0.0.1", 0)) as server:
            cluster = [f"--coordinator=127.0.0.1:{server.getsockname()[1]}", "--processes=2", *extra]
        return [small.start([*small.arguments(corpus, tmp_path), *cluster, f"--process_id={i}"], 2) for i in (0, 1)]

    hosts = start_hosts("--save_seconds=0")
    wait_until(lambda: shelved(tmp_path / "latest"), hosts[0])
    hosts[1].terminate()
    assert [small.status_of(host) for host in hosts] == [143, 143]
    assert 0 < load_run(tmp_path).latest.step < 48
    assert [small.status_of(host) for host in start_hosts()] == [0, 0]
    columns = ["loss", "validation_loss"]
    np.testing.assert_allclose(load_run(tmp_path).metrics()[columns], finished.metrics()[columns], atol=1e-4)
    assert [small.status_of(host) for host in start_hosts("--depth=2")] == [2, 2]


def signal_once_joined():
    """Sends this process SIGTERM where a long job would be reading its corpus."""

    def load_corpus(*_):
        require_agreement("having joined", None)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(5)
        raise InputError("the signal was ignored")

    jaxalign.training.load_corpus = load_corpus


def test_sigterm_before_training_ends_two_joined_hosts(corpus, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = [*small.arguments(corpus, tmp_path), f"--coordinator=127.0.0.1:{server.getsockname()[1]}"]
    hosts = [small.start([*line, "--processes=2", f"--process_id={i}"], 1, signal_once_joined) for i in (0, 1)]
    assert [small.status_of(host) for host in hosts] == [-signal.SIGTERM] * 2


def test_a_non_finite_loss_leaves_the_last_good_state(corpus, tmp_path, command):
    config = small.CONFIG.replace(learning_rate=1e30, save_seconds=0)
    result = command(*small.arguments(corpus, tmp_path, config))
    assert result.returncode == 2 and "is not finite at step 3" in result.stderr
    run = load_run(tmp_path)
    assert run.latest.step == 2 and np.isfinite(small.weights(run.latest)).all() and not run.finished
    assert np.isfinite(run.metrics().loss[1:]).all()
    with pytest.raises(Diverged):
        train(config, corpus, tmp_path)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--words=500", "another corpus"),
        ("--width=32", "width=16, not 32"),
        ("--family=roberta", "family=gpt2"),
        ("--seed=1", "seed=1234"),
        ("--milestones=7", "past the new milestone 7"),
        ("--widht=32", "Did you mean: width"),
        ("--heads=3", "cannot be split"),
        ("--width=90000", "the limit is 10,000,000,000"),
        ("--processes=2", "go together"),
    ],
)
def test_resuming_as_another_run_is_refused(flag, message, finished, corpus, command):
    result = command(*small.arguments(corpus, finished.folder), flag)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert load_run(finished.folder) == finished


def test_settings_that_change_no_step_may_change_on_resuming(finished, corpus, tmp_path):
    shutil.copytree(finished.folder, tmp_path / "run")
    changes = {"patience": 9, "milestones": ["0"], "save_seconds": 1, "precision": "auto", "attention": "plain"}
    config = small.CONFIG.replace(**changes, micro_batch=0)
    assert train(config, corpus, tmp_path / "run").config == config


def test_a_run_without_its_latest_checkpoint_keeps_the_others(finished, corpus, tmp_path):
    shutil.copytree(finished.folder, tmp_path / "run", ignore=shutil.ignore_patterns("latest"))
    with pytest.raises(InputError, match="lost its latest"):
        train(small.CONFIG, corpus, tmp_path / "run")
    assert len(load_run(tmp_path / "run").milestones) == 3


def test_a_folder_in_use_or_of_other_files_is_refused(finished, corpus, texts):
    with filelock.FileLock(finished.folder / ".lock"), pytest.raises(InputError, match="another process"):
        train(small.CONFIG, corpus, finished.folder)
    with pytest.raises(InputError, match="not a training run"):
        train(small.CONFIG, corpus, texts)
