"""The Methods follow the settings that a result records."""

import pytest

from jaxalign.report.folder_tables import load_tables
from jaxalign.report.methods import methods


@pytest.mark.parametrize(
    ("settings", "usual", "changed"),
    [
        ({"per_target": True}, "A ridge regression", "A per-target ridge regression"),
        ({"pooling": "mean"}, "at its last token", "averaged over its tokens"),
        ({"context": None}, "after the earlier rows of its passage", "read each row alone"),
        ({"aggregation": "pooled", "resamples": 0}, "and then over subjects", "over all targets"),
        ({"test_groups": ["a", "b"]}, "tested on 5 folds", "one fold: a and b"),
        ({"resamples": 2000}, "from 125 bootstrap draws", "from 2,000 bootstrap draws"),
    ],
)
def test_a_setting_changes_its_sentence(settings, usual, changed, finished):
    tables = load_tables(finished)
    before = " ".join(methods(tables))
    for record in tables.records.values():
        record["protocol"] |= settings
    after = " ".join(methods(tables))
    assert usual in before and usual not in after and changed in after


def test_the_interval_and_the_gain_are_described_as_they_were_made(finished):
    tables = load_tables(finished)
    for record in tables.records.values():
        record["subjects"] = 9
    text = " ".join(methods(tables))
    assert "adds two variances" in text and "held-out partial r" in text and "within 10% of the best" in text
    for record in tables.records.values():
        record["versions"]["jaxalign"] = "0.1.0"
    text = " ".join(methods(tables))
    assert "adds two variances" not in text and "partial r" not in text and "the two fitted together" in text
