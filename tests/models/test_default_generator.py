"""The other tests compile with XLA's older CPU code generator. This one uses the default, as users do."""

import os
import subprocess
import sys

import numpy as np
import scipy.special
import torch
import transformers

from conftest import ROOT
from jaxalign.training.batches import Batches
from tests import tiny
from tests.models.default_generator import CONFIG, IDS, SENTENCES


def test_states_logits_and_training_steps_match_pytorch(gpt2_folder, roberta_folder, tmp_path):
    line = [sys.executable, "-m", "tests.models.default_generator", tmp_path / "ours.npz", gpt2_folder, roberta_folder]
    subprocess.run(line, env=os.environ | {"XLA_FLAGS": ""}, cwd=ROOT, check=True)
    ours = dict(np.load(tmp_path / "ours.npz"))

    for family, folder in {"roberta": roberta_folder, "gpt2": gpt2_folder}.items():
        model, tokenizer = tiny.reference(folder, float64=True)
        states = np.stack([tiny.last_state(model, tokenizer, text) for text in SENTENCES], axis=1)
        assert tiny.relative_error(ours[family], states) < 1e-4

    for text, bits in zip(SENTENCES, ours["bits"], strict=True):
        ids = tokenizer(text).input_ids
        table = scipy.special.log_softmax(tiny.run(model, [tokenizer.bos_token_id, *ids])[1], axis=1)
        np.testing.assert_allclose(bits, -table[np.arange(len(ids)), ids].sum() / np.log(2), atol=1e-3)

    optimiser = torch.optim.Adam(model.requires_grad_(True).parameters(), CONFIG.learning_rate)
    schedule = transformers.get_cosine_schedule_with_warmup(optimiser, 0, CONFIG.steps)
    assert len(ours["steps"]) == CONFIG.steps
    for step, (our_loss, our_norm) in enumerate(ours["steps"]):
        lines = Batches(IDS, None, CONFIG).training(step)
        logits = model(torch.tensor(lines.tokens).long()).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), torch.tensor(lines.targets).long().flatten())
        optimiser.zero_grad()
        loss.backward()
        np.testing.assert_allclose(our_loss, loss.item(), atol=1e-4)
        np.testing.assert_allclose(our_norm, torch.nn.utils.clip_grad_norm_(model.parameters(), CONFIG.clip), rtol=1e-3)
        optimiser.step()
        schedule.step()
