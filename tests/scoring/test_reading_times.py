"""Readers' folds and ceiling, and what surprisal adds to the properties of words."""

import numpy as np
import pytest

import jaxalign
from jaxalign.scoring.baselines import with_spill_over
from jaxalign.scoring.design import prepare
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from tests.datasets import assemblies


def test_spill_over_never_crosses_into_another_story():
    benchmark = jaxalign.Benchmark.from_arrays(list("abcde"), np.arange(5), context=[0, 0, 0, 1, 1], reading_times=True)
    lagged = with_spill_over(np.array([[1.0], [2], [3], [4], [10]]), benchmark)
    np.testing.assert_array_equal(lagged, [[1, 4, 4], [2, 1, 4], [3, 2, 1], [4, 4, 4], [10, 4, 4]])


# With no effect, the median of 40 readers' partial r on 600 words has a standard error of about 0.012.
@pytest.mark.parametrize(("effect", "least", "most"), [(0, -0.03, 0.03), (1, 0.1, 1)])
def test_surprisal_gains_only_if_it_slows_the_next_word(effect, least, most, gpt2_folder):
    random = np.random.default_rng(0)
    model, stories = jaxalign.load_model(gpt2_folder), np.arange(600) // 120
    words = random.choice(assemblies.WORDS, 600).tolist()
    lengths, bits = np.char.str_len(words), jaxalign.surprisal(model, words, stories)
    causes = lengths / lengths.std() + effect * 2 * np.roll(bits - bits.mean(), 1) / bits.std()
    times = 400 * np.exp(0.1 * (causes[:, None] + random.normal(size=(600, 40))))
    benchmark = jaxalign.Benchmark.from_arrays(words, times, context=stories, subjects=range(40), reading_times=True)
    gains = (
        jaxalign.score(model, benchmark, jaxalign.Protocol(layers=(1,), resamples=0)).gain_frame().set_index("added")
    )
    assert gains.loc["surprisal", "baseline"] == "length, frequency and position"
    assert least < gains.loc["surprisal", "gain"] < most


def test_maze_readers_of_one_story_get_contiguous_folds(shared):
    folder = shared / "naturalstories"
    columns = {"text_column": "word", "context_column": "item", "order_column": "zone", "subject_column": "subject"}
    joined = {"stimuli": folder / "all_stories.tok", "key_columns": ["item", "zone"], "response_columns": ["rt"]}
    design = prepare(jaxalign.load_benchmark(folder / "maze_by_reader.tsv", reading_times=True, **columns, **joined))
    assert sum(len(each.targets) for each in design.target_sets) == 63
    for each in design.target_sets:
        assert (
            each.contiguous
            and len(np.unique(design.benchmark.grouping("context")[design.benchmark.stimulus_of_row[each.rows]])) == 1
        )
        assert all(
            (np.diff(test) == 1).all() and np.abs(train[:, None] - test).min() > 10 for train, test in each.folds
        )


@pytest.mark.parametrize(("readers", "drift"), [(2, 0), (3, 0), (20, 1)])
def test_the_true_signal_reaches_the_readers_ceiling(readers, drift):
    """With few readers, and with readers whose speed changes from story to story. The times are simulated."""
    random, stories = np.random.default_rng(0), np.arange(20_000) // 4000
    signal = np.sqrt(0.2) * random.normal(size=(len(stories), 1))
    noise = (
        np.sqrt(0.8) * random.normal(size=(len(stories), readers)) + drift * random.normal(size=(5, readers))[stories]
    )
    words, times = [f"w{place}" for place in range(len(stories))], np.exp(6 + 0.1 * (signal + noise))
    benchmark = jaxalign.Benchmark.from_arrays(
        words, times, context=stories, subjects=range(readers), reading_times=True
    )
    assert find_ceiling(prepare(benchmark)).value == pytest.approx(np.sqrt(0.2), abs=0.02)
