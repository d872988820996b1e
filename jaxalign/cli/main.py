"""The `jaxalign` command: picks the subcommand, parses its flags, and turns bad input into one line."""

import gc
import importlib
import os
import sys

from absl import flags

import jaxalign
from jaxalign.cli.flag_set import Flags
from jaxalign.errors import InputError, unknown

COMMANDS = {
    "experiment": "Run or resume a whole experiment, from text and checkpoints to its report.",
    "report": "Draw the figures and the page of an output folder again.",
    "score": "Score every layer of models against brain or reading-time benchmarks.",
    "effects": "Estimate the effect of surprisal on word-level responses, beyond covariates.",
    "pairs": "Score models on minimal pairs, such as BLiMP's.",
    "banded": "Fit several feature spaces together, and give each one's share of the fit.",
    "fit": "Fit weights to a whole benchmark, and save them.",
    "predict": "Predict the responses to new text from saved weights.",
    "compare": "Compare scored models with a reference, in pairs, and against a margin.",
    "lags": "Map how well word vectors predict each ECoG electrode, lag by lag.",
    "decode": "Decode words from ECoG, lag by lag.",
    "benchmarks": "List the benchmarks, with their citations and licences.",
    "fetch": "Download benchmarks and models ahead of an offline job.",
    "extract": "Write a model's hidden states for each row of a table or text file.",
    "surprisal": "Write the surprisal in bits of each word of a table or text file.",
    "perplexity": "Measure perplexity and bits per byte on a text file or WikiText-103.",
    "corpus": "Build nested training corpora of exact sizes from text, JSON Lines or datasets.",
    "train": "Train or resume a language model on a corpus.",
    "export": "Write a model as a Hugging Face folder.",
    "throughput": "Time training, read-out and scoring on this hardware.",
}
_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_NO_DEVICE = ("Unknown backend", "Unable to initialize backend")  # JAX has no type of error for these


def main(argv: list[str] | None = None) -> int:
    """Without `argv` this is the whole process, and takes its arguments."""
    if argv is not None:
        return _run(argv)
    # Imports make a million objects that last. Searching them for garbage slows imports by a fifth, and the exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = _run(sys.argv[1:])
    gc.freeze()
    return status


def _run(arguments: list[str]) -> int:
    try:
        return _dispatch(arguments) or 0
    except (InputError, flags.Error) as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except RuntimeError as error:
        if not str(error).startswith(_NO_DEVICE):
            raise
        return _fail(f"JAX cannot use the device that was asked for: {error}", 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)


def _fail(message: str, status: int) -> int:
    print("jaxalign: error:", " ".join(message.splitlines()), file=sys.stderr)
    return status


def _dispatch(arguments: list[str]) -> int | None:
    if arguments == ["--version"]:
        print(jaxalign.__version__)
        return None
    if not arguments or arguments[0] in _HELP:
        print("usage: jaxalign COMMAND [--flag=value ...]   (jaxalign COMMAND --help lists its flags)\n")
        print("\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()))
        return None
    name = arguments[0]
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = importlib.import_module(f"jaxalign.cli.{name}")
    values = Flags()
    command.define(values)
    if _HELP & set(arguments):
        print(f"jaxalign {name}: {COMMANDS[name]}\n{values.get_help()}")
        return None
    if hasattr(command, "POSITIONAL") and len(arguments) > 1 and not arguments[1].startswith("-"):
        arguments = [name, f"--{command.POSITIONAL}={arguments[1]}", *arguments[2:]]
    if strays := values(arguments)[1:]:
        raise InputError(f"unexpected argument {strays[0]!r}: flags are written --name=value")
    _configure_libraries(name)
    # A missing device shows first, and not as a fault in some input. A command that may join hosts must do that before.
    if os.environ.get("JAX_PLATFORM_NAME") and "distributed" not in values:
        importlib.import_module("jax").devices()
    return command.run(values)


def _configure_libraries(command: str) -> None:
    """Set through the environment, before the libraries are imported, so that the user's own settings win."""
    from jaxalign.files import cache_folder  # imports NumPy, which --help should not wait for

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder("compiled")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if command not in ("train", "throughput"):
        # JAX would take 75% of each GPU at its start, and leave too little for a model that runs in PyTorch.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
