"""The flags that say what is fitted to what, which `score`, `banded` and `fit` share."""

import dataclasses
from typing import TYPE_CHECKING, Any

from absl import flags

from jaxalign.cli import shared
from jaxalign.errors import InputError

if TYPE_CHECKING:
    from jaxalign.datasets.benchmark import Benchmark
    from jaxalign.scoring.protocols import Protocol

_FEATURES_HELP = "Files of your own features, [row, unit] or [layer, row, unit], in place of a model or beside it."


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_list("model", [], f"{shared.MODEL_HELP} May be a list.", flag_values=values)
    flags.DEFINE_list("features", [], _FEATURES_HELP, flag_values=values)
    flags.DEFINE_list("benchmark", None, "Benchmarks by name, or tables by path.", required=True, flag_values=values)
    shared.define_text_columns(values)
    for name, meaning in {
        "subject_column": "For a long table, with a row per subject and stimulus.",
        "repeat_column": "Numbers a stimulus's presentations, which are averaged and give a ceiling.",
        "fold_column": "Groups to hold out whole. Default: the context groups.",
        "stimuli": "A second table, with the full text and its columns.",
        "mask": "A NIfTI mask, for responses in NIfTI images and for maps of the scores.",
    }.items():
        flags.DEFINE_string(name, None, meaning, flag_values=values)
    for name, meaning in {
        "response_columns": "The targets of one subject; * matches any text.",
        "responses": "In their place, an array file or NIfTI image for each subject; FILE:NAME picks a variable.",
        "key_columns": "The ids on which --stimuli or --responses are joined.",
        "trim": "For stories: the scans to drop at the start and at the end of each run, as in 10,5.",
    }.items():
        flags.DEFINE_list(name, [], meaning, flag_values=values)
    flags.DEFINE_bool("reading_times", False, "Responses are ms: keep 100 to 3,000, and take logs.", flag_values=values)
    flags.DEFINE_float("tr", None, "Seconds between scans. The benchmark is then a table of runs.", flag_values=values)
    flags.DEFINE_float("first_scan", None, "Its time on the words' clock. Default: half the TR.", flag_values=values)
    flags.DEFINE_list("delays", None, "For stories, in scans. Default: 1,2,3,4.", flag_values=values)
    flags.DEFINE_integer("stride", None, "How far the window slides, in place of the protocol's.", flag_values=values)
    shared.define_layers(values)
    shared.define_progress(values)


def define_per_target(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("per_target", None, "A penalty for each target. Default: only for stories.", flag_values=values)


def define_test_groups(values: flags.FlagValues) -> None:
    flags.DEFINE_list("test_groups", [], "Runs or groups to test on, in place of folds.", flag_values=values)


def check(values: flags.FlagValues, one_benchmark: bool = False) -> None:
    """What can be refused before anything is imported."""
    if not values.model and not values.features:
        raise InputError("--model or --features is needed")
    if one_benchmark and len(values.benchmark) != 1:
        raise InputError("this command takes one --benchmark")
    shared.layers(values)
    shared.check_exists(values, "features", "responses", "stimuli", "mask")


def columns(values: flags.FlagValues) -> dict[str, Any]:
    from jaxalign.datasets.columns import Columns

    return {field.name: values[field.name].value for field in dataclasses.fields(Columns) if values[field.name].present}


def changes(values: flags.FlagValues, *names: str) -> dict[str, Any]:
    """The protocol's fields that have been set."""
    given = {"layers": shared.layers(values), **shared.options(values, "bos", "pooling", "stride", *names)}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in given.items()
        if values[name].present
    }


def benchmark_and_protocol(values: flags.FlagValues, *names: str) -> tuple["Benchmark", "Protocol"]:
    from jaxalign.datasets.by_name import load_benchmark
    from jaxalign.scoring.protocols import Protocol

    protocol = Protocol(**changes(values, *names))
    return load_benchmark(values.benchmark[0], progress=values.progress, **columns(values)), protocol
