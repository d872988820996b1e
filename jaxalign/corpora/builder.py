"""Cutting seeded, nested corpora of exact sizes from a mixture of sources, in one pass and constant memory."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

from jaxalign.corpora.corpus import FORMAT_VERSION, MANIFEST, Corpus, load_corpora
from jaxalign.corpora.counts import parse_count
from jaxalign.corpora.mixture import Mixture
from jaxalign.corpora.sources import Source, open_source
from jaxalign.corpora.vocabulary import SMALLEST_BPE, borrow_tokenizer, train_bpe
from jaxalign.corpora.words import WordEncoder
from jaxalign.errors import InputError
from jaxalign.files import atomic, digest, sole_writer, write_json
from jaxalign.models.tokenizer import Tokenizer
from jaxalign.progress import Progress, progress_bar

_LARGEST_BPE = 1_000_000


def build_corpora(
    sources: Sequence[Source | str | Path],
    out: str | Path,
    sizes: Sequence[int | str] = ("1M", "10M", "100M", "1B"),
    *,
    tokenizer: str | Path | int = "openai-community/gpt2",
    validation_words: int | str = "100k",
    keep_out: Sequence[str] = (),
    seed: int = 0,
    progress: Progress = False,
) -> tuple[Corpus, ...]:
    """Writes corpora of exactly `sizes` words to the new folder `out`, and returns them, smallest first.

    Args:
        sources: where the documents are. A path stands for a `Source` with a share of 1.
        out: a new or empty folder.
        sizes: counts of words, such as 5000 or "10M". Each corpus contains the smaller ones.
        tokenizer: a model or corpus whose tokenizer to use, or the size of a BPE to train on the smallest corpus, so
            that no model gains from text beyond its own.
        validation_words: the size of the validation text, whose documents no corpus contains.
        keep_out: the texts that models will be measured on (texts, not paths). A document that shares a long passage
            with one is left out, as it is for the validation text. Each corpus's `left_out` counts them.
        seed: decides which documents are used.
        progress: show the time left on standard error.

    >>> from pathlib import Path
    >>> from jaxalign.training import build_corpora
    >>> _ = Path("days.txt").write_text("".join(f"On day {day} the boats came home.\\n" for day in range(200)))
    >>> corpora = build_corpora(["lines:days.txt"], "corpus", [100, "1k"], tokenizer=300, validation_words=50)
    >>> [(corpus.words, corpus.validation.words) for corpus in corpora]
    [(100, 50), (1000, 50)]
    """
    mixture = [source if isinstance(source, Source) else Source(source) for source in sources]
    cuts, held_out, out = sorted({parse_count(size) for size in sizes}), parse_count(validation_words), Path(out)
    if not mixture or not cuts or min(cuts[0], held_out) < 1 or seed < 0:
        raise InputError("a corpus needs a source, sizes and validation words above 0, and a seed of 0 or more")
    if isinstance(tokenizer, int) and not SMALLEST_BPE <= tokenizer <= _LARGEST_BPE:
        raise InputError(f"a BPE has between {SMALLEST_BPE} and {_LARGEST_BPE:,} tokens, not {tokenizer:,}")
    if isinstance(keep_out, str) or not all(isinstance(text, str) for text in keep_out):
        raise InputError("keep_out is a list of texts, such as [Path('story.txt').read_text()]")
    with sole_writer(out):
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise InputError(f"{out} exists and is not an empty folder: a corpus overwrites nothing")
        documents = [open_source(source) for source in mixture]
        if isinstance(tokenizer, int):
            sample = Mixture(mixture, documents, seed, keep_out)
            list(sample.validation(held_out))  # sets the validation documents aside
            chosen = train_bpe(("".join(words) for words in sample.training(cuts[0])), tokenizer)
        else:
            chosen = borrow_tokenizer(str(tokenizer))
        name = "bpe" if isinstance(tokenizer, int) else str(tokenizer)
        _write(out, Mixture(mixture, documents, seed, keep_out), chosen, name, held_out, cuts, progress)
    return load_corpora(out)


def _write(
    out: Path, text: Mixture, chosen: Tokenizer, name: str, held_out: int, cuts: list[int], progress: Progress
) -> None:
    encoder = WordEncoder(chosen)
    with atomic(out) as draft, progress_bar("Building the corpus", held_out + cuts[-1], "word", progress) as bar:
        draft.mkdir()
        chosen.save(draft)
        with (draft / "validation.bin").open("wb") as file:
            validation = _Writer(file, chosen, encoder, bar).write(text.validation(held_out))
        with (draft / "train.bin").open("wb") as file:
            writer = _Writer(file, chosen, encoder, bar)
            entries = [
                writer.write(text.training(cut)) | {"words_by_source": text.quotas(cut), "left_out": text.left_out}
                for cut in cuts
            ]
        described = {"vocabulary": chosen.backend.get_vocab_size(), "digest": digest(draft / "tokenizer.json")}
        manifest = {
            "version": FORMAT_VERSION,
            "seed": text.seed,
            "dtype": encoder.dtype.str,
            "tokenizer": {"name": name} | described,
            "kept_out": {"texts": len(text.measured), "sha256": digest(sorted(text.measured))},
            "sources": [stream.describe() for stream in text.streams],
            "validation": validation | {"words_by_source": text.quotas(held_out)},
            "sizes": entries,
        }
        write_json(draft / MANIFEST, manifest)


class _Writer:
    def __init__(self, file: BinaryIO, tokenizer: Tokenizer, encoder: WordEncoder, bar: tqdm) -> None:
        self._file, self._encoder, self._bar = file, encoder, bar
        self._end = np.array(tokenizer.special_id("eos"), encoder.dtype).tobytes()
        self._hash, self._words, self._documents = hashlib.sha256(), 0, 0

    def write(self, pieces: Iterator[list[str]]) -> dict[str, Any]:
        """Appends the pieces, and describes the file so far."""
        for words in pieces:
            ids = self._encoder.encode(words) if words else self._end
            self._file.write(ids)
            self._hash.update(ids)
            self._words += len(words)
            self._documents += 0 if words else 1
            self._bar.update(len(words))
        tokens = self._file.tell() // self._encoder.dtype.itemsize
        return {"words": self._words, "tokens": tokens, "documents": self._documents, "sha256": self._hash.hexdigest()}
