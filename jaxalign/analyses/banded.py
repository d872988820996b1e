"""Banded ridge on a benchmark: several feature spaces at once, and each one's share of the fit."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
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
from jaxalign.progress import Share, progress_bar
from jaxalign.scoring import baselines
from jaxalign.scoring.design import Design, prepare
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
    """What `banded` returns: how well all feature spaces together predict each target, and each one's part in that.

    Attributes:
        benchmark: what was predicted.
        spaces: the spaces' names.
        r: [target], the correlation on held-out rows, averaged over folds and then experiments.
        shares: [space, target]. They sum to `r`.
        record: settings, versions and hashes.
    """

    benchmark: Benchmark
    spaces: list[str]
    r: np.ndarray
    shares: np.ndarray
    record: dict[str, Any]

    def to_frame(self) -> pd.DataFrame:
        """A row for each subject and space. Values are means over targets, since medians would not add up."""
        values, subjects = np.vstack([self.shares, self.r]), self.benchmark.subjects
        rows = []
        for subject in subjects[np.unique(natural_codes(subjects), return_index=True)[1]]:
            means = mean_present(values[:, subjects == subject], axis=1)
            rows += [(subject, space, r) for space, r in zip([*self.spaces, TOGETHER], means, strict=True)]
        return pd.DataFrame(rows, columns=["subject", "space", "r"]).assign(simulated=self.benchmark.simulated)

    def target_frame(self) -> pd.DataFrame:
        """A row for each target, with a column for each space."""
        shares = {f"share of {space}": values for space, values in zip(self.spaces, self.shares, strict=True)}
        return pd.DataFrame(
            {"subject": self.benchmark.subjects, "target": self.benchmark.targets, "r": self.r, **shares}
        )

    def write(self, folder: str | Path) -> None:
        """Both tables, the record, and maps where there is a mask. Existing tables are never replaced."""
        check_folder(folder := Path(folder))
        write_csv(self.to_frame(), folder / _FILES[0])
        write_csv(self.target_frame(), folder / _FILES[1])
        write_json(folder / _FILES[2], {"version": FORMAT_VERSION, **self.record})
        write_maps(self.benchmark, {"r": self.r, "shares": self.shares}, folder / "share_maps")


def check_folder(folder: Path) -> None:
    if existing := [folder / name for name in _FILES if (folder / name).exists()]:
        raise InputError(f"{existing[0]} exists and would be replaced: choose another --out")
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
    """Fits several feature spaces together, each with its own penalty, and splits the fit among them.

    Args:
        sources: a list of models or features, as `jaxalign.score` takes them, or a dict that names each. Features
            are [row, unit] or [layer, row, unit].
        benchmark: a `Benchmark`, or the name of a built-in one.
        protocol: a `Protocol` that fits ridge, or its name. It gives the folds. If a source has several layers, the
            protocol's `layers` must say which to use, and each is a space.
        baseline: whether position and length (for a story, word rate and length) are one more space. A
            benchmark's own covariates always are, in their place.
        cache: whether to keep a model's features on disk for the next call.
        progress: whether to show progress bars.

    Returns:
        `Shares`, with [target] `r` and [space, target] `shares` that sum to it.

    Example:
        >>> import numpy as np
        >>> import jaxalign
        >>> random = np.random.default_rng(0)
        >>> cause, other = random.normal(size=(2, 60, 4))
        >>> responses = cause[:, :3] + 0.1 * random.normal(size=(60, 3))
        >>> benchmark = jaxalign.Benchmark.from_arrays([f"text {n}" for n in range(60)], responses, simulated=True)
        >>> fit = jaxalign.banded({"cause": cause, "other": other}, benchmark)
        >>> fit.spaces, fit.shares.shape
        (['cause', 'other'], (2, 3))
        >>> np.abs(fit.shares.mean(axis=1)).round(1).tolist()
        [1.0, 0.0]
    """
    design = prepare(benchmark, protocol)
    if design.protocol.estimator != "ridge":
        raise InputError(f"banded ridge needs a protocol that fits ridge, and {design.protocol.name} does not")
    if design.varies_by_trial:
        raise InputError("banded ridge gives all targets the same spaces, so its covariates cannot vary by trial")
    spaces: dict[str, np.ndarray] = {}
    records = []
    named = sources.items() if isinstance(sources, Mapping) else [(None, source) for source in sources]
    for name, source in named:
        for record, features in _spaces_of(source, name, design, cache, progress):
            if record["space"] in spaces:
                raise InputError(f"two spaces are named {record['space']!r}: give a dict of names and sources")
            spaces[record["space"]] = features
            records.append(record)
    if baseline or design.benchmark.covariates:
        spaces.update(design.baselines if design.benchmark.covariates else [baselines.simplest(design.benchmark)])
    if len(spaces) < 2:
        raise InputError("banded ridge needs two or more spaces: add --features, a layer, or --baseline")
    r, *shares = _fit(list(spaces.values()), design, progress)
    record = {"spaces": records, **describe_data(design)}
    record["protocol"] |= {"per_target": True, "equal_groups": True, "leave_out": "groups"}  # whatever it asked for
    return Shares(design.benchmark, list(spaces), r, np.array(shares), record)


def _spaces_of(
    given: Any, name: str | None, design: Design, cache: bool, progress: bool
) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """The record and the [stimulus, unit] features of each of a source's chosen layers."""
    source = load_source(given, design.benchmark)
    name, layers = name or source.name, scored_layers(source, None)
    labels = [name]
    if len(layers) > 1:
        if design.protocol.layers is None:
            raise InputError(f"{source.name} has {len(layers)} layers: name those that are spaces with --layers")
        layers = scored_layers(source, design.protocol.layers)
        labels = [f"{name} layer {layer}" for layer in layers]
    states = hidden_states(source, design.benchmark, design.reading, layers, cache=cache, progress=progress)
    for label, layer, features in zip(labels, layers, states, strict=True):
        yield {"space": label, "layer": layer, **describe_source(source)}, features


def _fit(spaces: list[np.ndarray], design: Design, progress: bool) -> np.ndarray:
    """[1 + space, target]: r, and then the shares."""
    options: dict[str, Any] = {"alphas": design.protocol.alphas, "standardize": design.protocol.standardize}
    by_set = []
    with progress_bar("Fitting", len(design.target_sets), None, progress) as bar:
        for each in design.target_sets:
            responses = design.responses_of(each)
            features = [design.features_at(space[None], each.rows)[0] for space in spaces]
            fit = banded_scores(features, responses, each.folds, each.groups, progress=Share(bar, 1), **options)
            values = np.concatenate([fit.r[None], fit.shares])
            by_set.append(np.where(enough_tested(responses, each), values, np.nan))
    return aggregate.by_target(design.target_sets, by_set, len(design.benchmark.targets))
