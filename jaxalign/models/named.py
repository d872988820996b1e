"""A model, wherever its name may stand for it."""

from pathlib import Path

from jaxalign.errors import InputError, unknown
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.interface import LanguageModel
from jaxalign.models.load import load_model

ModelOrName = LanguageModel | str | Path
PRECISIONS = ("float32", "bfloat16")


def as_model(model: ModelOrName, precision: str = "float32") -> LanguageModel:
    """The model, loaded if need be. With "bfloat16", one that shares its weights and rounds its products' inputs."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if isinstance(model, str | Path):
        model = load_model(model)
    if not hasattr(model, "tokenizer"):
        raise InputError(f"the model must be a name, a folder or what load_model returns, not a {type(model).__name__}")
    if precision == "float32":
        return model
    if not isinstance(model, FlaxModel):
        raise InputError(f"{model.name} runs through PyTorch, where the precision is always float32")
    return model.rounded()
