"""Minimal pairs: an acceptable sentence beside one that differs from it in one respect."""

import dataclasses
import functools
from pathlib import Path

import pandas as pd

from jaxalign.datasets import grammar
from jaxalign.datasets.catalogue import BLIMP, STIMULI
from jaxalign.errors import InputError
from jaxalign.files import digest
from jaxalign.io.json_lines import is_json_lines, read_json_lines
from jaxalign.io.tables import Table, TableSource, name_of, read_table
from jaxalign.progress import Progress

GRAMMAR = "grammar"
OVERALL = "all"  # stands for the paradigm in the row of the overall score
MOST_PAIRS = 1_000_000
_GOOD, _BAD = "sentence_good", "sentence_bad"
_PARADIGM_COLUMNS, _PHENOMENON_COLUMNS = ("paradigm", "UID"), ("phenomenon", "linguistics_term")
_JUDGEMENTS = ("*", "\N{ASTERISK OPERATOR}", "?", "#", "%")
_GRAMMAR_PAIRS = 100  # of each paradigm

_Row = tuple[str, str, str, str]  # the paradigm, the good and the bad sentence, and the phenomenon


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """Each list has an entry for each pair. A paradigm tests one rule, and a phenomenon groups paradigms."""

    name: str
    paradigms: list[str]
    good: list[str]
    bad: list[str]
    phenomena: list[str]  # empty strings if none are given
    citation: str = ""
    simulated: bool = False

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.paradigms, self.good, self.bad, self.phenomena)

    @property
    def sentences(self) -> list[str]:
        return self.good + self.bad


def needs_download(source: TableSource) -> bool:
    return _built_in(source) == BLIMP and not STIMULI[BLIMP].is_here()


def load_pairs(
    source: TableSource,
    *,
    good_column: str | None = None,
    bad_column: str | None = None,
    paradigm_column: str | None = None,
    progress: Progress = True,
) -> Pairs:
    """Reads what `jaxalign.minimal_pairs` takes."""
    name, columns = _built_in(source), (good_column or _GOOD, bad_column or _BAD, paradigm_column)
    if name and (good_column or bad_column or paradigm_column):
        raise InputError(f"{name} is built in, so it takes no names of columns: write ./{name} for a file or folder")
    if name == GRAMMAR:
        rows = [(*pair, "") for pair in grammar.minimal_pairs(_GRAMMAR_PAIRS)]
        return dataclasses.replace(_from_rows(name, rows), simulated=True)
    if name == BLIMP:
        rows = [row for path in STIMULI[BLIMP].fetch(progress) for row in _read(path, *columns)]
        return dataclasses.replace(_from_rows(name, rows), citation=STIMULI[BLIMP].citation)
    if not isinstance(source, str | Path | pd.DataFrame):
        raise InputError(f"the pairs must be a name, a path or a DataFrame, not a {type(source).__name__}")
    parts = [source] if isinstance(source, pd.DataFrame) else _files(Path(source))
    return _from_rows(name_of(source), [row for part in parts for row in _read(part, *columns)])


def _built_in(source: TableSource) -> str | None:
    return source.lower() if isinstance(source, str) and source.lower() in (BLIMP, GRAMMAR) else None


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder, and the built-in pairs are {BLIMP} and {GRAMMAR}")
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.iterdir()) if ".jsonl" in file.name.lower() and is_json_lines(file)]
    if not (files := [file for file in files if not file.name.startswith(".")]):
        raise InputError(f"{path} has no .jsonl files")
    return files


def _read(source: Path | pd.DataFrame, good: str, bad: str, paradigm: str | None) -> list[_Row]:
    if isinstance(source, Path) and is_json_lines(source):
        table, unnamed = read_json_lines(source, [good, bad, paradigm]), Path(source.name.removesuffix(".gz")).stem
    else:
        table, unnamed = read_table(source, [good, bad, paradigm], MOST_PAIRS), OVERALL
    if table.names([good]) == table.names([bad]):
        raise InputError(f"the good and the bad sentences cannot both be the column {good!r}")
    paradigm = paradigm or next(filter(table.has, _PARADIGM_COLUMNS), None)
    phenomenon, count = next(filter(table.has, _PHENOMENON_COLUMNS), None), len(table.lines)
    paradigms = table.labels(paradigm) if paradigm else [unnamed] * count
    phenomena = [cell.strip() for cell in table.verbatim(phenomenon)] if phenomenon else [""] * count
    _check_unmarked(table, good, bad)
    return list(zip(paradigms, table.text(good), table.text(bad), phenomena, strict=True))


def _check_unmarked(table: Table, good: str, bad: str) -> None:
    """Any model finds a sentence improbable that starts with a linguist's star, and so would get the pair right."""
    for row, (one, other) in enumerate(zip(table.text(good), table.text(bad), strict=True)):
        if other.startswith(_JUDGEMENTS) and one[0] != other[0]:
            raise InputError(
                f"{table.where(row)}: {other[:40]!r} starts with a mark, which the model would read: remove it"
            )


def _from_rows(name: str, rows: list[_Row]) -> Pairs:
    if len(rows) > MOST_PAIRS:
        raise InputError(f"{name} has {len(rows):,} pairs, and the limit is {MOST_PAIRS:,}")
    paradigms, good, bad, phenomena = map(list, zip(*rows, strict=True))
    if OVERALL in paradigms and len(set(paradigms)) > 1:
        raise InputError(f"{name} has a paradigm called {OVERALL!r}, which is the overall score's name: rename it")
    return Pairs(name, paradigms, good, bad, phenomena)
