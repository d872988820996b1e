"""What `effects` returns, and its tables."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.special

from jaxalign.analyses.effects.design import EffectsDesign
from jaxalign.errors import InputError, unknown
from jaxalign.files import read_fields, write_fields
from jaxalign.scoring.identity import panel_key
from jaxalign.scoring.statistics.estimates import LEVEL, Estimate

FORMAT_VERSION = 1
_DIFFERENCES = ["model", "reference", "benchmark", "response", "difference", "difference_low", "difference_high"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """The effect of one model's surprisal on each response of a benchmark. `to_frame()` has the main figures.

    Attributes:
        model, benchmark: their names.
        responses: the names of the response columns.
        slopes: [response, lag] in the response's units per bit, or log ms for reading times. Lag 0 is the word itself.
        errors: [response, lag], their standard errors, clustered by subject and by item; for one subject, by sentence.
        freedom: [response], the degrees of freedom of their intervals.
        delta_ll: [response], the held-out gain in log-likelihood, in nats per observation.
        draws: [response, draw] of that gain. They pair with another model's on the same data.
        sizes: [response, 3], the numbers of observations, subjects and items.
        shape: [response, bin, 3], the mean surprisal, the response less its mean, and that one's standard error.
        surprisal: [stimulus] bits.
        record: settings, versions, hashes and notes.
    """

    model: str
    benchmark: str
    responses: list[str]
    slopes: np.ndarray
    errors: np.ndarray
    freedom: np.ndarray
    delta_ll: np.ndarray
    draws: np.ndarray
    sizes: np.ndarray
    shape: np.ndarray
    surprisal: np.ndarray
    record: dict[str, Any]
    design: EffectsDesign | None = None  # not saved

    def __repr__(self) -> str:
        columns = ["response", "slope", "slope_low", "slope_high", "delta_ll", "delta_ll_low", "delta_ll_high"]
        simulated = " (SIMULATED responses)" if self.record["simulated"] else ""
        return f"{self.model} on {self.benchmark}{simulated}\n{self.to_frame()[columns].to_string(index=False)}"

    def estimate(self, response: str) -> Estimate:
        """The gain in log-likelihood, in the form that can be averaged over seeds and subtracted."""
        if response not in self.responses:
            raise unknown("response", response, self.responses)
        index = self.responses.index(response)
        return Estimate(float(self.delta_ll[index]), self.draws[index])

    def to_frame(self) -> pd.DataFrame:
        """A row for each response. `slope_1` is the slope of the previous word's surprisal, and so on."""
        low, high = np.transpose([self.estimate(response).bounds() for response in self.responses])
        columns = self._names(self.responses) | self._slope_columns(0)
        columns |= {"delta_ll": self.delta_ll, "delta_ll_low": low, "delta_ll_high": high}
        columns |= dict(zip(("observations", "subjects", "items"), self.sizes.T, strict=True))
        columns |= {"unit": self.unit, "covariates": " + ".join(self.record["covariates"])}
        columns |= {"spillover": self.record["spillover"], "simulated": self.record["simulated"]}
        for lag in range(1, self.slopes.shape[1]):
            columns |= self._slope_columns(lag)
        return pd.DataFrame(columns)

    def shape_frame(self) -> pd.DataFrame:
        """A row for each response and tenth of the word's surprisal: how far the response lies from its mean."""
        bits, effect, error = self.shape.transpose(2, 0, 1)
        margin = error * self._t[:, None]
        values = {"surprisal": bits, "effect": effect, "effect_low": effect - margin, "effect_high": effect + margin}
        columns = self._names(np.repeat(self.responses, bits.shape[1])) | {k: v.ravel() for k, v in values.items()}
        return pd.DataFrame(columns).assign(simulated=self.record["simulated"]).dropna(subset="effect")

    def trial_frame(self) -> pd.DataFrame:
        """A row for each trial that was fitted: the response `y`, the surprisals, the covariates and the fold."""
        if self.design is None:
            raise InputError("a saved result holds no trials: call jaxalign.effects again, or read the folder trials/")
        return self.design.trial_frame(self.surprisal, {"model": self.model, "simulated": self.record["simulated"]})

    def compare(self, reference: "Effects") -> pd.DataFrame:
        """A row for each response: this model's gain in log-likelihood less the `reference`'s, on the same folds."""
        if panel_key(self.record) != panel_key(reference.record):
            raise InputError(
                f"{self.model} and {reference.model} were fitted to different data, or with other settings"
            )
        rows = []
        for response in self.responses:
            difference = self.estimate(response) - reference.estimate(response)
            rows.append((self.model, reference.model, self.benchmark, response, difference.value, *difference.bounds()))
        return pd.DataFrame(rows, columns=_DIFFERENCES).assign(simulated=self.record["simulated"])

    def save(self, path: str | Path) -> None:
        write_fields(path, {name: value for name, value in vars(self).items() if name != "design"}, FORMAT_VERSION)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(**read_fields(path, cls, FORMAT_VERSION))

    @property
    def unit(self) -> str:
        """Of the slopes."""
        return "log ms per bit" if self.record["reading_times"] else "response units per bit"

    @property
    def _t(self) -> np.ndarray:
        return scipy.special.stdtrit(self.freedom, (1 + LEVEL) / 2)

    def _names(self, responses: Any) -> dict[str, Any]:
        return {"model": self.model, "benchmark": self.benchmark, "response": responses}

    def _slope_columns(self, lag: int) -> dict[str, np.ndarray]:
        name, slope, error = f"slope_{lag}" if lag else "slope", self.slopes[:, lag], self.errors[:, lag]
        margin = self._t * error
        return {name: slope, f"{name}_low": slope - margin, f"{name}_high": slope + margin, f"{name}_se": error}


def effects_frame(results: Iterable[Effects]) -> pd.DataFrame:
    """The rows of effects.csv."""
    return pd.concat([result.to_frame() for result in results], ignore_index=True)


def differences_frame(results: Sequence[Effects]) -> pd.DataFrame:
    """Each result against every earlier one of the same data and settings."""
    keyed = [(panel_key(result.record), result) for result in results]
    pairs = itertools.combinations(keyed, 2)
    frames = [later.compare(earlier) for (one, earlier), (other, later) in pairs if one == other]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=[*_DIFFERENCES, "simulated"])
