"""The default folds, where noise runs on across the groups' borders or the groups are lopsided."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection

import jaxalign
from jaxalign.scoring.design import prepare
from perf import studies


def only_set(benchmark, **settings):
    (target_set,) = prepare(benchmark, jaxalign.Protocol(**settings)).target_sets
    return target_set


def nearest_training_row(target_set, times=None):
    times = target_set.rows if times is None else times[target_set.rows]
    return min(np.abs(times[train][:, None] - times[test]).min() for train, test in target_set.folds)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", ["groups of 4", "unequal groups", "scattered passages", "scattered rows"])
def test_training_rows_are_neither_near_a_test_row_nor_in_its_group(layout, seed):
    _, benchmark = studies.unrelated(np.random.default_rng(seed), layout, 0.8)
    target_set, groups = only_set(benchmark), benchmark.groupings.get("fold", benchmark.groupings.get("context"))
    # Noise of AR(0.8) falls below 0.1 after ten rows, and its sample a little sooner.
    assert 7 < nearest_training_row(target_set) <= 12 and "run on" in target_set.notes[0]
    assert sorted(np.concatenate([test for _, test in target_set.folds])) == list(range(240))
    for train, test in target_set.folds:
        assert not set(groups[target_set.rows[train]]) & set(groups[target_set.rows[test]]) and len(train) > 60


@pytest.mark.parametrize("layout", ["groups of 10", "scattered passages"])
def test_unrelated_features_score_zero_on_smooth_noise(layout):
    """Folds of scattered groups give r = 0.18 here, and a third of the targets have p <= 0.05."""
    random, protocol = np.random.default_rng(0), jaxalign.Protocol(permutations=99, gains=False, resamples=0)
    results = [jaxalign.score(*studies.unrelated(random, layout, 0.8), protocol, progress=False) for _ in range(4)]
    assert abs(np.mean([result.by_target[result.headline] for result in results])) < 0.01
    assert 0.03 < np.mean([result.p <= 0.05 for result in results]) < 0.075


@pytest.mark.parametrize("offsets", [0, 2])
def test_noise_that_stops_at_the_borders_leaves_the_folds_alone(offsets):
    target_set = only_set(studies.unrelated(np.random.default_rng(0), "groups of 10", 0, 0, offsets)[1])
    assert not target_set.notes and all(len(train) + len(test) == 240 for train, test in target_set.folds)


@pytest.mark.parametrize("kind", ["faint drift", "one subject", "alternate rows"])
def test_smoothness_that_the_mean_over_neighbours_misses_is_found(kind):
    random = np.random.default_rng(0)
    responses, smooth = random.normal(size=(240, 200)), studies.smooth(random, (240, 200), 0.95)
    if kind == "faint drift":
        responses += 0.3 * smooth
    elif kind == "one subject":
        responses[:, :10] = smooth[:, :10]
    else:
        responses = np.where((np.arange(240)[:, None] + np.arange(200) // 10) % 2, smooth, np.nan)
    groups = {"context": np.arange(240) // 4, "subjects": np.arange(200) // 10}
    assert (
        nearest_training_row(only_set(jaxalign.Benchmark.from_arrays(studies.texts(random, 240), responses, **groups)))
        > 10
    )


@pytest.mark.parametrize("subjects", [1, 20])
def test_white_noise_that_all_targets_share_seldom_passes_for_smooth(subjects):
    random, changed = np.random.default_rng(0), 0
    texts, groups = studies.texts(random, 240), {"context": np.arange(240) // 4, "subjects": np.arange(40) % subjects}
    for _ in range(40):
        responses = random.normal(size=(240, 40)) + random.normal(size=(240, 1))
        changed += bool(only_set(jaxalign.Benchmark.from_arrays(texts, responses, **groups)).notes)
    assert changed <= 2


def test_subjects_who_read_different_stretches_each_get_runs_of_their_own():
    random, rows = np.random.default_rng(0), np.arange(500)
    responses = np.where(rows[:, None] // 100 == np.arange(5), studies.smooth(random, (500, 5), 0.7), np.nan)
    benchmark = jaxalign.Benchmark.from_arrays(
        studies.texts(random, 500), responses, folds=rows // 5, subjects=range(5)
    )
    for subject, each in enumerate(prepare(benchmark).target_sets):
        assert each.targets.tolist() == [subject] and set(each.rows // 100) == {subject} and len(each.folds) == 5
    assert subject == 4


@pytest.mark.parametrize("rows", [15, 24, 40])
def test_a_few_scattered_rows_are_still_nearly_all_tested(rows):
    random = np.random.default_rng(0)
    responses = studies.smooth(random, (rows, 100), 0.8)
    found = only_set(jaxalign.Benchmark.from_arrays(studies.texts(random, rows), responses, folds=np.arange(rows) % 6))
    assert sum(len(test) for _, test in found.folds) >= 0.8 * rows


def test_an_effect_of_position_does_not_hide_the_smoothness():
    random, places = np.random.default_rng(0), np.arange(240)
    responses = studies.smooth(random, (240, 20), 0.8) + 5 * (places[:, None] % 4 == 0)
    benchmark = jaxalign.Benchmark.from_arrays(studies.texts(random, 240), responses, context=places // 4)
    assert nearest_training_row(only_set(benchmark)) > 5


@pytest.mark.parametrize("order_column", [None, "trial"])
def test_a_table_is_recorded_in_the_order_of_its_lines_or_trials_whatever_its_labels(order_column, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(studies.smooth(random, (240, 20), 0.8)).add_prefix("v")
    table = table.assign(text=studies.texts(random, 240), passage=random.permutation(60).repeat(4))
    if order_column:
        table = table.assign(trial=np.arange(240)).sort_values("passage", kind="stable")
    table.to_csv(tmp_path / "my.csv", index=False)
    benchmark = jaxalign.load_benchmark(
        tmp_path / "my.csv",
        text_column="text",
        context_column="passage",
        response_columns=["v*"],
        order_column=order_column,
    )
    line_of_row = np.array([int(text.split()[0]) for text in benchmark.stimuli])
    assert nearest_training_row(only_set(benchmark), line_of_row) > 7


def test_named_test_groups_get_the_gap_too():
    _, benchmark = studies.unrelated(np.random.default_rng(0), "groups of 10", 0.8)
    assert nearest_training_row(only_set(benchmark, test_groups=("3", "12"))) > 7
    with pytest.raises(jaxalign.InputError, match="recorded together"):
        only_set(benchmark, test_groups=tuple(range(1, 24, 3)))


@pytest.mark.parametrize(
    ("sizes", "folds", "said"),
    [
        ([108, 3, 3, 3, 3], 5, "holds 90%"),
        ([4, 4, 92, 4, 4, 4, 4, 4], 5, "holds 77%"),
        ([48, 48, 16, 4, 4], 3, "so there are 3"),
    ],
)
def test_lopsided_groups_give_a_sound_score(sizes, folds, said):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    features = random.normal(size=(120, 6))
    responses = features[:, :4] + random.normal(size=(120, 4))
    benchmark = jaxalign.Benchmark.from_arrays(studies.texts(random, 120), responses, context=groups)
    target_set = only_set(benchmark)
    assert len(target_set.folds) == folds and said in target_set.notes[0]
    small = np.flatnonzero(np.array(sizes) < 20)
    assert not any(set(groups[train]) & set(groups[test]) & set(small) for train, test in target_set.folds)
    row = jaxalign.score(features, benchmark, jaxalign.Protocol(gains=False), progress=False).to_frame().iloc[1]
    assert 0.6 < row["r"] < 0.78 and 0 < row["r_low"] < np.sqrt(0.5) < row["r_high"] <= 1


def test_the_note_on_contiguous_blocks_says_how_to_name_groups():
    _, benchmark = studies.unrelated(np.random.default_rng(0), "no groups", 0, 0)
    assert "--fold_column" in only_set(benchmark).notes[0]


@pytest.mark.parametrize("splitter", ["KFold", "GroupKFold"])
@pytest.mark.parametrize("seed", range(4))
def test_shuffled_folds_are_scikit_learns(splitter, seed):
    random = np.random.default_rng(seed)
    rows, folds = random.integers(50, 90), 3 + 2 * seed
    labels = random.integers(23, size=rows) if seed % 2 else random.choice([f"topic {n}" for n in range(23)], rows)
    texts = [f"text {row}" for row in range(rows)]
    benchmark = jaxalign.Benchmark.from_arrays(texts, random.normal(size=rows), folds=labels)
    found = only_set(benchmark, splitter=splitter, folds=folds, seed=seed)
    peer = getattr(model_selection, splitter)(folds, shuffle=True, random_state=seed)
    np.testing.assert_equal(found.folds, list(peer.split(texts, groups=labels if splitter == "GroupKFold" else None)))
