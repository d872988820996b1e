import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from jaxalign.ecog.decoding import epoch, network
from tests.ecog.torch_decoder import torch_layout, with_weights

ELECTRODES, ROWS, PADDING = 7, 24, 8


@pytest.fixture(scope="module")
def variables():
    """With every bias, scale and running statistic away from its initial value."""
    random = np.random.default_rng(0)
    start = epoch.initial_state(0, ELECTRODES, ELECTRODES, 50).variables
    return jax.tree.map(lambda leaf: leaf + 0.05 * random.standard_normal(leaf.shape, np.float32), start)


def batch(rows):
    random = np.random.default_rng(1)
    return (random.standard_normal(shape, np.float32) for shape in ((rows, 10, ELECTRODES), (rows, 50)))


@pytest.mark.parametrize(("electrodes", "total", "trainable"), [(116, 219_670, 218_710), (135, 228_790, 227_830)])
def test_the_published_parameter_counts(electrodes, total, trainable):
    shapes = jax.eval_shape(network.WordDecoder().init, jax.random.key(0), jnp.zeros((1, 10, electrodes)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == total
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == trainable


def test_kernels_start_as_in_keras():
    params = epoch.initial_state(1, ELECTRODES, ELECTRODES + 2, 50).variables["params"]
    assert not params["first"][:, ELECTRODES:].any()
    params["first"] = params["first"][:, :ELECTRODES]
    for name, fans in {"first": 3 * ELECTRODES + 480, "second": 640, "local": 640 + 320, "dense": 210}.items():
        spread = np.sqrt(2 / fans)
        assert params[name].std() == pytest.approx(spread, rel=0.03)
        assert np.abs(params[name]).max() == pytest.approx(spread * (3**0.5 if name == "dense" else 2.274), rel=0.02)


def test_outputs_match_pytorch(variables):
    signal, _ = batch(ROWS)
    expected = with_weights(variables).eval()(torch.tensor(signal).transpose(1, 2)).detach()
    np.testing.assert_allclose(jax.jit(network.WordDecoder().apply)(variables, signal), expected, atol=2e-5)


def test_gradients_and_running_statistics_match_pytorch_with_dropout_and_padding(variables):
    signal, vectors = batch(ROWS + PADDING)
    real, seeds = np.float32(np.arange(ROWS + PADDING) < ROWS), np.arange(ROWS + PADDING, dtype=np.uint32)
    slopes, statistics = jax.jit(epoch.gradients)(variables, signal, vectors, real, seeds)

    def masks(site, matrices, times):
        ones = [jnp.ones((times * len(seeds), 160))] * matrices
        return jnp.stack(network._dropout(ones, seeds, site)).reshape(matrices, times, -1, 160).swapaxes(0, 1)

    model = with_weights(variables).double()
    for site, mask in enumerate(jax.jit(lambda: (masks(0, 2, 4), masks(1, 3, 1)))()):
        mask = np.array(mask).reshape(-1, len(seeds), 160)[:, :ROWS].transpose(1, 2, 0)
        assert np.unique(mask) == pytest.approx([0, 1 / 0.79]) and (mask == 0).mean() == pytest.approx(0.21, abs=0.01)
        model.dropouts[site].forward = torch.tensor(mask).mul
    model.loss(torch.tensor(signal[:ROWS]).transpose(1, 2).double(), torch.tensor(vectors[:ROWS]).double()).backward()
    ours = torch_layout(slopes)
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(ours[name], parameter.grad, atol=1e-6, rtol=1e-4, err_msg=name)
    for name, norm, times in zip(("first_norm", "second_norm", "local_norm"), model.norms, (8, 3, 2), strict=True):
        np.testing.assert_allclose(statistics[name]["mean"], norm.running_mean, atol=1e-6)
        # PyTorch keeps the unbiased variance, and Keras the biased one.
        kept = 0.99 * variables["batch_stats"][name]["var"]
        expected = kept + (norm.running_var.numpy() - kept) * (1 - 1 / (times * ROWS))
        np.testing.assert_allclose(statistics[name]["var"], expected, atol=1e-6)


def test_adam_puts_epsilon_where_keras_does():
    slopes = np.float32([[1e-7, -3, 0.5], [2e-7, 1, 0.5], [1e-7, 0, -2]])
    state = epoch.State({"params": np.zeros(3, np.float32)}, np.zeros(3), np.zeros(3), np.float32(0))
    expected = torch.zeros(3, dtype=torch.float64)
    optimiser = torch.optim.Adam([expected], lr=2.5e-4)
    for count, slope in enumerate(slopes, 1):
        state = jax.jit(epoch.adam)(state, slope, {})
        expected.grad, optimiser.param_groups[0]["eps"] = torch.tensor(slope).double(), 1e-7 / (1 - 0.999**count) ** 0.5
        optimiser.step()
    np.testing.assert_allclose(state.variables["params"], expected, rtol=1e-5)
