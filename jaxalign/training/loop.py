"""The training loop, for both objectives."""

import collections
import contextlib
import dataclasses
import functools
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import jax

from jaxalign.corpora.corpus import Corpus
from jaxalign.corpora.vocabulary import for_family
from jaxalign.errors import InputError
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.folders import restore_model
from jaxalign.models.initialise import initialise
from jaxalign.progress import progress_bar
from jaxalign.training.batches import Batches, Lines
from jaxalign.training.checkpoints import Saver, claim, restore_optimiser
from jaxalign.training.config import TrainingConfig
from jaxalign.training.hosts import require_agreement
from jaxalign.training.metrics import MetricsLog
from jaxalign.training.monitor import LAG, Monitor
from jaxalign.training.runs import Run, is_over, load_run
from jaxalign.training.step import Outcome, State, architecture_of, shared_stepper
from jaxalign.training.utilisation import flops_per_token, peak_flops


def train(config: TrainingConfig, corpus: Corpus, out: str | Path, *, progress: bool = False) -> Run:
    """Trains in the folder `out`, or goes on from its latest checkpoint, and returns the finished run.

    Args:
        config: the model's shape and how to train it.
        corpus: the text, from `build_corpora` or `load_corpus`.
        out: a new or empty folder, or one that holds this same run.
        progress: show the loss, speed and time left on standard error.

    On SIGTERM or Ctrl-C it saves, then raises SystemExit(143) or KeyboardInterrupt. A number that is not finite raises
    `Diverged`. On several hosts, each calls this with the same arguments, and `out` is on a disk that they share.

    >>> from pathlib import Path
    >>> from jaxalign.training import TrainingConfig, build_corpora, load_run, train
    >>> _ = Path("days.txt").write_text("".join(f"On day {day} the boats came home.\\n" for day in range(200)))
    >>> (corpus,) = build_corpora(["lines:days.txt"], "corpus", [500], tokenizer=300, validation_words=50)
    >>> run = train(TrainingConfig(depth=1, width=16, heads=2, context=16, batch=2, steps=3), corpus, "run")
    >>> run.finished, run.latest.step, run.metrics().step.tolist()
    (True, 3, [0, 1, 2, 3])
    >>> load_run("run") == run
    True
    """
    folder = Path(out)
    with contextlib.ExitStack() as stack:
        try:
            trainer = _Trainer(config, corpus, folder)
            if jax.process_index() == 0:
                stack.enter_context(claim(folder, config, corpus, trainer.milestones))
        except (InputError, OSError):
            with contextlib.suppress(InputError):
                require_agreement("anything", None)  # so that the others stop too, and do not wait for this host
            raise
        settings = (dataclasses.asdict(config), corpus.fingerprint)
        require_agreement("their settings or corpus, or one of them has reported an error", settings)
        run = load_run(folder)
        require_agreement(f"what they find in {folder}", run.latest and run.latest.step)
        try:
            if not run.finished:
                trainer.run(run, progress)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise InputError(f"out of memory on {trainer.stepper.plan}: set a smaller micro_batch") from error
        return load_run(folder)


