"""Checks that `--units` chooses Brain-Score's units on DistilGPT2.

    python -m perf.units --peer_python=PEER/bin/python

PEER is an environment with `brainscore-language==2.3.0` and `six`.
"""

import argparse
import dataclasses
import os
import subprocess
import tempfile

import numpy as np

import jaxalign
from jaxalign.scoring.protocols import PROTOCOLS, Reading
from jaxalign.scoring.units import choose_units

MODEL, COUNT = "distilbert/distilgpt2", 460
PEER = f"""
from brainscore_language.model_helpers.huggingface import HuggingfaceSubject
layers = {{"language_system": [f"transformer.h.{{block}}" for block in range(6)]}}
settings = {{"top_k": {COUNT}, "batch_size": 16, "hidden_dim": 768}}
HuggingfaceSubject("{MODEL}", layers, use_localizer=True, localizer_kwargs=settings)
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peer_python", required=True)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    subprocess.run([options.peer_python, "-c", PEER], env=os.environ | {"BRAINIO": folder}, check=True, cwd=folder)
    mask = np.load(f"{folder}/{MODEL.replace('/', '_')}_language_mask.npy")
reading = dataclasses.replace(PROTOCOLS["brainscore"], units=COUNT).only(Reading)
layer, unit = choose_units(jaxalign.load_model(MODEL), reading, cache=False, progress=False)[:, :2].T.astype(int)
print(f"{mask[layer - 1, unit].sum()} of {COUNT} units are among Brain-Score's {mask.sum()}")
if not mask[layer - 1, unit].sum() == mask.sum() == COUNT:
    raise SystemExit("the units differ")
