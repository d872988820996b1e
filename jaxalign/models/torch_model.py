"""Any other Hugging Face causal or masked model, run by transformers on PyTorch."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxalign.errors import InputError, first_line
from jaxalign.files import digest
from jaxalign.models.hf_config import names_language_model
from jaxalign.models.hf_weights import UNUSED, WRAPPERS
from jaxalign.models.interface import LONGEST_CONTEXT, Batch, no_output_layer
from jaxalign.models.placement import default_device
from jaxalign.models.tokenizer import Tokenizer, read_tokenizer
from jaxalign.models.weight_files import import_torch


@dataclasses.dataclass(frozen=True, eq=False)
class TorchModel:
    name: str
    causal: bool
    context: int
    depth: int
    width: int
    network: Any = dataclasses.field(repr=False)
    tokenizer: Tokenizer = dataclasses.field(repr=False)
    files: list[Path] = dataclasses.field(repr=False)
    predicts: bool = True  # False if it was saved without its output layer
    omits_embedding: bool = False  # transformers starts the hidden states of Mamba and RWKV after the first block

    packs = False  # not every architecture honours a mask between texts

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(*self.files)

    def states(self, batch: Batch, layers: Sequence[int], final_norm: bool) -> list[np.ndarray]:
        before_norm = not final_norm and self.depth in layers
        if before_norm and not self._blocks:
            raise InputError(f"cannot find the last block of {self.name}, so its top layer needs final_norm=True")
        inputs: list[Any] = []
        outputs: list[Any] = []
        with contextlib.ExitStack() as hooks:
            if self.omits_embedding:
                hooks.enter_context(self._blocks[0].register_forward_pre_hook(lambda _, given: inputs.append(given[0])))
            if before_norm:
                hooks.enter_context(_keep_outputs(self._blocks[-1], outputs))
            elif narrowing := getattr(self._text_network, "project_out", None):  # OPT-350m's, after its top layer
                hooks.enter_context(narrowing.register_forward_pre_hook(lambda _, given: outputs.append(given[0])))
            hidden = self._hidden_states(batch)
        if inputs:
            hidden = [inputs[0], *hidden[:-2], hidden[-1]]
        if outputs:
            hidden[-1] = outputs[-1]
        if len(hidden) != self.depth + 1 or any(hidden[layer].shape[-1] != self.width for layer in layers):
            raise InputError(f"{self.name} does not have {self.depth + 1} hidden states of {self.width} units each")
        return [hidden[layer][:, : batch.tokens.shape[1]].flatten(0, 1)[batch.picks].cpu().numpy() for layer in layers]

    def log_probabilities(self, batch: Batch, targets: np.ndarray, token_set: Sequence[int]) -> list[np.ndarray]:
        if not self.predicts:
            raise no_output_layer(self.name)

        def keep_picks(_: Any, inputs: tuple[Any]) -> Any:
            return inputs[0].flatten(0, 1)[batch.picks][None]

        # Cutting in just before the output matrix keeps whatever the model does around it, such as capping logits.
        with self.network.get_output_embeddings().register_forward_pre_hook(keep_picks):
            logits = self._call(self.network, batch).logits
        if logits.shape[:2] != (1, len(batch.picks)):
            raise InputError(f"{self.name} has an output layer that jaxalign cannot read probabilities from")
        scores = logits[0].log_softmax(-1)
        of_target = scores[np.arange(len(targets)), targets]
        return [of_target.cpu().numpy(), scores[:, list(token_set)].logsumexp(-1).cpu().numpy()]

    def states_and_log_probabilities(
        self, batch: Batch, layers: Sequence[int], final_norm: bool, targets: np.ndarray, token_set: Sequence[int]
    ) -> list[np.ndarray]:
        return self.states(batch, layers, final_norm) + self.log_probabilities(batch, targets, token_set)

    def _call(self, module: Any, batch: Batch, **options: Any) -> Any:
        torch = import_torch(self.name)
        tokens, real = (torch.tensor(array, device=self.network.device) for array in (batch.tokens, batch.segments > 0))
        if self.causal:
            options["use_cache"] = False
        with torch.inference_mode():
            return module(input_ids=tokens.long(), attention_mask=real.long(), **options)

    def _hidden_states(self, batch: Batch) -> list[Any]:
        return list(self._call(self.network.base_model, batch, output_hidden_states=True).hidden_states)

    @property
    def _text_network(self) -> Any:
        """Without the blocks that a model such as Gemma 3 has for images."""
        base = self.network.base_model
        return getattr(base, "language_model", getattr(base, "decoder", base))

    @functools.cached_property
    def _blocks(self) -> list[Any]:
        """Empty if the network has no plain list of them."""
        for module in self._text_network.modules():
            if type(module).__name__ == "ModuleList" and len(module) == self.depth:
                return list(module)
        return []


def _keep_outputs(block: Any, outputs: list[Any]) -> Any:
    return block.register_forward_hook(
        lambda _, __, output: outputs.append(output[0] if isinstance(output, tuple) else output)
    )


def torch_device(torch: Any) -> str:
    """The GPU of the calling worker, so that workers do not all fill the first."""
    if not torch.cuda.is_available():
        return "cpu"
    device = default_device()
    return f"cuda:{device.local_hardware_id}" if device.platform == "gpu" else "cuda"


def load_torch_model(name: str, folder: Path, files: list[Path], reason: str) -> TorchModel:
    """`reason` says why it cannot run in Flax."""
    torch = import_torch(f"{name} ({reason})")
    import transformers  # takes seconds, which the Flax models are spared

    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except ValueError as error:
        raise InputError(f"{name} is no architecture that transformers knows, and its own code is never run") from error
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    if config.is_encoder_decoder or not (masked or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
        raise InputError(f"{name} is a {config.model_type}, which is neither a causal nor a masked language model")
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    try:
        network, report = kind.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",  # fused kernels move Pythia's states by over 1e-4
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
            key_mapping=dict.fromkeys(WRAPPERS, ""),
        )
    except Exception as error:  # each file format has its own types
        raise InputError(f"cannot load the weights of {name}: {first_line(error)[:160]}") from error
    # The output layer may be absent and another task's head may come along, but the network itself must be exact.
    inside, needs_head = f"{network.base_model_prefix}.", names_language_model(config.to_dict())
    if missing := [key for key in report["missing_keys"] if needs_head or key.startswith(inside)]:
        raise InputError(f"{name}: the weights lack the tensor {min(missing)}")
    if spare := [key for key in report["unexpected_keys"] if key.startswith(inside) and not UNUSED.search(key)]:
        raise InputError(f"{name}: the weights hold {min(spare)}, which is no part of this {config.model_type}")

    # Models of RoBERTa's kind spend the first rows of their position table on padding.
    padding_row = getattr(getattr(network.base_model, "embeddings", None), "padding_idx", None) if masked else None
    text = config.get_text_config()
    positions = getattr(text, "max_position_embeddings", None) or LONGEST_CONTEXT
    model = TorchModel(
        name,
        causal=not masked,
        context=min(positions - (0 if padding_row is None else padding_row + 1), LONGEST_CONTEXT),
        depth=text.num_hidden_layers,
        width=text.hidden_size,
        network=network.to(torch_device(torch)).eval(),
        tokenizer=read_tokenizer(folder, config.model_type, masked, by_transformers=True),
        files=[folder / "config.json", *files],
        predicts=not report["missing_keys"],
    )
    model.tokenizer.check_fits(len(network.get_input_embeddings().weight), name)
    model = dataclasses.replace(model, omits_embedding=_omits_embedding(model))
    if model.causal and _looks_ahead(model):
        raise InputError(f"{name} is a decoder that attends to later tokens, which would leak into every row")
    return model


def _trial_batch() -> Batch:
    """Two texts that differ in their last token, read just before it."""
    tokens = np.array([[10, 11, 12], [10, 11, 13]], np.int32)
    return Batch(tokens, np.tile(np.arange(3), (2, 1)), np.ones_like(tokens), picks=np.array([1, 4]))


def _omits_embedding(model: TorchModel) -> bool:
    """No setting says so, so it is tried: the first hidden state is then the very tensor that the first block gave."""
    if not model._blocks:
        return False
    outputs: list[Any] = []
    with _keep_outputs(model._blocks[0], outputs):
        first = model._hidden_states(_trial_batch())[0]
    return any(first is output for output in outputs)


def _looks_ahead(model: TorchModel) -> bool:
    """Each architecture has its own setting for this, so it is tried."""
    one, other = model.states(_trial_batch(), [model.depth], final_norm=True)[0]
    return bool(np.linalg.norm(one - other) > 1e-3 * np.linalg.norm(one))