class _Trainer:
    def __init__(self, config: TrainingConfig, corpus: Corpus, folder: Path) -> None:
        self.config, self.folder = config, folder
        self.tokenizer = for_family(corpus.tokenizer, config.family)
        self.architecture = architecture_of(config, self.tokenizer)
        self.batches = Batches(corpus.train.read(), self.tokenizer, config)
        self.held_out = Batches(corpus.validation.read(), self.tokenizer, config)
        self.tokens_per_step = config.batch * self.batches.stride
        self.words_per_step = Fraction(self.tokens_per_step * corpus.words, corpus.train.tokens)
        self.milestones = config.milestone_steps(self.words_per_step)
        self.stepper = shared_stepper(config, self.architecture)
        self.leader = jax.process_index() == 0  # the one host that writes

    def run(self, run: Run, progress: bool) -> None:
        require_agreement("their devices", dataclasses.asdict(self.stepper.plan))
        self.step = run.latest.step if run.latest else 0
        self.best = (run.best.validation_perplexity or math.inf, run.best.step) if run.best else (math.inf, 0)
        self.state = self._starting_state(run)
        self.saved_at = time.monotonic()
        with contextlib.ExitStack() as stack:
            self.signals = stack.enter_context(_caught_signals())
            self.monitor = stack.enter_context(contextlib.closing(self._monitor(run, progress and self.leader)))
            model_of = functools.partial(FlaxModel, str(self.folder), self.architecture, tokenizer=self.tokenizer)
            self.saver = stack.enter_context(contextlib.closing(Saver(self.folder, model_of)))
            if not run.latest:
                self._pause(stopping=False)
            feed = self.stepper.feed(self.batches, range(self.step, self.config.steps))
            over = self._advance(stack.enter_context(contextlib.closing(feed)))
        require_agreement("their last step", self.step)  # which also keeps the others until the leader has written it
        if self.signals or not over:
            if progress and self.leader:
                print(f"Saved step {self.step:,}. Run the same command to go on.", file=sys.stderr)
            raise KeyboardInterrupt if signal.SIGINT in self.signals else SystemExit(128 + signal.SIGTERM)

    def _starting_state(self, run: Run) -> State:
        if not run.latest:
            return self.stepper.start(initialise(self.architecture, self.config.initialisation, self.config.seed))
        params = restore_model(run.latest.folder, str(self.folder)).params
        like = jax.eval_shape(self.stepper.optimiser.init, params)
        return self.stepper.start(params, restore_optimiser(run.latest.folder, like))

    def _monitor(self, run: Run, shown: bool) -> Monitor:
        plan = self.stepper.plan
        if shown:
            print(f"Training from step {self.step:,} on {plan}", file=sys.stderr)
        peak = plan.devices * peak_flops(plan.dtype) / flops_per_token(self.architecture, self.config.mask_rate)
        log = MetricsLog(self.folder, self.step + 1 if run.latest else 0) if self.leader else None
        bar = progress_bar("Training", self.config.steps, "step", shown)
        bar.n = bar.last_print_n = bar.initial = self.step
        return Monitor(self._seen, peak, log, bar)

    def _advance(self, batches: Iterator[Lines]) -> bool:
        """Steps until the run is over (True) or a signal stops it (False)."""
        recent: collections.deque[Outcome] = collections.deque(maxlen=LAG + 1)
        for lines in batches:
            self.state, outcome = self.stepper.step(self.state, self.step, lines, bool(self.signals))
            self.step += 1
            self.monitor.queue(self.step, outcome)
            recent.append(outcome)
            # Several hosts must stop at the same step, so they go by a vote that all of them read equally late.
            stopping = bool(self.signals if jax.process_count() == 1 else recent[0].stop_votes)
            if self._pause(stopping):
                return True
            if stopping:
                break
        return False

    def _pause(self, stopping: bool) -> bool:
        """Validates and saves, if either is due. Returns whether the run is over."""
        config, step = self.config, self.step
        shelves = ["milestones"] if step in self.milestones.values() else []
        validating = bool(shelves) or step % config.validate_every == 0 or step == config.steps
        saving = stopping or step == 0 or time.monotonic() - self.saved_at >= config.save_seconds
        if not validating and not saving:
            return False
        loss = self.stepper.validate(self.state.params, self.held_out) if validating else None
        perplexity = self.monitor.catch_up(step, loss)
        if perplexity is not None and perplexity < self.best[0]:
            self.best = (perplexity, step)
            shelves.append("best")
        over = is_over(config, step, self.best[1])
        if saving or over:
            shelves.append("latest")
        if shelves and self.leader:
            self.saver.save(self.state, self._seen(step) | {"validation_perplexity": perplexity}, shelves)
        if saving:
            self.saved_at = time.monotonic()
        return over

    def _seen(self, step: int) -> dict:
        return {"step": step, "tokens_seen": step * self.tokens_per_step, "words_seen": int(step * self.words_per_step)}


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """A list that gains SIGTERM or SIGINT when it comes. A second Ctrl-C interrupts at once."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    wanted = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in wanted}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
