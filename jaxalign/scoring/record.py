"""What is kept beside a score: its folds, and how it was made."""

import dataclasses
import importlib.metadata
import itertools
import platform
from typing import Any

import jax
import numpy as np

import jaxalign
from jaxalign.datasets.own_features import Features
from jaxalign.encoding.responses import gaps_of
from jaxalign.files import digest
from jaxalign.scoring.design import Plan
from jaxalign.scoring.features import Source
from jaxalign.scoring.identity import data_key
from jaxalign.scoring.methods.regression import Fits
from jaxalign.scoring.statistics.aggregate import median_present
from jaxalign.scoring.statistics.ceilings.choose import Ceiling

_RECORDED_PACKAGES = ("jax", "jaxlib", "flax", "numpy", "scikit-learn", "tokenizers", "transformers")


def describe_folds(plan: Plan, fits: Fits) -> list[dict[str, Any]]:
    layers = [label.layer for label in fits.labels if label.kind == "layer"]
    rows = []
    for index, (part, fit) in enumerate(zip(plan.parts, fits.parts, strict=True)):
        medians, best = median_present(fit.r), fit.best_by_fold(len(layers))
        rows += [
            {
                "kind": label.kind,
                "layer": layers[best[fold]] if label.kind == "nested" else label.layer,
                "name": label.name,
                "experiment": part.experiment,
                "part": index,
                "fold": fold,
                "contiguous": part.contiguous,
                "train_rows": len(train),
                "test_rows": len(test),
                "alpha": float(fit.alpha[row, fold]),
                "inner_error": float(fit.inner_error[row, fold]),
                "r": float(medians[row, fold]),
            }
            for row, label in enumerate(fits.labels)
            for fold, (train, test) in enumerate(part.folds)
        ]
    return rows


def describe_source(source: Source) -> dict[str, Any]:
    """For a user's own features, their hash stands for that of the weights."""
    tokenizer = None if isinstance(source, Features) else source.tokenizer.fingerprint
    return {"model": source.name, "weights_sha256": source.fingerprint, "tokenizer_sha256": tokenizer}


def describe_data(plan: Plan) -> dict[str, Any]:
    benchmark, scans = plan.benchmark, plan.benchmark.scans
    versions = {name: importlib.metadata.version(name) for name in _RECORDED_PACKAGES}
    return {
        "benchmark": benchmark.name,
        "simulated": benchmark.simulated,
        "source": benchmark.source,
        "protocol": dataclasses.asdict(plan.protocol),
        "data_sha256": benchmark.fingerprint,
        "repeats_sha256": digest(benchmark.repeats.noise) if benchmark.repeats else None,
        "named_targets": benchmark.named_targets,
        "selection": dict(benchmark.selection),
        "stimuli": len(benchmark.stimuli),
        "rows": len(plan.responses),
        "targets": plan.responses.shape[1],
        "reading_times": benchmark.reading_times,
        "tr": scans.interval if scans else None,
        "delays": list(map(int, scans.delays)) if scans else None,
        "versions": {"jaxalign": jaxalign.__version__, "python": platform.python_version(), **versions},
        "device": jax.devices()[0].device_kind,
    }


def make_record(
    model: Source, plan: Plan, by_subject: np.ndarray, ceiling: Ceiling, notes: list[str]
) -> dict[str, Any]:
    benchmark, protocol = plan.benchmark, plan.protocol
    scored = ~np.isnan(by_subject).all(axis=0)
    folds = [fold for part in plan.parts for fold in part.folds]
    trained_on = sum(np.isin(test, train).sum() for train, test in folds) / sum(len(test) for _, test in folds)
    resampling = protocol.seed, protocol.resamples, protocol.fold_grouping, protocol.log_times
    metric = [protocol.metric] * bool(protocol.metric)
    data = describe_data(plan)
    return {
        **describe_source(model),
        **data,
        # Results with the same value here have bootstrap draws that can be subtracted.
        "pairing": digest(
            data_key(data),
            jaxalign.__version__,
            resampling,
            protocol.excluded_subjects,
            *itertools.chain(*folds),
            *metric,
        ),
        "folds": max(len(part.folds) for part in plan.parts),
        "subjects": int(scored.sum()),
        "unscored_subjects": int((~scored).sum()),
        "responses_outside_limits": gaps_of(plan.responses).missing() - gaps_of(benchmark.responses).missing(),
        "test_rows_trained_on": float(trained_on),
        "ceiling": {name: value for name, value in vars(ceiling).items() if name != "by_target"},
        "notes": notes,
    }
