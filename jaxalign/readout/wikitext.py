"""The WikiText-103 test set, as the perplexities in the literature read it."""

import io
from collections.abc import Iterable

from jaxalign.errors import InputError
from jaxalign.io.tables import read_text
from jaxalign.models.hub import download

NAME = "wikitext-103"
REPOSITORY = "Salesforce/wikitext"
FILE = "wikitext-103-raw-v1/test-00000-of-00001.parquet"


def join_rows(rows: Iterable[str]) -> str:
    """The hub's rows are the raw file's lines with their newline, blank ones empty; two newlines go between."""
    return "\n\n".join(row if row.strip() else "" for row in rows)


def load_wikitext() -> str:
    import pandas as pd  # a text file should not wait for it

    file = download(REPOSITORY, [FILE], kind="dataset") / FILE
    if not file.exists():
        raise InputError(f"{REPOSITORY} on the Hugging Face hub has no {FILE}")
    return join_rows(pd.read_parquet(file)["text"])


def load_text(name: str, wikitext_rows: bool = False) -> str:
    """WikiText by its name, or a text file: as it is, or as a local copy of WikiText's raw file."""
    if name.lower() == NAME:
        return load_wikitext()
    return join_rows(io.StringIO(read_text(name))) if wikitext_rows else read_text(name)
