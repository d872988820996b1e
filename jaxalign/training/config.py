"""Every setting of a training run, and the TOML files that hold settings."""

import dataclasses
import functools
import math
import re
import tomllib
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StringConstraints

from jaxalign.corpora.counts import parse_count
from jaxalign.errors import InputError, first_line, unknown
from jaxalign.settings import settings

# A run may change these when it resumes.
FREE_ON_RESUMING = ("patience", "milestones", "save_seconds", "precision", "attention", "micro_batch")
_MOST_TOKENS = 100_000_000
_PACKAGE = Path(__file__).parent.parent
# A wheel holds the configs inside the package, and a checkout beside it.
CONFIGS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"
_FOLDERS = {"training": "train", "experiment": "experiment"}

Milestone = Annotated[str, StringConstraints(strip_whitespace=True)]
# A run that jaxalign 0.1 stored may name its Pallas kernel, whose back end JAX has removed. The masks are the same.
Kernel = Annotated[
    Literal["auto", "plain", "cudnn"], BeforeValidator(lambda name: "auto" if name == "pallas" else name)
]


def _setting(default: Any, description: str, **rules: Any) -> Any:
    return Field(default, description=description, **rules)


# Strict, so that neither `true` nor "3" passes for a number.
_whole = functools.partial(_setting, strict=True, ge=0, lt=2**31)
_number = functools.partial(_setting, strict=True, ge=0, allow_inf_nan=False)


@settings
class TrainingConfig:
    """The settings of a training run, each of which `jaxalign train --help` describes.

    The defaults are the GPT-2 of Hosseini et al.'s Experiment 1. The vocabulary comes from the corpus.

    >>> from jaxalign.training import TrainingConfig
    >>> config = TrainingConfig(depth=2, width=128, heads=2, milestones=["10%", "1Mwords"])
    >>> config.replace(steps=500).steps
    500
    """

    family: Literal["gpt2", "roberta", "gpt_neox", "llama", "mistral", "qwen2", "qwen3", "smollm3"] = _setting(
        "gpt2", "gpt2, gpt_neox, llama, mistral, qwen2, qwen3 and smollm3 predict the next token; roberta, masked ones."
    )
    depth: int = _whole(12, "Transformer blocks.", ge=1, lt=1_000)
    width: int = _whole(768, "Units in a layer.", ge=1, lt=100_000)
    heads: int = _whole(12, "Attention heads.", ge=1)
    feed_forward: int = _whole(0, "Units inside a feed-forward block; 0 is four times the width.", lt=1_000_000)
    context: int = _whole(1024, "Tokens in a line.", ge=4, lt=100_000)
    activation: str = _setting("gelu", "gelu (exact), gelu_new (tanh), relu or silu.")
    tied: StrictBool = _setting(False, "Use the token embedding as the output matrix.")
    initialisation: Literal["hf", "normal", "normal-all", "ln1", "ln2"] = _setting(
        "hf", "The starting weights: hf, normal, normal-all, ln1 or ln2."
    )
    dropout: float = _number(0.1, "Dropout on embeddings, attention weights and residual branches.", lt=1)
    mask_rate: float = _number(0.15, "The share of a line that roberta predicts.", ge=1e-3, lt=1)

    seed: int = _whole(1234, "Decides the starting weights, batches, masks and dropout.")
    batch: int = _whole(128, "Lines in a step, over all devices.", ge=1, lt=1_000_000)
    steps: int = _whole(320_000, "Optimiser steps, unless training stops early.", ge=1)
    learning_rate: float = _number(6e-4, "The peak rate.", ge=1e-12)
    warmup: float = _number(0.01, "The share of the steps over which the rate rises from 0.", lt=1)
    beta1: float = _number(0.9, "Adam's decay of the mean gradient.", lt=1)
    beta2: float = _number(0.999, "Adam's decay of the mean squared gradient.", lt=1)
    epsilon: float = _number(1e-8, "Adam's epsilon.", ge=1e-30)
    weight_decay: float = _number(0.0, "Decoupled decay of matrices and embeddings.")
    clip: float = _number(1.0, "The largest gradient norm; 0 for no clipping.")

    validate_every: int = _whole(100, "Steps between validations.", ge=1)
    patience: int = _whole(20, "Stop after this many validations with no new best; 0 never stops.")
    milestones: tuple[Milestone, ...] = _setting((), "Checkpoints to keep, such as 0,500,10%,100Mwords.")
    save_seconds: float = _number(600.0, "Seconds between saves of the resumable state.")

    precision: Literal["auto", "float32", "bfloat16"] = _setting(
        "auto", "float32, bfloat16, or auto: bfloat16 where it is fast."
    )
    attention: Kernel = _setting("auto", "auto, plain or cudnn.")
    micro_batch: int = _whole(0, "The most lines on a device at once; 0 chooses from its memory.")

    def __post_init__(self) -> None:
        if self.batch * self.context > _MOST_TOKENS:
            raise InputError(f"a step has at most {_MOST_TOKENS:,} tokens, not {self.batch:,} x {self.context:,}")
        for milestone in self.milestones:
            self._milestone_step(milestone, Fraction(1))  # refuses one that is misspelt

    def replace(self, **changes: Any) -> "TrainingConfig":
        """A copy with some settings changed, and checked again."""
        return dataclasses.replace(self, **changes)

    def milestone_steps(self, words_per_step: Fraction) -> dict[str, int]:
        """The first step that reaches each milestone."""
        steps = {milestone: self._milestone_step(milestone, words_per_step) for milestone in self.milestones}
        for milestone, step in steps.items():
            if step > self.steps:
                raise InputError(f"the milestone {milestone} is step {step:,}, but the run has {self.steps:,} steps")
        return steps

    def _milestone_step(self, milestone: str, words_per_step: Fraction) -> int:
        if re.fullmatch(r"\d{1,9}(\.\d{1,15})? ?%", milestone):
            return math.ceil(Fraction(milestone[:-1]) * self.steps / 100)
        try:
            count = parse_count(milestone.removesuffix("words"))
        except InputError:
            raise InputError(f"the milestone {milestone!r} is not like 500 (a step), 10% or 100Mwords") from None
        return math.ceil(count / words_per_step) if milestone.endswith("words") else count


SETTINGS = TrainingConfig.__pydantic_fields__  # type: ignore[attr-defined]


def read_config_file(kind: str, name: str | Path) -> tuple[Path, dict[str, Any]]:
    """The file and settings of a "training" or "experiment" config that ships with jaxalign, or of a TOML file."""
    shipped = {file.stem: file for file in sorted((CONFIGS / _FOLDERS[kind]).glob("*.toml"))}
    file = shipped.get(str(name), Path(name))
    if not file.is_file():
        raise unknown(f"{kind} config", str(name), shipped)
    try:
        return file.resolve(), tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{name} is not TOML in UTF-8: {first_line(error)}") from error


def load_config(name: str | Path, **changes: Any) -> TrainingConfig:
    """Reads the settings of a training run.

    Args:
        name: gpt2, miniberta, miniberta-small, laptop, laptop-roberta, or the path of a TOML file.
        **changes: settings of `TrainingConfig` that override the file's.

    >>> from jaxalign.training import load_config
    >>> config = load_config("laptop", steps=500)
    >>> config.depth, config.width, config.steps
    (2, 128, 500)
    """
    file, stored = read_config_file("training", name)
    if not stored:
        raise InputError(f"{file} holds no settings")
    return TrainingConfig(**stored | changes)
