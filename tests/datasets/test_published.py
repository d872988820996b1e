"""The published files' readers, and downloads from a server on loopback."""

import dataclasses
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxalign
from jaxalign.datasets import catalogue, published_readers
from jaxalign.datasets.catalogue import DATASETS
from jaxalign.datasets.pairs import load_pairs, needs_download
from jaxalign.scoring.design import prepare
from tests.datasets import assemblies


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves `server.folder`, spoiling each answer with the next of `server.faults`. All downloads go to it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            if not (file := server.folder / self.path.lstrip("/")).is_file():
                return self.send_error(404)
            content = file.read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(server.faults.pop()(content) if server.faults else content)

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.faults, server.requests = tmp_path / "served", [], 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("JAXALIGN_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("JAXALIGN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("BRAINIO_HOME", str(tmp_path / "brainio"))
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", assemblies.LAYOUTS)
def test_text_is_in_reading_order_and_keeps_its_responses(name, shuffled, server, monkeypatch):
    layout = assemblies.LAYOUTS[name]()
    if shuffled:
        layout.order = np.random.default_rng(0).permutation(layout.order)
    assemblies.install(name, layout, server.folder, monkeypatch, transposed=shuffled)
    benchmark = jaxalign.load_benchmark(name)
    assert benchmark.stimuli == layout.rows["word" if name == "futrell2018" else "stimulus"].tolist()
    np.testing.assert_array_equal(benchmark.stimulus_of_row, layout.order)
    np.testing.assert_array_equal(benchmark.responses, layout.data[layout.order])
    assert benchmark.subjects.tolist() == layout.targets.filter(like="subject").iloc[:, 0].astype(str).tolist()
    assert DATASETS[name].files[0].sha1 in benchmark.source


def test_a_file_from_brainscores_own_writer():
    """`perf/published_peer.py` wrote it from `assemblies.pereira()`."""
    layout = assemblies.pereira()
    read = published_readers.read_pereira2018(Path(__file__).with_name("simulated_pereira.nc"))
    assert read["texts"] == layout.rows["stimulus"].tolist()
    assert read["subjects"].tolist() == layout.targets["subject"].tolist()
    np.testing.assert_allclose(read["responses"], layout.data[layout.order], rtol=1e-12)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda content: content[::-1], "wrong checksum"), (lambda content: content[:5000], "broke off")],
)
def test_a_bad_download_is_one_line_and_a_second_try_succeeds(fault, message, server, command, tmp_path, monkeypatch):
    served = assemblies.install("blank2014", assemblies.blank(), server.folder, monkeypatch)
    server.faults.append(fault)
    failed = command("fetch", "--benchmark=blank2014", "--noprogress")
    assert failed.returncode == 2 and message in failed.stderr and failed.stderr.count("\n") == 1
    assert not list((tmp_path / "data").iterdir())
    assert command("fetch", "--benchmark=blank2014").returncode == 0
    assert (tmp_path / "data" / served.name).read_bytes() == served.read_bytes()
    jaxalign.load_benchmark("blank2014")
    assert server.requests == 2


def test_a_missing_coordinate_is_one_line_and_a_mended_file_succeeds(server, command, monkeypatch):
    layout = assemblies.pereira()
    del layout.rows["passage_index"]
    assemblies.install("pereira2018", layout, server.folder, monkeypatch)
    failed = command("fetch", "--benchmark=pereira2018", "--noprogress")
    assert failed.returncode == 2 and "no coordinate 'passage_index'" in failed.stderr
    assert failed.stderr.count("\n") == 1
    assemblies.install("pereira2018", assemblies.pereira(), server.folder, monkeypatch)
    assert command("fetch", "--benchmark=pereira2018").returncode == 0


def test_brainscores_cache_is_used_offline(server, tmp_path, monkeypatch):
    path = assemblies.install("tuckute2024", assemblies.tuckute(), tmp_path / "made", monkeypatch)
    shutil.copytree(path.parent, tmp_path / "brainio" / DATASETS["tuckute2024"].files[0].sha1)
    assert len(jaxalign.load_benchmark("tuckute2024").stimuli) == 80
    assert server.requests == 0


