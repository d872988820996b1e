"""From any model name to a model."""

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import Any

import filelock

from jaxalign.errors import InputError, unknown
from jaxalign.files import cache_folder, digest, read_json
from jaxalign.models import folders
from jaxalign.models.architecture import FAMILIES, ROTARY_FAMILIES, Architecture
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.hf_config import names_language_model, read_architecture
from jaxalign.models.hf_weights import has_output_layer, plain_names, read_params
from jaxalign.models.hub import locate
from jaxalign.models.initialise import VARIANTS, initialise
from jaxalign.models.interface import LanguageModel
from jaxalign.models.placement import placer
from jaxalign.models.tokenizer import TOKENIZER_FILES, Tokenizer, read_tokenizer
from jaxalign.models.torch_model import load_torch_model
from jaxalign.models.weight_files import WEIGHT_FILES, open_tensors, weight_files

_UNTRAINED = re.compile(r"untrained-(?P<variant>[^:]+?)(-(?P<seed>\d+))?:(?P<base>.+)")
# In bytes. Writing a converted copy takes as much memory again, and a series of large ones would fill the disk.
_LARGEST_CONVERTED = 800_000_000


def load_model(name: str | Path) -> LanguageModel:
    """Loads a language model, to pass to `extract`, `surprisal`, `perplexity` or `score`.

    GPT-2, RoBERTa, GPT-NeoX and the Llama family run in Flax, and any other causal or masked model through PyTorch.

    Args:
        name: a hub id, `id@revision`, a Hugging Face folder, a training run (for its best checkpoint) or one of its
            checkpoints. `untrained-VARIANT[-SEED]:NAME` gives NAME's architecture and tokenizer with random weights,
            where VARIANT is hf, normal, normal-all, ln1 or ln2.

    >>> import jaxalign
    >>> model = jaxalign.load_model("tiny-gpt2")
    >>> model.depth, model.width, model.context, model.causal
    (3, 24, 32, True)
    >>> jaxalign.load_model("untrained-hf-7:tiny-gpt2").fingerprint == model.fingerprint
    False
    """
    name = str(name)
    if untrained := _UNTRAINED.fullmatch(name):
        folder, architecture = _describe_untrained(untrained["base"], untrained["variant"])
        config = read_json(folder / "config.json") if (folder / "config.json").exists() else {}
        params = initialise(
            architecture, untrained["variant"], int(untrained["seed"] or 0), config.get("initializer_range")
        )
        return FlaxModel(name, architecture, params, read_tokenizer(folder, architecture.family))
    folder = folders.model_folder(locate(name))
    if (folder / folders.MANIFEST).exists():
        return folders.restore_model(folder, name)
    config, files = _read_config(folder, name), weight_files(folder)
    if not files:
        raise InputError(f"{name} has no weights: expected {' or '.join(WEIGHT_FILES)}")
    if missing := [file.name for file in files if not file.exists()]:
        raise InputError(f"{name} lacks the shard {missing[0]}")
    if isinstance(obstacle := _architecture_or_obstacle(config, name), str):
        return load_torch_model(name, folder, files, obstacle)
    # Reading safetensors is quicker than reading a converted copy.
    if files[0].suffix == ".safetensors" or _size(files) > _LARGEST_CONVERTED:
        return _convert(name, folder, config, files)
    return _convert_once(name, folder, config, files)


def _size(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _architecture_or_obstacle(config: dict[str, Any], name: str) -> Architecture | str:
    """The architecture of a model that runs in Flax, or the reason that it must run through PyTorch."""
    if config["model_type"] not in FAMILIES:
        return f"it is a {config['model_type']}"
    try:
        return read_architecture(config)
    except InputError as error:
        if config["model_type"] in ROTARY_FAMILIES:
            return str(error)
        # Such a GPT-2 or RoBERTa is often a fork's, whose settings transformers would ignore.
        raise InputError(f"{name}: {error}") from error


def _convert(name: str, folder: Path, config: dict[str, Any], files: list[Path]) -> FlaxModel:
    architecture = read_architecture(config)
    tensors = plain_names(open_tensors(files), architecture.family)
    if not (has_output_layer(tensors, architecture) or names_language_model(config)):
        architecture = dataclasses.replace(architecture, predicts=False)
    params = read_params(tensors, architecture, name, placer(_size(files)))
    return FlaxModel(name, architecture, params, read_tokenizer(folder, architecture.family))


def _convert_once(name: str, folder: Path, config: dict[str, Any], files: list[Path]) -> FlaxModel:
    """Pickled weights need PyTorch to read, so a converted copy is kept in the cache."""
    sources = [file for file in (*files, *(folder / file for file in TOKENIZER_FILES)) if file.exists()]
    converted = cache_folder("models") / digest(folders.FORMAT_VERSION, config, *sources)
    if not converted.exists():
        model = _convert(name, folder, config, files)
        # A full or read-only cache must not cost the user the model. Orbax and tokenizers raise no OSError for one.
        with contextlib.suppress(Exception), filelock.FileLock(converted.parent / ".lock"):
            if not converted.exists():
                folders.save_model(model, converted)
        return model
    model = folders.restore_model(converted, name)
    if (folder / "tokenizer.json").exists():  # only the weights need converting
        return dataclasses.replace(model, tokenizer=read_tokenizer(folder, model.architecture.family))
    return model


def as_read_by_transformers(model: FlaxModel) -> tuple[str, Tokenizer]:
    """The fingerprint and tokenizer that a model has when it runs through PyTorch. Stored encoders may name these."""
    folder = locate(model.name)
    tokenizer = read_tokenizer(folder, model.architecture.family, by_transformers=True)
    return digest(*folder.glob("config.json"), *weight_files(folder)), tokenizer


def check_model_name(name: str, for_surprisal: bool = False) -> None:
    """Raises what `load_model` would for a wrong name or configuration, without fetching or reading any weights."""
    if untrained := _UNTRAINED.fullmatch(name):
        architecture: Architecture | str = _describe_untrained(untrained["base"], untrained["variant"])[1]
    else:
        architecture = _describe(name)[1]
    if for_surprisal and isinstance(architecture, Architecture) and not architecture.causal:
        raise InputError(f"surprisal needs a causal model, and {name} is a masked one")


def _read_config(folder: Path, name: str) -> dict[str, Any]:
    config = read_json(folder / "config.json") if (folder / "config.json").exists() else {}
    if "model_type" not in config:
        raise InputError(f"{name} is not a model: it has no config.json that gives a model_type")
    return config


def _describe(name: str) -> tuple[Path, Architecture | str]:
    """A model's folder, and its architecture or the reason that it does not run in Flax."""
    folder = folders.model_folder(locate(name, weights=False))
    if (folder / folders.MANIFEST).exists():
        return folder, Architecture(**read_json(folder / folders.MANIFEST)["architecture"])
    return folder, _architecture_or_obstacle(_read_config(folder, name), name)


def _describe_untrained(base: str, variant: str) -> tuple[Path, Architecture]:
    if variant not in VARIANTS:
        raise unknown("untrained variant", variant, VARIANTS)
    folder, architecture = _describe(base)
    if isinstance(architecture, str):
        raise InputError(f"{base} runs through PyTorch, and so has no untrained variants: {architecture}")
    return folder, architecture
