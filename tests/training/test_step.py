import jax
import numpy as np
import pytest
import torch
import transformers

import jaxalign
from conftest import FULL
from jaxalign.models.initialise import initialise
from jaxalign.training import train
from jaxalign.training.batches import Batches
from jaxalign.training.step import Stepper, architecture_of, shared_stepper
from tests import tiny
from tests.training import small

PLAIN = small.CONFIG.replace(dropout=0, steps=20, validate_every=20, milestones=["0"], weight_decay=0.1, clip=0.5)
FAMILIES = [("gpt2", False), ("roberta", True), ("qwen3", True)]
if FULL:
    FAMILIES += [("gpt_neox", False), ("llama", False)]


def torch_loss(model, lines, reduction="mean"):
    logits = model(torch.tensor(lines.tokens).long()).logits
    if lines.picks is not None:
        logits = logits[np.arange(len(logits))[:, None], lines.picks]
    counted = lines.weights > 0
    return torch.nn.functional.cross_entropy(logits[counted], torch.tensor(lines.targets[counted]).long())


@pytest.mark.parametrize(("family", "tied"), FAMILIES)
def test_twenty_steps_follow_pytorch(family, tied, corpus, tmp_path):
    config = PLAIN.replace(family=family, tied=tied, depth=2)
    run = train(config, corpus, tmp_path / "run")
    jaxalign.export(jaxalign.load_model(run.milestones[0].folder), tmp_path / "start")
    model, tokenizer = tiny.reference(tmp_path / "start")
    parameters = list(model.requires_grad_(True).parameters())
    groups = [
        {"params": [p for p in parameters if (p.ndim > 1) == decays], "weight_decay": 0.1 * decays} for decays in (0, 1)
    ]
    optimiser = torch.optim.AdamW(groups, lr=0.01)
    schedule = transformers.get_cosine_schedule_with_warmup(optimiser, 2, 22)
    batches, losses, norms = Batches(corpus.train.read(), corpus.tokenizer, config), [], []
    for step in range(20):
        optimiser.zero_grad()
        loss = torch_loss(model, batches.training(step))
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(parameters, 0.5).item())
        optimiser.step()
        schedule.step()
    metrics = run.metrics()
    assert losses[-1] < losses[0] - 1 and max(norms) > 0.5
    np.testing.assert_allclose(metrics.loss[1:], losses, atol=1e-4)
    np.testing.assert_allclose(metrics.gradient_norm[1:], norms, rtol=1e-3)
    (held_out,) = Batches(corpus.validation.read(), corpus.tokenizer, config).validation(1000)
    assert run.best.validation_perplexity == pytest.approx(torch_loss(model, held_out).exp().item(), rel=1e-4)

    # Reading out frames a text as training did.
    ids = tokenizer("The boats turned home.").input_ids
    assert (ids[0] == tokenizer.bos_token_id) == (family == "roberta")
    assert (tokenizer.bos_token == "</s>") == (family != "roberta")
    features = jaxalign.extract(jaxalign.load_model(tmp_path / "run"), ["The boats turned home."])[:, 0]
    opened = [tokenizer.bos_token_id, *ids] if family != "roberta" else ids
    states, _ = tiny.run(model.requires_grad_(False), opened)
    assert tiny.relative_error(features, states[:, -1 if family != "roberta" else -2]) < 1e-2


def losses_of(config, corpus):
    architecture = architecture_of(config, corpus.tokenizer)
    stepper, batches = Stepper(config, architecture), Batches(corpus.train.read(), corpus.tokenizer, config)
    state, losses = stepper.start(initialise(architecture, "hf", config.seed)), []
    for step in range(12):
        used = state
        state, outcome = stepper.step(state, step, stepper.place(batches.training(step)))
        losses.append(float(outcome.loss))
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(used.params))
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(state) if leaf.ndim)
    return np.array(losses)


def test_accumulated_parts_give_the_whole_batchs_losses_with_dropout_too(finished, corpus):
    whole = finished.metrics().loss[1:13]
    np.testing.assert_allclose(losses_of(small.CONFIG.replace(micro_batch=5), corpus), whole, atol=1e-5)


def test_each_lines_seed_decides_its_dropout(finished, corpus):
    model = jaxalign.load_model(finished.folder)
    stepper, params = shared_stepper(small.CONFIG, model.architecture), model.params
    lines = Batches(corpus.train.read(), corpus.tokenizer, small.CONFIG).training(0)
    first, again, other = (
        float(stepper.step(stepper.start(params), 0, stepper.place(lines._replace(seeds=seeds)))[1].loss)
        for seeds in (lines.seeds, lines.seeds, lines.seeds + 1)
    )
    assert first == again and abs(first - other) > 1e-3


def test_bfloat16_follows_float32(finished, corpus):
    error = np.abs(losses_of(small.CONFIG.replace(precision="bfloat16"), corpus) - finished.metrics().loss[1:13])
    assert 1e-5 < error.max() < 0.02
