"""One optimiser step and one validation pass, data-parallel over every device of every host."""

import collections
import functools
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxalign.errors import InputError
from jaxalign.models.architecture import Architecture
from jaxalign.models.dropout import Dropout
from jaxalign.models.tokenizer import Tokenizer
from jaxalign.models.transformer import Params, Transformer, count_parameters, output_layer
from jaxalign.training.batches import Batches, Lines
from jaxalign.training.config import SETTINGS, TrainingConfig
from jaxalign.training.cross_entropy import cross_entropy
from jaxalign.training.execution import make_plan

_AXIS = "device"
_PREFETCH = 2  # batches
_MOST_PARAMETERS = 10**10  # every device holds the whole state
_UNTRACED = ("seed", "initialisation", "validate_every", "patience", "milestones", "save_seconds")
# What transformers' config of each family has by default, where that is not `Architecture`'s.
_LLAMA = {"norm_epsilon": 1e-6, "attention_bias": False, "feed_forward_bias": False}
_FAMILY_SETTINGS: dict[str, dict[str, Any]] = {
    "gpt_neox": {"parallel": True, "rotary_share": 0.25},
    "llama": _LLAMA,
    "mistral": _LLAMA,
    "qwen2": _LLAMA | {"attention_bias": True},
    "qwen3": _LLAMA,
    "smollm3": _LLAMA | {"rotary_base": 2e6},
}


class State(NamedTuple):
    params: Params
    optimiser: Any


class Outcome(NamedTuple):
    loss: jax.Array  # nats a predicted token, before the update
    gradient_norm: jax.Array  # before clipping
    learning_rate: jax.Array
    stop_votes: jax.Array  # over all devices, so that every host learns of a signal at the same step


def architecture_of(config: TrainingConfig, tokenizer: Tokenizer) -> Architecture:
    masked = config.family == "roberta"
    architecture = Architecture(
        config.family,
        vocabulary=tokenizer.backend.get_vocab_size(),
        context=config.context,
        depth=config.depth,
        width=config.width,
        heads=config.heads,
        feed_forward=config.feed_forward or 4 * config.width,
        activation=config.activation,
        tied=config.tied,
        first_position=(tokenizer.special_id("pad") or 0) + 1 if masked else 0,
        token_types=1 if masked else 0,
        unrotated_blocks=tuple(range(3, config.depth, 4)) if config.family == "smollm3" else (),
        **_FAMILY_SETTINGS.get(config.family, {}),
    )
    if (parameters := count_parameters(architecture)) > _MOST_PARAMETERS:
        raise InputError(f"this model has {parameters:,} parameters, and the limit is {_MOST_PARAMETERS:,}")
    return architecture


def make_schedule(config: TrainingConfig) -> optax.Schedule:
    """As in GPT-NeoX, the cosine's half period is the whole run but starts after the warm-up, so it ends above 0."""
    warmup = round(config.warmup * config.steps)
    return optax.warmup_cosine_decay_schedule(0.0, config.learning_rate, warmup, warmup + config.steps)


