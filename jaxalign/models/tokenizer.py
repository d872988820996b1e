"""A model's tokenizer, with the special tokens that reading out needs."""

import dataclasses
import functools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from jaxalign.errors import InputError, first_line
from jaxalign.files import digest, read_json, write_json

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "tokenizer.model",
)

# What transformers assumes when a folder does not name its special tokens.
DEFAULT_SPECIAL_TOKENS = {
    "gpt2": {"bos": "<|endoftext|>", "eos": "<|endoftext|>"},
    "roberta": {"bos": "<s>", "eos": "</s>", "mask": "<mask>", "pad": "<pad>"},
}
_ROLES = ("bos", "eos", "mask", "pad", "unk", "cls", "sep")
_SPACES = ("Ġ", "▁")


@dataclasses.dataclass(frozen=True, eq=False)
class Tokenizer:
    backend: tokenizers.Tokenizer
    special_tokens: dict[str, str]  # by role: "bos", "eos", "mask", "pad" and so on
    # The library's own reading of the folder, if that is not how the model was trained. Stored encoders may name it.
    unmended: "Tokenizer | None" = None

    def __post_init__(self) -> None:
        self.backend.no_truncation()
        self.backend.no_padding()
        if getattr(self.backend.model, "dropout", None):  # it would skip merges at random
            self.backend.model.dropout = None
        # A stimulus that contains "<mask>" or "<|endoftext|>" is still only text.
        self.backend.encode_special_tokens = True

    def special_id(self, role: str) -> int | None:
        token = self.special_tokens.get(role)
        return None if token is None else self.backend.token_to_id(token)

    def encode(self, text: str) -> np.ndarray:
        """The ids of `text`, with no special tokens."""
        return np.array(self.backend.encode(text, add_special_tokens=False).ids, np.int32)

    @functools.cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The special ids that the tokenizer puts before and after a text: none for GPT-2."""
        encoding = self.backend.encode("a")
        inner = [index for index, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
        return encoding.ids[: inner[0]], encoding.ids[inner[-1] + 1 :]

    @functools.cached_property
    def word_openers(self) -> list[int]:
        """The ids of tokens that begin with a space, in byte-level or SentencePiece spelling."""
        return [index for token, index in self.backend.get_vocab().items() if token.startswith(_SPACES)]

    @functools.cached_property
    def adds_space(self) -> bool:
        """Whether it spells a text's first word as if a space came before it."""
        return self.backend.encode("a", add_special_tokens=False).tokens[0].startswith(_SPACES)

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.backend.to_str(), self.special_tokens)

    def check_fits(self, vocabulary: int, model_name: str) -> None:
        """JAX clamps an index past the end of a table, so a tokenizer that is too large would go unnoticed."""
        if self.backend.get_vocab_size() <= vocabulary:
            return
        # No text gives a special token, so one may lie past the end unless reading out itself inserts it.
        special = {index for index, token in self.backend.get_added_tokens_decoder().items() if token.special}
        inserted = [self.special_id(role) or 0 for role in ("bos", "eos", "mask")] + self.frame[0] + self.frame[1]
        if (tokens := max([*set(self.backend.get_vocab().values()) - special, *inserted]) + 1) > vocabulary:
            raise InputError(f"{model_name}: the tokenizer has {tokens:,} tokens but the model only {vocabulary:,}")

    def save(self, folder: Path) -> None:
        """Writes files that `read_tokenizer` and transformers both read back to the same tokenizer."""
        self.backend.save(str(folder / "tokenizer.json"))
        named = {f"{role}_token": token for role, token in self.special_tokens.items()}
        # The generic class takes tokenizer.json as it is; a model's own class would rebuild parts of it.
        write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", **named})


