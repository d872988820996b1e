from concurrent.futures import CancelledError

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats

from jaxalign.ecog import Recording, Targets, lagged_encoding, simulate_signal
from jaxalign.ecog.encoding import electrode_selection, surrogates
from jaxalign.ecog.encoding.least_squares import make_design
from tests.ecog import plain_encoding as plain
from tests.ecog import podcast_folder

RATE, SECONDS, WORDS, UNITS = 64, 90, 303, 6


def story(seed):
    """Onsets run to both ends of the recording, and one steps back."""
    random = np.random.default_rng(seed)
    onsets = np.sort(np.r_[0, SECONDS - 0.01, random.uniform(0, SECONDS, WORDS - 2)])
    onsets[[50, 52]] = onsets[[52, 50]]
    return onsets, random.standard_normal((WORDS, UNITS))


def encode(strengths, seed=0, **options):
    onsets, vectors = story(seed)
    signal = simulate_signal(onsets, vectors, RATE, SECONDS, np.array(strengths), -500, seed + 1)
    recording = Recording.from_arrays(signal, RATE, ["word"] * WORDS, onsets)
    return lagged_encoding(recording, Targets(vectors={"own": vectors}), progress=False, **options)


@pytest.mark.parametrize("kind", ["plain", "ill-conditioned", "repeated unit", "unit of one fold", "drifting"])
def test_r_matches_scikit_learn(kind):
    onsets, vectors = story(1)
    series = simulate_signal(onsets, vectors, RATE, SECONDS, np.ones(1))[0].astype(float)
    if kind == "ill-conditioned":
        vectors = 50 + (vectors * np.geomspace(1, 1e-4, UNITS)) @ scipy.stats.ortho_group.rvs(UNITS, random_state=0)
    elif kind == "repeated unit":
        vectors[:, 0] = 2 * vectors[:, 1]
    elif kind == "unit of one fold":
        vectors[20:, 0] = vectors[20:, 1]
    elif kind == "drifting":
        series = 1e-5 * (series + 1e4 + np.linspace(0, 30, len(series)))
    design = make_design(vectors, onsets, RATE, [(0, len(series))])
    expected = plain.held_out_r(vectors, plain.responses(series, onsets, RATE))
    np.testing.assert_allclose(design.r(design.spectrum(series)), expected, atol=1e-5)


