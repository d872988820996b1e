"""The stimuli of a language localiser: sentences, and strings of non-words to set against them."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

from jaxalign.datasets.catalogue import LOCALISER, STIMULI
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.io.tables import Table, read_table

FEWEST_TEXTS, MOST_TEXTS = 5, 10_000  # of each kind
_PUBLISHED_WORDS, _PUBLISHED_CONDITION = [f"stim{number}" for number in range(2, 14)], "stim14"
_IS_SENTENCE = {"s": True, "sentence": True, "n": False, "nonword": False}


@dataclasses.dataclass(frozen=True)
class Localiser:
    sentences: list[str]
    non_words: list[str]

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.sentences, self.non_words)


def load_localiser(name: str | None) -> Localiser:
    """A table of `text` and `condition`, or a folder laid out as the published stimuli are. By default, those."""
    if name is None:
        rows = [row for path in STIMULI[LOCALISER].fetch(progress=False) for row in _published(path)]
    elif Path(name).is_dir():
        rows = [row for path in Path(name).glob("[!.]*.csv") for row in _published(path)]
    elif Path(name).exists():
        table = read_table(name, ["text", "condition"], 2 * MOST_TEXTS)
        rows = list(zip(table.text("text"), _conditions(table, "condition"), strict=True))
    else:
        raise InputError(f"{name}: no such file")
    sentences, non_words = (sorted(text for text, is_sentence in rows if is_sentence == kind) for kind in (True, False))
    if not all(FEWEST_TEXTS <= len(texts) <= MOST_TEXTS for texts in (sentences, non_words)):
        raise InputError(
            f"{name} has {len(sentences):,} sentences and {len(non_words):,} strings of non-words, and a localiser "
            f"needs {FEWEST_TEXTS} to {MOST_TEXTS:,} of each"
        )
    return Localiser(sentences, non_words)


def _published(path: Path) -> Iterator[tuple[str, bool]]:
    """A word in each column, in capitals."""
    table = read_table(path, [*_PUBLISHED_WORDS, _PUBLISHED_CONDITION], 2 * MOST_TEXTS)
    texts = (" ".join(words).lower() for words in zip(*map(table.text, _PUBLISHED_WORDS), strict=True))
    return zip(texts, _conditions(table, _PUBLISHED_CONDITION), strict=True)


def _conditions(table: Table, column: str) -> Iterator[bool]:
    for row, cell in enumerate(table.text(column)):
        spelling = "".join(filter(str.isalnum, cell.lower()))
        if (is_sentence := _IS_SENTENCE.get(spelling, _IS_SENTENCE.get(spelling.removesuffix("s")))) is None:
            raise InputError(f"{table.where(row)}: column {column!r} must be S for a sentence or N for non-words")
        yield is_sentence
