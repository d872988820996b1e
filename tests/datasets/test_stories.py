"""Story-listening fMRI, on simulated words and voxels."""

import json

import h5py
import nibabel
import numpy as np
import pandas as pd
import pytest
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import StandardScaler

import jaxalign
from jaxalign import InputError
from jaxalign.datasets import response_buffer
from jaxalign.encoding.resampling import delayed, lanczos_weights
from jaxalign.scoring.design import prepare
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from tests import oracles

SCANS, VOXELS, UNITS = (50, 80, 65, 70), 24, 6
AFFINE = np.diag([-2.0, 2, 3, 1])
MASK = np.random.default_rng(0).permutation(np.arange(60) < VOXELS).reshape(3, 4, 5)


def design(features, word_times, scan_times):
    """One run's regressors, written out from their definition."""
    distance = (scan_times[:, None] - word_times[None]) / 2
    resampled = np.where(np.abs(distance) <= 3, np.sinc(distance) * np.sinc(distance / 3), 0) @ features
    centred = resampled - resampled.mean(0)
    return np.hstack([np.vstack([np.zeros((delay, features.shape[1])), centred[:-delay]]) for delay in (1, 2, 3, 4)])


def simulate(seed=0, repeats=1, noise=1.0):
    """Runs, each word's features, and each run's regressors and noiseless signal. The last run may be repeated."""
    random = np.random.default_rng(seed)
    weights, runs, features, designs, signals = random.normal(size=(4 * UNITS, VOXELS)) / 8, [], [], [], []
    for index, scans in enumerate(SCANS):
        times, scan_times = np.sort(random.uniform(0.2, 2 * scans - 2, 3 * scans)).round(3), 2.0 * np.arange(scans) + 1
        features.append(random.normal(size=(len(times), UNITS)))
        designs.append(design(features[-1], times, scan_times))
        signals.append(designs[-1] @ weights)
        words = random.choice(["the", "NA", "null", "monkey,", "=took", "a", "photo"], len(times)).tolist()
        for _ in range(repeats if index == len(SCANS) - 1 else 1):
            bold = 1000 * (index + 1) + 5 * (signals[-1] + noise * random.normal(size=(scans, VOXELS)))
            runs.append(jaxalign.Run(f"story{index}", words, times, bold.astype(np.float32), scan_times))
    return runs, np.concatenate(features), designs, signals


def write_textgrid(path, words, times):
    half = np.diff(times).min() / 4 + 1e-5
    spans = [(0, times[0] - half, "{BR}"), *((t - half, t + half, w) for t, w in zip(times, words, strict=True))]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 999, "<exists>", 2]
    for name, intervals in (("phone", [(0, 1, "AH0")]), ("word", spans)):
        lines += ['"IntervalTier"', f'"{name}"', 0, 999, len(intervals)]
        lines += [value for start, end, text in intervals for value in (f"{start:.7f}", f"{end:.7f}", f'"{text}"')]
    path.write_text("\n".join(map(str, lines)) + "\n")


def write_runs(folder, runs):
    """Each run in another pair of formats, with two scans to trim at its start."""
    nibabel.save(nibabel.Nifti1Image(MASK.astype(np.uint8), AFFINE), folder / "mask.nii.gz")
    lines = ["Words;Responses"]
    for index, run in enumerate(runs):
        words = folder / f"{run.name}.{'TextGrid' if run.name == 'story0' else 'tsv'}"
        if run.name == "story0":
            write_textgrid(words, run.words, run.word_times)
        else:
            frame = pd.DataFrame({"onset": run.word_times - 0.1, "duration": 0.2, "word": run.words})
            frame.to_csv(words, sep="\t", index=False)
        bold = np.vstack([np.full((2, VOXELS), 9e4, np.float32), run.responses])
        file = folder / f"bold{index}{('.nii.gz', '.hf5', '.npy')[index % 3]}"
        if index % 3 == 0:
            volumes = np.zeros((*MASK.shape, len(bold)), np.float32)
            volumes[MASK] = bold.T
            nibabel.save(nibabel.Nifti1Image(volumes, AFFINE), file)
        elif index % 3 == 1:
            with h5py.File(file, "w") as out:
                out["data"], out["other"] = bold, bold * 0
        else:
            np.save(file, bold)
        lines.append(f"{words.name};{file.name}")
    (folder / "runs.csv").write_text("\n".join(lines))
    return [f"--benchmark={folder}/runs.csv", "--tr=2", "--trim=2,0", "--first_scan=-3", f"--mask={folder}/mask.nii.gz"]


def test_the_kernel_has_its_published_values():
    weights = lanczos_weights(np.array([10.0, 11, 13, 15, 17]), 2.0 * np.arange(12)).toarray()
    np.testing.assert_allclose(weights[5], [1, 0.607927, -0.135095, 0.024317, 0], atol=1e-6)
    np.testing.assert_array_equal(
        delayed(np.array([[1], [2], [3]]), (-1, 0, 2, 5)), [[2, 1, 0, 0], [3, 2, 0, 0], [0, 3, 1, 0]]
    )


