"""Whether a model can give probabilities, found without running it."""

from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.interface import LanguageModel, no_output_layer
from jaxalign.models.torch_model import TorchModel


def check_output_layer(model: LanguageModel) -> None:
    if isinstance(model, FlaxModel | TorchModel):
        described = model.architecture if isinstance(model, FlaxModel) else model
        if not described.predicts:
            raise no_output_layer(model.name)
