"""A lab's own covariates, and the lines of its table that are left out."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxalign.errors import InputError, unknown
from jaxalign.io.tables import Table
from jaxalign.io.variables import read_marks, read_variable

DEFAULT = "default"  # among the covariates' names, the built-in ones
MOST_COLUMNS = 300


@dataclasses.dataclass(frozen=True, eq=False)
class Covariates:
    """What a model must predict beyond. Targets whose trials had the same values share a version of them."""

    names: tuple[str, ...]  # of the table's columns
    with_default: bool  # whether the built-in ones count too
    columns: tuple[str, ...]  # as `names`, but with one for each category
    values: np.ndarray  # [version, stimulus, column], with NaN where none of its targets has a response
    version_of_target: np.ndarray

    @property
    def vary_by_trial(self) -> bool:
        return len(self.values) > 1


@dataclasses.dataclass(frozen=True)
class Trials:
    """What the covariates and the exclusions say of each line of a table."""

    names: tuple[str, ...]
    with_default: bool
    columns: tuple[str, ...]
    values: np.ndarray  # [line, column]
    left_out: np.ndarray  # [line]
    notes: tuple[str, ...]

    def covariates(self, lines: np.ndarray, subjects: np.ndarray, series_of_target: np.ndarray) -> Covariates:
        """`lines` is [repeat, stimulus, series]: the line of each response, or -1. `subjects` is [series]."""
        _, stimuli, series = np.nonzero(lines >= 0)
        # Repeats are averaged as their responses are, so a linear effect stays what it was.
        means = pd.DataFrame(self.values[lines[lines >= 0]]).groupby([series, stimuli]).mean()
        series, stimuli = (means.index.get_level_values(level).to_numpy() for level in (0, 1))
        # The coarsest division of the series within which they agree.
        for versions in (np.zeros_like(subjects), subjects, np.arange(len(subjects))):
            values = np.full((versions.max() + 1, lines.shape[1], len(self.columns)), np.nan)
            values[versions[series], stimuli] = means
            if np.allclose(values[versions[series], stimuli], means, rtol=1e-14, atol=0):
                break
        return Covariates(self.names, self.with_default, self.columns, values, versions[series_of_target])


def own_names(covariates: Sequence[str]) -> list[str]:
    """Those that name columns."""
    return [name for name in covariates if name.strip().casefold() != DEFAULT]


def read_trials(
    tables: Sequence[tuple[Table, np.ndarray]],
    covariates: Sequence[str],
    exclude: Sequence[str],
    responses: Sequence[str],
    missing: Sequence[str],
) -> Trials:
    """A column comes from the first of the `tables` that has it. Each has its line for each line of the first."""
    first, count = tables[0][0], len(tables[0][1])
    excluded, marks = np.zeros(count, bool), _find(tables, exclude)
    for name, (table, lines) in marks.items():
        excluded |= read_marks(table, name)[lines]
    if excluded.all():
        raise InputError(f"--exclude={','.join(exclude)} leaves no line of {first.path}: it names what is left out")

    found = _find(tables, own_names(covariates))
    columns: dict[str, np.ndarray] = {}
    if both := [name for name in found if name in responses]:
        raise InputError(f"{both[0]!r} is a response, so it cannot be a covariate too")
    for name, (table, lines) in found.items():
        kept, place = np.unique(lines[~excluded], return_inverse=True)  # a rejected trial may hold anything
        cells = table.without(set(table.header) - {name}).only(kept.tolist())
        for column, values in read_variable(cells, name, missing).items():
            columns[column] = np.full(count, np.nan)
            columns[column][~excluded] = values[place]
        if len(columns) > MOST_COLUMNS:
            raise InputError(f"there may be at most {MOST_COLUMNS} covariates, counting each category as one")
    values = np.column_stack([np.zeros((count, 0)), *columns.values()])
    lacking = np.isnan(values).any(axis=1) & ~excluded
    if (excluded | lacking).all():
        raise InputError(f"no line of {first.path} that is kept has all of {', '.join(found)}")

    notes = []
    if marks:
        notes.append(f"Left out {excluded.sum():,} of {count:,} lines, marked by {' or '.join(marks)}.")
    if lacking.any():
        gapped = dict.fromkeys(name.partition("=")[0] for name, own in columns.items() if np.isnan(own[lacking]).any())
        notes.append(f"Left out {lacking.sum():,} line(s) with no value for {' or '.join(gapped)}.")
    with_default = len(own_names(covariates)) < len(covariates)
    return Trials(tuple(found), with_default, tuple(columns), values, excluded | lacking, tuple(notes))


def _find(tables: Sequence[tuple[Table, np.ndarray]], patterns: Sequence[str]) -> dict[str, tuple[Table, np.ndarray]]:
    """In the order of their names, so that the order in which they are typed changes no result."""
    found: dict[str, tuple[Table, np.ndarray]] = {}
    for pattern in filter(str.strip, patterns):  # after a stray comma, an empty name would match a saved row index
        holders = [(table, lines) for table, lines in tables if table.has(pattern)]
        if not holders:
            headings = dict.fromkeys(name for table, _ in tables for name in table.header if name)
            raise InputError(f"{tables[0][0].path}: {unknown('column', pattern, headings)}")
        found |= dict.fromkeys(holders[0][0].names([pattern]), holders[0])
    return dict(sorted(found.items()))
