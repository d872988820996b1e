"""The totals or means that people add at the foot of a table."""

import contextlib
import re

import numpy as np

from jaxalign.errors import InputError
from jaxalign.io.cells import Cells
from jaxalign.io.numbers import parse_numbers

_LABEL = re.compile(
    r"((grand|overall) )?(totals?|sums?|means?|averages?|avg|median|sd|std|stdev|sem|min|max|count|n|all)( \S+)?:?",
    re.I,
)
_MOST_ROWS = 8
_MOST_COLUMNS = 50
_MOST_ROUNDING = 0.1  # of a column's standard deviation


def rows_before_totals(cells: Cells) -> int:
    """A text may end in the word "total", so a row's numbers must bear its label out."""
    kept = len(cells)
    for row in range(kept - 1, max(kept - 1 - _MOST_ROWS, 1), -1):
        own = [cell.strip() for cell in cells[row]]
        # A label that its column has elsewhere too is a subject's initials or a word.
        labels = [index for index, cell in enumerate(own) if _LABEL.fullmatch(cell)]
        if not any(cells.column(index).count(cells[row][index]) == 1 for index in labels):
            break
        if _sums_up(cells, row, own):
            kept = row
    return kept


def _sums_up(cells: Cells, row: int, own: list[str]) -> bool:
    """Whether at least half of its numbers are the sum or mean of those above, to the digits that are shown."""
    filled, agreeing = [index for index, cell in enumerate(own) if cell], []
    for index in filled[:_MOST_COLUMNS]:
        with contextlib.suppress(InputError):  # the column is one of text
            values = parse_numbers(cells.column(index)[: row + 1], "", str)
            above = values[:-1][~np.isnan(values[:-1])]
            if len(set(above)) > 1 and not np.isnan(values[-1]):
                rounding = 0.51 * 10.0 ** -len(own[index].replace(",", ".").partition(".")[2])
                # A whole rating is often near the mean by chance.
                sums = [above.sum(), above.mean()] if rounding < _MOST_ROUNDING * above.std() else [above.sum()]
                agreeing.append(bool(np.isclose(values[-1], sums, rtol=1e-4, atol=rounding).any()))
    return any(agreeing) and 2 * sum(agreeing) >= len(agreeing)
