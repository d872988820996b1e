"""Dropout, attention and cross-entropy, against float64 PyTorch and against chance."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from jaxalign.errors import InputError
from jaxalign.models import kernels
from jaxalign.models.architecture import Architecture
from jaxalign.models.dropout import Dropout
from jaxalign.training.config import TrainingConfig
from jaxalign.training.cross_entropy import Tiling, cross_entropy

SEEDS = np.array([0, 1], np.uint32)


def doubles(*arrays):
    return [torch.tensor(np.asarray(array, np.float64), requires_grad=True) for array in arrays]


def test_dropout_has_its_rate_and_no_pattern():
    dropout = Dropout(0.1, jnp.asarray(SEEDS))
    results = np.stack([dropout.at(site)(jnp.ones((2, 500, 500))) for site in range(2)])
    np.testing.assert_allclose(np.unique(results), [0, 1 / 0.9], rtol=1e-6)
    noise = ((results == 0) - 0.1) / 0.3
    assert abs(noise.mean()) < 4 / noise.size**0.5
    for axis in range(4):  # neighbouring sites, seeds, rows and columns
        assert abs((noise * np.roll(noise, 1, axis)).mean()) < 6 / noise.size**0.5
    for mask in (noise[0, 0], noise[0, 0].T):  # any two rows or columns, as independent draws would be
        assert (mask @ mask.T / 500**0.5)[np.triu_indices(500, 1)].std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("causal", "rate", "length"), [(True, 0.2, 384), (False, 0.2, 40), (True, 0, 128)])
def test_attention_and_its_gradients_match_pytorch(causal, rate, length):
    *inputs, upstream = np.random.default_rng(0).standard_normal((4, 2, length, 4, 16), np.float32)
    dropout = Dropout(rate, jnp.asarray(SEEDS))

    @jax.jit
    def results(*inputs):
        mixed, backward = jax.vjp(
            lambda *x: kernels.attend_with("plain", *x, None, causal, dropout if rate else None), *inputs
        )
        return mixed, *backward(upstream)

    queries, keys, values = doubles(*inputs)
    logits = torch.einsum("bqhs,bkhs->bhqk", queries, keys)
    if causal:
        logits = logits.masked_fill(torch.ones(length, length).triu(1) > 0, -torch.inf)
    mask = torch.tensor(np.asarray(jax.jit(dropout.__call__)(jnp.ones(logits.shape))))
    mixed = torch.einsum("bhqk,bkhs->bqhs", logits.softmax(-1) * mask, values)
    mixed.backward(torch.tensor(upstream))
    for actual, expected in zip(results(*inputs), [mixed.detach(), queries.grad, keys.grad, values.grad], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("family", ["gpt2", "roberta"])
def test_cudnn_passes_its_check_on_a_gpu(family):
    assert kernels.choose_kernel("cudnn", Architecture(family), jnp.bfloat16, 0.0) == "cudnn"


def test_cudnn_is_used_only_if_it_gives_the_right_numbers(monkeypatch, caplog):
    shape, choose = Architecture(context=128, width=32, heads=2), kernels.choose_kernel.__wrapped__
    right = jax.nn.dot_product_attention
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *x, implementation, **named: right(*x, **named))
    assert (choose("auto", shape, jnp.bfloat16, 0.0), choose("auto", shape, jnp.bfloat16, 0.1)) == ("cudnn", "plain")
    with pytest.raises(InputError, match="dropout cannot be resumed"):
        choose("cudnn", shape, jnp.bfloat16, 0.1)
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda queries, *_, **__: queries)
    with pytest.raises(InputError, match="differs from plain attention"):
        choose("cudnn", shape, jnp.bfloat16, 0.0)
    assert choose("auto", shape, jnp.bfloat16, 0.0) == "plain" and "Not using cudnn attention" in caplog.text


def test_a_stored_run_that_names_the_pallas_kernel_opens():
    assert TrainingConfig(attention="pallas") == TrainingConfig()


@pytest.mark.parametrize(
    ("tiling", "biased"), [(Tiling(8, 128), True), (Tiling(5, 1), False), (Tiling(64, 128), False)]
)
def test_cross_entropy_and_its_gradients_match_pytorch(tiling, biased):
    random = np.random.default_rng(0)
    # On this grid float32 holds every product and sum exactly, so the logits are the same on any CPU.
    draws = (random.standard_normal(shape, np.float32) for shape in [(23, 6), (131, 6), 131])
    states, matrix, bias = (np.round(draw * 256) / 128 for draw in draws)
    targets, weights = random.integers(131, size=23), (random.random(23) < 0.7).astype(np.float32)

    def loss(states, matrix, bias):
        return 0.5 * cross_entropy(states, matrix, bias if biased else None, targets, weights, tiling)

    theirs = doubles(states, matrix, bias)
    logits = theirs[0] @ theirs[1].T + theirs[2] * biased
    expected = (
        0.5 * torch.nn.functional.cross_entropy(logits, torch.tensor(targets), reduction="none") @ doubles(weights)[0]
    )
    expected.backward()
    assert (np.abs(states) @ np.abs(matrix).T + np.abs(bias)).max() * 128**2 < 2**24
    value, gradients = jax.jit(jax.value_and_grad(loss, (0, 1, 2)))(states, matrix, bias)
    np.testing.assert_allclose([value, jax.jit(loss)(states, matrix, bias)], expected.item(), rtol=1e-6)
    for gradient, tensor in zip(gradients, theirs, strict=True):
        np.testing.assert_allclose(gradient, tensor.grad, atol=2e-5)
