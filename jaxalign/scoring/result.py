"""What scoring one model on one benchmark gives, and its file."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxalign.errors import InputError, unknown
from jaxalign.files import read_fields, write_fields
from jaxalign.scoring.display.notebook import as_html
from jaxalign.scoring.display.text import format_result
from jaxalign.scoring.protocols import SIMILARITIES
from jaxalign.scoring.statistics.estimates import BySubject, Estimate, interval, interval_of_r

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 2
PARTIAL_R = "partial r"
R_DIFFERENCE = "difference in r"  # version 1's gain: r with the addition, less the baseline's r
UNITS = "units"  # the language-selective ones, as one feature space


class Label(NamedTuple):
    kind: str  # "layer", "nested", "units" or "baseline"
    name: str
    layer: int | None = None


class Gain(NamedTuple):
    added: str  # "nested" for each fold's chosen layer, "units" or "surprisal"
    baseline: str  # the name of a label

    @property
    def of_features(self) -> bool:
        return self.added != "surprisal"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One model's scores on one benchmark. `to_frame` and the other `..._frame` methods give them as tables.

    `print` shows its scores, as does a notebook, and `plot` draws them. An array's score axis runs over `labels`, its
    gain axis over `gains`, and its measure axis over both in turn. What was not computed is NaN.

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
    regions: Sequence[str] = ()  # their names. Without any, the arrays below are None
    region_layers: Sequence[list[int]] = ()  # those that each region's folds chose
    region_of_target: np.ndarray | None = None  # [target], indices into `regions`, or -1
    region_scores: np.ndarray | None = None  # [region, measure, 3]: the value, and the two ends of its interval
    region_by_subject: np.ndarray | None = None  # [region, measure, subject]
    region_ceilings: np.ndarray | None = None  # [region]
    region_normalised: np.ndarray | None = None  # [region, score]
    region_draws: np.ndarray | None = None  # [region, 1 + gain, draw], for the headline and the gains
    region_subject_draws: np.ndarray | None = None  # [region, 1 + gain, draw, subject]; NaN without a t interval
    region_groups: np.ndarray | None = None  # [region]: how many were drawn
    chosen_units: np.ndarray | None = None  # [unit, 3]: the rows of `unit_frame`

    def __repr__(self) -> str:
        names = f"model={self.model!r}, benchmark={self.benchmark!r}, protocol={self.protocol!r}"
        return f"Result({names}, {self.metric}={self.r[self.headline]:.3f})"

    def __str__(self) -> str:
        return format_result(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def plot(self, by: str = "layer") -> "Figure":
        """Draws the scores by "layer" or by "region". The figure shows in a notebook, and its `savefig` writes it.

        Example:
            >>> import jaxalign
            >>> jaxalign.score("tiny-gpt2", "simulated").plot().savefig("layers.pdf")
        """
        from jaxalign.scoring.display import layers, regions  # matplotlib is slow to import

        if by == "layer":
            return layers.every_model(self.to_frame()).figure()
        if by != "region":
            raise unknown("kind of plot", by, ["layer", "region"])
        if not self.regions:
            raise InputError(f"{self.benchmark} has no regions to plot: give regions= when you load it")
        return regions.every_region(self.region_frame(), self.region_subject_frame()).figure()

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

    def region_estimate(self, region: int, gain: int | None = None) -> Estimate:
        """The headline score of `regions[region]`, or one of its `gains`."""
        measure, kept = (self.headline, 0) if gain is None else (len(self.labels) + gain, 1 + gain)
        draws, subjects = self._of_regions("subject_draws")[region, kept], None
        if not np.isnan(draws).all():
            scores, groups = self._of_regions("by_subject")[region, measure], int(self._of_regions("groups")[region])
            subjects = BySubject(scores, draws, groups)
        value = float(self._of_regions("scores")[region, measure, 0])
        return Estimate(value, self._of_regions("draws")[region, kept].astype(float), subjects)

    def _of_regions(self, name: str) -> np.ndarray:
        return getattr(self, f"region_{name}")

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

    def region_frame(self) -> pd.DataFrame:
        """One row for each region and score, and for each gain, whose `r` is a partial r. Empty without regions."""
        rows = self._region_rows()
        if not self.regions:
            return rows.reindex(columns=[*rows.columns, "r", "r_low", "r_high"])
        measures, is_gain = len(self.labels) + len(self.gains), rows["kind"] == "gain"
        r, low, high = self._of_regions("scores").reshape(-1, 3).T
        normalised = np.pad(self._of_regions("normalised"), [(0, 0), (0, len(self.gains))], constant_values=np.nan)
        of_target = self._of_regions("of_target")
        return rows.assign(
            r=r,
            r_low=low,
            r_high=high,
            headline=rows.index % measures == self.headline,
            ceiling=np.where(is_gain, np.nan, self._of_regions("ceilings").repeat(measures)),
            normalised=normalised.ravel(),
            subjects=(~np.isnan(self._of_regions("by_subject"))).sum(axis=2).ravel(),
            targets=np.bincount(of_target[of_target >= 0]).repeat(measures),
            chosen_layers=np.where(
                rows["kind"] == "nested",
                np.repeat([" ".join(map(str, each)) for each in self.region_layers], measures),
                "",
            ),
            test_rows_trained_on=self.record["test_rows_trained_on"],
            simulated=self.record["simulated"],
            metric=np.where(is_gain, self.gain_measure, self.metric),
        )

    def region_subject_frame(self) -> pd.DataFrame:
        """The rows of `region_frame` for each subject who has the region."""
        rows = self._region_rows().merge(pd.DataFrame({"subject": self.subjects}), how="cross")
        r = self._of_regions("by_subject").ravel() if self.regions else np.zeros(0)
        return rows.assign(r=r).dropna(subset="r", ignore_index=True)

    def _region_rows(self) -> pd.DataFrame:
        gains = [Label("gain", f"{gain.added} beyond {gain.baseline}") for gain in self.gains]
        return self._identify(pd.DataFrame({"region": self.regions}, dtype=str).merge(self._labels(gains), how="cross"))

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

    def unit_frame(self) -> pd.DataFrame:
        """One row for each language-selective unit, from the highest t down. Empty if layers were scored."""
        units = pd.DataFrame(self.chosen_units, columns=["layer", "unit", "t"])
        return self._identify(units.astype({"layer": int, "unit": int}))

    def _labels(self, more: Sequence[Label] = ()) -> pd.DataFrame:
        return pd.DataFrame([*self.labels, *more]).astype({"layer": "Int64"})[["kind", "layer", "name"]]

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
