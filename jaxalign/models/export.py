"""Writing a model as a Hugging Face folder."""

from pathlib import Path

import safetensors.numpy

from jaxalign.errors import InputError
from jaxalign.files import atomic, write_json
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.hf_config import write_architecture
from jaxalign.models.hf_weights import write_params
from jaxalign.models.interface import LanguageModel


def export(model: LanguageModel, folder: str | Path) -> None:
    """Writes a model as a folder that transformers' `from_pretrained` loads.

    Args:
        model: a GPT-2 or RoBERTa from `load_model`, such as a training run's checkpoint.
        folder: a new or empty folder.

    >>> import os, jaxalign
    >>> jaxalign.export(jaxalign.load_model("untrained-hf:tiny-gpt2"), "exported")
    >>> sorted(os.listdir("exported"))
    ['config.json', 'model.safetensors', 'tokenizer.json', 'tokenizer_config.json']
    """
    folder = Path(folder)
    if not isinstance(model, FlaxModel):
        raise InputError(f"{model.name} runs through PyTorch and is in Hugging Face's format already")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder: export overwrites nothing")
    config = write_architecture(model.architecture)
    config |= {f"{role}_token_id": model.tokenizer.special_id(role) for role in ("bos", "eos")}
    with atomic(folder) as draft:
        draft.mkdir()
        write_json(draft / "config.json", config)
        model.tokenizer.save(draft)
        tensors = write_params(model.params, model.architecture)
        safetensors.numpy.save_file(tensors, draft / "model.safetensors", metadata={"format": "pt"})
