"""Every setting of a training run, and the TOML files that hold them."""

import dataclasses
import math
import re
import tomllib
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from jaxalign.corpora.counts import parse_count
from jaxalign.errors import InputError, first_line, unknown

_MOST_TOKENS = 100_000_000
_PACKAGE = Path(__file__).parent.parent
# A wheel holds the configs inside the package, and a checkout beside it.
CONFIGS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def _setting(default: Any, summary: str, **rules: Any) -> Any:
    """Rules: `choices`; `least` and `below` for numbers; `free` if a run may change the setting when it resumes."""
    return dataclasses.field(default=default, metadata={"summary": summary, **rules})


@dataclasses.dataclass(frozen=True)
class TrainingConfig:
    """The defaults are the GPT-2 of Hosseini et al.'s Experiment 1. The vocabulary comes from the corpus."""

    family: str = _setting("gpt2", "gpt2 predicts the next token; roberta, masked ones.", choices=("gpt2", "roberta"))
    depth: int = _setting(12, "Transformer blocks.", least=1, below=1_000)
    width: int = _setting(768, "Units in a layer.", least=1, below=100_000)
    heads: int = _setting(12, "Attention heads.", least=1)
    feed_forward: int = _setting(0, "Units inside a feed-forward block; 0 is four times the width.", below=1_000_000)
    context: int = _setting(1024, "Tokens in a line.", least=4, below=100_000)
    activation: str = _setting("gelu", "gelu (exact), gelu_new (tanh), relu or silu.")
    tied: bool = _setting(False, "Use the token embedding as the output matrix.")
    initialisation: str = _setting("hf", "The starting weights: hf, normal, normal-all, ln1 or ln2.")
    dropout: float = _setting(0.1, "Dropout on embeddings, attention weights and residual branches.", below=1)
    mask_rate: float = _setting(0.15, "The share of a line that roberta predicts.", least=1e-3, below=1)

    seed: int = _setting(1234, "Decides the starting weights, batches, masks and dropout.")
    batch: int = _setting(128, "Lines in a step, over all devices.", least=1, below=1_000_000)
    steps: int = _setting(320_000, "Optimiser steps, unless training stops early.", least=1)
    learning_rate: float = _setting(6e-4, "The peak rate.", least=1e-12)
    warmup: float = _setting(0.01, "The share of the steps over which the rate rises from 0.", below=1)
    beta1: float = _setting(0.9, "Adam's decay of the mean gradient.", below=1)
    beta2: float = _setting(0.999, "Adam's decay of the mean squared gradient.", below=1)
    epsilon: float = _setting(1e-8, "Adam's epsilon.", least=1e-30)
    weight_decay: float = _setting(0.0, "Decoupled decay of matrices and embeddings.")
    clip: float = _setting(1.0, "The largest gradient norm; 0 for no clipping.")

    validate_every: int = _setting(100, "Steps between validations.", least=1)
    patience: int = _setting(20, "Stop after this many validations with no new best; 0 never stops.", free=True)
    milestones: tuple[str, ...] = _setting((), "Checkpoints to keep, such as 0,500,10%,100Mwords.", free=True)
    save_seconds: float = _setting(600.0, "Seconds between saves of the resumable state.", free=True)

    precision: str = _setting(
        "auto",
        "float32, bfloat16, or auto: bfloat16 where it is fast.",
        choices=("auto", "float32", "bfloat16"),
        free=True,
    )
    attention: str = _setting(
        "auto", "auto, plain, cudnn or pallas.", choices=("auto", "plain", "cudnn", "pallas"), free=True
    )
    micro_batch: int = _setting(0, "The most lines on a device at once; 0 chooses from its memory.", free=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))
        if self.batch * self.context > _MOST_TOKENS:
            raise InputError(f"a step has at most {_MOST_TOKENS:,} tokens, not {self.batch:,} x {self.context:,}")
        for milestone in self.milestones:
            self._milestone_step(milestone, Fraction(1))

    def replace(self, **changes: Any) -> "TrainingConfig":
        for name in changes.keys() - SETTINGS.keys():
            raise unknown("training setting", name, SETTINGS)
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


SETTINGS = {field.name: field for field in dataclasses.fields(TrainingConfig)}


def _checked(field: dataclasses.Field, value: Any) -> Any:
    kind, rules = type(field.default), field.metadata
    if kind is tuple and isinstance(value, list | tuple):
        return tuple(str(item).strip() for item in value)
    if kind is float and type(value) is int:
        value = float(value)
    if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
        expected = {int: "a whole number", float: "a number", bool: "true or false", str: "text", tuple: "a list"}[kind]
        raise InputError(f"{field.name} must be {expected}, not {value!r}")
    if "choices" in rules and value not in rules["choices"]:
        raise unknown(field.name, str(value), rules["choices"])
    least, below = rules.get("least", 0), rules.get("below", 2**31 if kind is int else math.inf)
    if kind in (int, float) and not least <= value < below:
        raise InputError(f"{field.name} must be at least {least} and below {below:,}, not {value!r}")
    return value


def load_config(name: str | Path, **changes: Any) -> TrainingConfig:
    """A config that ships with jaxalign, or a TOML file, with `changes` on top."""
    named = {file.stem: file for file in sorted((CONFIGS / "train").glob("*.toml"))}
    file = named.get(str(name), Path(name))
    if not file.is_file():
        raise unknown("training config", str(name), named)
    try:
        settings: Mapping[str, Any] = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file} is not TOML in UTF-8: {first_line(error)}") from error
    if not settings:
        raise InputError(f"{file} holds no settings")
    return TrainingConfig().replace(**{**settings, **changes})
