"""The classes that words are decoded into."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jaxalign.ecog.transcript import Transcript
from jaxalign.errors import InputError
from jaxalign.io.tables import read_text

# The lemmas listed in the supplement of Goldstein et al. (2022). Looked up as nouns, "was" and "has" lose their "s".
_PAPER_LIST = """
a about after all an and andrew animal are argument around at attorney be because been before being but by called camera
case copyright could court david day did do domain even first for friend from get got ha had have he him his how human i
if in into is it judge just know law lawyer legal like look make me monkey my next no not now of on one or other out
over own people photo photograph picture public really right said saw say see should so sued take that the their them
then there these they think this thought to twenty two uh um up very wa wales way we well were what when where which who
wikipedia with would yeah year you your
"""
PAPER_WORDS = tuple(_PAPER_LIST.split())


def bare(word: str) -> str:
    """Without the punctuation around it. Empty if that is all there is."""
    word = unicodedata.normalize("NFC", word).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return word.strip("".join(each for each in word if unicodedata.category(each)[0] not in "LMN"))


def word_types(transcript: Transcript) -> np.ndarray:
    return np.array([bare(word).lower() for word in transcript.words])


def word_labels(transcript: Transcript, kind: str | None) -> np.ndarray:
    if kind == "lemma":
        return _lemmas(transcript.words)
    if kind != "word" and transcript.labels is not None:
        return transcript.labels
    if kind == "column":
        raise InputError("the transcript has no labels of its own: name their column with label_column")
    return word_types(transcript)


def read_vocabulary(vocabulary: str | Path | Iterable[str]) -> tuple[str, ...]:
    """The paper's list for "goldstein2022", a file with a label on each line, or the labels themselves."""
    if isinstance(vocabulary, str | Path):
        vocabulary = PAPER_WORDS if vocabulary == "goldstein2022" else read_text(vocabulary).splitlines()
    return tuple(sorted({unicodedata.normalize("NFC", label).strip().lower() for label in vocabulary} - {""}))


def _lemmas(words: np.ndarray) -> np.ndarray:
    try:
        from nltk.stem import WordNetLemmatizer
    except ImportError:
        raise InputError("lemmas need NLTK: pip install 'jaxalign[ecog]', or use labels=word") from None
    lemmatize = WordNetLemmatizer().lemmatize
    try:
        # Lower-casing comes second: the paper's list has "wales", which looked up in lower case is "wale".
        return np.array([lemmatize(bare(word)).lower() for word in words])
    except LookupError:
        raise InputError("lemmas need WordNet: run python -m nltk.downloader wordnet, or use labels=word") from None
