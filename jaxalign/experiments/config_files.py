"""From a config's name or TOML file, and those that it extends, to its settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pydantic

from jaxalign.errors import InputError
from jaxalign.experiments.config import ExperimentConfig
from jaxalign.settings import first_fault
from jaxalign.training.config import read_config_file


def load_experiment(name: str | Path, repositories: Sequence[str] = ()) -> ExperimentConfig:
    """A config that ships with jaxalign, or a TOML file. Any `repositories` replace those of its one series."""
    settings = _read(str(name), ())
    if repositories:
        settings = _merged(settings, {"checkpoints": {_only_series(name, settings): {"repositories": [*repositories]}}})
    try:
        return ExperimentConfig.model_validate(settings)
    except pydantic.ValidationError as error:
        raise InputError(f"{name}: {first_fault(error, list(ExperimentConfig.model_fields))}") from error


def _only_series(name: str | Path, settings: dict[str, Any]) -> str:
    series = settings.get("checkpoints")
    if not isinstance(series, dict) or len(series) != 1:
        raise InputError(
            f"--checkpoints needs a config with one [checkpoints.NAME] table, such as babylm, and not {name}"
        )
    return str(*series)


def _read(name: str, reading: tuple[Path, ...]) -> dict[str, Any]:
    """The file's settings, on top of those of the configs that it `extends`."""
    file, settings = read_config_file("experiment", name)
    if file in reading:
        raise InputError(f"{name} extends itself")
    bases, merged = settings.pop("extends", []), dict[str, Any]()
    for base in bases if isinstance(bases, list) else [bases]:
        merged = _merged(merged, _read(str(base), (*reading, file)))
    return _merged(merged, settings)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables merge, and anything else is replaced. An empty table removes the base's."""
    merged = dict(base)
    for key, value in changes.items():
        if value == {} and key in base:
            del merged[key]
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged
