"""A small simulated study: a table of stimuli, with features and responses."""

import numpy as np
import pandas as pd

RANDOM = np.random.default_rng(0)
IDS = np.array([f"{number:03}" for number in range(1, 41)])
TEXTS = [f"=the monkey {'took ' * (number % 5)}photo {number}." for number in range(40)]
PASSAGES = np.arange(40) // 4
FEATURES = RANDOM.normal(size=(2, 40, 5))
RESPONSES = FEATURES[1] @ RANDOM.normal(size=(5, 6)) + RANDOM.normal(size=(40, 6))
RESPONSES[3, 2] = np.nan
MIXED, LINES = RANDOM.permutation(40), RANDOM.permutation(40)
COLUMNS = {"text_column": "text", "context_column": "passage", "order_column": "id"}
FLAGS = [f"--{name}={value}" for name, value in COLUMNS.items()]


def write_table(folder):
    """Its lines are not in reading order."""
    pd.DataFrame({"ID": IDS, "text": TEXTS, "passage": PASSAGES}).iloc[LINES].to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"
