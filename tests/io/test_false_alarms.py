"""Totals and codes for missing are found beside other columns, and real rows and values are kept."""

import numpy as np
import pandas as pd
import pytest

import jaxalign


def load(table, **columns):
    return jaxalign.load_benchmark(table, **{"text_column": "word", "response_columns": ["y"]} | columns)


def words(seed=0):
    random = np.random.default_rng(seed)
    columns = {"item": np.arange(60), "word": [f"w{row}" for row in range(60)], "y": random.integers(1, 8, 60)}
    return pd.DataFrame(columns | {"rt": random.integers(300, 1500, 60)})


@pytest.mark.parametrize("seed", range(10))
def test_a_subject_called_sd_and_a_last_word_mean_are_no_totals(seed):
    long = pd.concat([words(seed).assign(subject="AB"), words(seed + 10).assign(subject="SD")])[
        ["word", "y", "subject"]
    ]
    assert not np.isnan(load(long, subject_column="subject").responses).any()
    table = words(seed)[["word", "y"]]
    table.loc[60] = "mean", round(table["y"].mean())
    assert len(load(table).stimuli) == 61


@pytest.mark.parametrize("label", ["Total", "Total (ms)", "All"])
def test_totals_are_found_above_a_count_and_beside_an_item_number(label):
    table = words()[["item", "word", "y"]]
    table.loc[60], table.loc[61] = (60, label, table["y"].sum()), (61, "N", 60)
    assert len(load(table).stimuli) == 60


@pytest.mark.parametrize("code", [99, 999])
def test_a_code_among_ratings_is_found_beside_larger_numbers_unless_it_is_declared_real(code):
    table = words()
    table.loc[[3, 30], "y"] = code
    with pytest.raises(jaxalign.InputError, match=f"has {code}.*--missing=none"):
        load(table, response_columns=["y", "rt"])
    assert load(table, missing="none").responses.max() == code


def test_several_targets_of_a_region_need_their_own_column():
    long = pd.concat([words(seed).assign(region="ifg") for seed in range(2)])
    with pytest.raises(jaxalign.InputError, match="--target_column"):
        load(long, region_column="region")
