"""Small texts and configs, and training in processes of its own."""

import multiprocessing
import os

import jax
import numpy as np

import jaxalign
from jaxalign.cli.main import main
from jaxalign.training import TrainingConfig
from tests import tiny

CONFIG = TrainingConfig(
    depth=1, width=16, heads=2, context=32, batch=10, steps=48, learning_rate=0.01, warmup=0.1, validate_every=6
).replace(precision="float32", micro_batch=10, milestones=["0", "25%", "2kwords"])


def documents(count, seed=0, tag="d"):
    """Scrambled sentences, which share no passage. Each document opens with a word of its own, such as "d7"."""
    random, sentences = np.random.default_rng(seed), tiny.TEXT.removesuffix(".").split(". ")
    picked = [random.choice(sentences, 8) for _ in range(count)]
    texts = [". ".join(" ".join(random.permutation(sentence.split())) for sentence in each) for each in picked]
    return [f"{tag}{index} {text}." for index, text in enumerate(texts)]


def write_documents(folder, texts):
    folder.mkdir(exist_ok=True)
    for index, text in enumerate(texts):
        (folder / f"{index:03}.txt").write_text(text, encoding="utf-8")
    return folder


def weights(checkpoint):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(jaxalign.load_model(checkpoint.folder).params)])


def arguments(corpus, out, config=CONFIG):
    settings = {name: ",".join(value) if isinstance(value, tuple) else value for name, value in vars(config).items()}
    settings |= {"config": "gpt2", "corpus": corpus.folder, "words": corpus.words, "out": out}
    return ["train", *(f"--{name}={value}" for name, value in settings.items())]


def start(line, devices=1, before=None):
    """A jaxalign command as a new process, forked from one that has done the slow imports. It calls `before` first."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jaxalign.experiments.run", "orbax.checkpoint", "tensorboardX", __name__])
    process = context.Process(target=_run, args=(line, devices, dict(os.environ), before), daemon=True)
    process.start()
    return process


def _run(line, devices, environment, before):
    os.environ.update(environment)
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_compilation_cache_dir", environment["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if before:
        before()
    status = main(line)
    jax.distributed.shutdown()  # a forked process skips the exit handler that would do this
    raise SystemExit(status)


def status_of(process):
    process.join(600)
    return process.exitcode
