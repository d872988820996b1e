"""One table in the forms that other programs give it, and what must not be read without a word. All is simulated."""

import csv
import datetime
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import jaxalign
from jaxalign import InputError
from jaxalign.benchmarks.text_files import read_rows
from jaxalign.datasets.own_features import load_features
from jaxalign.io.missing_codes import blank_codes
from jaxalign.io.tables import read_table
from jaxalign.io.write import write_csv
from jaxalign.scoring.design import prepare

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(30, 2)).round(3)
TABLE = pd.DataFrame({"text": [f'Say "{row}", Zoë.' for row in range(30)], "ifg": VALUES[:, 0], "mfg": VALUES[:, 1]})


def load(source, **columns):
    return jaxalign.load_benchmark(source, **{"text_column": "text", "response_columns": "*"} | columns)


def saved(folder, content, name="table.csv"):
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def as_r_writes(separator):
    options = {"quoting": csv.QUOTE_NONNUMERIC, "doublequote": False, "escapechar": "\\", "index_label": False}
    return TABLE.rename(index=lambda row: f"row{row}").to_csv(sep=separator, **options)


FORMS = {
    "r.txt": as_r_writes(" "),
    "r.tsv": as_r_writes("\t"),
    "spaces.txt": TABLE.to_csv(sep=" ", index=False),
    "packed.csv.gz": gzip.compress(TABLE.to_csv(index=False).encode()),
    "frame.parquet": TABLE.set_index("text").to_parquet(),
    "index.csv": TABLE.to_csv(),
    "index_again.csv": TABLE.rename_axis("Unnamed: 0").to_csv(),
    "r_index.csv": TABLE.rename_axis("X").to_csv(),
    "reset.csv": TABLE.reset_index().to_csv(index=False),
    "joined.csv": TABLE[:9].to_csv(index=False) + TABLE[9:].to_csv(index=False),
    "total.csv": TABLE.to_csv(index=False) + "Total,{:.2f},{:.2f}\n".format(*VALUES.sum(axis=0)),
    "mean.csv": TABLE.to_csv(index=False) + "Mean,{:.3f},{:.3f}\nSD,1,1\n".format(*VALUES.mean(axis=0)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_the_same(name, tmp_path):
    benchmark = load(saved(tmp_path, FORMS[name], name))
    assert benchmark.stimuli == list(TABLE["text"]) and list(benchmark.targets) == ["ifg", "mfg"]
    np.testing.assert_array_equal(benchmark.responses, VALUES)
    assert bool(benchmark.notes) == (name in ("total.csv", "mean.csv"))


def test_a_text_may_end_in_the_word_total():
    assert load(TABLE.replace({"text": {TABLE["text"][29]: "Total"}})).stimuli[-1] == "Total"


@pytest.mark.parametrize("separator", ",; ")
def test_wide_lines_are_cut_as_the_csv_module_cuts_them(separator, tmp_path):
    random = np.random.default_rng(1)
    pieces = ["1.5", "-20", "word", f"a{separator}b", 'say "so"', "two\nlines", f"long{separator}" * 60 + "é"]
    rows = [[f"c{column}" for column in range(150)]]
    rows += random.choice(pieces, (40, 150), p=[0.5, 0.4, 0.08, 0.005, 0.005, 0.005, 0.005]).tolist()
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    table = read_table(saved(tmp_path, file.getvalue()), ["c0"])
    assert [table.header, *table.rows] == rows


def test_padded_columns_and_marks_for_missing(tmp_path):
    path = saved(tmp_path, "  text   rt  \n   one    .\n   two  2.5\n three    ?\n  four   -1\n", "spss.dat")
    np.testing.assert_array_equal(load(path, missing="?,-1").responses[:, 0], [np.nan, 2.5, np.nan, np.nan])
    assert read_table(path, []).header == ["text", "rt"]


def test_data_frames_go_where_tables_do():
    items = TABLE.assign(item=np.arange(30))
    responses = items.drop(columns="text").astype(float)[::-1]
    responses.attrs["name"] = "pilot"
    benchmark = load(responses, stimuli=items[["item", "text"]], key_columns="item")
    assert benchmark.name == "pilot" and benchmark.stimuli == list(TABLE["text"])
    np.testing.assert_array_equal(benchmark.responses, VALUES)
    features = pd.DataFrame({"Unnamed: 0": range(30), "item": range(30), "length": VALUES[:, 0] + 1})
    for frame in features[::-1], features.drop(columns="item"):
        np.testing.assert_array_equal(load_features(frame, benchmark).values[0], VALUES[:, :1] + 1)
    with pytest.raises(InputError, match="load_benchmark"):
        prepare(TABLE)


def test_a_subject_is_one_with_or_without_a_decimal_point(tmp_path):
    long = pd.concat([TABLE.assign(who=["1", "1.0"] * 15), TABLE.assign(who="018", ifg=-TABLE["ifg"])])
    assert list(load(saved(tmp_path, long), subject_column="who").subjects) == ["1", "1", "018", "018"]
    with pytest.raises(InputError, match=r"both 'bo' and 'bo\.'"):
        load(TABLE.assign(who=["bo", "bo."] * 15), subject_column="who")


def test_a_line_for_each_subject_stimulus_and_target():
    series = [("s1", "Fz", "front"), ("s1", "Pz", None), ("s2", "Fz", "front")]
    values = RANDOM.normal(size=(30, 3))
    long = pd.concat(
        TABLE[["text"]].assign(place=range(30), who=who, site=site, area=area, uv=values[:, at])
        for at, (who, site, area) in enumerate(series)
    ).sample(frac=1, random_state=0)
    columns = {"subject_column": "who", "order_column": "place", "target_column": "site", "region_column": "area"}
    benchmark = load(long, **columns)
    np.testing.assert_array_equal(benchmark.responses, values)
    assert list(zip(benchmark.subjects, benchmark.targets, benchmark.regions, strict=True)) == [
        (who, site, area or "") for who, site, area in series
    ]
    with pytest.raises(InputError, match="for the same target"):
        load(long.assign(area=["a", "b"] * 45), **columns)


@pytest.mark.parametrize("code", [-999, 9999, -9, 999.9])
def test_far_off_codes_are_refused_until_declared(code, tmp_path):
    coded, expected = VALUES + 10, VALUES + 10
    coded[4, 1], expected[4, 1] = code, np.nan
    np.save(tmp_path / "once.npy", coded.astype(np.float32))
    np.save(tmp_path / "twice.npy", [coded, expected])
    table = saved(tmp_path, TABLE.assign(ifg=coded[:, 0], mfg=coded[:, 1]))
    arrays = [{"response_columns": [], "responses": tmp_path / name} for name in ("once.npy", "twice.npy")]
    for columns in {}, *arrays:
        with pytest.raises(InputError, match=f"--missing={code};"):
            load(table, **columns)
        np.testing.assert_allclose(load(table, missing=code, **columns).responses, expected, rtol=1e-6)
    with pytest.raises(InputError, match=f"has {code}.*NaN"):
        prepare(jaxalign.Benchmark.from_arrays(TABLE["text"], coded))


def test_heavy_tails_are_no_codes():
    times = np.random.default_rng(2).lognormal(6, 0.5, (12, 4000)).round()
    assert (times.max(axis=0) == 999).any()
    blank_codes(times, [], lambda row, target: "")
    assert not np.isnan(times).any()


@pytest.mark.parametrize(
    ("cell", "value", "shown_as", "message"),
    [
        ("A3", datetime.datetime(2024, 5, 5), "d-mmm", "date.* cell A3"),
        ("A3", 0.1, "0%", "percentage.* cell A3"),
        ("A3", True, "General", "logical value.* cell A3"),
        ("B4", "=1+1", "General", "formula with no stored value in cell B4"),
    ],
)
def test_what_excel_replaced_is_refused_by_its_cell(cell, value, shown_as, message, tmp_path):
    book = openpyxl.Workbook()
    for row in ["text", "score", "day", "unused"], *([word, 0.5, datetime.date(2024, 1, 2), "=1"] for word in "abc"):
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.save(path := tmp_path / "book.xlsx")
    assert load(path, response_columns="score", fold_column="day").responses.tolist() == [[0.5]] * 3
    book.active[cell], book.active[cell].number_format = value, shown_as
    book.save(path)
    with pytest.raises(InputError, match=message):
        load(path, response_columns="score")


def test_copies_are_no_repeats():
    twice = pd.concat([TABLE, TABLE])
    for table in twice, twice.sort_values("text"), twice[:42]:
        with pytest.raises(InputError, match="pasted twice"):
            load(table)
    ratings = twice.assign(ifg=np.tile(np.arange(30) % 5, 2), mfg=1)
    assert len(load(ratings).stimuli) == 60


def test_refusals_are_short_and_name_their_cause(tmp_path):
    wide = pd.DataFrame(np.ones((2, 900))).add_prefix("voxel_").assign(text="a")
    for path, message in [
        (saved(tmp_path, wide.to_csv(sep=":", index=False)), "':' between its columns"),
        (saved(tmp_path, "text,a\n", "plain.parquet"), "not a readable Parquet file"),
        (saved(tmp_path, FORMS["packed.csv.gz"][:-9], "cut.csv.gz"), "not a whole gzip file"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            load(path)
        assert len(str(refusal.value)) < len(str(path)) + 200
    with pytest.raises(InputError, match="has 30 rows, and the limit is 29"):
        read_table(saved(tmp_path, TABLE), ["text"], most_rows=29)
    assert len(read_table(saved(tmp_path, TABLE.assign(text="a\nb")), ["text"], most_rows=30).rows) == 30


def test_our_own_files_read_back(tmp_path):
    texts = ["-5 degrees", "=", "'-quoted", "'tis", "@home"]
    write_csv(pd.DataFrame({"text": texts}), tmp_path / "ours.csv")
    assert read_table(tmp_path / "ours.csv", ["text"]).text("text") == texts
    assert read_table(saved(tmp_path, "text\n'--but\n--so\n"), ["text"]).text("text") == ["'--but", "--so"]


def test_a_long_table_is_read_as_one_text():
    long = pd.DataFrame({"who": list("aaabb"), "story": 1, "at": [1, 2, 3, 3, 1], "word": list("xyzzx")})
    rows = read_rows(long, "word", "story", "at", words=True, subject_column="who")
    assert rows.texts == list("xyz") and rows.places.tolist() == [0, 1, 2, 2, 0]
    with pytest.raises(InputError, match="--subject_column"):
        read_rows(long, "word", "story", "at", words=True)


def test_a_long_table_goes_through_the_read_outs_and_back(gpt2_folder, command, tmp_path):
    words = ["the", "-5", "the", "end"]
    long = pd.DataFrame({"who": list("aaaabbbb"), "story": 1, "word": words * 2, "rt": np.arange(8.0)})
    columns = {"text_column": "word", "context_column": "story", "subject_column": "who"}
    flags = [f"--model={gpt2_folder}", f"--input={saved(tmp_path, long)}"]
    flags += [f"--{name}={value}" for name, value in columns.items()]
    command("surprisal", *flags, f"--out={tmp_path / 'bits.csv'}")
    bits = jaxalign.surprisal(str(gpt2_folder), words, [1] * 4)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "bits.csv")["bits"], np.tile(bits, 2), rtol=1e-5)
    benchmark, states = load(long, response_columns="rt", **columns), jaxalign.extract(gpt2_folder, words, [1] * 4)
    for name in "states.csv", "states.npz":
        command("extract", *flags, "--layers=1,3", f"--out={tmp_path / name}")
        features = load_features(tmp_path / name, benchmark)
        assert features.layers == [1, 3]
        np.testing.assert_allclose(features.values, states[[1, 3]], atol=1e-5)
