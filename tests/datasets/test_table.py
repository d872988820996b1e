"""Users' tables, as they really save them."""

import csv
import dataclasses
import io

import numpy as np
import pandas as pd
import pytest

import jaxalign
from jaxalign import InputError
from jaxalign.datasets.columns import Columns

WIDE = pd.DataFrame(
    {
        "passage": ["018", "018", "018", "2", "2", "10"],
        "place": [1, 2, 10, 1, 2, 1],
        "sentence": ["NA", '"Stop, now', 'he said."', "null", "=1+1; Zoë", "None"],
        "ifg": [0.5, -1.25, np.nan, 2.0, 3.5, 1e-3],
        "mfg": [1.5, 2.5, 3.5, 4.5, 5.5, 6.5],
    }
)
COLUMNS = {"text_column": "sentence", "response_columns": ["ifg", "mfg"], "context_column": "passage"}
ORDER = [3, 4, 5, 0, 1, 2]  # passages in the natural order of their names
CLEAN = WIDE.to_csv(index=False)


def load(tmp_path, content, name="table.csv", **columns):
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return jaxalign.load_benchmark(tmp_path / name, **COLUMNS | columns)


def workbook(copies=1):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(writer, sheet_name="About")
        WIDE.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
        writer.sheets["Data"]["D8"].data_type = "s"
        for _ in range(1, copies):
            writer.book.copy_worksheet(writer.sheets["Data"])
    return file.getvalue()


