"""The classes that words are decoded into."""

import unicodedata

import numpy as np

from jaxalign.ecog.data.transcript import Transcript
from jaxalign.errors import InputError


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
