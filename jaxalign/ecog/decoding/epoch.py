"""One epoch of several networks at once, each on its own fold and in its own order."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxalign.ecog.decoding.network import BINS, Variables, WordDecoder, loss

BATCH = 256
LEARNING_RATE = 2.5e-4
_BETAS = 0.9, 0.999
_EPSILON = 1e-7


class Data(NamedTuple):
    """What the networks share. Rows of -1 are padding, here and in the batches."""

    signal: jax.Array  # [fold, row, bin, electrode]
    vectors: jax.Array  # [fold, row, dimension]
    dev: jax.Array  # [fold, dev row]
    test: jax.Array  # [fold, test row]


class State(NamedTuple):
    variables: Variables
    momentum: dict[str, Any]
    square: dict[str, Any]
    steps: np.ndarray | jax.Array


@jax.jit(static_argnums=(1, 2))
def _draw_variables(seed: jax.Array, electrodes: int, dimensions: int) -> Variables:
    # This generator is a single operation, and compiles in a fraction of the default's time.
    return dict(WordDecoder(dimensions).init(jax.random.key(seed, impl="rbg"), jnp.zeros((1, BINS, electrodes))))


def initial_state(seed: int, electrodes: int, padded: int, dimensions: int) -> State:
    """The weights of padding electrodes are 0, and stay so: their signal is 0 too."""
    variables = jax.device_get(_draw_variables(np.uint32(seed), electrodes, dimensions))
    params = variables["params"]
    params["first"] = np.pad(params["first"], ((0, 0), (0, padded - electrodes), (0, 0)))
    zeros = jax.tree.map(np.zeros_like, params)
    return State(variables, zeros, zeros, np.zeros((), np.float32))


def draw_batches(random: np.random.Generator, rows: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """[step, 256] twice: the rows in a new order, and a dropout seed for each. The last batch may be short."""
    order, seeds = np.full(steps * BATCH, -1, np.int32), np.zeros(steps * BATCH, np.uint32)
    order[: len(rows)] = random.permutation(rows)
    seeds[: len(rows)] = random.integers(2**32, size=len(rows), dtype=np.uint32)
    return order.reshape(steps, BATCH), seeds.reshape(steps, BATCH)


def gradients(
    variables: Variables, signal: jax.Array, vectors: jax.Array, real: jax.Array, seeds: jax.Array | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of the loss on one batch, with the batch norms' new running statistics."""

    def objective(params: dict[str, Any]) -> tuple[jax.Array, dict[str, Any]]:
        network = WordDecoder(vectors.shape[1])
        predicted, changed = network.apply(variables | {"params": params}, signal, real, seeds, mutable="batch_stats")
        return loss(params, predicted, vectors, real), changed["batch_stats"]

    return jax.grad(objective, has_aux=True)(variables["params"])


def adam(state: State, slopes: dict[str, Any], statistics: dict[str, Any]) -> State:
    """As in Keras, epsilon meets the uncorrected second moment. In Optax it meets the corrected one."""
    first, second = _BETAS
    steps = state.steps + 1
    rate = LEARNING_RATE * jnp.sqrt(-jnp.expm1(steps * np.log(second))) / -jnp.expm1(steps * np.log(first))
    momentum = jax.tree.map(lambda old, slope: first * old + (1 - first) * slope, state.momentum, slopes)
    square = jax.tree.map(lambda old, slope: second * old + (1 - second) * slope * slope, state.square, slopes)
    params = jax.tree.map(
        lambda old, m, v: old - rate * m / (jnp.sqrt(v) + _EPSILON), state.variables["params"], momentum, square
    )
    return State({"params": params, "batch_stats": statistics}, momentum, square, steps)


def _outputs(variables: Variables, data: Data, fold: jax.Array, rows: jax.Array) -> jax.Array:
    return jnp.asarray(WordDecoder(data.vectors.shape[2]).apply(variables, data.signal[fold, rows]))


def _epoch(data: Data, state: State, fold: jax.Array, order: jax.Array, seeds: jax.Array) -> tuple[State, jax.Array]:
    def step(state: State, batch: tuple[jax.Array, jax.Array]) -> tuple[State, None]:
        rows, row_seeds = batch
        inputs = data.signal[fold, rows], data.vectors[fold, rows], (rows >= 0).astype(jnp.float32), row_seeds
        stepped = adam(state, *gradients(state.variables, *inputs))
        # A fold with fewer rows than the others may have nothing left for the last step.
        return jax.tree.map(functools.partial(jnp.where, rows[0] >= 0), stepped, state), None

    state, _ = jax.lax.scan(step, state, (order, seeds))
    rows = data.dev[fold]
    predicted, vectors = _outputs(state.variables, data, fold, rows), data.vectors[fold, rows]
    lengths = jnp.linalg.norm(predicted, axis=1) * jnp.linalg.norm(vectors, axis=1)
    cosines = (predicted * vectors).sum(axis=1) / jnp.where(lengths > 0, lengths, 1)
    return state, cosines.mean(where=rows >= 0)


@jax.jit(donate_argnums=1)
def train_epoch(
    data: Data, states: State, folds: jax.Array, orders: jax.Array, seeds: jax.Array
) -> tuple[State, jax.Array, tuple[jax.Array, ...]]:
    """All but `data` lead with a network axis. Returns the states, mean dev cosines, and each one's flat variables."""
    states, cosines = jax.vmap(functools.partial(_epoch, data))(states, folds, orders, seeds)
    return states, cosines, jnp.unstack(jax.vmap(lambda each: ravel_pytree(each)[0])(states.variables))


@jax.jit
def predict(data: Data, fold: jax.Array, flat: jax.Array, like: Variables) -> jax.Array:
    """[test row, dimension], from variables flattened as `train_epoch` returns them."""
    return _outputs(ravel_pytree(like)[1](flat), data, fold, data.test[fold])