@pytest.mark.parametrize("samples", [5760, 1024, 2025, 2250])
def test_a_surrogate_keeps_amplitudes_and_has_uniform_phases(samples):
    series, grid = np.random.default_rng(0).standard_normal(samples) + 1, surrogates.choose_grid(samples)
    draw = jax.jit(surrogates.surrogate, static_argnums=2)
    same, first, second = (
        np.asarray(draw(surrogates.transform(series, grid), np.uint32(seed), grid), float)[
            surrogates.places(np.arange(samples), grid)
        ]
        for seed in range(3)
    )
    np.testing.assert_allclose(same, series, atol=1e-5)
    turns = np.fft.rfft([first, second]) / np.fft.rfft(series)
    np.testing.assert_allclose(np.abs(turns), 1, atol=1e-3)
    np.testing.assert_allclose(turns[:, [0] if samples % 2 else [0, -1]], 1, atol=1e-4)
    for angles in map(np.angle, (turns[0], turns[0] / turns[1], turns[0, 1:] / turns[0, :-1])):
        assert scipy.stats.kstest(angles, "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3


def test_the_null_matches_refitting_on_numpy_surrogates():
    (onsets, vectors), random = story(2), np.random.default_rng(0)
    series = simulate_signal(onsets, vectors, RATE, SECONDS, np.ones(1))[0].astype(float)
    design = make_design(vectors, onsets, RATE, [(0, len(series))])
    spectrum, count = design.spectrum(series), 400 + -400 % design.batch
    seeds = np.arange(1, count + 1, dtype=np.uint32).reshape(-1, design.batch)
    ours = np.concatenate([design.surrogate_r(spectrum, batch).max(axis=1) for batch in seeds])
    refitted = (plain.responses(plain.surrogate(series, random), onsets, RATE) for _ in range(150))
    theirs = [plain.held_out_r(vectors, each, lambda x, y: np.linalg.pinv(x) @ y).max() for each in refitted]
    assert scipy.stats.ks_2samp(ours, theirs).pvalue > 0.01


def test_an_accelerators_batches_give_the_same_test(monkeypatch):
    expected = encode([0, 0], surrogates=100).electrodes
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    pd.testing.assert_frame_equal(encode([0, 0], surrogates=100).electrodes, expected, atol=1e-6)


def test_p_values_that_stop_early_are_valid():
    random = np.random.default_rng(0)
    p = np.array([electrode_selection.p_value(random.random(499) >= random.random(), False)[0] for _ in range(20_000)])
    for level in (0.01, 0.04, 0.1, 0.5):
        assert (p <= level).mean() == pytest.approx(level, abs=3 * np.sqrt(level / len(p)))
    assert electrode_selection.p_value(np.zeros(99, bool), published=False) == (0.01, 99)
    assert electrode_selection.p_value(np.arange(100) < 30, published=True) == (0.3, 100)


def test_on_noise_nothing_is_selected_and_the_note_says_so():
    result = encode([0] * 12, surrogates=1500)
    assert not result.electrodes["selected"].any() and result.electrodes["surrogates"].median() < 200
    assert "no electrode was selected: none is significant" in result.record["notes"][0]


def test_too_few_surrogates_are_named_as_the_cause():
    assert "more surrogates may find them" in encode([2, 0], surrogates=50).record["notes"][0]


def test_a_run_resumes_only_with_the_same_signal_and_settings(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxalign.ecog.figures.plot_encoding", lambda *_: None)
    scored, score = [], electrode_selection.score_electrode
    monkeypatch.setattr(electrode_selection, "score_electrode", lambda *given: scored.append(given[3]) or score(*given))
    options = {"out": tmp_path, "surrogates": 60, "fdr": 0.05}
    first = encode([2, 2, 0], **options)
    assert first.electrodes["selected"].tolist() == [True, True, False]
    assert first.electrodes["peak_lag_ms"][:2].tolist() == pytest.approx([-500, -500], abs=25)
    next((tmp_path / "resume").iterdir()).write_bytes(b"PK\3\4 cut short")
    pd.testing.assert_frame_equal(encode([2, 2, 0], **options).electrodes, first.electrodes)
    assert len(scored) == 3 + 1
    encode([2, 1, 0], **options)
    assert scored[4:] == ["1"]
    encode([2, 1, 0], **options | {"surrogates": 61})
    assert len(scored) == 5 + 3


def test_a_signal_planted_on_the_real_words_is_found_at_its_lag(shared, tmp_path, command):
    podcast_folder.write_planted(tmp_path / "bids", shared, [0.4, 0], lag_ms=300)
    flags = f"--glove={shared / podcast_folder.GLOVE}", "--surrogates=48", "--fdr=0.05"
    done = command("lags", f"--recording={tmp_path / 'bids'}", f"--out={tmp_path}", *flags)
    assert "Estimate: lagged encoding takes" in done.stderr and "glove: 2 of 4 electrodes selected" in done.stdout
    found = pd.read_csv(tmp_path / "encoding_electrodes.csv").query("selected")
    assert found[["subject", "electrode"]].to_numpy().tolist() == [["sub-01", "G0"], ["sub-02", "G0"]]
    assert found["peak_lag_ms"].tolist() == pytest.approx([300, 300], abs=25)

    _, onsets, vectors = podcast_folder.real_words(shared)
    series = simulate_signal(onsets, vectors, 512, 1800, np.array([0.4]), 300, seed=1)[0]
    known = ~np.isnan(vectors[:, 0])
    expected = plain.held_out_r(vectors[known], plain.responses(series, onsets[known], 512))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "encoding_by_lag.csv")["r"][:161], expected, atol=1e-5)
    assert (tmp_path / "r_by_lag.png").exists()


def test_electrodes_are_selected_by_q_and_not_by_p():
    table = encode([2, 0, 0, 0], surrogates=50, fdr=0.05).electrodes
    np.testing.assert_allclose(table["q"], scipy.stats.false_discovery_control(table["p"]))
    assert table["p"][0] == 1 / 51 and not table["selected"].any()


@pytest.mark.parametrize(
    ("changes", "name"), [({"lags": [0], "seed": 1}, "quick"), ({"surrogates": 0}, "quick (changed)")]
)
def test_a_changed_protocol_is_reported_as_changed(changes, name):
    assert set(encode([0], protocol="quick", **changes).electrodes["protocol"]) == {name}


def test_an_electrodes_test_can_be_given_up_between_surrogates(monkeypatch):
    def given_up():
        raise CancelledError

    monkeypatch.setattr(electrode_selection, "stop_if_given_up", given_up)
    with pytest.raises(CancelledError):
        encode([2], surrogates=50)
