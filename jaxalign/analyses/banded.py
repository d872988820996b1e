"""Banded ridge on a benchmark: several feature spaces at once, and each one's share of the fit."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.datasets.benchmark import Benchmark, natural_codes
from jaxalign.datasets.maps import write_maps
from jaxalign.encoding import banded_scores
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.errors import InputError
from jaxalign.files import write_json
from jaxalign.io.write import write_csv
from jaxalign.scoring import baselines
from jaxalign.scoring.design import prepare
from jaxalign.scoring.features import hidden_states, load_source, scored_layers
from jaxalign.scoring.fitting import enough_tested
from jaxalign.scoring.protocols import Protocol
from jaxalign.scoring.record import describe_data, describe_source
from jaxalign.scoring.statistics import aggregate

FORMAT_VERSION = 1
TOGETHER = "all spaces"
_FILES = ("shares.csv", "target_shares.csv", "shares.json")


@dataclasses.dataclass(frozen=True, eq=False)
class Shares:
    benchmark: Benchmark
    spaces: list[str]
    r: np.ndarray  # [target], the mean over folds and then experiments
    shares: np.ndarray  # [space, target]; they sum to `r`
    record: dict[str, Any]

    def to_frame(self) -> pd.DataFrame:
        """A row for each subject and space. Values are means over targets, since medians would not add up."""
        values, subjects = np.vstack([self.shares, self.r]), self.benchmark.subjects
        names = subjects[np.unique(natural_codes(subjects), return_index=True)[1]]
        rows = [
            {"subject": subject, "space": space, "r": r, "simulated": self.benchmark.simulated}
            for subject in names
            for space, r in zip(
                [*self.spaces, TOGETHER], mean_present(values[:, subjects == subject], axis=1), strict=True
            )
        ]
        return pd.DataFrame(rows)

    def target_frame(self) -> pd.DataFrame:
        shares = {f"share of {space}": values for space, values in zip(self.spaces, self.shares, strict=True)}
        return pd.DataFrame(
            {"subject": self.benchmark.subjects, "target": self.benchmark.targets, "r": self.r, **shares}
        )

    def write(self, folder: str | Path) -> None:
        check_folder(folder := Path(folder))
        write_csv(self.to_frame(), folder / _FILES[0])
        write_csv(self.target_frame(), folder / _FILES[1])
        write_json(folder / _FILES[2], {"version": FORMAT_VERSION, **self.record})
        write_maps(self.benchmark, {"r": self.r, "shares": self.shares}, folder / "share_maps")


def check_folder(folder: Path) -> None:
    for name in _FILES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists and would be replaced: choose another --out")
    folder.mkdir(parents=True, exist_ok=True)


def banded(
    sources: Sequence[Any] | Mapping[str, Any],
    benchmark: Benchmark | str,
    protocol: Protocol | str = "grouped",
    *,
    baseline: bool = False,
    cache: bool = True,
    progress: bool = True,
) -> Shares:
    """Fits all `sources` together on the protocol's folds. Each is a model or features, as for `jaxalign.score`.

    Each of the protocol's `layers` is a space, and a source with several layers needs them to be named. With
    `baseline`, position and length (for a story, word rate and length) are one more.
    """
    design = prepare(benchmark, protocol)
    benchmark, protocol = design.benchmark, design.protocol
    if protocol.estimator != "ridge":
        raise InputError(f"banded ridge needs a protocol that fits ridge, and {protocol.name} does not")
    spaces: dict[str, np.ndarray] = {}
    records = []
    for name, each in sources.items() if isinstance(sources, Mapping) else ((None, each) for each in sources):
        source = load_source(each, benchmark)
        single = len(layers := scored_layers(source, None)) == 1
        if not single and protocol.layers is None:
            raise InputError(f"{source.name} has {len(layers)} layers: name those that are spaces with --layers")
        layers = layers if single else scored_layers(source, protocol.layers)
        states = hidden_states(source, benchmark, design.reading, layers, cache=cache, progress=progress)
        for layer, features in zip(layers, states, strict=True):
            label = (name or source.name) + f" layer {layer}" * (not single)
            if spaces.setdefault(label, features) is not features:
                raise InputError(f"two spaces are named {label!r}: give a dict of names and sources")
            records.append({"space": label, "layer": layer, **describe_source(source)})
    spaces |= [baselines.simplest(benchmark)] * baseline
    if len(spaces) < 2:
        raise InputError("banded ridge needs two or more spaces: add --features, a layer, or --baseline")

    options: dict[str, Any] = {"alphas": protocol.alphas, "standardize": protocol.standardize, "progress": progress}
    by_part = []
    for target_set in design.target_sets:
        responses, arrays = (
            design.responses_of(target_set),
            [design.features_at(each[None], target_set.rows)[0] for each in spaces.values()],
        )
        fit = banded_scores(arrays, responses, target_set.folds, target_set.groups, **options)
        by_part.append(
            np.where(enough_tested(responses, target_set), np.concatenate([fit.r[None], fit.shares]), np.nan)
        )
    r, *shares = aggregate.by_target(design.target_sets, by_part, len(benchmark.targets))
    return Shares(benchmark, list(spaces), r, np.array(shares), {"spaces": records, **describe_data(design)})
