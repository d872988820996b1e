"""What headings call the data: a file's name, without its folders or its ending."""

import collections
import re
from collections.abc import Iterable
from pathlib import PurePath

import pandas as pd

# A name, and what a folder's labels add to it: see `identity.label`.
_LABEL = re.compile(r"(.*?)((?: \[.*\])?(?: #[0-9a-f]{6})?)$", re.DOTALL)
_ENDING = re.compile(r"\.(csv|tsv|txt|tab|dat|tok|xls[xm]|parquet|pq)(\.gz)?$", re.IGNORECASE)
# A table's name, and its files of responses.
_WITH_FILES = re.compile(rf"(.*?{_ENDING.pattern[:-1]}|DataFrame|[^/]*?(?= \+ /)) \+ (?P<files>.*)", re.I | re.DOTALL)


def data_titles(labels: Iterable[str]) -> dict[str, str]:
    """For each benchmark's label, the shortest title that tells it from the others.

    Example:
        >>> list(data_titles(["/lab/eeg.csv [N400]", "/lab/a/rt.tsv", "/lab/b/rt.tsv"]).values())
        ['eeg [N400]', 'a/rt', 'b/rt']
    """
    choices = {label: _titles(label) for label in labels}
    uses = collections.Counter(title for own in choices.values() for title in set(own))
    return {label: next((title for title in own if uses[title] == 1), label) for label, own in choices.items()}


def _titles(label: str) -> list[str]:
    """From the shortest to the longest."""
    name, added = _LABEL.findall(label)[0]
    if not (found := _WITH_FILES.fullmatch(name)):
        return [title + added for title in _shortenings(name)]
    tables = _shortenings(found[1])
    with_first = [f"{tables[0]} + {first}" for first in _shortenings(found["files"].partition(" + ")[0])]
    return [title + added for title in tables + with_first]


def _shortenings(name: str) -> list[str]:
    if not (_ENDING.search(name) or PurePath(name).is_absolute()):
        return [name]
    parts = PurePath(name).parts
    tails = [str(PurePath(*parts[-count:])) for count in range(1, len(parts) + 1)]
    return [title for tail in tails for title in (_ENDING.sub("", tail), tail)]


def with_titles(rows: pd.DataFrame, among: Iterable[str] = ()) -> pd.DataFrame:
    """With a column `title`, which tells each benchmark from the others in `rows`, and from those `among`."""
    return rows.assign(title=rows["benchmark"].map(data_titles([*rows["benchmark"].unique(), *among])))


def benchmark_label(name: str, simulated: bool) -> str:
    if not simulated:
        return name
    return "simulated responses" if name == "simulated" else f"{name} (simulated responses)"
