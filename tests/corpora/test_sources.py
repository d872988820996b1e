"""Packed files and hub datasets as sources. All downloads are from stand-ins on loopback."""

import bz2
import collections
import gzip
import json
import lzma
import signal
import subprocess
import sys

import pandas as pd
import pytest
import scipy.stats

from jaxalign.corpora import documents
from jaxalign.corpora.corpus import MANIFEST
from jaxalign.errors import InputError
from jaxalign.training import Source
from tests import hub
from tests.corpora import published
from tests.corpora.published import PG19, WIKIPEDIA, prose
from tests.corpora.test_corpus import build, decoded

BOOKS, ARTICLES = prose(60, 150, 0, "b"), prose(4800, 50, 1, "w")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    books = published.write_pg19(folder / "pg19", folder / "bucket", BOOKS)
    articles = published.write_wikipedia(folder / "wikipedia", ARTICLES, files=2, rows_in_a_group=100)
    return folder, {"deepmind/pg19": books, "wikimedia/wikipedia": articles}


@pytest.fixture
def server(served, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXALIGN_DATA", str(tmp_path / "data"))
    with hub.serve(dict(served[1]), tmp_path / "home", served[0] / "bucket") as (state, environment):
        hub.redirect(environment, monkeypatch)
        yield state


def described(corpus):
    return json.loads((corpus.folder / MANIFEST).read_text())["sources"]


def test_packed_files_give_the_corpus_that_plain_ones_do(tmp_path):
    texts = [f"{text} café" for text in prose(30, 60, 0)]
    records = "\n".join(json.dumps({"text": text}) for text in texts)
    (tmp_path / "plain.jsonl").write_text(records)
    sources = [tmp_path / "plain.jsonl"]
    for suffix, compress in {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}.items():
        (tmp_path / suffix).mkdir()
        for index, text in enumerate(texts):
            (tmp_path / suffix / f"{index:02}.txt.{suffix}").write_bytes(compress(text.encode()))
        (tmp_path / f"all.jsonl.{suffix}").write_bytes(compress(records.encode()))
        (tmp_path / f"all.{suffix}").write_bytes(compress("\n".join(texts).encode()))
        sources += [tmp_path / suffix, tmp_path / f"all.jsonl.{suffix}", f"lines:{tmp_path}/all.{suffix}"]
    (tmp_path / "shards").mkdir()
    for name, rows in {"a": texts[:13], "b": texts[13:]}.items():
        pd.DataFrame({"id": 1, "text": rows}).to_parquet(tmp_path / "shards" / f"{name}.parquet", row_group_size=4)
    sources.append(tmp_path / "shards")
    assert len({build([source], tmp_path / str(i))[0].fingerprint for i, source in enumerate(sources)}) == 1
    for field, message in {"body": r"\(its fields: id, text\)", "id": "but a int"}.items():
        with pytest.raises(InputError, match=message):
            build([Source(tmp_path / "shards", text_field=field)], tmp_path / "out")


def test_only_what_is_drawn_is_fetched_and_only_once(server, served, tmp_path):
    sources = [Source(PG19, 1), Source(WIKIPEDIA, 3)]
    server.busy.append(503)
    small, large = build(sources, tmp_path / "first", [400, 1200])
    texts = decoded(large, large.train) + decoded(large, large.validation)
    assert all(any(text in whole for whole in BOOKS + ARTICLES) for text in texts)
    drawn = {text.split()[0] for text in texts}
    books = sorted(f"train/{10 + index}.txt" for index in range(len(BOOKS)) if f"b{index}" in drawn)
    assert sorted(name for name in server.fetched if name.startswith("train/")) == books
    groups = {index // 100 for index in range(len(ARTICLES)) if f"w{index}" in drawn}
    assert len(list((tmp_path / "data").rglob("text-*.parquet"))) == len(groups) > 5
    whole = sum(file.stat().st_size for file in (served[0] / "wikipedia").rglob("*.parquet"))
    assert sum(server.sizes) < whole / 2
    assert [source["commit"] for source in described(large)] == [published.PG19_COMMIT, hub.commit_of("main")]

    server.stop()
    assert build(sources, tmp_path / "again", [400])[0].fingerprint == small.fingerprint
    for source, message in {PG19: "could not start", "hf:wikimedia/wikipedia@other": "there is a network"}.items():
        with pytest.raises(InputError, match=message):
            build([source], tmp_path / "more", [5000])


def test_a_branch_stays_at_its_first_commit_and_only_the_training_split_is_read(server, tmp_path):
    for version in ("old", "new"):
        (tmp_path / version / "data").mkdir(parents=True)
        for split in ("train", "test"):
            records = "\n".join(json.dumps({"text": text}) for text in prose(80, 20, 0, version + split))
            (tmp_path / version / "data" / f"{split}-0.json.gz").write_bytes(gzip.compress(records.encode()))
    server.repositories["lab/text"] = revisions = {"main": "old", "old": tmp_path / "old", "new": tmp_path / "new"}
    (first,) = build(["hf:lab/text"], tmp_path / "first", [200])
    revisions["main"] = "new"
    (second,) = build(["hf:lab/text/data/*.json.gz"], tmp_path / "second", [200])
    assert first.fingerprint == second.fingerprint and server.fetched == ["data/train-0.json.gz"]
    (newer,) = build([f"hf:lab/text@{hub.commit_of('new')}"], tmp_path / "newer", [200])
    for corpus, version in ((second, "old"), (newer, "new")):
        assert described(corpus)[0]["commit"] == hub.commit_of(version)
        assert all(text.startswith(f"{version}train") for text in decoded(corpus, corpus.train))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hf:wikipedia", "is not of the form"),
        ("hf:wikimedia/wikipaedia", "has no dataset"),
        ("hf:wikimedia/wikipedia@next", "has no revision 'next'"),
        ("hf:wikimedia/wikipedia/20231101.fr", "holds no file"),
        ("hf:wikimedia/wikipedia", "has several subsets"),
    ],
)
def test_a_wrong_hub_source_gives_one_line(source, message, server, tmp_path, command):
    result = command("corpus", f"--sources={source}", f"--out={tmp_path}/out", "--bpe=300")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_in_the_staggered_order_no_document_is_favoured(monkeypatch):
    monkeypatch.setattr(documents, "TURNS", 16)
    counts = [2, 10, 0, 6] * 10
    parts = [
        documents.Part(lambda part=part, count=count: (count, lambda index: (part, index)), count)
        for part, count in enumerate(counts)
    ]
    everything = [(part, index) for part, count in enumerate(counts) for index in range(count)]
    early = collections.Counter()
    for seed in range(200):
        order = list(documents.Documents(parts, "commit").draw([seed]))
        assert sorted(order) == everything
        early.update(order[:60])
    # A third of the documents, whatever the size of their part and their place in it.
    for size in (2, 6, 10):
        shares = [early[part, index] / 200 for part, index in everything if counts[part] == size]
        assert sum(shares) / len(shares) == pytest.approx(1 / 3, abs=0.025)
    by_place = [sum(early[part, index] for part in range(1, 40, 4)) for index in range(10)]
    assert scipy.stats.chisquare(by_place).pvalue > 0.01


def test_a_killed_build_leaves_nothing_once_it_is_run_again(tmp_path, command, private_cache):
    (tmp_path / "all.gz").write_bytes(gzip.compress("\n".join(prose(30, 60, 0)).encode()))
    line = ["corpus", f"--sources=lines:{tmp_path}/all.gz", f"--out={tmp_path}/out", "--words=500", "--bpe=300"]
    line.append("--validation_words=50")
    program = (
        "import os, pathlib, sys; from jaxalign.cli.main import main; "
        "pathlib.Path.replace = lambda draft, path, real=pathlib.Path.replace: "
        f"os.kill(os.getpid(), 9) if path.name == '{MANIFEST}' else real(draft, path); main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", program, *line]).returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".partial-*/out/train.bin"))
    assert command(*line).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.gz", "out"]
    assert not list((private_cache / "unpacked").iterdir())
