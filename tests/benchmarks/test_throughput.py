import json

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import jaxalign
from jaxalign.benchmarks import throughput
from jaxalign.training.utilisation import flops_per_token
from tests import tiny

SMALL = ["--config=laptop", "--depth=1", "--width=16", "--vocabulary=300", "--seconds=0"]


def test_it_reports_every_job_as_json_or_a_table(command, monkeypatch):
    monkeypatch.setattr(throughput, "_TARGETS", 20)
    timings = json.loads(command("throughput", *SMALL, "--json").stdout)["timings"]
    assert [(timing["job"], timing["unit"]) for timing in timings] == [
        ("training", "tokens/s"),
        ("readout", "rows/s"),
        ("scoring", "layers/s"),
    ]
    assert all(timing["rate"] > 0 and timing["compile_seconds"] >= 0 for timing in timings)
    header, row = command("throughput", *SMALL, "--jobs=readout").stdout.splitlines()
    assert "compilation" in header and "rows/s" in row
    assert "did you mean 'training'" in command("throughput", *SMALL, "--jobs=train").stderr


def test_the_operations_counted_are_pytorchs(roberta_folder):
    model, _ = tiny.reference(roberta_folder)
    with FlopCounterMode(display=False) as counter:
        model.requires_grad_(True)(torch.tensor(np.full((1, tiny.CONTEXT), 5))).logits.sum().backward()
    ours = flops_per_token(jaxalign.load_model(roberta_folder).architecture, mask_rate=1)
    assert ours * tiny.CONTEXT == pytest.approx(counter.get_total_flops())
