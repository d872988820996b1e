"""A model, wherever its name may stand for it."""

from pathlib import Path

from jaxalign.errors import InputError
from jaxalign.models.interface import LanguageModel
from jaxalign.models.load import load_model

ModelOrName = LanguageModel | str | Path


def as_model(model: ModelOrName) -> LanguageModel:
    if isinstance(model, str | Path):
        return load_model(model)
    if not hasattr(model, "tokenizer"):
        raise InputError(f"the model must be a name, a folder or what load_model returns, not a {type(model).__name__}")
    return model