def test_a_failed_download_says_where_to_put_the_file_and_keeps_what_is_there(command, tmp_path):
    path = tmp_path / "data" / "assy_Futrell2018.nc"
    path.parent.mkdir()
    path.write_text("mine")
    failed = command("fetch", "--benchmark=futrell2018")
    assert failed.returncode == 2 and "404" in failed.stderr and str(path) in failed.stderr
    assert path.read_text() == "mine"


def test_a_download_that_never_starts_says_so(command, server, monkeypatch):
    monkeypatch.setattr("urllib3.util.Retry.sleep", lambda *_: None)
    server.RequestHandlerClass.do_GET = lambda _: None
    failed = command("fetch", "--benchmark=futrell2018")
    assert failed.returncode == 2 and "could not start" in failed.stderr


def test_a_wrong_name_stops_fetch_before_any_download(command, server):
    failed = command("fetch", "--benchmark=blank2014,pereira")
    assert "did you mean 'pereira2018'" in failed.stderr and server.requests == 0


def test_the_list_has_every_citation_and_licence(command):
    listing = " ".join(command("benchmarks").stdout.split())
    for name, dataset in DATASETS.items():
        assert f"{name} {dataset.description[:30]}" in listing
        assert dataset.citation[:30] in listing and dataset.licence in listing


def test_natural_stories_per_reader(tmp_path):
    (tmp_path / "words").write_text('word\tzone\titem\nNA\t1\t2\n"null\t2\t1\nIf\t1\t1\n')
    (tmp_path / "times").write_text(
        'WorkerId\tcorrect\titem\tzone\tRT\tword\n018\t6\t2\t1\t300\tNA\nB\t5\t1\t2\t500\t"null\n018\t6\t1\t1\t400\tIf\n'
    )
    read = published_readers.read_natural_stories(tmp_path / "words", tmp_path / "times")
    assert read["texts"] == ["If", '"null', "NA"] and read["subjects"].tolist() == ["018", "B"]
    np.testing.assert_array_equal(read["responses"], [[400, np.nan], [np.nan, 500], [300, np.nan]])


def test_the_real_natural_stories_means(shared, server):
    server.folder = shared / "naturalstories"
    benchmark = jaxalign.load_benchmark("naturalstories-means")
    assert benchmark.grouping("sentence").max() + 1 == 481
    story_3 = np.flatnonzero(benchmark.groupings["context"] == "3")
    np.testing.assert_allclose(benchmark.responses[[0, story_3[299], -1], 0], [369.012, 344.800, 991.129], atol=1e-3)
    assert len(prepare(benchmark, "brainscore").target_sets[0].rows) == 9775
    folds = prepare(benchmark, "hosseini2022").target_sets[0].folds
    assert np.mean([np.isin(test, train).mean() for train, test in folds]) == pytest.approx(0.94, abs=0.01)


def test_brainscores_folds_on_the_real_pereira_sentences(shared):
    table = pd.read_csv(shared / "pereira2018" / "network_mean_243.csv")
    benchmark = jaxalign.Benchmark.from_arrays(table["sentence"], table["response"], folds=table["story"])
    sizes = [len(train) for train, _ in prepare(benchmark, "brainscore").target_sets[0].folds]
    assert sizes == [213, 211, 213, 212, 224, 223, 223, 223, 223, 222]


def test_blimp_is_fetched_once_and_checked(command, server, tmp_path, monkeypatch):
    listed = catalogue.STIMULI["blimp"]
    assert len({file.sha256 for file in listed.files}) == 67
    content = b'{"sentence_good": "It is.", "sentence_bad": "It are.", "UID": "be", "linguistics_term": "agreement"}\n'
    server.folder.mkdir()
    (server.folder / listed.files[0].name).write_bytes(content)
    assert "wrong checksum" in command("fetch", "--benchmark=blimp").stderr

    file = dataclasses.replace(listed.files[0], sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(catalogue.STIMULI, "blimp", dataclasses.replace(listed, files=(file,)))
    assert needs_download("blimp")
    assert command("fetch", "--benchmark=blimp").stdout == f"blimp: {tmp_path / 'data' / 'blimp'}\n"
    pairs = load_pairs("BLiMP")
    assert (pairs.bad, pairs.phenomena, server.requests) == (["It are."], ["agreement"], 2)
    assert "Warstadt" in pairs.citation and not needs_download("blimp")
