"""The corpus step."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxalign.corpora.builder import build_corpora
from jaxalign.corpora.mixture import Mixture
from jaxalign.corpora.sources import Source, hub_text, mix, open_source
from jaxalign.corpora.vocabulary import borrow_tokenizer, train_bpe
from jaxalign.datasets import grammar
from jaxalign.errors import InputError
from jaxalign.experiments.config import GRAMMAR, CorpusSettings
from jaxalign.files import digest, write_json
from jaxalign.progress import progress_bar

# Enough text, and enough merges, for each of the grammar's words to become one token.
_TOKENIZER_WORDS, _TOKENIZER_SIZE = 50_000, 2_000


def source_faults(settings: CorpusSettings) -> Iterator[InputError]:
    """Why each source that cannot be read cannot. A hub dataset is only listed, and nothing is written."""
    for source in _sources(settings):
        try:
            if remote := hub_text(source):
                remote.files()
            elif source.location != GRAMMAR:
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
    tokenizer = settings.tokenizer
    if tokenizer == GRAMMAR:
        tokenizer = str(out.parent)
        train_bpe(grammar.documents(_TOKENIZER_WORDS, seed=1), _TOKENIZER_SIZE).save(out.parent)
    build_corpora(
        _with_grammar(settings, out.parent),
        out,
        settings.words,
        tokenizer=tokenizer,
        validation_words=settings.validation_words,
        keep_out=_kept_out(settings, measured),
        seed=settings.seed,
        progress=progress,
    )
    _note_fetched(settings, measured)


def fetch_corpus(settings: CorpusSettings, measured: list[str], progress: bool) -> Iterator[tuple[str, str]]:
    """Draws the text as building would, which alone tells what is needed. Yields each hub source and where it is."""
    check_corpus(settings)
    if unfetched_sources(settings, measured):
        with tempfile.TemporaryDirectory() as scratch:
            sources, words = _with_grammar(settings, Path(scratch)), max(settings.words)
            text = Mixture(sources, list(map(open_source, sources)), settings.seed, measured)
            with progress_bar("Fetching the text", settings.validation_words + words, "word", progress) as bar:
                for piece in itertools.chain(text.validation(settings.validation_words), text.training(words)):
                    bar.update(len(piece))
        _note_fetched(settings, measured)
    for remote in filter(None, map(hub_text, _sources(settings))):
        yield remote.location, str(remote.folder)


def unfetched_sources(settings: CorpusSettings, measured: list[str]) -> list[Source]:
    """The hub sources from which this very draw has not been made before."""
    return [source for source, note in _notes(settings, measured) if not note.exists()]


def _note_fetched(settings: CorpusSettings, measured: list[str]) -> None:
    for _, note in _notes(settings, measured):
        if not note.exists():
            write_json(note, settings.model_dump())


def _notes(settings: CorpusSettings, measured: list[str]) -> Iterator[tuple[Source, Path]]:
    """For each hub source, the file that says that all the text of this draw is at hand."""
    draw = digest(settings.model_dump(exclude={"tokenizer", "words"}), max(settings.words), measured)
    for source in _sources(settings):
        if remote := hub_text(source):
            yield source, remote.folder / "draws" / f"{draw[:16]}.json"


def _sources(settings: CorpusSettings) -> list[Source]:
    return mix(settings.sources, settings.ratio, settings.text_field)


def _with_grammar(settings: CorpusSettings, folder: Path) -> list[Source]:
    """The sources, with the grammar's text written to `folder` if it is one of them."""
    text = folder / "grammar.txt"
    if GRAMMAR in settings.sources:
        # The spare words allow for passages that are cut, or held out with the validation set.
        words = max(settings.words) + 2 * settings.validation_words + 1_000
        text.write_text("\n".join(grammar.documents(words, seed=1 + settings.seed)), encoding="utf-8")
    locations = [f"lines:{text}" if each == GRAMMAR else each for each in settings.sources]
    return mix(locations, settings.ratio, settings.text_field)


def _kept_out(settings: CorpusSettings, measured: list[str]) -> list[str]:
    """The grammar's passages are drawn apart from all that is measured, and so alike that some match by chance."""
    return [] if set(settings.sources) == {GRAMMAR} else measured
