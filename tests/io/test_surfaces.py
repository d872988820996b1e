"""Surfaces and tables of responses, in and out. All responses are simulated."""

import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2, gifti

import jaxalign
from jaxalign.datasets.maps import write_maps
from jaxalign.errors import InputError
from jaxalign.io import map_pictures
from jaxalign.io.nifti import Mask
from jaxalign.io.surface import open_surface

VALUES = np.random.default_rng(0).normal(size=(12, 9)).astype(np.float32)
STANDARD = (VALUES - VALUES.mean(0)) / VALUES.std(0)
DENSE = (
    cifti2.BrainModelAxis.from_surface([0, 2, 3], 6, "cortex_left")
    + cifti2.BrainModelAxis.from_surface([1, 2, 4, 5], 6, "cortex_right")
    + cifti2.BrainModelAxis.from_mask(np.ones((2, 1, 1)), "thalamus_left", np.eye(4))
)
TEXTS = [f"Sentence {number}." for number in range(12)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words.csv").write_text("word,onset\nwe,2\nsaw,9\nten,15\nboats,22\n")
    pd.DataFrame({"id": np.arange(12) ** 2, "text": TEXTS}).to_csv("stimuli.csv", index=False)
    return tmp_path


def save_gifti(name, rows, structure=None, labels=None):
    image = gifti.GiftiImage(darrays=[gifti.GiftiDataArray(np.asarray(row, np.float32)) for row in rows])
    image.meta.update({"AnatomicalStructurePrimary": structure} if structure else {})
    for key, text in (labels or {}).items():
        image.labeltable.labels.append(label := gifti.GiftiLabel(key))
        label.label = text
    nibabel.save(image, name)


def save_cifti(name, values, columns, rows=None):
    nibabel.save(nibabel.Cifti2Image(values, (rows or cifti2.SeriesAxis(0, 2, len(values)), columns)), name)


def story(*files, **options):
    pd.DataFrame({"words": "words.csv", "responses": files}).to_csv("runs.csv", index=False)
    return jaxalign.load_benchmark("runs.csv", tr=2, progress=False, **options)


def sentences(*files, **options):
    return jaxalign.load_benchmark("stimuli.csv", text_column="text", responses=files, **options)


@pytest.mark.parametrize("name", ["s_hemi-{}_bold.func.gii", "{}h.s.gii", "s.{}.func.gii"])
def test_two_hemispheres_are_one_subject_and_come_back_as_two(name):
    left, right = name.format("L"), name.format("R")
    save_gifti(left, VALUES[:, :4])
    save_gifti(right, [VALUES[:, 4:].T], "CortexRight")  # as one array of [vertex, scan]
    heard, read = story(right, left), sentences(right, left)
    np.testing.assert_allclose(heard.responses, STANDARD, atol=1e-5)
    np.testing.assert_array_equal(read.responses, VALUES)
    assert heard.repeats is None and len(set(read.subjects)) == 1 and read.targets[3:5].tolist() == ["L_3", "R_0"]
    images = list(map(nibabel.load, write_maps(heard, {"layers": VALUES[:2]}, "out")))
    assert [image.meta["AnatomicalStructurePrimary"] for image in images] == ["CortexLeft", "CortexRight"]
    np.testing.assert_array_equal(np.hstack([image.agg_data() for image in images]), VALUES[:2])


def test_hemispheres_are_never_averaged_as_repeats():
    save_gifti("a.gii", VALUES, "CortexLeft")
    save_gifti("b.gii", VALUES, "CortexRight")
    with pytest.raises(InputError, match="differ in their hemispheres"):
        story("a.gii", "b.gii")


def test_a_gifti_mask_and_atlas_bring_their_other_side():
    for side, structure in ("lh", "CortexLeft"), ("rh", "CortexRight"):
        save_gifti(f"{side}.bold.gii", VALUES[:, :4], structure)
        save_gifti(f"{side}.mask.gii", [[1, 1, 0, 1]])
        save_gifti(f"{side}.label.gii", [[0, 1, 1, 2]], labels={0: "???", 1: "insula", 2: f"{side} pole"})
    benchmark = story("lh.bold.gii", "rh.bold.gii", mask="rh.mask.gii")
    np.testing.assert_allclose(benchmark.responses, STANDARD[:, [0, 1, 3] * 2], atol=1e-5)
    surface = benchmark.masks["all"]
    assert surface.labels("lh.label.gii").tolist() == ["", "L insula", "lh pole", "", "R insula", "rh pole"]
    assert nibabel.load(write_maps(benchmark, {"r": np.arange(1, 7)}, "out")[1]).agg_data().tolist() == [4, 5, 0, 6]
    save_gifti("rh.label.gii", [[1] * 5])
    with pytest.raises(InputError, match="must be one map of 4 vertices"):
        surface.labels("lh.label.gii")


def test_cifti_comes_back_on_its_own_axis_and_takes_an_atlas_with_other_vertices():
    parcels = cifti2.ParcelsAxis.from_brain_models([("a", DENSE[:3]), ("b", DENSE[3:7]), ("c", DENSE[7:])])
    save_cifti("s.dtseries.nii", VALUES, DENSE)
    save_cifti("s.pscalar.nii", VALUES[:, :3], parcels, cifti2.ScalarAxis(TEXTS))
    whole = [cifti2.BrainModelAxis.from_mask(np.ones(6), side) for side in ("cortex_right", "cortex_left")]
    table = cifti2.LabelAxis(["atlas"], {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", "x", "y"])})
    save_cifti("a.dlabel.nii", np.float32([[1, 2, 2, 1, 2, 0, 1, 2, 0, 1, 2, 2]]), whole[0] + whole[1], table)
    dense, parcellated = story("s.dtseries.nii"), sentences("s.pscalar.nii")
    np.testing.assert_allclose(dense.responses, STANDARD, atol=1e-5)
    assert parcellated.named_targets and parcellated.targets.tolist() == ["a", "b", "c"] and not dense.named_targets
    for benchmark, axis, code, regions in (dense, DENSE, 3006, "x-xyyy---"), (parcellated, parcels, 3008, "xy-"):
        (image,) = map(nibabel.load, write_maps(benchmark, {"r": VALUES[0, : len(axis)]}, "out"))
        assert image.header.get_axis(1) == axis and image.nifti_header["intent_code"] == code
        np.testing.assert_array_equal(image.get_fdata(), VALUES[:1, : len(axis)])
        (surface,) = benchmark.masks.values()
        assert "".join(name or "-" for name in surface.labels("a.dlabel.nii")) == regions
    save_cifti(
        "a.dlabel.nii", np.ones((1, 7), np.float32), cifti2.BrainModelAxis.from_mask(np.ones(7), "cortex_left"), table
    )
    with pytest.raises(InputError, match="on another mesh"):
        surface.labels("a.dlabel.nii")


def test_maps_are_not_turned_to_fit_the_table():
    save_gifti("a.gii", VALUES.T)
    with pytest.raises(InputError, match="has 9 rows or maps"):
        sentences("a.gii")


def test_a_volume_s_atlas_takes_its_names_from_beside_it(folder):
    for name, values, size in ("mask", [1, 0, 1, 1], 1), ("atlas", [7, 7, 0, 9], 1), ("coarse", [1] * 4, 2):
        nibabel.save(
            nibabel.Nifti1Image(np.float32(values).reshape(2, 2, 1), np.diag([size] * 3 + [1])), f"{name}.nii.gz"
        )
    (folder / "atlas.tsv").write_text("index\tname\n7\tIFG\n")
    assert Mask.read("mask.nii.gz").labels("atlas.nii.gz").tolist() == ["IFG", "", "9"]
    with pytest.raises(InputError, match="different affines"):
        Mask.read("mask.nii.gz").labels("coarse.nii.gz")


def test_slices_have_left_on_the_left_and_the_front_at_the_top():
    pytest.importorskip("nilearn")
    nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 1)), np.diag([-2, 2, 2, 1])), "mask.nii")
    (view,) = map_pictures.views(Mask.read("mask.nii"))
    assert view.targets.tolist() == [[3, 1], [2, 0]]


