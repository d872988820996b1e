"""The store on disk, which ECoG's resuming shares with the cache."""

import os

import numpy as np

from jaxalign.cache import stored
from jaxalign.ecog.output_folder import resume_folder, resumed


def test_named_arrays_come_back_without_being_computed(tmp_path):
    records = np.rec.fromarrays([["a", "bc"], [0.5, 1]], names="word,auc")
    resumed(resume_folder(tmp_path), "lag", [1], lambda: {"words": records})
    assert resumed(resume_folder(tmp_path), "lag", [1], None)["words"].tolist() == [("a", 0.5), ("bc", 1)]
    assert "words" not in resumed(resume_folder(tmp_path), "lag", [2], dict)


def test_a_full_store_drops_the_longest_unused_and_not_the_oldest(tmp_path):
    for age, name in enumerate("ab"):
        stored(tmp_path / f"{name}.npy", lambda: np.ones(1000), 20_000)
        os.utime(tmp_path / f"{name}.npy", (age, age))
    stored(tmp_path / "a.npy", None, 20_000)
    stored(tmp_path / "c.npy", lambda: np.ones(1000), 20_000)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c"]