SPELLINGS = {
    "clean.csv": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "european.csv": WIDE.to_csv(index=False, sep=";", decimal=","),
    "titled.csv": "Study 1, final\n\n" + CLEAN.replace("\n2,1", "\n,,,,\n\n2,1") + "\n\n",
    "shouting.CSV": WIDE.rename(columns=lambda name: f" {name.upper()}").to_csv(index=False),
    "from_r.csv": WIDE.to_csv(quoting=csv.QUOTE_NONNUMERIC, na_rep="NA"),
    "raw.tsv": WIDE.to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONE, quotechar="~"),
    "from_r.tsv": WIDE.to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONNUMERIC, doublequote=False, escapechar="\\"),
    "from_excel.txt": WIDE.to_csv(index=False, sep="\t"),
    "spaced.csv": CLEAN.replace("he said", "he  said").replace("null", "null "),
    "book.xlsx": workbook(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_reads_the_same(name, tmp_path):
    benchmark = load(tmp_path, SPELLINGS[name], name)
    assert [" ".join(text.split()) for text in benchmark.stimuli] == list(WIDE["sentence"][ORDER])
    assert list(benchmark.groupings["context"]) == list(WIDE["passage"][ORDER])
    np.testing.assert_array_equal(benchmark.responses, WIDE[["ifg", "mfg"]].iloc[ORDER])


def long_table():
    table = pd.concat([WIDE.assign(subject="018"), WIDE.assign(subject="7", mfg=-WIDE["mfg"])], ignore_index=True)
    return table.drop(index=0)


@pytest.mark.parametrize("seed", range(3))
def test_with_an_order_column_the_files_order_is_irrelevant(seed, tmp_path):
    in_order = load(tmp_path, long_table(), subject_column="subject")
    shuffled = load(
        tmp_path, long_table().sample(frac=1, random_state=seed), subject_column="subject", order_column="place"
    )
    assert shuffled.fingerprint == in_order.fingerprint
    assert shuffled.stimuli == list(WIDE["sentence"][ORDER]) and list(shuffled.subjects) == ["7", "7", "018", "018"]
    np.testing.assert_array_equal(shuffled.responses[:, 1], -WIDE["mfg"][ORDER])
    np.testing.assert_array_equal(shuffled.responses[:, 3], [4.5, 5.5, 6.5, np.nan, 2.5, 3.5])


def test_a_second_table_supplies_the_text(tmp_path):
    WIDE[["passage", "place", "sentence"]].to_csv(tmp_path / "text.csv", index=False)
    joined = {"stimuli": tmp_path / "text.csv", "key_columns": ["passage", "place"]}
    benchmark = load(tmp_path, WIDE.drop(columns="sentence").iloc[[5, 1, 3]], **joined)
    assert benchmark.stimuli == list(WIDE["sentence"][ORDER]) and list(benchmark.stimulus_of_row) == [0, 2, 4]
    assert list(benchmark.responses[:, 1]) == [4.5, 6.5, 2.5]
    for message, table in {
        "line 2: .* no stimulus with passage '018', place '3'": WIDE.assign(place=[3, 2, 10, 1, 2, 1]),
        "line 3: repeats the passage, place of line 2": WIDE.iloc[[0, 0, 1]],
        "out of step": WIDE.assign(sentence=np.roll(WIDE["sentence"], 1)),
    }.items():
        with pytest.raises(InputError, match=message):
            load(tmp_path, table, **joined)


def test_a_short_run_of_shifted_words_is_noticed(tmp_path):
    words = pd.DataFrame({"passage": 1, "place": range(500), "sentence": [f"word{place}" for place in range(500)]})
    words.to_csv(tmp_path / "text.csv", index=False)
    shifted = words.drop(index=496).assign(place=range(499), ifg=1, mfg=2)
    with pytest.raises(InputError, match=r"line 498: .*out of step"):
        load(tmp_path, shifted, stimuli=tmp_path / "text.csv", key_columns=["passage", "place"])


def test_a_pattern_takes_only_response_columns(tmp_path):
    table = WIDE.rename(columns={"place": "v_order", "ifg": "v_-10_4", "mfg": "v_10_4"})
    assert list(load(tmp_path, table, response_columns=["v_*"], order_column="v_order").targets) == [
        "v_-10_4",
        "v_10_4",
    ]


def test_the_help_explains_every_option():
    assert all(f" {field.name}: " in jaxalign.load_benchmark.__doc__ for field in dataclasses.fields(Columns))


def test_reading_times_are_filtered_and_logged(tmp_path):
    times = WIDE.assign(mfg=[100, 101, 2999, 3000, 400, 500])
    logs = load(tmp_path, times, response_columns=["mfg"], reading_times=True).log_times()
    np.testing.assert_allclose(logs[:, 0], np.log([np.nan, 400, 500, np.nan, 101, 2999]))


REPEATED_WORDS = pd.DataFrame(
    {"subject": list("aaabb"), "passage": 1, "sentence": ["the", "cat", "the", "cat", "the"], "ifg": 1, "mfg": 2}
)


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (CLEAN, {"text_column": "sentense"}, "unknown column 'sentense': did you mean 'sentence'"),
        (CLEAN, {"response_columns": []}, "needs --text_column and --response_columns"),
        (CLEAN, {"text_colum": "sentence"}, "unknown setting 'text_colum': did you mean 'text_column'"),
        (CLEAN, {"tr": "slow"}, "tr must be a valid number"),
        (CLEAN, {"trim": "1,2"}, "--trim is for a table of runs"),
        (CLEAN, {"tr": 2}, "--response_columns does not apply to a table of runs"),
        ("", {}, "is empty"),
        (WIDE[:0], {}, "no rows"),
        (CLEAN.replace("-1.25", "high"), {}, "line 3: column 'ifg' must hold numbers, but has 'high'"),
        (CLEAN.replace("-1.25", "inf"), {}, "line 3: .* infinite"),
        (CLEAN.replace("null", ""), {}, "line 5: column 'sentence' is empty"),
        (CLEAN.replace("null", "null, really"), {}, "line 5: 6 cells under 5 headings"),
        (CLEAN.replace("null", '"null'), {}, "line 5: a quotation mark"),
        (CLEAN.replace("null", '"null').replace("None", 'None"').replace("Zoë", "Zoe"), {}, "line 5: .* joins 3 rows"),
        (CLEAN.replace("2.0,", ""), {}, "line 5: 4 cells under 5 headings"),
        (workbook(2), {"name": "book.xlsx"}, "both have these columns"),
        (CLEAN.replace("place", "IFG"), {}, "2 columns named"),
        (CLEAN.encode("cp1252"), {}, "not UTF-8"),
        (WIDE.assign(mfg=["681", "1,012"] * 3), {}, "thousands"),
        (WIDE.assign(mfg=["681", "1.012"] * 3), {}, "thousands"),
        (WIDE.assign(passage=list("aaAbbb")), {}, "both 'a' and 'A'"),
        (WIDE.iloc[[0, 3, 1]], {}, "line 4: .* not adjacent.*--order_column"),
        (WIDE.assign(place=1), {"order_column": "place"}, "line 3: repeats the 'place'"),
        (REPEATED_WORDS, {"subject_column": "subject"}, "cannot be lined up"),
        (
            long_table().assign(sentence=list("abcdefghijk")),
            {"subject_column": "subject", "order_column": "place"},
            "same stimulus",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_safely_is_named(content, columns, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content, **columns)