@pytest.mark.parametrize("on_disk", [False, True])
def test_from_files_to_a_map_that_matches_himalaya(tmp_path, command, monkeypatch, on_disk):
    monkeypatch.setattr(response_buffer, "MOST_BYTES_IN_MEMORY", 0 if on_disk else 2**30)
    runs, features, designs, _ = simulate()
    np.save(tmp_path / "features.npy", features)
    flags = [*write_runs(tmp_path, runs), f"--features={tmp_path}/features.npy", f"--out={tmp_path}/out"]
    done = command("score", *flags, "--test_groups=Story2")
    assert done.returncode == 0, done.stderr

    x, y = np.vstack(designs), np.vstack([StandardScaler().fit_transform(run.responses.astype(float)) for run in runs])
    groups = np.repeat(np.arange(4), SCANS)
    train, test = groups != 2, groups == 2
    x = StandardScaler().fit(x[train]).transform(x)
    inner = list(LeaveOneGroupOut().split(x[train], groups=groups[train]))
    peer = KernelRidgeCV(oracles.default_alphas(4 * UNITS), cv=inner, fit_intercept=True, warn=False)
    expected = oracles.pearson(peer.fit(x[train], y[train]).predict(x[test]), y[test])
    (path,) = (tmp_path / "out" / "maps").glob("*/all_r.nii.gz")
    image = nibabel.load(path)
    np.testing.assert_allclose(image.get_fdata()[MASK], expected, atol=1e-3)
    assert not image.get_fdata()[~MASK].any() and (image.affine == AFFINE).all()
    scores = pd.read_csv(tmp_path / "out" / "scores.csv").set_index("name")
    assert 0 < scores.r_low["nested"] < scores.r["nested"] == pytest.approx(np.median(expected), abs=1e-3)
    assert abs(scores.r["word rate and length"]) < 0.1


def test_folds_hold_out_whole_runs_and_a_text_is_never_on_both_sides():
    runs = simulate()[0]
    again = jaxalign.Run("again", runs[0].words, runs[0].word_times, runs[0].responses[::-1], runs[0].scan_times)
    (target_set,) = prepare(jaxalign.story_benchmark([*runs, again])).target_sets
    texts = np.repeat([0, 1, 2, 3, 0], [*SCANS, SCANS[0]])[target_set.rows]
    assert sorted(np.unique(texts[test]).item() for _, test in target_set.folds) == [0, 1, 2, 3]
    assert all(len(train) + len(test) == len(texts) for train, test in target_set.folds)
    (single,) = prepare(jaxalign.story_benchmark(runs[1:2])).target_sets
    assert single.contiguous and all(np.abs(train[:, None] - test).min() > 4 for train, test in single.folds)


def test_repeats_give_the_ceiling_of_their_mean():
    runs, features, _, signals = simulate(repeats=4, noise=2)
    protocol = jaxalign.Protocol(test_groups=("story3",), gains=False, resamples=0)
    result = jaxalign.score(features, jaxalign.story_benchmark(runs), protocol)
    repeats = np.array([StandardScaler().fit_transform(run.responses.astype(float)) for run in runs[3:]])
    explained = repeats.mean(0).var(0)
    signal = np.maximum(explained - (1 - explained) / 3, 0)
    np.testing.assert_allclose(result.ceiling_by_target, np.sqrt(signal / explained), atol=1e-4)
    assert result.ceiling == pytest.approx(np.median(oracles.pearson(signals[3], repeats.mean(0))), abs=0.03)


