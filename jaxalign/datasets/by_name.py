"""From a benchmark's name or file to a `Benchmark`."""

import dataclasses
from pathlib import Path
from typing import Any

import pandas as pd

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.catalogue import DATASETS
from jaxalign.datasets.columns import Columns, given
from jaxalign.datasets.covariates import own_names
from jaxalign.datasets.regions import with_regions
from jaxalign.datasets.simulated import SIMULATED
from jaxalign.datasets.story_table import read_story_table
from jaxalign.datasets.table import read_benchmark_table
from jaxalign.errors import InputError, unknown
from jaxalign.io.arrays import is_array_file
from jaxalign.io.nifti import is_nifti
from jaxalign.io.surface import is_surface
from jaxalign.io.tables import TableSource, is_table, name_of
from jaxalign.progress import Progress


def load_benchmark(name: TableSource, *, progress: Progress = True, **options: Any) -> Benchmark:
    """Loads a built-in benchmark by its name, or reads your own data from a table.

    The options below say how to read a table, and do not affect a built-in benchmark. They are the flags of
    `jaxalign score`. Column names match in any letter case. A list may also be given as text with commas.

    Args:
        name: "simulated", a name that `jaxalign benchmarks` lists (downloaded on first use), or a table: the
            path of a CSV, TSV, Excel or Parquet file, or a DataFrame, which results call by its `attrs["name"]`.
        progress: whether to show a bar while downloading or reading runs.

    Options for a table of stimuli, which needs `text_column` and either `response_columns` or `responses`:
        text_column: the column with each stimulus's text: a word, a sentence or a passage.
        response_columns: a list of the columns with responses, one for each target. `*` matches any text.
        responses: in their place, a list of array files, tables, or NIfTI, GIFTI or CIFTI images, one for each subject,
            with a row for each line of the table. "FILE:NAME" picks a variable.
        mask: a NIfTI mask whose voxels are the targets. NIfTI responses need it, and so do maps of the scores.
            For surface data, an optional GIFTI or CIFTI mask.
        subject_column: for a long table, with a line for each subject and stimulus: the column that names the subject.
        target_column: for a table with a line for each target too: the column that names the voxel or electrode.
        region_column: the column that names each target's region. Without `target_column`, each region is a target.
        repeat_column: the column that numbers a stimulus's presentations. They are averaged, and give a ceiling.
        context_column: stimuli with the same value here, such as a passage's sentences, are read as one text.
        order_column: numbers that give the reading order within a context. By default, the order of the lines.
        fold_column: stimuli with the same value here are held out together. By default, the contexts are.
        stimuli: a second table or DataFrame, with the full text and its columns, if some text has no response.
        key_columns: a list of the columns that identify a stimulus, on which `stimuli` or `responses` are joined.
        reading_times: True if the responses are reading times in milliseconds, which are trimmed and logged.
        missing: a list of the codes that stand for a missing response, such as -999. Empty cells and NA need none.
        covariates: a list of the columns that are the baseline, which a model must add to. They may hold numbers, true
            and false, or categories, and may vary by trial. "default" among them stands for the built-in ones.
        exclude: a list of columns. Lines where one is true are left out, but their words still give context.

    Options for every benchmark, built-in ones too:
        spillover: how many earlier words count. By default two for reading times, and otherwise none.
        regions: each target's region, for scores by region: a table of target and region (a path or a DataFrame),
            a mapping from target to region, a variable as "FILE:NAME", or an atlas image.

    Options for story-listening fMRI, where each line of the table is a run, with the files of its `words` and its
    `responses` in columns of those names. `mask`, `subject_column` and `text_column` (of the words' files) also apply.
        tr: the seconds between scans. Giving it is what marks the table as one of runs.
        first_scan: the time of the first scan on the words' clock, in seconds. By default, half of `tr`.
        trim: how many scans to drop at the start and at the end of each run, as in (10, 5).
        delays: by how many scans the features are delayed, to span the slow BOLD response. By default (1, 2, 3, 4).

    Returns:
        A `Benchmark`, whose responses are [row, target].

    Example:
        >>> from pathlib import Path
        >>> import jaxalign
        >>> jaxalign.load_benchmark("simulated").responses.shape
        (240, 240)
        >>> _ = Path("my.csv").write_text("sentence,ifg,mfg\\nIt rained.,0.5,1.5\\nWe left.,0.1,NA\\n")
        >>> mine = jaxalign.load_benchmark("my.csv", text_column="sentence", response_columns=["ifg", "mfg"])
        >>> mine.stimuli, mine.responses.tolist()
        (['It rained.', 'We left.'], [[0.5, 1.5], [0.1, nan]])
    """
    return with_regions(_load(name, progress, options), options.get("regions"))


def as_benchmark(benchmark: Benchmark | str | Path) -> Benchmark:
    """A benchmark, wherever its name may stand for it."""
    if isinstance(benchmark, pd.DataFrame):
        raise InputError(
            "say which of the DataFrame's columns is which: give jaxalign.load_benchmark(frame, text_column=..., "
            "response_columns=[...]) as the benchmark"
        )
    return benchmark if isinstance(benchmark, Benchmark) else load_benchmark(benchmark)


def _load(name: TableSource, progress: Progress, options: dict[str, Any]) -> Benchmark:
    columns = Columns(**options)
    if isinstance(name, str | Path):
        built_in = str(name).lower()
        if built_in in SIMULATED or built_in in DATASETS:
            _check_no_columns(built_in, columns)
            benchmark = SIMULATED[built_in]() if built_in in SIMULATED else DATASETS[built_in].load(built_in, progress)
            spillover = given({"spillover": columns.spillover})
            return dataclasses.replace(benchmark, spillover=columns.spillover, selection=spillover)
        _check_table_file(name)
    elif not is_table(name):
        raise InputError(f"a benchmark is a name, a path or a DataFrame, not a {type(name).__name__}")
    if columns.tr is None:
        benchmark = read_benchmark_table(name, columns)
    else:
        _check_no_columns("a table of runs", columns)
        benchmark = dataclasses.replace(read_story_table(name, columns, progress), name=name_of(name))
    return dataclasses.replace(benchmark, spillover=columns.spillover, selection=given(options))


def _check_no_columns(name: str, columns: Columns) -> None:
    """To pass over these, as over the other options for tables, would answer another question than was asked."""
    if asked := [*own_names(columns.covariates), *columns.exclude]:
        raise InputError(
            f"{name} has no column {asked[0]!r}: --covariates and --exclude name those of a table of stimuli"
        )


def _check_table_file(name: str | Path) -> None:
    if not Path(name).is_file():
        if Path(name).suffix:
            raise InputError(f"{name}: no such file")
        raise unknown("benchmark", str(name), [*DATASETS, *SIMULATED])
    if is_array_file(name) or is_nifti(name) or is_surface(name):
        raise InputError(f"{name} holds responses: give it as --responses, and its table of stimuli as --benchmark")
