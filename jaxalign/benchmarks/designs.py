"""Every benchmark under every protocol, checked before any model is loaded."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxalign.datasets.by_name import load_benchmark
from jaxalign.errors import InputError
from jaxalign.scoring.design import Design, prepare
from jaxalign.scoring.protocols import get_protocol


def prepare_all(
    benchmarks: Sequence[str],
    protocols: Sequence[str],
    columns: Mapping[str, Any],
    changes: Mapping[str, Any],
    progress: bool,
) -> list[Design]:
    """`columns` describes any tables among the benchmarks, and `changes` are made to each protocol."""
    if not (benchmarks and protocols):
        raise InputError("scoring needs at least one benchmark and protocol")
    chosen = [dataclasses.replace(get_protocol(name), **changes) for name in protocols]
    loaded = [load_benchmark(name, progress=progress, **columns) for name in benchmarks]
    return [prepare(benchmark, protocol) for benchmark in loaded for protocol in chosen]