def test_shares_and_predictions_of_a_story(tmp_path, command):
    runs, features, _, signals = simulate(noise=0.3)
    flags = write_runs(tmp_path, runs[:3])
    words = sum(len(run.words) for run in runs[:3])
    for name, values in {
        "own": features[:words],
        "new": features[words:],
        "scans": np.cos(np.arange(195))[:, None],
    }.items():
        np.save(tmp_path / f"{name}.npy", values)
    done = command("banded", *flags, f"--features={tmp_path}/own.npy,{tmp_path}/scans.npy", f"--out={tmp_path}/out")
    assert done.returncode == 0, done.stderr
    own, other, together = pd.read_csv(tmp_path / "out" / "shares.csv").r
    assert own > 0.8 and abs(other) < 0.02 and own + other == pytest.approx(together, abs=1e-5)
    assert nibabel.load(tmp_path / "out" / "share_maps" / "all_shares.nii.gz").shape == (*MASK.shape, 2)
    assert json.loads((tmp_path / "out" / "shares.json").read_text())["delays"] == [1, 2, 3, 4]

    assert command("fit", *flags, f"--features={tmp_path}/own.npy", f"--out={tmp_path}/encoder.npz").returncode == 0
    pd.DataFrame({"word": runs[3].words, "time": runs[3].word_times}).to_csv(tmp_path / "new.csv", index=False)
    files = {"encoder": "encoder.npz", "input": "new.csv", "features": "new.npy", "out": "predicted.npz"}
    assert command("predict", *(f"--{flag}={tmp_path / name}" for flag, name in files.items())).returncode == 0
    assert oracles.pearson(np.load(tmp_path / "predicted.npz")["predictions"][: SCANS[3]], signals[3]).min() > 0.95


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: {"word_times": run.word_times * 1000}, "not milliseconds"),
        (lambda run: {"responses": run.responses[:, :5]}, "an earlier one"),
        (lambda run: {"responses": run.responses[1:]}, "scan times"),
        (lambda run: {"responses": np.ones((130, 80)), "scan_times": 2.0 * np.arange(130)}, "turn them"),
        (lambda run: {"name": "story0"}, "differ in their words"),
        (lambda run: {"scan_times": run.scan_times * 1.2}, "different intervals"),
    ],
)
def test_runs_that_do_not_fit_together(change, message):
    first, second, *_ = simulate()[0]
    with pytest.raises(InputError, match=message):
        jaxalign.story_benchmark([first, jaxalign.Run(**vars(second) | change(second))])


def test_a_mask_in_another_space_is_refused(tmp_path, command):
    flags = write_runs(tmp_path, simulate()[0])
    nibabel.save(nibabel.Nifti1Image(MASK.astype(np.uint8), np.eye(4)), tmp_path / "mask.nii.gz")
    done = command("score", *flags, "--model=unused", f"--out={tmp_path}/out")
    assert done.returncode == 2 and "different affines" in done.stderr


def test_another_showing_at_other_times_is_not_trained_on():
    first, second, *_ = simulate()[0]
    later = jaxalign.Run("later", second.words, second.word_times, second.responses, second.scan_times + 0.9)
    benchmark = jaxalign.story_benchmark([first, second, later])
    (target_set,) = prepare(benchmark, jaxalign.Protocol(test_groups=("later",))).target_sets
    runs = np.repeat([0, 1, 2], [SCANS[0], SCANS[1], SCANS[1]])[target_set.rows]
    assert set(runs[target_set.folds[0][0]]) == {0}
    with pytest.raises(InputError, match="give the repeats one run name"):
        prepare(benchmark)


def test_a_subject_who_lacks_a_run_keeps_whole_runs():
    runs = simulate()[0]
    others = [jaxalign.Run(**vars(run) | {"subject": "018"}) for run in runs[1:]]
    (target_set,) = prepare(jaxalign.story_benchmark([*runs, *others])).target_sets
    assert len(target_set.targets) == 2 * VOXELS and not target_set.contiguous


def test_the_ceiling_is_a_mean_over_folds_with_and_without_repeats():
    runs, _, _, signals = simulate(repeats=10, noise=2)
    prepared = prepare(jaxalign.story_benchmark(runs))
    true = [
        oracles.pearson(*pair) for pair in zip(signals, np.split(prepared.responses, np.cumsum(SCANS)), strict=False)
    ]
    assert find_ceiling(prepared).by_target.mean() == pytest.approx(np.mean(true), abs=0.03)


def test_people_are_not_averaged_as_repeats(tmp_path):
    (tmp_path / "runs.csv").write_text("words,responses,person\na.tsv,1.npy,x\na.tsv,2.npy,y")
    with pytest.raises(InputError, match="comes again with another 'person'"):
        jaxalign.load_benchmark(tmp_path / "runs.csv", tr=2)


def test_both_ends_are_trimmed_and_the_scans_keep_their_times(tmp_path):
    run = simulate()[0][1]
    pd.DataFrame({"word": run.words, "time": run.word_times}).to_csv(tmp_path / "a.csv", index=False)
    np.save(tmp_path / "a.npy", run.responses)
    (tmp_path / "runs.csv").write_text("words,responses\na.csv,a.npy")
    benchmark = jaxalign.load_benchmark(tmp_path / "runs.csv", tr=2, trim="3,5", delays=[2, 3])
    np.testing.assert_array_equal(benchmark.scans.scan_times[0], run.scan_times[3:-5])
    np.testing.assert_allclose(
        benchmark.responses, StandardScaler().fit_transform(run.responses[3:-5].astype(float)), atol=1e-5
    )
    assert benchmark.selection == {"tr": "2", "trim": "3,5", "delays": "2,3"} and benchmark.scans.delays == (2, 3)


def test_a_subject_has_one_mask(tmp_path):
    (tmp_path / "runs.csv").write_text("words,responses,mask\na.tsv,1.npy,a.nii\nb.tsv,2.npy,b.nii")
    with pytest.raises(InputError, match="line 3: subject 'all' has two masks"):
        jaxalign.load_benchmark(tmp_path / "runs.csv", tr=2)
