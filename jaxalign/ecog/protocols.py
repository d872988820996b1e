"""The choices of an ECoG analysis, and the named sets of them."""

import dataclasses
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from jaxalign.errors import unknown
from jaxalign.io.tables import read_text
from jaxalign.settings import settings

SIMULATED = "simulated"  # the name of the recording whose default protocol is "quick"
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


def read_vocabulary(vocabulary: str | Path | Iterable[str]) -> tuple[str, ...]:
    """The paper's list for "goldstein2022", a file with a label on each line, or the labels themselves."""
    if isinstance(vocabulary, str | Path):
        vocabulary = PAPER_WORDS if vocabulary == "goldstein2022" else read_text(vocabulary).splitlines()
    return tuple(sorted({unicodedata.normalize("NFC", label).strip().lower() for label in vocabulary} - {""}))


Count = Annotated[int, Field(ge=1, le=100_000)]
Lag = Annotated[int, Field(ge=-10_000, le=10_000)]
Lags = Annotated[tuple[Lag, ...], Field(min_length=1), AfterValidator(lambda lags: tuple(sorted(set(lags))))]


@settings
class Protocol:
    """The settings of `lagged_encoding` and `decode`. Both also take each as a keyword.

    Args:
        name: what the tables call it.
        published: follow the code of Goldstein et al. (2022) where it differs, as docs/ecog.md lists.
        surrogates: the most phase-randomised copies of the signal in one electrode's test. 0 skips the test.
        fdr: the false discovery rate at which electrodes are selected.
        top_electrodes: decode from this many of the best-predicted electrodes, in place of the significant ones.
        lags: the centres of the decoder's windows, in whole milliseconds from a word's onset.
        networks: in each fold's ensemble.
        epochs: the most for one network.
        patience: a network stops after this many epochs without a better dev cosine.
        labels: "word", "lemma" or "column". Default: the transcript's own labels if it has any, or else "word".
        vocabulary: the only labels to test on: a list, a file with one a line, or "goldstein2022" for the paper's.
        least_repeats: test only labels with this many training words.
        seed: of everything that is drawn at random.

    >>> from jaxalign import ecog
    >>> ecog.Protocol(lags=[250, -250], networks=2).lags
    (-250, 250)
    """

    name: str = "train_only"
    published: bool = False
    surrogates: Annotated[int, Field(ge=0, le=1_000_000)] = 5000
    fdr: Annotated[float, Field(gt=0, lt=1)] = 0.01
    top_electrodes: Count | None = None
    lags: Lags = tuple(range(-512, 513, 64))
    networks: Annotated[int, Field(ge=1, le=1000)] = 10
    epochs: Count = 1500
    patience: Count = 150
    labels: Literal["word", "lemma", "column"] | None = None
    vocabulary: Annotated[tuple[str, ...], BeforeValidator(read_vocabulary)] | None = None
    least_repeats: Count = 5
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(),
        Protocol("goldstein2022", published=True, labels="lemma"),
        Protocol("quick", surrogates=400, lags=(-750, -100, 250, 600, 1250), networks=1, epochs=50, patience=20),
    )
}


def choose_protocol(protocol: str | Protocol | None, changes: dict[str, Any], demonstration: bool) -> Protocol:
    """A protocol with `changes` made. One that no longer is what its name stands for says so in that name."""
    protocol = protocol or ("quick" if demonstration else "train_only")
    if isinstance(protocol, str) and protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    chosen = dataclasses.replace(PROTOCOLS[protocol] if isinstance(protocol, str) else protocol, **changes)
    named = PROTOCOLS.get(chosen.name, chosen)
    if dataclasses.replace(chosen, lags=named.lags, seed=named.seed) != named:
        return dataclasses.replace(chosen, name=f"{chosen.name} (changed)")
    return chosen
