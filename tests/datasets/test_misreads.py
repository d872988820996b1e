"""Ordinary inputs that could be read wrongly without a word. All data are simulated."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

import jaxalign
from jaxalign.datasets.own_features import load_features
from jaxalign.datasets.repeats import among_rows
from jaxalign.datasets.response_buffer import average_repeats
from jaxalign.errors import InputError
from jaxalign.io.word_times import read_words
from jaxalign.readout.tokens import check_texts
from jaxalign.scoring.display.titles import data_titles

ROWS = 60
VALUES = np.random.default_rng(0).normal(size=(ROWS, 4))
STIMULI = pd.DataFrame({"item": np.arange(ROWS) + 1, "text": [f"we saw {row} boats" for row in range(ROWS)]})
RESPONSES = pd.DataFrame(VALUES, columns=list("wxyz"))
LABELS = ["lang", "lang", "vis", ""]


def load(table=STIMULI, **options):
    return jaxalign.load_benchmark(table, text_column="text", **options)


def test_a_frame_of_features_is_checked_and_matched_without_the_text():
    table = STIMULI.assign(y=VALUES[:, 0], frequency=VALUES[:, 1], length=np.arange(ROWS) % 7)
    benchmark = load(table, response_columns="y")
    with pytest.raises(InputError, match="responses' column 'y'"):
        load_features(table.select_dtypes("number"), benchmark)
    shuffled = table[["item"]].assign(own=VALUES[:, 2]).sample(frac=1, random_state=0)
    for frame in shuffled, shuffled.set_index("item"):
        np.testing.assert_allclose(load_features(frame, benchmark).values[0], VALUES[:, 2:3], rtol=1e-6)
    cut = table[["frequency", "length"]]
    np.testing.assert_allclose(load_features(cut, benchmark).values[0], cut, rtol=1e-6)
    for frame in cut[::-1], shuffled.set_index("item").rename_axis("number"):
        with pytest.raises(InputError, match=r"cannot be matched|another order"):
            load_features(frame, benchmark)


def test_a_variable_of_text_labels_targets_by_name(tmp_path):
    np.savez(tmp_path / "a.npz", responses=VALUES, target=list("wxyz"), roi=LABELS)
    np.savez(tmp_path / "b.npz", responses=VALUES, target=list("zyxw"))
    np.save(tmp_path / "a.npy", LABELS)
    scipy.io.savemat(tmp_path / "a.mat", {"roi": np.array(LABELS, object)})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["roi"] = LABELS
    both = [tmp_path / "a.npz", tmp_path / "b.npz"]
    for name in "a.npz:roi", "a.npy", "a.mat:roi", "a.h5:roi":
        assert load(responses=both[:1], regions=tmp_path / name).regions.tolist() == LABELS
    assert load(responses=both, regions=tmp_path / "a.npz:roi").regions.tolist() == LABELS + LABELS[::-1]
    assert load(responses=both[1:], regions=tmp_path / "a.npz:roi").regions.tolist() == LABELS[::-1]
    with pytest.raises(InputError, match="different orders"):
        load(responses=both, regions=tmp_path / "a.npy")


def test_frames_and_series_stand_for_files():
    frames = [RESPONSES[["w", "x"]], STIMULI[["item"]].join(RESPONSES[["y", "z"]])[::-1]]
    benchmark = load(responses=frames, regions=pd.Series({"w": "a", "z": "b"}))
    np.testing.assert_allclose(benchmark.responses, VALUES)
    assert benchmark.regions.tolist() == ["a", "", "", "b"]
    table = pd.DataFrame({"participant_id": benchmark.subjects, "target": list("wxyw")})
    labelled = load(responses=frames, regions=table.assign(region=["1", "N/A", "1.0", "2"]))
    assert labelled.regions.tolist() == ["1", "", "1", ""]
    assert jaxalign.Benchmark.from_arrays(STIMULI["text"], RESPONSES).targets.tolist() == list("wxyz")
    assert not jaxalign.Benchmark.from_arrays(STIMULI["text"], pd.DataFrame(VALUES)).named_targets


def test_a_frame_of_texts_is_its_only_column():
    assert check_texts(STIMULI[["text"]]) == STIMULI["text"].tolist()
    with pytest.raises(InputError, match="2 columns"):
        check_texts(STIMULI)


def test_columns_of_the_design_are_no_targets():
    rows = np.arange(ROWS)
    frame = RESPONSES.assign(part=rows // 10 + 1, who=3, place=rows % 10, silent=0, right=(VALUES[:, 0] > 0) * 1)
    benchmark = load(responses=frame)
    assert benchmark.targets.tolist() == [*"wxyz", "silent", "right"]
    assert "part, who, place" in benchmark.notes[0]


def test_shuffled_responses_need_ids(tmp_path):
    shuffled = RESPONSES.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "s.csv")
    for source in shuffled, tmp_path / "s.csv":
        with pytest.raises(InputError, match="out of order"):
            load(responses=source)
    shuffled.join(STIMULI["item"]).to_csv(tmp_path / "s.csv")
    np.testing.assert_allclose(load(responses=tmp_path / "s.csv").responses, VALUES)


def test_titles_name_the_table():
    one, other = "/lab/stim.csv + /lab/a/s1.csv + /lab/a/s2.csv", "/lab/stim.csv + /lab/b/s1.csv"
    assert data_titles([one]) == {one: "stim"}
    assert list(data_titles([one, other, "/lab/x + y.csv"]).values()) == ["stim + a/s1", "stim + b/s1", "x + y"]


def test_word_times_with_copies_or_codes_are_refused():
    words = pd.DataFrame({"word": list("abcdefgh"), "onset": np.arange(8.0) - 2})
    assert read_words(words).starts.tolist() == words["onset"].tolist()
    for copied in pd.concat([words, words[2:5]]), pd.concat([words, words]).sort_values("onset"):
        with pytest.raises(InputError, match="pasted twice"):
            read_words(copied)
    for onsets in [-999, 1, 2, 3], [-1, -1, 2, 3], [0, -1, 2, 3]:
        with pytest.raises(InputError, match="looks like a code"):
            read_words(words[:4].assign(onset=onsets))


@pytest.mark.parametrize("seed", range(5))
def test_copies_are_told_from_reliable_repeats(seed):
    random = np.random.default_rng(seed)
    real = random.normal(size=(ROWS, 1)) + 0.2 * random.normal(size=(2, ROWS, 1))
    ratings, counts = np.clip(np.round(4 + real), 1, 7), random.poisson(0.1, real.shape).astype(float)
    partly = np.where(np.arange(ROWS)[:, None] < ROWS // 2, real[0], real)
    honest, copied = [real, ratings, counts, np.maximum(real, 0)], [ratings[[0, 0]], ratings[[0, 1, 0, 1]], partly]
    for index, values in enumerate(honest + copied):
        as_rows = among_rows(values.reshape(-1, 1), np.tile(np.arange(ROWS), len(values)))
        assert average_repeats(values)[1].copied == as_rows.copied == (index >= len(honest))


def test_copies_get_no_ceiling_and_the_nested_mark_has_room():
    benchmark = jaxalign.Benchmark.from_arrays(STIMULI["text"], np.stack([VALUES, VALUES]), simulated=True)
    result = jaxalign.score(np.stack([VALUES, VALUES[::-1]]), benchmark, "grouped", progress=False, cache=False)
    assert np.isnan(result.ceiling) and "identical copies" in str(result)
    axes = result.plot().axes[0]
    assert axes.get_xticklabels()[-1].get_text() == "nested"
    assert axes.get_xlim()[1] - axes.get_xticks()[-1] > 0.05 * np.ptp(axes.get_xlim())
