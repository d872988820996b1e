"""Training GPT-2 124M beside transformers on PyTorch, from the same weights and batches.

    python -m perf.training [--batch=N] [--steps=N]

A CPU runs float32 with dropout. A GPU runs bfloat16 with and without dropout, against eager and compiled PyTorch.
Each side has a process of its own, so that neither holds the other's memory. It fails if their losses differ.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from perf.common import share, transformer_flops

VOCABULARY, RATE, WARM_STEPS = 50_257, 1e-4, {"cpu": 1, "gpu": 3}


def prepare(options: argparse.Namespace, folder: Path) -> str:
    """Writes the starting weights as a Hugging Face folder, and returns the platform."""
    import jax

    import jaxalign
    from jaxalign.benchmarks.throughput import random_model

    jaxalign.export(random_model(settings(options, 0.0), VOCABULARY), folder / "model")
    return jax.default_backend()


def settings(options: argparse.Namespace, dropout: float) -> Any:
    from jaxalign.training import TrainingConfig

    shape = {"depth": options.depth, "context": options.context, "tied": True, "activation": "gelu_new"}
    return TrainingConfig(**shape, dropout=dropout, batch=options.batch or 1, learning_rate=RATE, warmup=0)


def ours(options: argparse.Namespace, folder: Path, dropout: float) -> tuple[str, float, list[float]]:
    import jax

    import jaxalign
    from jaxalign.benchmarks.throughput import random_batches
    from jaxalign.training.batches import Batches
    from jaxalign.training.step import Stepper

    model, config = jaxalign.load_model(folder / "model"), settings(options, dropout)
    stepper, batches = Stepper(config, model.architecture), random_batches(config, model.tokenizer, VOCABULARY)
    lines = [batches.training(step) for step in range(options.warm + options.steps)]
    held_out = batches.ids[: options.context]
    np.savez(folder / "batches", [one.tokens for one in lines], [one.targets for one in lines], held_out)
    state = stepper.start(model.params)
    first = stepper.validate(state.params, Batches(held_out, model.tokenizer, config))
    losses = []
    for step, placed in enumerate(stepper.feed(batches, range(len(lines)))):
        if step == options.warm:
            jax.block_until_ready(state)
            start = time.perf_counter()
        state, outcome = stepper.step(state, step, placed)
        losses.append(outcome.loss)
    jax.block_until_ready(state)
    return f"jaxalign ({stepper.plan})", time.perf_counter() - start, [first, *map(float, losses)]


def theirs(options: argparse.Namespace, folder: Path, dropout: float, mode: str) -> tuple[str, float, list[float]]:
    import torch
    import transformers

    device = "cuda" if options.platform == "gpu" else "cpu"
    rates = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), dropout)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder / "model", use_cache=False, **rates).to(device)
    optimiser = torch.optim.Adam(model.parameters(), RATE, fused=True)
    tokens, targets, held_out = (
        torch.tensor(array).long().to(device) for array in np.load(folder / "batches.npz").values()
    )

    def loss_of(tokens: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            return torch.nn.functional.cross_entropy(model(tokens).logits.flatten(0, 1), targets.flatten())

    with torch.no_grad():
        losses = [loss_of(held_out.roll(1)[None], held_out[None])]
    model.train()
    forward = torch.compile(loss_of) if mode == "compiled" else loss_of
    for step in range(len(tokens)):
        if step == options.warm:
            torch.get_device_module(device).synchronize()
            start = time.perf_counter()
        loss = forward(tokens[step], targets[step])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.detach())
    torch.get_device_module(device).synchronize()
    return f"PyTorch {torch.__version__}, {mode}", time.perf_counter() - start, [loss.item() for loss in losses]


def alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(options: argparse.Namespace, folder: Path, dropout: float) -> bool:
    on_gpu = options.platform == "gpu"
    tokens = options.steps * options.batch * options.context
    print(f"\n{options.depth} blocks, {options.batch} x {options.context} tokens a step, dropout {dropout}")
    name, seconds, losses = alone(ours, options, folder, dropout)
    print(f"{tokens / seconds:>10,.0f} tokens/s  {name}", flush=True)
    if not on_gpu and options.depth == 12:
        print(" " * 21 + share(3 * transformer_flops(tokens, options.context // 2, tokens), seconds))
    agreed = True
    for mode in ("eager", "compiled") if on_gpu else ("eager",):
        name, their_seconds, their_losses = alone(theirs, options, folder, dropout, mode)
        # The first loss is without dropout. The two sides draw different masks, so later ones agree only roughly.
        first, *later = np.abs(np.subtract(losses, their_losses))
        tolerance = 0.02 if on_gpu else 1e-3
        agreed &= bool(first < tolerance and statistics.mean(later) < (0.1 if dropout else tolerance))
        print(
            f"{tokens / their_seconds:>10,.0f} tokens/s  {name}: jaxalign is {their_seconds / seconds:.2f}x as fast; "
            f"losses differ by {first:.1e} at first and {statistics.mean(later):.1e} in training",
            flush=True,
        )
    return agreed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, help="lines a step: 1 on a CPU and 32 on a GPU")
    parser.add_argument("--steps", type=int, help="timed steps: 3 on a CPU and 20 on a GPU")
    parser.add_argument("--dropout", type=float, nargs="+", help="0.1 on a CPU; 0 and 0.1 on a GPU")
    parser.add_argument("--depth", type=int, default=12)
    parser.add_argument("--context", type=int, default=1024)
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]  # one for each side
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with tempfile.TemporaryDirectory() as scratch:
        options.platform = alone(prepare, options, Path(scratch))
        batch, steps, rates = (32, 20, [0.0, 0.1]) if options.platform == "gpu" else (1, 3, [0.1])
        options.batch, options.steps = options.batch or batch, options.steps or steps
        options.warm = WARM_STEPS[options.platform]
        agreed = [compare(options, Path(scratch), rate) for rate in options.dropout or rates]
    if not all(agreed):
        raise SystemExit("The losses differ.")


if __name__ == "__main__":
    main()
