"""Own features, repeats and similarity. All is simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr, zscore

import jaxalign
from jaxalign import InputError
from jaxalign.datasets.own_features import load_features
from jaxalign.scoring.design import prepare
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from tests.datasets.own_data import COLUMNS, FEATURES, FLAGS, LINES, MIXED, PASSAGES, RESPONSES, TEXTS, write_table


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path)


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
        ceiling = find_ceiling(prepare(benchmark))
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


def test_each_file_keeps_its_subject_and_a_missing_repeat_is_left_out(tmp_path):
    (tmp_path / "t.csv").write_text("text,session\na,1\nb,1\nb,2\n")
    for subject, values in {"one": [[1.0, 2], [3, 4], [5, 8]], "two": [[10.0], [20], [40]]}.items():
        np.save(tmp_path / f"{subject}.npy", values)
    files = [tmp_path / "one.npy", tmp_path / "two.npy"]
    benchmark = jaxalign.load_benchmark(
        tmp_path / "t.csv", text_column="text", repeat_column="session", responses=files
    )
    assert benchmark.subjects.tolist() == ["one", "one", "two"]
    assert benchmark.responses.tolist() == [[1, 2, 10], [4, 6, 30]]


def test_the_noise_of_repeats_is_the_residual_of_a_two_way_anova():
    values = np.random.default_rng(3).normal(size=(3, 8, 2))
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean((0, 1))
    repeats = jaxalign.Benchmark.from_arrays(TEXTS[:8], values).repeats
    assert repeats.freedom.tolist() == [14, 14]
    np.testing.assert_allclose(repeats.noise, np.square(residuals).sum((0, 1)) / 14)
