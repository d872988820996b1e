"""The corpus step."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from jaxalign.corpora.builder import build_corpora
from jaxalign.corpora.sources import mix, open_source
from jaxalign.corpora.vocabulary import borrow_tokenizer, train_bpe
from jaxalign.datasets import grammar
from jaxalign.errors import InputError
from jaxalign.experiments.config import GRAMMAR, CorpusSettings

# Enough text, and enough merges, for each of the grammar's words to become one token.
_TOKENIZER_WORDS, _TOKENIZER_SIZE = 50_000, 2_000


def source_faults(settings: CorpusSettings) -> Iterator[InputError]:
    """Why each source that cannot be read cannot. Text is never downloaded: the user must supply it."""
    for source in mix(settings.sources, settings.ratio, settings.text_field):
        try:
            if source.location != GRAMMAR:
                open_source(source)
        except InputError as error:
            yield error


def check_corpus(settings: CorpusSettings) -> None:
    """Raises what building would for a missing source or tokenizer."""
    if fault := next(source_faults(settings), None):
        raise fault
    if settings.borrows_tokenizer:
        borrow_tokenizer(str(settings.tokenizer))


def build_corpus(settings: CorpusSettings, out: Path, progress: bool, measured: list[str]) -> None:
    """The caller holds the step, so anything beside `out` is left from a build that was killed."""
    shutil.rmtree(out.parent, ignore_errors=True)
    out.parent.mkdir(parents=True)
    locations, tokenizer = settings.sources, settings.tokenizer
    if GRAMMAR in locations:
        text = out.with_name("grammar.txt")
        # The spare words allow for passages that are cut, or held out with the validation set.
        words = max(settings.words) + 2 * settings.validation_words + 1_000
        text.write_text("\n".join(grammar.documents(words, seed=1 + settings.seed)), encoding="utf-8")
        locations = [f"lines:{text}" if each == GRAMMAR else each for each in locations]
    if tokenizer == GRAMMAR:
        tokenizer = str(out.parent)
        train_bpe(grammar.documents(_TOKENIZER_WORDS, seed=1), _TOKENIZER_SIZE).save(out.parent)
    build_corpora(
        mix(locations, settings.ratio, settings.text_field),
        out,
        settings.words,
        tokenizer=tokenizer,
        validation_words=settings.validation_words,
        seed=settings.seed,
        progress=progress,
    )
