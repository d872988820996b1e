"""The page and its figures, from the tables alone."""

import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxalign.cli.main import main
from jaxalign.report.folder_tables import load_tables
from jaxalign.report.perplexity import perplexity_plots

NAME = "=<script>alert(1)</script> $x^$"


@pytest.fixture(scope="module")
def reported(finished, tmp_path_factory):
    """Only the tables, with the series under a name that a page, a figure or a spreadsheet might run."""
    folder = tmp_path_factory.mktemp("tables")
    for file in [*finished.glob("*.csv"), *finished.glob("*.json")]:
        text = re.sub(r"\bmine\b", "'" * (file.suffix == ".csv") + NAME, file.read_text())
        (folder / file.name).write_text(text)
    (folder / "figures").mkdir()
    (folder / "figures" / "layers-9.png").write_text("of an earlier config")
    assert main(["report", str(folder)]) == 0
    return folder


def test_every_figure_comes_in_three_forms_with_the_tables_numbers(reported):
    names = "score-by-words gain-by-words score-by-progress gain-by-progress layers-1 layers-2 score-by-perplexity loss"
    names = [*names.split(), "regions", *(f"initialisation-{part}" for part in ("weights", "layers", "activations"))]
    assert {file.name for file in (reported / "figures").iterdir()} == {
        f"{name}.{form}" for name in names for form in ("pdf", "png", "csv")
    }
    headlines = pd.read_csv(reported / "scores.csv").query("headline").set_index("model")["r"]
    drawn = pd.read_csv(reported / "figures" / "score-by-words.csv").query("role == 'trained'")
    assert drawn["words"].tolist() == [500, 2000] and set(drawn["series"]) == {f"'{NAME}"}
    np.testing.assert_allclose(drawn["value"], headlines[[f"'{NAME} {size} seed 0" for size in (500, "2k")]], atol=1e-6)
    points = pd.read_csv(reported / "figures" / "score-by-perplexity.csv")
    assert points["correlation"][0] == pytest.approx(stats.pearsonr(np.log(points["value"]), points["r"])[0], abs=1e-4)


def test_models_with_different_tokenizers_are_placed_by_bits_per_byte(reported):
    tables = load_tables(reported)
    tables.models.loc[0, "tokenizer"] = "another"
    (plot,) = perplexity_plots(tables)
    assert plot.heading == "Score against bits per byte" and set(plot.numbers["value"]) <= set(
        tables.models["bits_per_byte"]
    )


def test_names_stay_text_and_nothing_is_fetched(reported):
    page = (reported / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "=&lt;script&gt;alert(1)&lt;/script&gt; $x^$ on lab" in page
    assert set(re.findall(r'src="(\w*):?', page)) == {"data"}
    assert (
        "depth 1 and width 16" in page and "Radford" in page and "125 bootstrap draws" in page and "nol_a_00137" in page
    )
    assert "<th>baseline: position and length</th>" in page


def test_the_page_opens_in_chromium(reported, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    page = shutil.copy(reported / "report.html", tmp_path)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync enable-logging=stderr dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    line = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    line += ["--host-resolver-rules=MAP * ~NOTFOUND", f"file://{page}"]
    shown = subprocess.run(line, capture_output=True, text=True, timeout=300, check=True)
    assert shown.stdout.count("<figure") == 12 and ":CONSOLE" not in shown.stderr


def test_a_score_folder_is_drawn_too(finished, tmp_path, command):
    assert "has no scores.csv" in command("report", tmp_path).stderr
    for name in ("scores.csv", "record.json"):
        shutil.copy(finished / name, tmp_path)
    assert command("report", f"--out={tmp_path}").returncode == 0
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<figure") == 1
    assert pd.read_csv(tmp_path / "figures" / "layers.csv")["r"].equals(pd.read_csv(tmp_path / "scores.csv")["r"])