def test_a_mesh_beside_the_data_is_drawn_on_and_without_one_a_line_says_so(folder, caplog, monkeypatch):
    pytest.importorskip("nilearn")
    save_gifti("lh.bold.gii", VALUES[:, :6])
    benchmark, maps = story("lh.bold.gii"), {"r": VALUES[0, :6]}
    write_maps(benchmark, maps, "out")
    assert "--mask=FILE.surf.gii" in caplog.text and not list(folder.glob("out/*.png"))

    points = np.float32([*np.eye(3), *-np.eye(3)])  # right, front, top, left, back, bottom
    triangles = np.int32([[x, y, z] for x in (0, 3) for y in (1, 4) for z in (2, 5)])
    arrays = [gifti.GiftiDataArray(points, "pointset"), gifti.GiftiDataArray(triangles, "triangle")]
    nibabel.save(gifti.GiftiImage(darrays=arrays), "lh.inflated.surf.gii")
    lateral, medial = (view.targets for view in map_pictures.views(benchmark.masks["all"]))
    assert (lateral[210, [10, 210, -10]].tolist(), lateral[10, 210]) == ([1, 3, 4], 2)
    assert medial[210, [10, 210, -10]].tolist() == [4, 0, 1]
    write_maps(benchmark, maps, "out")
    assert (folder / "out" / "all_r.png").exists()

    monkeypatch.setitem(sys.modules, "nilearn", None)
    assert write_maps(benchmark, maps, "out")[0].exists() and "install Nilearn" in caplog.text
    assert not list(folder.glob("out/*.png"))


