"""Array files beside a stimulus table, own features, repeats, similarity and saved weights. All is simulated."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr, zscore
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import jaxalign
from jaxalign import InputError
from jaxalign.datasets import response_buffer
from jaxalign.datasets.own_features import load_features
from jaxalign.scoring.design import plan_scoring
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling

RANDOM = np.random.default_rng(0)
IDS = np.array([f"{number:03}" for number in range(1, 41)])
TEXTS = [f"=the monkey {'took ' * (number % 5)}photo {number}." for number in range(40)]
PASSAGES = np.arange(40) // 4
FEATURES = RANDOM.normal(size=(2, 40, 5))
RESPONSES = FEATURES[1] @ RANDOM.normal(size=(5, 6)) + RANDOM.normal(size=(40, 6))
RESPONSES[3, 2] = np.nan
MIXED, LINES = RANDOM.permutation(40), RANDOM.permutation(40)
COLUMNS = {"text_column": "text", "context_column": "passage", "order_column": "id"}
FLAGS = [f"--{name}={value}" for name, value in COLUMNS.items()]


@pytest.fixture
def table(tmp_path):
    """Its lines are not in reading order."""
    pd.DataFrame({"ID": IDS, "text": TEXTS, "passage": PASSAGES}).iloc[LINES].to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["study/bold"], file["study/id"] = RESPONSES[MIXED], IDS[MIXED].astype("S")
        file["unrelated/other"], file["unrelated/id"] = np.array([["a", "b"]] * 40, "S"), IDS.astype("S")


def attribute(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("bold", data=RESPONSES[MIXED]).attrs["id"] = MIXED + 1


def matlab_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        cells = [
            file.create_dataset(f"#refs#/{each}", data=[[ord(c)] for c in each], dtype="u2") for each in IDS[MIXED]
        ]
        file.create_dataset("id", data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
        file["bold"] = RESPONSES[MIXED].T
        file["id"].attrs["MATLAB_class"], file["bold"].attrs["MATLAB_class"] = np.bytes_("cell"), np.bytes_("double")


def netcdf(engine):
    data = xarray.DataArray(RESPONSES[MIXED].T, dims=("voxel", "id"), coords={"id": MIXED + 1}, name="bold")
    return lambda path: data.to_netcdf(path, engine=engine, encoding={"bold": {"_FillValue": -999.0}})


FORMATS = {
    "in order.npy": lambda path: np.save(path, RESPONSES[LINES]),
    "turned.npy": lambda path: np.save(path, RESPONSES[LINES].T),
    "ids.npz": lambda path: np.savez(path, bold=RESPONSES[MIXED], id=IDS[MIXED]),
    "nested.h5": hdf5,
    "attribute.h5": attribute,
    "structs.mat": lambda path: scipy.io.savemat(
        path, {"bold": RESPONSES[MIXED], "stim": np.rec.fromarrays([MIXED + 1], names="id")}
    ),
    "4.nc": netcdf("h5netcdf"),
    "3.nc": netcdf("scipy"),
    "5.mat": lambda path: scipy.io.savemat(path, {"s": {"bold": RESPONSES[MIXED], "id": IDS[MIXED].astype(object)}}),
    "7.mat": matlab_7_3,
}


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_benchmark(table, monkeypatch, name, on_disk):
    monkeypatch.setattr(response_buffer, "MOST_BYTES_IN_MEMORY", 0 if on_disk else 2**30)
    FORMATS[name](table.with_name(name))
    benchmark = jaxalign.load_benchmark(table, responses=table.with_name(name), **COLUMNS)
    assert benchmark.stimuli == TEXTS
    np.testing.assert_array_equal(np.asarray(benchmark.responses), RESPONSES)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"bold": RESPONSES[:-1]}, "does not fit the 40 rows"),
        ({"bold": RESPONSES[:-1], "id": IDS[:-1]}, "no row with the ID '040'"),
        ({"bold": np.ones((41, 6)), "id": np.arange(1, 42)}, "no line for the ID 41"),
        ({"bold": RESPONSES, "passage": PASSAGES}, "values repeat"),
        ({"bold": RESPONSES, "stimulus": IDS}, "in another order"),
        ({"bold": RESPONSES, "passage": PASSAGES[LINES], "stimulus": IDS}, "in another order"),
        ({"bold": RESPONSES, "id": np.arange(5)}, "named like the column"),
        ({"bold": RESPONSES[:, :0]}, "is empty"),
        ({"bold": RESPONSES, "more": RESPONSES}, "name one"),
        ({"bold": RESPONSES, "id": IDS.astype(object)}, "pickled"),
        ({"bold": RESPONSES * 1j}, "real numbers"),
    ],
)
def test_arrays_that_do_not_match_their_table(table, arrays, message):
    np.savez(file := table.with_name("y.npz"), **arrays)
    with pytest.raises(InputError, match=message):
        jaxalign.load_benchmark(table, responses=file, **COLUMNS)


def test_an_oversized_array_is_refused_unread(table):
    with h5py.File(file := table.with_name("y.h5"), "w") as out:
        out.create_dataset("bold", (40, 6_000_000), "f4", chunks=True)
    with pytest.raises(InputError, match="limit is 5,000,000"):
        jaxalign.load_benchmark(table, responses=file, **COLUMNS)


def test_own_features_line_up_in_every_form(table):
    np.save(table.with_name("018.npy"), RESPONSES[LINES])
    benchmark = jaxalign.load_benchmark(table, responses=table.with_name("018.npy"), key_columns=[], **COLUMNS)
    assert set(benchmark.subjects) == {"018"}
    np.savez(table.with_name("x.npz"), x=FEATURES[:, MIXED], id=MIXED + 1)
    pd.DataFrame(FEATURES[1]).assign(text=TEXTS).iloc[MIXED].to_csv(
        table.with_name("x.csv"), index=False, sep=";", decimal=","
    )
    for source in FEATURES[:, LINES], table.with_name("x.npz"), table.with_name("x.csv"):
        np.testing.assert_allclose(load_features(source, benchmark).values[-1], FEATURES[1])


def test_predictions_from_own_features_are_matched_by_id(table, command):
    np.save(responses := table.with_name("y.npy"), FEATURES[1, LINES, :1])
    np.savez(features := table.with_name("x.npz"), features=FEATURES[:, MIXED], id=IDS[MIXED], layers=[3, 7])
    flags, encoder = (f"--features={features}", *FLAGS), table.with_name("encoder.npz")
    assert (
        "layer 7"
        in command("fit", f"--benchmark={table}", f"--responses={responses}", *flags, f"--out={encoder}").stdout
    )
    flags = f"--encoder={encoder}", f"--input={table}", *flags
    assert command("predict", *flags, f"--out={table.with_name('out.csv')}").returncode == 0
    np.testing.assert_allclose(pd.read_csv(table.with_name("out.csv"))["0"], FEATURES[1, LINES, 0], atol=0.02)


def test_responses_never_become_features(table):
    pd.read_csv(table).assign(ifg=RESPONSES[:, 0]).to_csv(table, index=False)
    with pytest.raises(InputError, match="must not become a feature"):
        load_features(table, jaxalign.load_benchmark(table, response_columns="ifg", **COLUMNS))


def test_extracted_features_score_as_their_model_does(table, command, gpt2_folder):
    np.save(responses := table.with_name("y.npy"), RESPONSES[LINES, :2])
    table.with_name("sorted.csv").write_text(pd.read_csv(table, dtype=str).sort_values("ID").to_csv(index=False))
    features, out, model = table.with_name("x.npz"), table.with_name("out"), f"--model={gpt2_folder}"
    command("extract", model, f"--input={table.with_name('sorted.csv')}", *FLAGS, "--layers=1,3", f"--out={features}")
    data = f"--benchmark={table}", f"--responses={responses}", *FLAGS, "--layers=1,3", "--nogains"
    done = command("score", model, f"--features={features}", *data, f"--out={out}")
    assert done.returncode == 0, done.stderr
    first, second = (rows[["layer", "r", "r_low"]] for _, rows in pd.read_csv(out / "scores.csv").groupby("model"))
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_the_ceiling_from_repeats_is_the_truth_s_correlation(tmp_path):
    random = np.random.default_rng(1)
    texts, shown = [f"sentence number {number}" for number in range(600)], np.tile(np.arange(600), 3)
    repeats = random.normal(size=(600, 40)) + 2 * random.normal(size=(3, 600, 40))
    frame = pd.DataFrame(repeats.reshape(-1, 40)).add_prefix("v").assign(text=np.take(texts, shown), item=shown)
    frame.assign(session=np.arange(1800) // 600).sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
    options = {"text_column": "text", "response_columns": "v*", "fold_column": "item"}
    averaged = jaxalign.load_benchmark(tmp_path / "t.csv", repeat_column="session", order_column="item", **options)
    np.testing.assert_allclose(averaged.responses, repeats.mean(0))
    drifting = jaxalign.Benchmark.from_arrays(texts, repeats + np.arange(3)[:, None, None] * 9)
    for benchmark, noise in (
        (averaged, 4 / 3),
        (drifting, 4 / 3),
        (jaxalign.load_benchmark(tmp_path / "t.csv", **options), 4),
    ):
        ceiling = find_ceiling(plan_scoring(benchmark))
        assert (ceiling.method, ceiling.value) == (
            "repeated presentations",
            pytest.approx((1 + noise) ** -0.5, abs=0.015),
        )


def test_rsa_and_cka_as_protocols():
    responses = np.nan_to_num(RESPONSES)
    benchmark = jaxalign.Benchmark.from_arrays(TEXTS, responses, context=PASSAGES, subjects=list("aaabbb"))
    rsa, cka = (jaxalign.score(FEATURES, benchmark, name) for name in ("rsa", "cka"))
    apart = pdist(PASSAGES[:, None]) > 0
    x, y = zscore(FEATURES[1]), zscore(responses[:, 3:])
    assert rsa.by_subject[1, 1] == pytest.approx(
        spearmanr(pdist(x, "correlation")[apart], pdist(y, "correlation")[apart])[0]
    )
    assert cka.by_subject[1, 1] == pytest.approx(
        np.sum((x.T @ y) ** 2) / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)
    )
    frame = rsa.to_frame()
    assert set(frame.metric) == {"rsa"} and frame.r_low[0] < 0 < frame.r_high[0] and frame.r_low[1] > 0
    with pytest.raises(InputError, match="not scored on the same"):
        jaxalign.compare(rsa, cka)


def test_saved_weights_predict_new_sentences(table, command, gpt2_folder, roberta_folder):
    model, encoder, out = jaxalign.load_model(gpt2_folder), table.with_name("encoder.npz"), table.with_name("new.csv")
    states = jaxalign.extract(model, TEXTS, PASSAGES)[2].astype(float)
    responses = zscore(states @ np.random.default_rng(2).normal(size=(states.shape[1], 3))) + RESPONSES[:, :1] / 10
    np.save(file := table.with_name("y.npy"), responses[LINES])
    data = f"--model={gpt2_folder}", f"--benchmark={table}", f"--responses={file}", *FLAGS
    assert command("fit", *data, "--layers=0,2", f"--out={encoder}").returncode == 0
    loaded = jaxalign.load_encoder(encoder)
    assert loaded.layer == 2

    new = ["=a new photo.", "the monkey took it.", "null"]
    table.with_name("new.txt").write_text(f"{new[0]}\n{new[1]}\n\n{new[2]}\n")
    assert (
        command("predict", f"--encoder={encoder}", f"--input={table.with_name('new.txt')}", f"--out={out}").returncode
        == 0
    )
    scaler = StandardScaler().fit(states)
    peer = Ridge(loaded.alpha[0]).fit(scaler.transform(states), responses)
    written = pd.read_csv(out, keep_default_na=False)
    assert list(written.text) == ["'=a new photo.", *new[1:]]
    expected = peer.predict(scaler.transform(jaxalign.extract(model, new, [0, 0, 1])[2].astype(float)))
    np.testing.assert_allclose(written[["0", "1", "2"]], expected, atol=1e-3)

    with pytest.raises(InputError, match="other weights"):
        loaded.predict(new, model=roberta_folder)
    np.savez(precious := table.with_name("precious.npz"), y=responses)
    assert "is not an encoder" in command("fit", *data, f"--out={precious}").stderr