def read_tokenizer(folder: Path, family: str, masked: bool = False, by_transformers: bool = False) -> Tokenizer:
    """The tokenizer in a Hugging Face folder, as its model was trained with it. `family` is the `model_type`."""
    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model")):
        raise InputError(f"{folder} has no tokenizer: expected tokenizer.json, or vocab.json with merges.txt")
    settings: dict[str, Any] = {}
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        if (folder / name).exists():
            settings |= read_json(folder / name)
    file, saved = folder / "tokenizer.json", None
    # Importing transformers takes seconds and brings in PyTorch, so it is kept for folders that need interpreting.
    if family in DEFAULT_SPECIAL_TOKENS:
        by_transformers |= bool(settings.get("add_prefix_space") or settings.get("add_bos_token"))
    else:
        by_transformers |= not settings.get("eos_token")
    try:
        if file.exists() and not by_transformers:
            backend = tokenizers.Tokenizer.from_file(str(file))
            if settings.get("add_prefix_space"):
                backend = _with_saved_steps(backend, file, settings)
            named = {role: settings.get(f"{role}_token") for role in _ROLES}
        else:
            import transformers

            loaded = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            backend, named = loaded.backend_tokenizer, {role: getattr(loaded, f"{role}_token") for role in _ROLES}
            saved = _with_saved_steps(backend, file, settings) if file.exists() else None
    except Exception as error:  # tokenizers raises the bare class
        raise InputError(f"cannot read the tokenizer in {folder}: {first_line(error)}") from error
    if (folder / "merges.txt").exists() and not file.exists():
        _check_merges(backend, folder)
    special = {role: token["content"] if isinstance(token, dict) else token for role, token in named.items() if token}
    special = DEFAULT_SPECIAL_TOKENS.get(family, {}) | special
    special = {role: token for role, token in special.items() if backend.token_to_id(token) is not None}
    unmended = Tokenizer(backend, special)
    tokenizer = unmended if saved is None else Tokenizer(saved, special, unmended)
    if (masked or family == "roberta") and not any(tokenizer.frame):
        return Tokenizer(_framed(tokenizer), special, unmended)
    return tokenizer


def _with_saved_steps(backend: tokenizers.Tokenizer, file: Path, settings: dict[str, Any]) -> tokenizers.Tokenizer:
    """transformers keeps only the vocabulary of tokenizer.json, and takes the other steps from a class's defaults."""
    saved = json.loads(tokenizers.Tokenizer.from_file(str(file)).to_str())
    steps = {name: saved[name] for name in ("normalizer", "pre_tokenizer", "model", "decoder")}
    # These two settings override the file in training too.
    if settings.get("add_prefix_space") and "add_prefix_space" in (steps["pre_tokenizer"] or {}):
        steps["pre_tokenizer"]["add_prefix_space"] = True
    if "do_lower_case" in settings and "lowercase" in (steps["normalizer"] or {}):
        steps["normalizer"]["lowercase"] = bool(settings["do_lower_case"])
    return tokenizers.Tokenizer.from_str(json.dumps(json.loads(backend.to_str()) | steps))


def _framed(tokenizer: Tokenizer) -> tokenizers.Tokenizer:
    """A masked model is trained between start and end tokens, even if its saved tokenizer does not add them."""
    backend, special = tokenizers.Tokenizer.from_str(tokenizer.backend.to_str()), tokenizer.special_tokens
    start, end = special.get("cls", special.get("bos")), special.get("sep", special.get("eos"))
    if start and end:
        ids = backend.get_vocab()
        backend.post_processor = tokenizers.processors.BertProcessing((end, ids[end]), (start, ids[start]))
    return backend


def _check_merges(backend: tokenizers.Tokenizer, folder: Path) -> None:
    """A merges.txt that is cut short still loads, and splits words wrongly. Its lost merges leave tokens unmade."""
    described = json.loads(backend.to_str())
    made = {"".join(pair) for pair in described["model"]["merges"]} | {
        each["content"] for each in described["added_tokens"]
    }
    # Special tokens look like "<unk>", and fairseq pads a vocabulary with "madeupword0000".
    unmade = [
        token
        for token in described["model"]["vocab"]
        if token not in made and not re.fullmatch(r".|<.*>|\[.*]|madeupword\d+", token)
    ]
    if unmade:
        raise InputError(f"{folder / 'merges.txt'} is truncated or another model's: no merge makes {unmade[0]!r}")
