"""python -m tests.models.default_generator OUT GPT2 ROBERTA: what test_default_generator.py compares with PyTorch."""

import sys

import numpy as np

import jaxalign
from jaxalign.training import TrainingConfig
from jaxalign.training.batches import Batches
from jaxalign.training.step import Stepper

SENTENCES = ["A storm was coming over the sea.", "The boats turned home."]
CONFIG = TrainingConfig(context=32, batch=4, steps=3, learning_rate=1e-3, warmup=0, dropout=0, precision="float32")
IDS = np.random.default_rng(0).integers(330, size=500)


def main(out, gpt2_folder, roberta_folder):
    gpt2, roberta = jaxalign.load_model(gpt2_folder), jaxalign.load_model(roberta_folder)
    results = {"gpt2": jaxalign.extract(gpt2, SENTENCES), "roberta": jaxalign.extract(roberta, SENTENCES)}
    results["bits"] = jaxalign.surprisal(gpt2, SENTENCES, boundary_correction=False)
    stepper, batches = Stepper(CONFIG, gpt2.architecture), Batches(IDS, gpt2.tokenizer, CONFIG)
    state, steps = stepper.start(gpt2.params), []
    for step in range(CONFIG.steps):
        state, outcome = stepper.step(state, step, stepper.place(batches.training(step)))
        steps.append([outcome.loss, outcome.gradient_norm])
    np.savez(out, steps=steps, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