@pytest.mark.parametrize(("name", "drawn"), [("lh.bold.gii", 2), ("hemi-L_space-onavg.gii", 0)])
def test_fsaverage5_is_not_taken_for_another_mesh_of_its_size(folder, name, drawn):
    pytest.importorskip("nilearn")
    save_gifti(name, np.zeros((1, 10242)))
    assert len(map_pictures.views(open_surface([folder / name], None)[0])) == drawn


def test_a_table_for_each_subject_is_matched_by_ids_or_in_order():
    frame = pd.DataFrame(VALUES[:, :2], columns=["ifg", "mfg"])
    frame.assign(id=np.arange(12.0) ** 2, kind="x", subject=1)[::-1].to_csv("ann.csv", index=False)
    frame[["mfg", "ifg"]].assign(count=range(12)).to_csv("bo.tsv", sep="\t")
    frame.assign(text=TEXTS)[::-1].to_excel("cy.xlsx", index=False)
    benchmark = sentences("ann.csv", "bo.tsv", "cy.xlsx")
    np.testing.assert_allclose(benchmark.responses, VALUES[:, [0, 1, 1, 0, 0, 1]], atol=1e-6)
    assert benchmark.named_targets and benchmark.targets.tolist() == ["ifg", "mfg", "mfg", "ifg", "ifg", "mfg"]
    assert benchmark.subjects[::2].tolist() == ["ann", "bo", "cy"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(item=np.arange(12) ** 2)[::-1], "column 'id' in another order"),
        (lambda frame: frame.assign(code=np.arange(12) ** 2)[::-1], "column 'id' in another order"),
        (lambda frame: frame.assign(b=["0.5x", *VALUES[1:, 1]]), "must hold numbers"),
        (lambda frame: frame.assign(subject=[1, 2] * 6), "several subjects"),
        (lambda frame: frame.rename(columns={"a": 0.25, "b": -1.5}), "must name the targets"),
        (lambda frame: frame[:-1], "does not fit the 12 rows"),
    ],
)
def test_response_tables_that_are_refused(change, message):
    change(pd.DataFrame(VALUES[:, :2], columns=["a", "b"])).to_csv("s.csv", index=False)
    with pytest.raises(InputError, match=message):
        sentences("s.csv")


def test_a_story_s_regions_may_be_in_tables_whose_columns_agree():
    frame = pd.DataFrame(VALUES[:, :2], columns=["ifg", "mfg"])
    frame.assign(seconds=1.5 * np.arange(12)).to_csv("a.csv", index=False)
    frame[["mfg", "ifg"]].to_csv("b.csv", index=False)
    benchmark = story("a.csv")
    np.testing.assert_allclose(benchmark.responses, STANDARD[:, :2], atol=1e-5)
    assert benchmark.targets.tolist() == ["ifg", "mfg"] and "seconds" in benchmark.notes[0]
    with pytest.raises(InputError, match="vertices or columns"):
        story("a.csv", "b.csv")


def test_a_code_in_a_table_of_responses_is_refused_until_it_is_declared():
    pd.DataFrame({"ifg": [-999, *VALUES[1:, 0]], "mfg": VALUES[:, 1]}).to_parquet("a.parquet")
    for load in story, sentences:
        with pytest.raises(InputError, match="--missing=-999"):
            load("a.parquet")
        assert np.argwhere(np.isnan(load("a.parquet", missing=[-999]).responses)).tolist() == [[0, 0]]
