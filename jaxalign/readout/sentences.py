"""How probable whole sentences are to a model, with the work that they have in common done once."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.interface import LanguageModel
from jaxalign.models.output_layer import check_output_layer
from jaxalign.progress import Progress
from jaxalign.readout.probabilities import log_probabilities
from jaxalign.readout.windows import Window, start_tokens

# The shortest line of a batch. In a larger tree, attention would cost more than the sharing saves.
_TREE_TOKENS = 128
# A masked model reads a sentence once for each token, so the copies of only this many tokens are held at a time.
_MASKED_TOKENS_AT_ONCE = 4_000_000

Ids = tuple[int, ...]
Words = tuple[int | None, ...]  # the word that each token is part of


def sentence_log_probabilities(model: LanguageModel, sentences: Sequence[str], progress: Progress) -> np.ndarray:
    """[sentence], in nats, each read alone.

    A causal model's is the sum over the tokens that follow its start token. A masked model's is the sum over each
    token, masked along with the rest of its word (Kauf and Ivanova 2023).
    """
    texts, words = encode_sentences(model, sentences)
    if model.causal:
        return _causal(model, texts, len(start_tokens(model)), progress)
    parts = np.cumsum([len(text) ** 2 for text in texts]) // _MASKED_TOKENS_AT_ONCE
    bounds = itertools.pairwise([0, *np.flatnonzero(np.diff(parts)) + 1, len(texts)])
    return np.concatenate([_masked(model, texts[start:end], words[start:end], progress) for start, end in bounds])


def encode_sentences(model: LanguageModel, sentences: Sequence[str]) -> tuple[list[Ids], list[Words]]:
    """Each one's ids between the special tokens, and the word that each of its own tokens is part of."""
    check_output_layer(model)
    if not model.causal and model.tokenizer.special_id("mask") is None:
        raise InputError(f"the tokenizer of {model.name} has no mask token")
    opening, closing = (start_tokens(model), []) if model.causal else model.tokenizer.frame
    room = model.context - len(opening) - len(closing)
    texts, words = [], []
    for sentence in sentences:
        encoding = model.tokenizer.backend.encode(sentence, add_special_tokens=False)
        if not 0 < len(encoding) <= room:
            raise InputError(
                f"{model.name} reads 1 to {room} tokens at once, and {sentence[:60]!r} has {len(encoding)}"
            )
        texts.append((*opening, *encoding.ids, *closing))
        words.append(tuple(encoding.word_ids))
    return texts, words


def _causal(model: LanguageModel, texts: list[Ids], unscored: int, progress: Progress) -> np.ndarray:
    """Each distinct beginning has one slot, for the probability of its last token."""
    distinct = sorted(set(texts))
    targets: list[int] = []
    windows: list[Window] = []
    slots_of_text: dict[Ids, list[int]] = {}
    for tree in _trees(distinct, _TREE_TOKENS if model.packs else 0):
        ids: list[int] = []
        depths: list[int] = []
        reads: list[int] = []
        path: list[int] = []  # the places in `ids` of the text's tokens
        first_slot = len(targets)
        for text, before in tree:
            shared = _shared(text, before)
            kept = min(shared, len(path))
            # Nothing follows a text's last token, so it is never run.
            path[kept:] = range(len(ids), len(ids) + len(text) - 1 - kept)
            ids += text[kept:-1]
            depths += range(kept, len(text) - 1)
            known = max(shared, unscored)
            new_slots = range(len(targets), len(targets) + len(text) - known)
            slots_of_text[text] = [*slots_of_text.get(before, [])[: known - unscored], *new_slots]
            reads += path[known - 1 :]
            targets += text[known:]
        slots = np.arange(first_slot, len(targets))
        windows.append(Window(np.array(ids), np.array(reads), slots, np.array(depths) if model.packs else None))
    of_slot = log_probabilities(model, windows, np.array(targets, np.int32), [], progress)[0]
    return np.array([of_slot[slots_of_text[text]].sum() for text in texts])


def _shared(text: Ids, other: Ids) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, text, other)))


def _trees(texts: Iterable[Ids], size: int) -> Iterator[list[tuple[Ids, Ids]]]:
    """Sorted texts, each with the one before it, in runs that need at most `size` tokens, or that are of one text."""
    tree: list[tuple[Ids, Ids]] = []
    used = 0
    for before, text in itertools.pairwise([(), *texts]):
        needed = len(text) - 1 - _shared(text, before[:-1])
        if tree and used + needed > size:
            yield tree
            tree, used, needed = [], 0, len(text) - 1
        tree.append((text, before))
        used += needed
    yield tree


def _masked(model: LanguageModel, texts: list[Ids], words: list[Words], progress: Progress) -> np.ndarray:
    """Sentences that differ in one word have the same copy with that word masked, and it is run once."""
    mask, first = model.tokenizer.special_id("mask"), len(model.tokenizer.frame[0])
    assert mask is not None
    reads_of_copy: dict[Ids, dict[tuple[int, int], int]] = {}  # the slot of each place and target
    targets: list[int] = []
    slots_of_text = []
    for text, word_of_token in zip(texts, words, strict=True):
        word_ends = {word: end for end, word in enumerate(word_of_token, first + 1)}
        slots = []
        for place, word in enumerate(word_of_token, first):
            copy = (*text[:place], *[mask] * (word_ends[word] - place), *text[word_ends[word] :])
            slots.append(reads_of_copy.setdefault(copy, {}).setdefault((place, text[place]), len(targets)))
            if slots[-1] == len(targets):
                targets.append(text[place])
        slots_of_text.append(slots)
    windows = [
        Window(np.array(copy, np.int32), np.array([place for place, _ in reads]), np.array(list(reads.values())))
        for copy, reads in reads_of_copy.items()
    ]
    of_slot = log_probabilities(model, windows, np.array(targets, np.int32), [], progress)[0]
    return np.array([of_slot[slots].sum() for slots in slots_of_text])