class Stepper:
    """The compiled functions of one config. Every device holds the same state, with no axis for devices."""

    def __init__(self, config: TrainingConfig, architecture: Architecture) -> None:
        self.config, self.plan = config, make_plan(config, architecture)
        self._model = Transformer(architecture, self.plan.dtype, self.plan.attention)
        self._schedule = make_schedule(config)
        self.optimiser = optax.adamw(
            self._schedule,
            config.beta1,
            config.beta2,
            config.epsilon,
            weight_decay=config.weight_decay,
            mask=functools.partial(jax.tree.map, lambda array: array.ndim > 1),
        )
        self._mesh = Mesh(np.array(jax.local_devices()), (_AXIS,))
        self._train = jax.pmap(self._update, _AXIS, in_axes=(None, None, 0, 0), out_axes=None, donate_argnums=0)
        self._validate = jax.pmap(self._totals, _AXIS, in_axes=(None, 0), out_axes=None)

    def start(self, params: Params, optimiser: Any = None) -> State:
        """A copy of the state on the devices, so that donating it leaves the caller's arrays alone."""
        params = jax.device_get(params)
        if optimiser is None:
            shapes = jax.eval_shape(self.optimiser.init, params)
            optimiser = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
        copies = jax.tree.map(np.array, State(params, optimiser))
        return jax.device_put(copies, NamedSharding(self._mesh, PartitionSpec()))

    def place(self, lines: Lines) -> Lines:
        """This host's part of a batch, on its devices, as [device, micro-batch, line, ...]."""
        plan = self.plan

        def share(array: np.ndarray) -> np.ndarray:
            padded = np.pad(array, [(0, plan.lines - len(array))] + [(0, 0)] * (array.ndim - 1))
            shape = (jax.process_count(), -1, plan.accumulation, plan.micro_batch, *array.shape[1:])
            return padded.reshape(shape)[jax.process_index()]

        return jax.device_put(jax.tree.map(share, lines), NamedSharding(self._mesh, PartitionSpec(_AXIS)))

    def feed(self, batches: Batches, steps: Iterable[int]) -> Generator[Lines, None, None]:
        """The placed batch of each step, which another thread makes ahead of time."""
        with ThreadPoolExecutor(1) as thread:
            ahead: collections.deque[Future] = collections.deque()
            for step in steps:
                ahead.append(thread.submit(lambda step: self.place(batches.training(step)), step))
                if len(ahead) > _PREFETCH:
                    yield ahead.popleft().result()
            yield from (batch.result() for batch in ahead)

    def step(self, state: State, step: int, placed: Lines, stop: bool = False) -> tuple[State, Outcome]:
        """Queues the update from `step` steps done, and returns without waiting. `state` is used up."""
        return self._train(state, np.int32(step), placed, np.full(self._mesh.size, stop, np.int32))

    def validate(self, params: Params, batches: Batches) -> float:
        """Nats a predicted token, without dropout."""
        totals = [self._validate(params, self.place(lines)) for lines in batches.validation(self.plan.lines)]
        loss, count = np.array(jax.device_get(totals), np.float64).sum(axis=0)
        return float(loss / count)

    def _loss(self, params: Params, lines: Lines, rate: float) -> jax.Array:
        dropout = Dropout(rate, jnp.asarray(lines.seeds)) if rate else None
        states = jnp.asarray(self._model.apply({"params": params}, lines.tokens, lines.picks, dropout))
        states = states.reshape(-1, states.shape[-1]).astype(self.plan.dtype)
        with jax.named_scope("cross_entropy"):
            targets, weights = jnp.ravel(lines.targets), jnp.ravel(lines.weights)
            return cross_entropy(states, *output_layer(params), targets, weights, self.plan.tiling)

    def _update(self, state: State, step: jax.Array, lines: Lines, stop: jax.Array) -> tuple[State, Outcome]:
        # Sums are divided once, by the whole batch's count, so the split into devices and micro-batches cannot matter.
        gradient = functools.partial(jax.value_and_grad(self._loss), state.params, rate=self.config.dropout)
        sums = (*_summed(gradient, lines), lines.weights.sum(), stop)
        # Over one device, the sum would only copy every gradient.
        loss, gradients, count, votes = jax.lax.psum(sums, _AXIS) if self.plan.devices > 1 else sums
        with jax.named_scope("optimiser"):
            count = jnp.maximum(count, 1)
            norm = optax.tree.norm(gradients) / count
            scale = (self.config.clip / jnp.maximum(norm, self.config.clip) if self.config.clip else 1) / count
            updates, optimiser = self.optimiser.update(
                optax.tree.scale(scale, gradients), state.optimiser, state.params
            )
            state = State(optax.apply_updates(state.params, updates), optimiser)
        return state, Outcome(loss / count, norm, jnp.asarray(self._schedule(step)), votes)

    def _totals(self, params: Params, lines: Lines) -> jax.Array:
        loss = _summed(functools.partial(self._loss, params, rate=0.0), lines)
        return jax.lax.psum(jnp.stack([loss, lines.weights.sum()]), _AXIS)


_recent_stepper = functools.lru_cache(maxsize=4)(Stepper)


def shared_stepper(config: TrainingConfig, architecture: Architecture) -> Stepper:
    """Runs that differ only in their seed, text or checkpoints are traced and compiled once."""
    untraced = {name: SETTINGS[name].default for name in _UNTRACED}
    return _recent_stepper(config.replace(**untraced), architecture)


def _summed(function: Any, micro_batches: Lines) -> Any:
    first = jax.tree.map(lambda array: array[0], micro_batches)
    if len(micro_batches.tokens) == 1:
        return function(first)
    function = jax.jit(function)  # so that finding the shapes and running share one trace
    zeros = optax.tree.zeros_like(jax.eval_shape(function, first))
    return jax.lax.scan(lambda total, lines: (optax.tree.add(total, function(lines)), None), zeros, micro_batches)[0]
