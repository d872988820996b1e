"""Fits to one benchmark, from the names of models and feature files to what is written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxalign.analyses.banded import Shares, banded, check_folder
from jaxalign.analyses.encoder import Encoder, check_destination, fit_encoder
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.own_features import load_features


def write_shares(
    models: Sequence[str], features: Sequence[str], benchmark: Benchmark, out: Path, **options: Any
) -> Shares:
    """`options` are those of `banded`."""
    sources = [*models, *(load_features(name, benchmark) for name in features)]
    check_folder(out)
    shares = banded(sources, benchmark, **options)
    shares.write(out)
    return shares


def write_encoder(
    models: Sequence[str], features: Sequence[str], benchmark: Benchmark, out: str, **options: Any
) -> Encoder:
    """Of the one model or file of features. `options` are those of `fit_encoder`."""
    check_destination(out)
    encoder = fit_encoder(models[0] if models else load_features(features[0], benchmark), benchmark, **options)
    encoder.save(out)
    return encoder
