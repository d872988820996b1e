"""Several runs into one folder: none loses or mislabels another's result."""

import dataclasses
import errno
import itertools
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxalign
from jaxalign.benchmarks.folder import load_results, maps_folder, replace_gathered
from jaxalign.files import atomic
from jaxalign.scoring.identity import Entry, Names, identity, label, panel_key, variant_name
from tests.experiments.test_paper import unrendered as unrendered

FIRST_RELEASE = Path(__file__).with_name("folder_0.1")
LABELS = list(Names._fields)


@pytest.fixture
def score(command, tmp_path, monkeypatch):
    """Simulated responses, of which f.npy and g.npy predict some."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxalign.report.plot_layers", lambda *_: None)
    monkeypatch.setattr("jaxalign.report.plot_regions", lambda *_: False)
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 3))
    table = pd.DataFrame(
        {"text": [f"Boat {'so ' * (row % 3)}{row}." for row in range(60)], "passage": np.arange(60) // 4}
    )
    table[["ifg", "mfg"]] = features[:, :2] + random.normal(size=(60, 2))
    table.to_csv("my.csv", index=False)
    np.save("f.npy", np.stack([features, features[::-1]]))
    np.save("g.npy", np.stack([features + random.normal(size=(60, 3)), features[::-1]]))

    def run(*flags, status=0):
        usual = "--features=f.npy --benchmark=my.csv --text_column=text --context_column=passage --response_columns=ifg"
        done = command("score", *usual.split(), "--out=out", "--noprogress", *flags)
        assert done.returncode == status, done.stderr
        return done

    return run


def headlines():
    rows = pd.read_csv("out/scores.csv").query("headline")
    assert not rows.duplicated(LABELS).any()
    return rows.set_index(LABELS)["r"].to_dict()


def test_regions_reach_the_tables_the_comparisons_and_the_page(score, command):
    score("--features=f.npy,g.npy", "--response_columns=ifg,mfg")
    regions = pd.read_csv("out/regions.csv").query("headline")
    assert regions["region"].tolist() == ["ifg", "mfg"] * 2
    for _ in range(2):
        assert "in mfg: " in command("compare", "--results=out", "--reference=f.npy").stdout
    differences = pd.read_csv("out/region_comparisons.csv")["difference"]
    np.testing.assert_allclose(differences, np.diff(regions["r"].to_numpy().reshape(2, 2), axis=0)[0], atol=1e-6)

    # Other regions are another result, and a lab's own list of them is never written over.
    Path("regions.csv").write_text("target,region\nifg,007\nmfg,007\n")
    score("--features=f.npy", "--response_columns=ifg,mfg", "--regions=regions.csv")
    assert [each.regions for each in jaxalign.load_results("out")] == [["ifg", "mfg"], ["ifg", "mfg"], ["007"]]
    assert command("report", "out").returncode == 0
    assert "By region: my [regions=007], grouped" in Path("out/report.html").read_text("utf-8")
    shutil.copy("regions.csv", "out")
    score("--features=g.npy", "--response_columns=ifg", status=2)
    assert Path("out/regions.csv").read_text() == Path("regions.csv").read_text()


def test_other_data_keeps_both_and_the_maps_and_comparisons_follow_their_labels(score, command):
    score("--features=f.npy,g.npy")
    first = headlines()
    plain, longer = (Names("f.npy", name, "grouped") for name in ("my.csv", "my.csv [ifg]"))
    assert set(first) == {plain, plain._replace(model="g.npy")}
    maps_folder(Path("out"), plain).mkdir(parents=True)
    assert command("compare", "--results=out", "--reference=f.npy").returncode == 0

    assert "g.npy on my [mfg]" in score("--features=g.npy", "--response_columns=mfg").stdout
    assert len(headlines()) == 3 and headlines()[longer] == first[plain]
    assert list(Path("out/maps").iterdir()) == [maps_folder(Path("out"), longer)]
    for flags in (["--reference=g.npy"], ["--reference=g.npy", "--margin=0.3", "--relative"]) * 2:
        assert command("compare", "--results=out", *flags).returncode == 0
    assert command("compare", "--results=out", "--reference=g.npy", "--of=gain").returncode == 0
    assert "no gain of surprisal" in command("compare", "--results=out", "--reference=g.npy", "--of=surprisal").stderr
    rows = pd.read_csv("out/comparisons.csv")
    assert rows["measure"].str.startswith("partial r").tolist() == [False, False, False, True]
    assert rows["reference"].tolist() == ["f.npy", *["g.npy"] * 3] and set(rows["benchmark"]) == {"my.csv [ifg]"}


def test_a_table_counts_by_its_contents_and_features_by_their_values(score):
    score()
    shutil.copy("my.csv", "a copy.csv")
    score("--benchmark=a copy.csv", "--features=f.npy,g.npy")
    assert set(headlines()) == {(name, "my.csv", "grouped") for name in ("f.npy", "g.npy")}
    shutil.copy("g.npy", "f.npy")
    score()
    assert sorted(model[:7] for model, *_ in headlines()) == ["f.npy #", "f.npy #", "g.npy"]


def test_models_scored_on_other_layers_are_compared(score, command):
    score("--layers=0")
    score("--features=g.npy", "--layers=0,1")
    done = command("compare", "--results=out", "--reference=f.npy")
    assert done.returncode == 0 and pd.read_csv("out/comparisons.csv")["model"].tolist() == ["g.npy"]


def test_the_same_lines_in_another_order_get_their_own_result_if_the_folds_differ(score):
    random, table = np.random.default_rng(1), pd.read_csv("my.csv")
    table = table.assign(passage=random.permutation(15).repeat(4), ifg=random.normal(size=60).cumsum())
    features = np.load("f.npy")
    for lines in (table, table.sort_values("passage", kind="stable")):
        lines.to_csv("my.csv", index=False)
        np.save("f.npy", features[:, lines.index])
        score("--layers=0", "--nogains")
    assert len(headlines()) == 2


def test_reruns_add_up_to_one_result(score):
    score("--permutations=19", "--nogains")
    (first,) = load_results("out")
    for flags in ([], ["--nogains", "--noceiling"], ["--nogains", "--nocache"]):
        score(*flags)
        (result,) = load_results("out")
        assert result.gains and result.protocol == "grouped" and np.isfinite(result.p).all()
        np.testing.assert_array_equal(result.p, first.p)


def test_an_experiment_takes_away_only_its_own_copies_and_keeps_the_fuller_result(score):
    score("--permutations=19", "--nogains")
    score("--features=f.npy,g.npy", "--nogains", "--out=steps")
    copies = [dataclasses.replace(each, record=each.record | {"gathered": True}) for each in load_results("steps")]
    for gathered, models in ((copies, ["f.npy", "g.npy"]), ([], ["f.npy"])):
        replace_gathered(Path("out"), gathered)
        results = load_results("out")
        assert [each.model for each in results] == models and np.isfinite(results[0].p).all()


def test_each_variant_has_its_own_methods(score, command, unrendered):
    score("--headline_layer=1")
    score()
    assert command("report", "out").returncode == 0
    paragraphs = [line for line in Path("out/report.html").read_text("utf-8").splitlines() if "The score is" in line]
    assert [("headline_layer=1:" in each, "in advance (1)" in each) for each in paragraphs] == [(0, 0), (1, 1)]
    assert all("partial r" in each for each in paragraphs)


def test_a_folder_of_the_first_release_opens_and_is_kept(score, command, unrendered):
    """It holds f.npy and g.npy on one column of a simulated my.csv, and h.npy on another."""
    shutil.copytree(FIRST_RELEASE, "out")
    before = headlines()
    assert command("report", "out").returncode == 0
    page = Path("out/report.html").read_text("utf-8")
    assert page.count("The score is") == 2 and "partial r" not in page
    assert command("compare", "--results=out", "--reference=f.npy").returncode == 0
    assert pd.read_csv("out/comparisons.csv")["model"].tolist() == ["g.npy"]

    score()
    old = {names: r for names, r in headlines().items() if names[2] == "grouped (jaxalign 0.1.0)"}
    assert sorted(old.values()) == sorted(before.values()) and len(headlines()) == 4
    assert pd.read_csv("out/comparisons.csv")["protocol"].tolist() == ["grouped (jaxalign 0.1.0)"]


def test_without_room_the_scores_are_printed_and_the_file_is_named(score, monkeypatch):
    def full(*_, **__):
        Path("/dev/full").write_text("more")

    score()
    before = headlines()
    monkeypatch.setattr(np, "savez", full)
    done = score("--response_columns=mfg", status=2)
    assert "headline" in done.stdout and done.stderr.endswith(".npz: No space left on device\n")
    assert ".partial" not in done.stderr and headlines() == before


def test_a_failed_write_leaves_the_older_file(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("older")
    with pytest.raises(OSError) as raised, atomic(path) as draft:
        raise OSError(errno.EDQUOT, "Disk quota exceeded", str(draft))
    assert raised.value.filename == str(path) and [each.read_text() for each in tmp_path.iterdir()] == ["older"]


def entry(weights="a", data="a", column="ifg", version="0.2.0", fixed=False, **settings):
    protocol = dataclasses.asdict(jaxalign.Protocol()) | settings
    record = {
        "model": "run",
        "weights_sha256": weights,
        "tokenizer_sha256": "t",
        "benchmark": "my.csv",
        "data_sha256": data + column,
        "selection": {"text_column": "text", "response_columns": column},
        "protocol": json.loads(json.dumps(protocol)),
        "versions": {"jaxalign": version},
    }
    return Entry(Names("run", "my.csv", "grouped"), record, fixed)


def test_every_setting_counts_but_those_that_only_add_numbers():
    usual = identity(entry().record)
    fields = [field.name for field in dataclasses.fields(jaxalign.Protocol)]
    same = {name for name in fields if identity(entry(**{name: "other"}).record) == usual}
    assert same == {"gains", "permutations", "ceiling"}
    changes = {"pooling": "mean", "layers": (1,), "gains": False, "language": "en"}
    assert variant_name(jaxalign.Protocol(**changes), changes) == "grouped pooling=mean"


def test_labels_say_what_differs():
    def protocols(*entries):
        return [names.protocol for names in label(entries)]

    assert protocols(entry(layers=(0,))) == ["grouped"]
    assert protocols(entry(layers=(0, 1)), entry()) == ["grouped layers=0,1", "grouped"]
    assert protocols(entry(version="0.9.0"), entry(version="0.10.0")) == ["grouped (jaxalign 0.9.0)", "grouped"]
    assert protocols(entry(fixed=True, folds=4), entry()) == ["grouped", "grouped folds=5"]


@pytest.mark.parametrize("seed", range(20))
def test_labels_are_distinct_and_panels_are_those_of_models_scored_alike(seed):
    choices = itertools.product("ab", "ab", ["ifg", "mfg"], ["0.2.0", "0.3.0"], [None, (0,), (1,)], [5, 4])
    chosen = random.Random(seed).sample(list(choices), 2 + seed)
    entries = [
        entry(*each, fixed=seed % 2 == 0 and place == 0, layers=layers, folds=folds)
        for place, (*each, layers, folds) in enumerate(chosen)
    ]
    labels = label(entries)
    assert len(set(labels)) == len(entries) and label(entries[::-1]) == labels[::-1]
    for (one, names), (other, other_names) in itertools.combinations(zip(entries, labels, strict=True), 2):
        assert (names[1:] == other_names[1:]) == (panel_key(one.record) == panel_key(other.record))
