"""Log probabilities of tokens, from windows over a text."""

from collections.abc import Sequence

import numpy as np

from jaxalign.errors import InputError
from jaxalign.models.interface import LanguageModel
from jaxalign.progress import Progress
from jaxalign.readout.packing import run_windows
from jaxalign.readout.windows import Window


def log_probabilities(
    model: LanguageModel, windows: Sequence[Window], targets: np.ndarray, token_set: Sequence[int], progress: Progress
) -> np.ndarray:
    """[2, slot]: the natural log probability of each slot's target, and of `token_set`. NaN for unread slots."""
    result = np.full((2, len(targets)), np.nan)
    for slots, values in run_windows(
        model, windows, lambda batch, slots: model.log_probabilities(batch, targets[slots], token_set), progress
    ):
        if not np.isfinite(values[0]).all():
            raise InputError(f"{model.name} gives non-finite logits: its weights are damaged or training diverged")
        result[:, slots] = values
    return result
