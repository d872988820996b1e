"""Brain-Score's score for reading times, which fits nothing."""

import numpy as np

from jaxalign.encoding.nan_statistics import pearson
from jaxalign.scoring.design import Design
from jaxalign.scoring.features import ModelFeatures
from jaxalign.scoring.fitting import FoldScores
from jaxalign.scoring.methods.fits import Fits, Fitted, baseline_label
from jaxalign.scoring.result import Label


def correlate_surprisal(features: ModelFeatures, design: Design, progress: bool) -> Fits:
    """The absolute r of surprisal with the mean time, beside the same for the words' lengths."""
    (words,) = design.target_sets

    def correlate(values: object) -> Fitted:
        column = design.features_at(np.asarray(values, float)[None, :, None], words.rows)[0]
        r = pearson(column, np.asarray(design.responses_of(words)))
        return Fitted([FoldScores.unfitted(np.abs(r).astype(np.float32))])

    headline, lengths = (
        Label("layer", "surprisal", features.headline),
        [len(text.strip()) for text in design.benchmark.stimuli],
    )
    scores = {headline: correlate(features.surprisal), baseline_label("word length"): correlate(lengths)}
    return Fits(scores, headline, ["Nothing is fitted: r is the absolute correlation with the mean reading time."])
