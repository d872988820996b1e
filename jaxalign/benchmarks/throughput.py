"""How fast this hardware trains, reads out and scores, on made-up data."""

import dataclasses
import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from sklearn.model_selection import GroupKFold

from jaxalign.corpora.vocabulary import SMALLEST_BPE, for_family, train_bpe
from jaxalign.encoding import ridge_scores
from jaxalign.errors import InputError
from jaxalign.models.architecture import Architecture
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.initialise import initialise
from jaxalign.models.tokenizer import Tokenizer
from jaxalign.readout.features import extract
from jaxalign.training.batches import Batches
from jaxalign.training.config import TrainingConfig
from jaxalign.training.execution import make_plan
from jaxalign.training.step import Stepper, architecture_of
from jaxalign.training.utilisation import flops_per_token, peak_flops

# The shape of Pereira et al.'s second experiment.
_ROWS, _ROWS_IN_PASSAGE, _ROWS_IN_TOPIC, _TOKENS_IN_ROW, _TARGETS = 384, 4, 16, 15, 12_155


@dataclasses.dataclass(frozen=True)
class Timing:
    job: str
    rate: float  # once compiled
    unit: str
    compile_seconds: float  # how much longer the first call took
    utilisation: float | None  # for training: its share of a large matrix product's speed
    workload: str


def measure(
    config: TrainingConfig, jobs: Sequence[str], *, vocabulary: int, seconds: float, whole_batch: bool
) -> list[Timing]:
    """Times each job for about `seconds` after its first call, on a random model of the config's shape.

    Unless `whole_batch` is set, a training step has one micro-batch a device: a paper's batch takes a CPU many minutes.
    """
    if not (SMALLEST_BPE <= vocabulary <= 1_000_000 and 0 <= seconds <= 3600):
        raise InputError(f"the vocabulary must be {SMALLEST_BPE} to 1,000,000 tokens, and the seconds 0 to 3,600")
    model = random_model(config, vocabulary)
    timers = {
        "training": lambda: _training(config, model, seconds, whole_batch),
        "readout": lambda: _readout(model, seconds),
        "scoring": lambda: _scoring(model.architecture, seconds),
    }
    return [timers[job]() for job in jobs]


def random_model(config: TrainingConfig, vocabulary: int) -> FlaxModel:
    """An untrained model whose tokenizer has a token for each byte."""
    tokenizer = for_family(train_bpe([], SMALLEST_BPE), config.family)
    architecture = dataclasses.replace(architecture_of(config, tokenizer), vocabulary=vocabulary)
    return FlaxModel("random", architecture, initialise(architecture, config.initialisation, config.seed), tokenizer)


def random_batches(config: TrainingConfig, tokenizer: Tokenizer, vocabulary: int) -> Batches:
    # Zipf's law, as in text: repeated tokens make the embedding's gradient slower to gather.
    ranks = np.exp(np.random.default_rng(0).uniform(np.log(4), np.log(vocabulary), 2**20))
    return Batches(ranks.astype(np.int32), tokenizer, config)


def _time(call: Callable[[], Any], seconds: float) -> tuple[float, float]:
    """Seconds of compilation, and seconds a call after it. Calls are queued with no wait between them."""

    def run(calls: int) -> float:
        start = time.perf_counter()
        jax.block_until_ready([call() for _ in range(calls)])
        return (time.perf_counter() - start) / calls

    first, steady = run(1), run(1)
    if (calls := int(seconds / steady)) > 1:
        steady = run(calls)
    return max(first - steady, 0), steady


def _training(config: TrainingConfig, model: FlaxModel, seconds: float, whole_batch: bool) -> Timing:
    shape = model.architecture
    if not whole_batch:
        plan = make_plan(config, shape)
        config = config.replace(batch=min(config.batch, plan.devices * plan.micro_batch))
    stepper, batches = Stepper(config, shape), random_batches(config, model.tokenizer, shape.vocabulary)
    state, feed = stepper.start(model.params), enumerate(stepper.feed(batches, range(2**31)))

    def step() -> jax.Array:
        nonlocal state
        state, outcome = stepper.step(state, *next(feed))
        return outcome.loss

    compiling, steady = _time(step, seconds)
    rate, plan = config.batch * batches.stride / steady, stepper.plan
    utilisation = rate * flops_per_token(shape, config.mask_rate) / (plan.devices * peak_flops(plan.dtype))
    workload = (
        f"{shape.family} {shape.depth} x {shape.width}, context {shape.context}, dropout {config.dropout}; {plan}"
    )
    return Timing("training", rate, "tokens/s", compiling, utilisation, workload)


def _readout(model: FlaxModel, seconds: float) -> Timing:
    # With the space that joins it to the row before, each letter is a token.
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (_ROWS, _TOKENS_IN_ROW - 1))
    texts, passages = ["".join(row) for row in letters], np.arange(_ROWS) // _ROWS_IN_PASSAGE
    compiling, steady = _time(lambda: extract(model, texts, passages, progress=False), seconds)
    workload = f"{_ROWS} rows of {_TOKENS_IN_ROW} tokens in passages of {_ROWS_IN_PASSAGE}, {model.depth + 1} layers"
    return Timing("readout", _ROWS / steady, "rows/s", compiling, None, workload)


def _scoring(shape: Architecture, seconds: float) -> Timing:
    random, topics = np.random.default_rng(0), np.arange(_ROWS) // _ROWS_IN_TOPIC
    features = random.standard_normal((shape.depth + 1, _ROWS, shape.width), np.float32)
    responses = random.standard_normal((_ROWS, _TARGETS), np.float32)
    compiling, steady = _time(
        lambda: ridge_scores(features, responses, GroupKFold(5), topics, progress=False).r, seconds
    )
    workload = f"ridge, {_ROWS} rows x {shape.width} units to {_TARGETS:,} targets, 5 grouped folds"
    return Timing("scoring", len(features) / steady, "layers/s", compiling, None, workload)


def as_json(timings: Sequence[Timing]) -> str:
    hardware = {"device": jax.devices()[0].device_kind, "devices": jax.device_count(), "jax": jax.__version__}
    return json.dumps(hardware | {"timings": [dataclasses.asdict(timing) for timing in timings]}, indent=2)


def as_table(timings: Sequence[Timing]) -> str:
    rows = [f"{'job':<9}{'steady state':>21}{'compilation':>13}{'utilisation':>13}  workload"]
    for timing in timings:
        share = "" if timing.utilisation is None else f"{timing.utilisation:.0%}"
        speed = f"{timing.rate:>12,.1f} {timing.unit:<8}{timing.compile_seconds:>11.1f} s"
        rows.append(f"{timing.job:<9}{speed}{share:>13}  {timing.workload}")
    return "\n".join(rows)
