"""What is kept beside a score: how it was made."""

import dataclasses
import functools
import importlib.metadata
import itertools
import platform
from typing import Any

import jax
import numpy as np

import jaxalign
from jaxalign.datasets.localiser import load_localiser
from jaxalign.datasets.own_features import Features
from jaxalign.encoding.responses import gaps_of
from jaxalign.files import digest
from jaxalign.scoring.design import Design
from jaxalign.scoring.features import Source
from jaxalign.scoring.identity import data_key
from jaxalign.scoring.statistics.ceilings.choose import Ceiling

_RECORDED_PACKAGES = ("jax", "jaxlib", "flax", "numpy", "scikit-learn", "tokenizers", "transformers")


def describe_source(source: Source) -> dict[str, Any]:
    """For a user's own features, their hash stands for that of the weights."""
    tokenizer = None if isinstance(source, Features) else source.tokenizer.fingerprint
    return {"model": source.name, "weights_sha256": source.fingerprint, "tokenizer_sha256": tokenizer}


def describe_data(design: Design) -> dict[str, Any]:
    benchmark, scans = design.benchmark, design.benchmark.scans
    return {
        "benchmark": benchmark.name,
        "simulated": benchmark.simulated,
        "source": benchmark.source,
        "protocol": dataclasses.asdict(design.protocol),
        "data_sha256": benchmark.fingerprint,
        "repeats_sha256": digest(benchmark.repeats.noise) if benchmark.repeats else None,
        "folds_sha256": design.once(_digest_of_folds),
        "named_targets": benchmark.named_targets,
        **_describe_regions(benchmark.regions),
        **design.once(_describe_localiser),
        "selection": dict(benchmark.selection),
        "stimuli": len(benchmark.stimuli),
        "rows": len(design.responses),
        "targets": design.responses.shape[1],
        "reading_times": benchmark.reading_times,
        "tr": scans.interval if scans else None,
        "delays": list(map(int, scans.delays)) if scans else None,
        "versions": {"jaxalign": jaxalign.__version__, "python": platform.python_version(), **_package_versions()},
        "device": jax.devices()[0].device_kind,
    }


def describe_outcome(design: Design, by_subject: np.ndarray, ceiling: Ceiling, notes: list[str]) -> dict[str, Any]:
    """`by_subject` is [score, subject]."""
    benchmark, protocol = design.benchmark, design.protocol
    scored = ~np.isnan(by_subject).all(axis=0)
    folds = [fold for each in design.target_sets for fold in each.folds]
    trained_on = sum(np.isin(test, train).sum() for train, test in folds) / sum(len(test) for _, test in folds)
    resampling = protocol.seed, protocol.resamples, protocol.fold_grouping, protocol.log_times
    drawn: list[Any] = [
        data_key(describe_data(design) | {"regions_sha256": None}),
        jaxalign.__version__,
        resampling,
        protocol.excluded_subjects,
    ]
    drawn += itertools.chain(*folds)
    if protocol.is_similarity:
        drawn.append(protocol.estimator)
    return {
        "pairing": digest(*drawn),  # results with the same value here have draws that can be subtracted
        "folds": max(len(target_set.folds) for target_set in design.target_sets),
        "subjects": int(scored.sum()),
        "unscored_subjects": int((~scored).sum()),
        "responses_outside_limits": gaps_of(design.responses).missing() - gaps_of(benchmark.responses).missing(),
        "test_rows_trained_on": float(trained_on),
        "ceiling": {name: value for name, value in vars(ceiling).items() if name not in ("by_target", "by_region")},
        "notes": [*benchmark.notes, *notes],
    }


def _describe_regions(labels: np.ndarray | None) -> dict[str, Any]:
    """Only those that were given. Named targets are part of the data already."""
    if labels is None:
        return {}
    return {"regions": sorted(set(labels.tolist()) - {""}), "regions_sha256": digest(labels.tolist())}


def _describe_localiser(design: Design) -> dict[str, str]:
    return {"localiser_sha256": load_localiser(design.protocol.localiser).fingerprint} if design.protocol.units else {}


def _digest_of_folds(design: Design) -> str:
    return digest(*(each.rows[side] for each in design.target_sets for fold in each.folds for side in fold))


@functools.cache
def _package_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _RECORDED_PACKAGES}
