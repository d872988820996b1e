"""The vectors that stand for words: from a language model, from GloVe, at random, or the user's own."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg

import jaxalign
from jaxalign.ecog.data.labels import word_types
from jaxalign.ecog.data.recording import Recording
from jaxalign.ecog.protocols import Protocol
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.models.interface import LanguageModel

DIMENSIONS = 50
MOST_DIMENSIONS = 20_000


@dataclasses.dataclass(frozen=True)
class Targets:
    """Which kinds of word vector to use. Each that is given is analysed, and is a `target` in the result's tables.

    Args:
        glove: a text file with a lower-case word and its numbers on each line.
        model: a language model or its name. A word's vector is the model's state just before the word.
        layer: the model's; 0 is the embedding, -1 the top.
        stride: how far the model's window slides, in tokens.
        vectors: your own, by name: [word, unit] with a row for each of the transcript's, and NaN where there is none.
        arbitrary: 50 random numbers for each word type.

    >>> from jaxalign import ecog
    >>> ecog.Targets(model="tiny-gpt2", arbitrary=True).layer
    -1
    """

    glove: str | Path | None = None
    model: str | LanguageModel | None = None
    layer: int = -1
    stride: int | None = None
    vectors: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    arbitrary: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class WordVectors:
    """One kind of vector, for the words that have it."""

    name: str
    words: np.ndarray  # [row], ascending numbers in the transcript; a word of several tokens may have several rows
    vectors: np.ndarray  # [row, unit]
    contextual: bool = False
    origin: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # for the record

    def take(self, rows: np.ndarray) -> "WordVectors":
        return dataclasses.replace(self, words=self.words[rows], vectors=self.vectors[rows])

    def reduced(self, fitted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[row, dimension]. Contextual and wide vectors become principal components of the `fitted` rows."""
        units = self.vectors.shape[1]
        if units <= DIMENSIONS and not self.contextual:
            return self.vectors.astype(float)
        centred = self.vectors - self.vectors[fitted].mean(axis=0, dtype=float)
        leading = max(units - DIMENSIONS, 0), units - 1
        axes = scipy.linalg.eigh(centred[fitted].T @ centred[fitted], subset_by_index=leading)[1][:, ::-1]
        # The largest loading is made positive, as in scikit-learn, so that no sign is left to LAPACK.
        return centred @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]))


def make_word_vectors(
    recording: Recording, asked: Targets | None, protocol: Protocol, progress: bool
) -> list[WordVectors]:
    """In the order of `Targets`' fields. Rows with no vector, and those that are only punctuation, are left out."""
    if asked is None:
        asked = Targets(vectors=recording.planted, arbitrary=bool(recording.planted))
    transcript, types, kinds = recording.transcript, word_types(recording.transcript), []
    every = np.arange(len(types))
    own = [
        WordVectors(name, every, _checked(name, vectors, transcript.given)[transcript.given_rows])
        for name, vectors in asked.vectors.items()
    ]
    if asked.glove is not None:
        vectors = read_glove(Path(asked.glove), types.tolist())
        kinds.append(WordVectors("glove", every, vectors, origin={"file": str(asked.glove)}))
    if asked.model is not None:
        from jaxalign.ecog.data import contextual  # only a model needs the read-out's slow imports

        model = jaxalign.load_model(str(asked.model)) if isinstance(asked.model, str | Path) else asked.model
        read = contextual.before_tokens if protocol.published else contextual.before_words
        words, states = read(model, transcript.words.tolist(), asked.layer, asked.stride, progress)
        layer = int(asked.layer) % (model.depth + 1)
        origin = {"weights": model.fingerprint, "layer": layer, "stride": asked.stride and int(asked.stride)}
        kinds.append(WordVectors(model.name, words, states, contextual=True, origin=origin))
    kinds += own
    if asked.arbitrary:
        kinds.append(WordVectors("arbitrary", every, arbitrary_vectors(types.tolist(), protocol)))
    if not kinds:
        raise InputError("there are no word vectors to use: give model, glove, vectors or arbitrary")
    if len({kind.name for kind in kinds}) < len(kinds):
        raise InputError(f"two kinds of vector have one name: {', '.join(kind.name for kind in kinds)}")
    kinds = [each.take(~np.isnan(each.vectors).any(axis=1) & (types[each.words] != "")) for each in kinds]
    if empty := [kind.name for kind in kinds if not len(kind.words)]:
        raise InputError(f"no word has a vector in {empty[0]!r}")
    return kinds


def on_shared_words(kinds: Sequence[WordVectors]) -> list[WordVectors]:
    """Keeps the words that have exactly one row in every kind, so that a comparison is of vectors, not of words."""
    shared = set.intersection(*(set(np.flatnonzero(np.bincount(kind.words) == 1)) for kind in kinds))
    return [kind.take(np.isin(kind.words, list(shared))) for kind in kinds]


def for_encoding(kinds: Sequence[WordVectors], protocol: Protocol) -> list[WordVectors]:
    """On shared words. The authors fit principal components to all of a model's rows, and only then drop words."""
    if protocol.published:
        kinds = [dataclasses.replace(each, vectors=each.reduced(), contextual=False) for each in kinds]
    return on_shared_words(kinds)


def arbitrary_vectors(types: Sequence[str], protocol: Protocol) -> np.ndarray:
    """A word's vector depends on its spelling and the seed alone."""
    low = 0 if protocol.published else -1
    randoms = {word: np.random.default_rng(int(digest(word, protocol.seed), 16)) for word in set(types)}
    vectors = {word: random.uniform(low, 1, DIMENSIONS) for word, random in randoms.items()}
    return np.array([vectors[word] for word in types])


def read_glove(path: Path, types: Sequence[str]) -> np.ndarray:
    """[word, unit], NaN for words that the file lacks. Only the lines of `types` are parsed, as files reach 5 GB."""
    wanted, found, units = set(types), {}, 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line, text in enumerate(file, 1):
            parts = text.split(None, 1)
            if len(parts) < 2 or parts[0] not in wanted or parts[0] in found:
                continue
            cells = parts[1].split()
            # word2vec's header is two counts, and a few of GloVe's "words" have a space in them.
            if (line == 1 and len(cells) == 1) or (0 < units < len(cells) and cells[0][-1].isalpha()):
                continue
            units = units or len(cells)
            try:
                found[parts[0]] = np.asarray_chkfinite(cells, float).reshape(units)
            except ValueError:
                raise InputError(f"{path}, line {line}: expected a word and {units} numbers between spaces") from None
    if not found:
        raise InputError(f"{path} has none of the words: expected text, a lower-case word and its numbers on each line")
    return _checked("glove", [found.get(word, np.full(units, np.nan)) for word in types], len(types))


def _checked(name: str, vectors: Any, words: int) -> np.ndarray:
    shape = np.shape(vectors)
    if len(shape) != 2 or shape[0] != words or not 2 <= shape[1] <= MOST_DIMENSIONS:
        raise InputError(f"the vectors {name!r} must be {words:,} words by 2 to {MOST_DIMENSIONS:,} units, not {shape}")
    values = np.asarray(vectors[:])
    if values.dtype.kind not in "fiub" or np.isinf(values).any():
        raise InputError(f"the vectors {name!r} must be finite numbers, or NaN for a word that has none")
    return values.astype(float)
