"""Whether a model finds the acceptable sentence of each minimal pair the more probable."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

import jaxalign
from jaxalign.datasets.pairs import OVERALL, Pairs, load_pairs
from jaxalign.files import read_fields, write_fields
from jaxalign.io.tables import TableSource
from jaxalign.models.interface import LanguageModel
from jaxalign.models.named import ModelOrName, as_model
from jaxalign.progress import Progress
from jaxalign.readout.sentences import sentence_log_probabilities
from jaxalign.scoring.record import describe_source
from jaxalign.scoring.statistics.accuracy import mean_accuracy, overall_interval, wilson_interval
from jaxalign.scoring.statistics.estimates import Estimate

FORMAT_VERSION = 1
# Two scores that differ by less than this share of their size are equal but for float32's rounding.
_TIE = 1e-5


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PairScores:
    """One model's scores on a set of minimal pairs. `to_frame` and `pair_frame` give them as tables.

    Attributes:
        model, input: the names of the model and of the pairs.
        paradigms, phenomena, good, bad: [pair], as they were read.
        log_probabilities: [2, pair] in nats, of the good and of the bad sentences.
        record: the method, version and hashes.
    """

    model: str
    input: str
    paradigms: list[str]
    phenomena: list[str]
    good: list[str]
    bad: list[str]
    log_probabilities: np.ndarray
    record: dict[str, Any]

    def __repr__(self) -> str:
        return f"PairScores(model={self.model!r}, input={self.input!r}, accuracy={self.estimate().value:.3f})"

    @property
    def right(self) -> np.ndarray:
        """[pair]: 1 if the good sentence is the more probable, 0 if the bad one is, and a half for a tie."""
        good, bad = self.log_probabilities
        return np.where(abs(good - bad) <= _TIE * np.maximum(abs(good + bad) / 2, 1), 0.5, good > bad)

    def estimate(self) -> Estimate:
        """The overall accuracy. Less another model's on the same pairs, it gives their paired difference."""
        return mean_accuracy(self.right, pd.factorize(np.array(self.paradigms, object))[0])

    def to_frame(self) -> pd.DataFrame:
        """A row for the overall accuracy, whose paradigm is "all", and one for each paradigm."""
        right, estimate = self.right, self.estimate()
        each = pd.DataFrame({"paradigm": self.paradigms, "phenomenon": self.phenomena, "right": right})
        rows = each.assign(tie=right == 0.5).groupby("paradigm", sort=False, as_index=False)
        table = rows.agg(
            phenomenon=("phenomenon", "first"), accuracy=("right", "mean"), pairs=("right", "size"), ties=("tie", "sum")
        )
        counts = table["pairs"].to_numpy()
        low, high = wilson_interval(table["accuracy"].to_numpy(), counts)
        table.insert(3, "accuracy_low", low)
        table.insert(4, "accuracy_high", high)
        overall = [OVERALL, "", estimate.value, *overall_interval(estimate, counts), len(right), table["ties"].sum()]
        table = pd.concat([pd.DataFrame([overall], columns=table.columns), table]).drop_duplicates("paradigm")
        return self._identify(table.reset_index(drop=True))

    def pair_frame(self) -> pd.DataFrame:
        """A row for each pair."""
        good, bad = self.log_probabilities
        columns = {"paradigm": self.paradigms, "sentence_good": self.good, "sentence_bad": self.bad}
        return self._identify(pd.DataFrame(columns).assign(log_p_good=good, log_p_bad=bad, right=self.right))

    def _identify(self, frame: pd.DataFrame) -> pd.DataFrame:
        named = frame.assign(model=self.model, input=self.input, simulated=self.record["simulated"])
        return named[["model", "input", *frame.columns, "simulated"]]

    def save(self, path: str | Path) -> None:
        write_fields(path, vars(self), FORMAT_VERSION)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(**read_fields(path, cls, FORMAT_VERSION))


def minimal_pairs(
    model: ModelOrName,
    pairs: TableSource | Pairs,
    *,
    good_column: str | None = None,
    bad_column: str | None = None,
    paradigm_column: str | None = None,
    progress: Progress = True,
) -> PairScores:
    """How often a model finds the acceptable sentence of a pair the more probable.

    Args:
        model: a causal or masked model from `load_model`, or its name.
        pairs: "blimp", "grammar" for the toy grammar's, a .jsonl file or a folder of them, a table or a DataFrame.
        good_column: holds the acceptable sentences. Default: `sentence_good`.
        bad_column: holds the others. Default: `sentence_bad`.
        paradigm_column: names the rule that each pair tests. Default: `paradigm` or `UID`, if there is one.
        progress: show the time left on standard error.

    Returns:
        `PairScores`, with [2, pair] log probabilities.

    Example:
        >>> import jaxalign, pandas as pd
        >>> pairs = pd.DataFrame({"sentence_good": ["The boats turn."], "sentence_bad": ["The boats turns."]})
        >>> scores = jaxalign.minimal_pairs("tiny-gpt2", pairs)
        >>> scores.to_frame()["paradigm"].tolist(), scores.log_probabilities.shape
        (['all'], (2, 1))
    """
    if not isinstance(pairs, Pairs):
        columns = {"good_column": good_column, "bad_column": bad_column, "paradigm_column": paradigm_column}
        pairs = load_pairs(pairs, **columns, progress=progress)
    model = as_model(model)
    scores = sentence_log_probabilities(model, pairs.sentences, progress).reshape(2, -1)
    texts = pairs.paradigms, pairs.phenomena, pairs.good, pairs.bad
    return PairScores(model.name, pairs.name, *texts, scores, describe_pairs(model, pairs))


def describe_pairs(model: LanguageModel, pairs: Pairs) -> dict[str, Any]:
    return describe_source(model) | {
        "method": "log probability" if model.causal else "pseudo-log-likelihood",
        "pairs_sha256": pairs.fingerprint,
        "citation": pairs.citation,
        "simulated": pairs.simulated,
        "versions": {"jaxalign": jaxalign.__version__},
    }


def pairs_frame(results: Iterable[PairScores]) -> pd.DataFrame:
    """The rows of `pairs.csv`."""
    return pd.concat([result.to_frame() for result in results], ignore_index=True)
