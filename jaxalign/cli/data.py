"""The flags that say what is fitted to what, which `score`, `effects`, `banded` and `fit` share."""

import dataclasses
from typing import Any

import jaxalign
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags
from jaxalign.errors import InputError

_FEATURES_HELP = "Files of your own features, [row, unit] or [layer, row, unit], in place of a model or beside it."


def define(values: Flags) -> None:
    values.add_list("model", f"{shared.MODEL_HELP} May be a list.", default=[])
    values.add_list("features", _FEATURES_HELP, default=[])
    define_tables(values)
    values.add_string("regions", "Each target's region: a table of target and region, FILE:NAME, or an atlas image.")
    values.add_string("mask", "The targets' mask: NIfTI (which NIfTI responses and their maps need), GIFTI or CIFTI.")
    meaning = "For stories: the scans to drop at the start and at the end of each run, as in 10,5."
    values.add_list("trim", meaning, default=[])
    values.add_float("tr", "Seconds between scans. The benchmark is then a table of runs.")
    values.add_float("first_scan", "Its time on the words' clock. Default: half the TR.")
    values.add_list("delays", "For stories, in scans. Default: 1,2,3,4.")
    values.add_integer("stride", "How far the window slides, in place of the protocol's.")
    shared.define_layers(values)
    shared.define_progress(values)


def define_tables(values: Flags) -> None:
    values.add_list("benchmark", "Benchmarks by name, or tables by path.", required=True)
    shared.define_text_columns(values)
    values.add_string("region_column", "Names each target's region. Without --target_column, each region is a target.")
    values.add_list("missing", "Codes that stand for a missing response, as in -999,9999.", default=[])
    values.add_string("fold_column", "Groups to hold out whole. Default: the context groups.")
    values.add_string("stimuli", "A second table, with the full text and its columns.")
    values.add_list("response_columns", "The targets of one subject; * matches any text.", default=[])
    meaning = "In their place, an array file, table or brain image for each subject; FILE:NAME picks a variable."
    values.add_list("responses", meaning, default=[])
    values.add_list("key_columns", "The ids on which --stimuli or --responses are joined.", default=[])
    values.add_switch("reading_times", "Responses are ms: keep 100 to 3,000, and take logs.", default=False)
    values.add_list("covariates", "Columns that are the baseline. 'default' stands for the built-in ones.", default=[])
    values.add_list(
        "exclude", "Leave out rows where one of these columns is true. They still give context.", default=[]
    )
    values.add_integer("spillover", "How many earlier words count. Default: 2 for reading times, otherwise 0.")


def define_per_target(values: Flags) -> None:
    values.add_switch("per_target", "A penalty for each target. Default: only for stories.")


def define_test_groups(values: Flags) -> None:
    values.add_list("test_groups", "Runs or groups to test on, in place of folds.", default=[])


def check(values: Flags, one_benchmark: bool = False) -> None:
    """What can be refused before anything is imported."""
    if not values.model and not values.features:
        raise InputError("--model or --features is needed")
    if one_benchmark and len(values.benchmark) != 1:
        raise InputError("this command takes one --benchmark")
    shared.layers(values)
    shared.check_exists(values, "features", "responses", "stimuli", "mask", "regions")


def columns(values: Flags) -> dict[str, Any]:
    """The options of `load_benchmark` that have been set."""
    from jaxalign.datasets.columns import Columns  # imports NumPy, which --help should not wait for

    names = [field.name for field in dataclasses.fields(Columns) if field.name in values]
    return {name: values[name].value for name in names if values[name].present}


def changes(values: Flags, *names: str) -> dict[str, Any]:
    """The protocol's fields that have been set."""
    given = {"layers": shared.layers(values), **shared.options(values, "bos", "pooling", "stride", *names)}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in given.items()
        if values[name].present
    }


def benchmark_and_protocol(values: Flags, *names: str) -> tuple["jaxalign.Benchmark", "jaxalign.Protocol"]:
    protocol = jaxalign.Protocol(**changes(values, *names))
    return jaxalign.load_benchmark(values.benchmark[0], progress=values.progress, **columns(values)), protocol
