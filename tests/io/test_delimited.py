"""Text tables against Python's own `csv` and `float`."""

import csv

import numpy as np
import pytest

from jaxalign.errors import InputError
from jaxalign.io.tables import read_table


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_cells_are_those_that_csv_wrote(tmp_path, separator, quoting):
    random = np.random.default_rng(0)
    texts = ["plain", "", "one, two; three| four", 'say "no"', '"', "two\nlines", "é, " * 90 + "end"]
    rows = [
        [str(random.choice(texts)), *map(str, random.normal(size=30).tolist()), str(random.choice(texts))]
        for _ in range(100)
    ]
    with (path := tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["text", *range(31)], *rows])
    assert list(read_table(path, ["text"]).rows) == rows


def test_a_cell_that_is_not_plain_counts_wherever_it_is_in_a_long_table(tmp_path):
    expected = np.random.default_rng(0).normal(size=(3000, 30))
    rows = [list(map(str, row)) for row in expected.tolist()]
    rows[2900][3], rows[5][7] = "\N{MINUS SIGN}2.5", "NA"
    expected[2900, 3], expected[5, 7] = -2.5, np.nan
    for row in rows:
        row[9] = "250" if row is rows[0] else "."
    rows[-1][9] = "1.012"
    (path := tmp_path / "table.csv").write_text(
        "\n".join(map(",".join, [[f"v{column}" for column in range(30)], *rows])), encoding="utf-8"
    )
    table = read_table(path, ["v0"])
    np.testing.assert_array_equal(table.numbers(["v7", "v29", "v3"]), expected[:, [7, 29, 3]])
    with pytest.raises(InputError, match=r"line 3001: '1\.012' in column 'v9' could have"):
        table.numbers(["v20", "v9"])
