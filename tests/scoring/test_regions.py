"""Scores by region, on simulated responses."""

import dataclasses

import nibabel
import numpy as np
import pandas as pd
import pytest

import jaxalign
from jaxalign.datasets.regions import with_regions
from jaxalign.encoding.solvers import streamed
from jaxalign.io.nifti import Mask
from jaxalign.scoring import fitting
from jaxalign.scoring.design import prepare
from jaxalign.scoring.display.titles import data_titles
from jaxalign.scoring.result import Result
from jaxalign.scoring.statistics.regions import find_regions

ROWS, UNITS, SUBJECTS = 120, 6, 6
TEXTS = [f"Boat {'so ' * (row % 5)}{row}." for row in range(ROWS)]
QUICK = jaxalign.Protocol(resamples=125)
WEAK = "<b>$weak^$</b>"


def benchmark_of(responses, **more):
    return jaxalign.Benchmark.from_arrays(TEXTS, responses, context=np.arange(ROWS) // 4, simulated=True, **more)


def study(seed, sizes=(2.0, 0.6)):
    """In each subject, a strong target follows layer 0 and a weak one layer 1. The last subject has two strong ones."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(2, ROWS, UNITS))
    layers = np.array([0, 1] * (SUBJECTS - 1) + [0, 0])
    responses = features[layers, :, 0].T * np.take(sizes, layers) + random.normal(size=(ROWS, len(layers)))
    subjects = np.repeat(np.arange(SUBJECTS), 2)
    return features, benchmark_of(responses, subjects=subjects, regions=np.take(["strong", WEAK], layers))


def only(benchmark, region):
    """The other targets are constant, so they sway no choice and get no score, and no new shape is compiled."""
    return benchmark_of(np.where(benchmark.regions == region, benchmark.responses, 0), subjects=benchmark.subjects)


@pytest.fixture(scope="module")
def scored():
    features, benchmark = study(0)
    return features, benchmark, jaxalign.score(features, benchmark, QUICK, cache=False)


def assert_as_if_alone(result, alone, region):
    rows = result.region_frame().query("region == @region")
    gains = alone.gain_frame()[["gain", "gain_low", "gain_high"]]
    expected = np.concatenate([alone.to_frame()[["r", "r_low", "r_high"]], gains]).astype(float)
    np.testing.assert_allclose(rows[["r", "r_low", "r_high"]], expected, atol=2e-5)


def test_a_region_scores_as_it_would_alone_and_the_whole_as_without_regions(scored):
    features, benchmark, result = scored
    assert_as_if_alone(result, jaxalign.score(features, only(benchmark, WEAK), QUICK), WEAK)
    plain = jaxalign.score(features, dataclasses.replace(benchmark, regions=None), QUICK)
    for name in ("by_fold", "draws", "gain", "gain_draws"):
        np.testing.assert_allclose(getattr(result, name), getattr(plain, name), atol=2e-6)
    pd.testing.assert_frame_equal(result.fold_frame(), plain.fold_frame(), atol=2e-6)
    assert not plain.regions and plain.region_frame().empty

    weak = result.region_frame().query("headline").set_index("region").loc[WEAK]
    assert (weak["chosen_layers"], weak["subjects"]) == ("1", SUBJECTS - 1)
    # The layer that suits all targets would tell nothing of this region.
    assert abs(np.median(plain.by_target[plain.headline, benchmark.regions == WEAK])) < 0.15 < weak["r_low"]


def test_solvers_that_fit_regions_apart_give_the_same(scored, monkeypatch):
    features, benchmark, _ = scored
    design = prepare(benchmark, QUICK)
    arguments = features, design.responses, design.target_sets[0], design.fitting, False, None, np.arange(12) % 2
    together = fitting.fit_layers(*arguments)
    monkeypatch.setattr(fitting, "choose_solver", lambda *_: streamed.solve)
    for one, other in zip(together, fitting.fit_layers(*arguments), strict=True):
        for name in ("r", "alpha", "inner_error", "sums"):
            np.testing.assert_allclose(getattr(one.regional, name), getattr(other.regional, name), atol=1e-4)


def test_similarity_by_region_is_that_of_its_targets(scored):
    features, benchmark, _ = scored
    protocol = jaxalign.Protocol(estimator="cka", resamples=50)
    own = benchmark.regions == WEAK
    alone = benchmark_of(benchmark.responses[:, own], subjects=benchmark.subjects[own])
    assert_as_if_alone(*(jaxalign.score(features, each, protocol) for each in (benchmark, alone)), WEAK)


def test_intervals_cover_the_mean_of_many_studies():
    """A score estimates what a fit to this many rows reaches on new ones, which is the mean over repeated studies."""
    scores = np.array([jaxalign.score(*study(seed), QUICK).region_scores[:, [2, -1]] for seed in range(12)])
    truth = scores[..., 0].mean(axis=0)
    assert truth[:, 0] == pytest.approx([0.6 / np.hypot(0.6, 1), 2 / np.hypot(2, 1)], abs=0.06)
    assert ((scores[..., 1] < truth) & (truth < scores[..., 2])).mean() >= 0.9
    assert (scores[..., 2] - scores[..., 1] < 10 * scores[..., 0].std(axis=0)).mean() >= 0.9


def test_a_region_has_a_ceiling_only_if_its_own_is_certain():
    random = np.random.default_rng(0)
    features = random.normal(size=(2, ROWS, UNITS))
    responses = features[0, :, :1] * np.tile([2, 0], SUBJECTS) + random.normal(size=(ROWS, 2 * SUBJECTS))
    benchmark = benchmark_of(responses, subjects=np.repeat(np.arange(SUBJECTS), 2), targets=["mfg", "ifg"] * SUBJECTS)
    result = jaxalign.score(features, benchmark, QUICK)
    assert result.regions == ["mfg", "ifg"]
    np.testing.assert_allclose(result.region_ceilings, [2 / np.hypot(2, 1), np.nan], atol=0.04)
    assert result.region_normalised[0, 0] == pytest.approx(result.region_scores[0, 0, 0] / result.region_ceilings[0])


@pytest.mark.parametrize(
    ("targets", "subjects", "regions"),
    [
        (["a", "b"], None, 2),
        (["a", "a"], [1, 2], 0),
        (["ann", "bo"], ["ann", "bo"], 0),
        ([f"voxel{number}" for number in range(129)], None, 0),
    ],
)
def test_which_names_are_regions(targets, subjects, regions):
    responses = np.random.default_rng(0).normal(size=(ROWS, len(targets)))
    assert len(find_regions(prepare(benchmark_of(responses, targets=targets, subjects=subjects)))) == regions


def test_regions_come_from_tables_and_variables(tmp_path):
    benchmark = benchmark_of(np.eye(ROWS, 4), subjects=["a", "a", "b", "b"], targets=["Fz", "Pz"] * 2)
    (table := tmp_path / "rois.csv").write_text("subject,target,region\na,Fz,front\nb,Fz,\nb,Pz,back\n")
    assert with_regions(benchmark, table).regions.tolist() == ["front", "", "", "back"]
    np.savez(tmp_path / "rois.npz", roi=[7, np.nan], other=[1, 2, 3])
    assert with_regions(benchmark, f"{tmp_path}/rois.npz:roi").regions.tolist() == ["7", ""] * 2
    assert with_regions(benchmark, "targets").regions.tolist() == ["Fz", "Pz"] * 2
    misspelt = with_regions(benchmark, {"Fz": "front", "pz": "back", "Pz": None})
    assert misspelt.regions.tolist() == ["front", ""] * 2 and "'pz'" in misspelt.notes[0]
    table.write_text("target,region\nFz,front\nFz,back\n")
    for source, fault in [(table, "both"), ({"Cz": "top"}, "none"), (f"{tmp_path}/rois.npz:other", "3 labels")]:
        with pytest.raises(jaxalign.InputError, match=fault):
            with_regions(benchmark, source)


def test_regions_come_from_an_atlas_through_each_mask(tmp_path):
    for name, values in {"a": [1, 1, 0], "b": [0, 1, 1], "atlas": [5, 0, 9]}.items():
        nibabel.save(nibabel.Nifti1Image(np.int16([[values]]), np.eye(4)), tmp_path / f"{name}.nii")
    benchmark = benchmark_of(np.eye(ROWS, 4), subjects=["a", "a", "b", "b"])
    masked = dataclasses.replace(benchmark, masks={name: Mask.read(tmp_path / f"{name}.nii") for name in "ab"})
    assert with_regions(masked, tmp_path / "atlas.nii").regions.tolist() == ["5", "", "", "9"]
    with pytest.raises(jaxalign.InputError, match="--mask"):
        with_regions(benchmark, tmp_path / "atlas.nii")


def test_models_are_compared_in_a_region_as_they_would_be_there_alone(scored, tmp_path):
    features, benchmark, result = scored
    result.save(tmp_path / "result.npz")
    worse = features[[0, 0]]
    rows = jaxalign.compare_regions(Result.load(tmp_path / "result.npz"), jaxalign.score(worse, benchmark, QUICK))
    alone = jaxalign.compare(*(jaxalign.score(each, only(benchmark, WEAK), QUICK) for each in (features, worse)))
    weak, strong = rows.itertuples()
    assert (weak.difference, weak.low, weak.high) == pytest.approx((alone.difference, alone.low, alone.high), abs=2e-5)
    assert weak.q < 0.05 and strong.difference == pytest.approx(0, abs=1e-6)


def test_a_result_shows_itself(scored):
    result = dataclasses.replace(scored[2], benchmark="/long/path/<i>eeg.csv")
    html, value = result._repr_html_(), f"{result.region_scores[0, result.headline, 0]:.3f}"
    assert value in html and value in str(result) and "SIMULATED" in html and "/long" not in html + str(result)
    assert "<i>" not in html and WEAK not in html and "&lt;i&gt;eeg" in html
    figure = result.plot("region")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [WEAK, "strong"]
    assert figure._repr_png_().startswith(b"\x89PNG")
    np.testing.assert_array_equal(result.plot().axes[0].lines[0].get_ydata(), result.r[:2])


def test_titles_are_short_and_distinct():
    titles = {
        "/a/eeg.csv": "a/eeg",
        "/b/eeg.csv": "b/eeg.csv",
        "/b/eeg.tsv": "eeg.tsv",
        "/b/rt.tsv.gz [mask=x/y.nii] #0a1b2c": "rt [mask=x/y.nii] #0a1b2c",
        "N400/P600 v1.2": "N400/P600 v1.2",
    }
    assert data_titles(titles) == titles
