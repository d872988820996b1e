"""Writing a model as a Hugging Face folder."""

from pathlib import Path

import safetensors.numpy

from jaxalign.errors import InputError
from jaxalign.files import atomic, write_json
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.hf_config import write_architecture
from jaxalign.models.hf_weights import write_params
from jaxalign.models.interface import LanguageModel
from jaxalign.models.load import load_model


def export(model: LanguageModel | str | Path, folder: str | Path) -> None:
    """Writes a model as a folder that transformers' `from_pretrained` loads.

    Args:
        model: a model that runs in Flax, or its name, such as a training run's folder.
        folder: a new or empty folder.

    >>> import os, jaxalign
    >>> jaxalign.export("untrained-hf:tiny-gpt2", "exported")
    >>> sorted(os.listdir("exported"))
    ['config.json', 'model.safetensors', 'tokenizer.json', 'tokenizer_config.json']
    """
    folder = Path(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder: export overwrites nothing")
    model = load_model(model) if isinstance(model, str | Path) else model
    if not isinstance(model, FlaxModel):
        raise InputError(f"{model.name} runs through PyTorch and is in Hugging Face's format already")
    config = write_architecture(model.architecture)
    config |= {f"{role}_token_id": model.tokenizer.special_id(role) for role in ("bos", "eos")}
    with atomic(folder) as draft:
        draft.mkdir()
        write_json(draft / "config.json", config)
        model.tokenizer.save(draft)
        tensors = write_params(model.params, model.architecture)
        safetensors.numpy.save_file(tensors, draft / "model.safetensors", metadata={"format": "pt"})
