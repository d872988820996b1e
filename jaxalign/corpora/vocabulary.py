"""The tokenizer of a corpus, and of a model trained on it."""

from collections.abc import Iterable

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

from jaxalign.errors import InputError
from jaxalign.files import read_json
from jaxalign.models.folders import model_folder
from jaxalign.models.hub import locate
from jaxalign.models.tokenizer import Tokenizer, read_tokenizer

_SPECIAL = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "mask": "<mask>"}  # the first three as RoBERTa numbers them
SMALLEST_BPE = 256 + len(_SPECIAL)


def borrow_tokenizer(name: str) -> Tokenizer:
    """The tokenizer of a model, or of another corpus."""
    folder = model_folder(locate(name, weights=False))
    config = read_json(folder / "config.json") if (folder / "config.json").exists() else {}
    tokenizer = read_tokenizer(folder, config.get("model_type", "gpt2"))
    if tokenizer.special_id("eos") is None:
        raise InputError(f"the tokenizer of {name} has no end token to put between documents")
    return tokenizer


def train_bpe(texts: Iterable[str], size: int) -> Tokenizer:
    """A byte-level BPE of at most `size` tokens, which serves both objectives."""
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(_SPECIAL.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    end, start = ((_SPECIAL[role], list(_SPECIAL).index(role)) for role in ("eos", "bos"))
    backend.post_processor = processors.RobertaProcessing(end, start, trim_offsets=False, add_prefix_space=False)
    return Tokenizer(backend, dict(_SPECIAL))


def for_family(tokenizer: Tokenizer, family: str) -> Tokenizer:
    """The same ids, with text framed for reading out as this family's training frames it."""
    if family == "roberta":
        if None in map(tokenizer.special_id, ("mask", "pad")) or [len(side) for side in tokenizer.frame] != [1, 1]:
            raise InputError(
                "roberta needs a tokenizer with a mask token: build the corpus with RoBERTa's, or a new BPE"
            )
        return tokenizer
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend.to_str())
    if any(tokenizer.frame):
        backend.post_processor = processors.ByteLevel(trim_offsets=False)
    # What comes before a document in training is the end token of the one before.
    return Tokenizer(backend, tokenizer.special_tokens | {"bos": tokenizer.special_tokens["eos"]})
