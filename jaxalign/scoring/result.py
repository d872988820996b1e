"""What scoring one model on one benchmark gives, and its file."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxalign.files import read_fields, write_fields
from jaxalign.scoring.protocols import SIMILARITIES
from jaxalign.scoring.statistics.estimates import BySubject, Estimate, interval, interval_of_r

FORMAT_VERSION = 2
PARTIAL_R = "partial r"
R_DIFFERENCE = "difference in r"  # version 1's gain: r with the addition, less the baseline's r


class Label(NamedTuple):
    kind: str  # "layer", "nested" or "baseline"
    name: str
    layer: int | None = None


class Gain(NamedTuple):
    added: str  # "nested" for each fold's chosen layer, or "surprisal"
    baseline: str  # the name of a label


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One model's scores on one benchmark. `to_frame` and the other `..._frame` methods give them as tables.

    An array's score axis runs over `labels`, and its gain axis over `gains`. What was not computed is NaN.

    Example:
        >>> import jaxalign
        >>> result = jaxalign.score("tiny-gpt2", "simulated")
        >>> result.labels[result.headline].name, result.by_subject.shape
        ('nested', (6, 6))
        >>> result.gain_frame()[["added", "baseline", "measure"]].values.tolist()
        [['nested', 'position and length', 'partial r']]
    """

    model: str
    benchmark: str
    protocol: str
    labels: list[Label]
    headline: int  # index into `labels`
    r: np.ndarray  # [score]
    draws: np.ndarray  # [score, draw] of the bootstrap
    normalised: np.ndarray  # [score], by the ceiling
    normalised_spread: np.ndarray  # [score], over subjects
    by_experiment: np.ndarray  # [score, experiment]
    by_subject: np.ndarray  # [score, subject]
    by_target: np.ndarray  # [score, target]
    by_fold: np.ndarray  # [score, experiment, fold, target]
    gains: list[Gain]
    gain: np.ndarray  # [gain]: what is added to the baseline, by `gain_measure`
    gain_draws: np.ndarray  # [gain, draw], paired with `draws`
    gain_by_subject: np.ndarray  # [gain, subject]
    gain_by_target: np.ndarray  # [gain, target]
    ceiling_by_target: np.ndarray  # [target]
    p: np.ndarray  # [target], for the headline score
    q: np.ndarray  # [target]: `p` adjusted for the false discovery rate
    experiments: list[str]
    subjects: np.ndarray  # [subject], their names
    subject_of_target: np.ndarray  # [target], indices into `subjects`
    targets: np.ndarray  # [target], their names
    folds: list[dict[str, Any]]  # the rows of `fold_frame`
    record: dict[str, Any]  # settings, versions and hashes
    gain_measure: str = R_DIFFERENCE
    # Where intervals are t intervals over subjects, what they are made from: see `BySubject`.
    subject_draws: np.ndarray | None = None  # [score, draw, subject]
    gain_subject_draws: np.ndarray | None = None  # [gain, draw, subject]
    drawn_groups: int = 0

    def __repr__(self) -> str:
        return f"Result(model={self.model!r}, benchmark={self.benchmark!r}, protocol={self.protocol!r})"

    @property
    def ceiling(self) -> float:
        """NaN if there is none. `record["ceiling"]` says how it was found."""
        value = self.record["ceiling"]["value"]
        return np.nan if value is None else value

    @property
    def metric(self) -> str:
        """What `r` holds: "r", or the name of the measure of similarity that stands in its place."""
        estimator = self.record["protocol"]["estimator"]
        return estimator if estimator in SIMILARITIES else "r"

    def score_estimate(self, index: int) -> Estimate:
        """The score of `labels[index]`, with its uncertainty."""
        return self._estimate(index, self.r, self.draws, self.by_subject, self.subject_draws)

    def gain_estimate(self, index: int) -> Estimate:
        return self._estimate(index, self.gain, self.gain_draws, self.gain_by_subject, self.gain_subject_draws)

    def _estimate(
        self, index: int, values: np.ndarray, draws: np.ndarray, scores: np.ndarray, subject_draws: np.ndarray | None
    ) -> Estimate:
        subjects = None if subject_draws is None else BySubject(scores[index], subject_draws[index], self.drawn_groups)
        return Estimate(float(values[index]), draws[index].astype(float), subjects)

    def to_frame(self) -> pd.DataFrame:
        """One row for each layer, for the nested choice of layer, and for each baseline."""
        low, high = interval_of_r(self.r, self.draws).T
        return self._identify(self._labels()).assign(
            r=self.r,
            r_low=low,
            r_high=high,
            headline=np.arange(len(self.r)) == self.headline,
            ceiling=self.ceiling,
            normalised=self.normalised,
            normalised_spread=self.normalised_spread,
            test_rows_trained_on=self.record["test_rows_trained_on"],
            simulated=self.record["simulated"],
            metric=self.metric,
        )

    def gain_frame(self) -> pd.DataFrame:
        """One row for each addition to a baseline, with the interval of its gain."""
        partial = self.gain_measure == PARTIAL_R
        low, high = (interval_of_r if partial else interval)(self.gain, self.gain_draws).T
        names = [label.name for label in self.labels]
        alone = self.r[[names.index(gain.baseline) for gain in self.gains]]
        frame = self._identify(pd.DataFrame(self.gains, columns=Gain._fields)).assign(
            measure=self.gain_measure,
            r_baseline=alone,
            gain=self.gain,
            gain_low=low,
            gain_high=high,
            simulated=self.record["simulated"],
        )
        return frame if partial else frame.assign(r_joint=alone + self.gain)

    def experiment_frame(self) -> pd.DataFrame:
        rows = self._labels().merge(pd.DataFrame({"experiment": self.experiments}), how="cross")
        ceilings = np.broadcast_to(self.record["ceiling"]["by_experiment"] or np.nan, self.by_experiment.shape)
        pooled = self.record["protocol"]["aggregation"] == "pooled"
        return self._identify(rows).assign(r=self.by_experiment.ravel(), ceiling=ceilings.ravel() if pooled else np.nan)

    def subject_frame(self) -> pd.DataFrame:
        rows = self._labels().merge(pd.DataFrame({"subject": self.subjects}), how="cross")
        return self._identify(rows).assign(r=self.by_subject.ravel())

    def target_frame(self) -> pd.DataFrame:
        """One row for each target, with a column of r for each score, and its gains, ceiling and p-value if any."""
        columns = {label.name: values for label, values in zip(self.labels, self.by_target, strict=True)}
        columns |= {f"gain of {gain.added}": row for gain, row in zip(self.gains, self.gain_by_target, strict=True)}
        if self.gains:
            columns["gain_measure"] = np.full(len(self.targets), self.gain_measure)
        extras = {"ceiling": self.ceiling_by_target, "p": self.p, "q": self.q}
        columns |= {name: values for name, values in extras.items() if not np.isnan(values).all()}
        frame = pd.DataFrame({"subject": self.subjects[self.subject_of_target], "target": self.targets, **columns})
        return self._identify(frame if self.metric == "r" else frame.iloc[:0, :2])

    def fold_frame(self) -> pd.DataFrame:
        """One row for each score and fold: its sizes, layer, penalty, inner error and median r over targets."""
        return self._identify(pd.DataFrame(self.folds).astype({"layer": "Int64"}))

    def _labels(self) -> pd.DataFrame:
        return pd.DataFrame(self.labels).astype({"layer": "Int64"})[["kind", "layer", "name"]]

    def _identify(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = {"model": self.model, "benchmark": self.benchmark, "protocol": self.protocol}
        return frame.assign(**names)[[*names, *frame.columns]]

    def save(self, path: str | Path) -> None:
        write_fields(path, vars(self), FORMAT_VERSION)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        fields = read_fields(path, cls, FORMAT_VERSION)
        fields["labels"] = [Label(*label) for label in fields["labels"]]
        fields["gains"] = [Gain(*gain) for gain in fields["gains"]]
        return cls(**fields)
