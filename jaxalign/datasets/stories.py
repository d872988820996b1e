"""Story-listening fMRI as a benchmark: words with times, and responses for each scan."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxalign.datasets.benchmark import Benchmark, Listing, Positions
from jaxalign.datasets.response_buffer import ResponseBuffer
from jaxalign.datasets.scans import DELAYS, Scans
from jaxalign.encoding.inputs import numbers
from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.responses import blocks, without_offsets
from jaxalign.errors import InputError
from jaxalign.io.surface import Geometry
from jaxalign.progress import Progress, progress_bar

FEWEST_FOLD_RUNS = 3  # one to test on, and two to choose the penalty between
_FEWEST_SCANS = 10
# Less overlap than this between the words and the scans means wrong units, or a turned array.
_SHARE_OF_WORDS, _SHARE_OF_SCANS = 0.5, 0.2
_CLOSE_FIT, _POOR_FIT = 0.15, 0.35  # log ratios of the scans' duration to the words'


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One subject's recording of one story, for `story_benchmark`.

    Args:
        name: the story's. Runs with the same name and subject are repeats: they are averaged, and give a ceiling.
        words: the story's words, as the model is to read them.
        word_times: [word], the middle of each in seconds.
        responses: [scan, target] or [repeat, scan, target], with NaN for missing. They are not read until their
            turn, so they may lie on disk, as an HDF5 dataset or a memory map.
        scan_times: [scan], in seconds on the same clock as the words.
        subject: who was listening.

    Example:
        >>> import numpy as np
        >>> import jaxalign
        >>> words, bold = "it was a dark night".split() * 8, np.zeros((20, 3))
        >>> run = jaxalign.Run("storm", words, np.arange(40.0), bold, scan_times=1 + 2.0 * np.arange(20))
        >>> len(run.words), run.responses.shape, run.subject
        (40, (20, 3), 'all')
    """

    name: str
    words: Sequence[str]
    word_times: Any
    responses: Any
    scan_times: Any
    subject: str = "all"


def story_benchmark(
    runs: Iterable[Run],
    *,
    name: str = "stories",
    delays: Sequence[int] = DELAYS,
    masks: Mapping[str, Geometry] | None = None,
    targets: Mapping[str, Sequence[str]] | None = None,
    simulated: bool = False,
    progress: Progress = True,
) -> Benchmark:
    """Makes a benchmark of story-listening fMRI, whose stimuli are words and whose rows are scans.

    Each target is scaled to mean 0 and variance 1 within each run. With three or more different stories, whole
    stories are held out.

    Args:
        runs: a `Run` for each story that each subject heard. All must have the same time between scans.
        name: what results will call the benchmark.
        delays: by how many scans the features are delayed, to span the slow BOLD response.
        masks: each subject's `jaxalign.io.nifti.Mask`, which gives their voxels places in maps.
        targets: each subject's names for their targets, such as regions. Those of one name are taken to be the same.
        simulated: True if the responses are simulated, so that every result says so.
        progress: whether to show a bar while the runs are read.

    Returns:
        A `Benchmark` with [scan, target] responses: the stories one after another, and the subjects side by side.

    Example:
        >>> import numpy as np
        >>> import jaxalign
        >>> words, word_times, scan_times = "it was a dark night".split() * 8, np.arange(40.0), 1 + 2.0 * np.arange(20)
        >>> bold = np.random.default_rng(0).normal(size=(2, 20, 3))
        >>> runs = [jaxalign.Run("storm", words, word_times, bold[n], scan_times, f"sub-{n}") for n in range(2)]
        >>> benchmark = jaxalign.story_benchmark(runs, simulated=True)
        >>> len(benchmark.stimuli), benchmark.responses.shape
        (40, (20, 6))
    """
    by_name, widths = _sort_runs(runs)
    stories = [alike[0] for alike in by_name.values()]
    orders = [np.argsort(story.word_times, kind="stable") for story in stories]
    scans = Scans(
        [story.word_times[order] for story, order in zip(stories, orders, strict=True)],
        [story.scan_times for story in stories],
        tuple(delays),
    )
    if np.ptp([np.diff(times).mean() for times in scans.scan_times]) > 0.01 * scans.interval:
        raise InputError("the runs have different intervals between scans, so a delay would not mean the same in all")

    texts = [tuple(story.words[word] for word in order) for story, order in zip(stories, orders, strict=True)]
    lengths = [len(text) for text in texts]
    # Runs of one text are held out together, under the name of the first.
    folds = [stories[texts.index(text)].name for text in texts]
    responses, repeats = _gather(list(by_name.values()), widths, progress).finish()
    masks = masks or {}
    benchmark = Benchmark.from_arrays(
        [word for text in texts for word in text],
        responses,
        name=name,
        context=np.repeat(list(by_name), lengths),
        folds=np.repeat(folds, lengths) if len(set(folds)) >= FEWEST_FOLD_RUNS else None,
        subjects=np.repeat(list(widths), list(widths.values())),
        targets=_target_names(widths, masks, targets or {}),
        stimulus_of_row=scans.word_of_scan(),
        simulated=simulated,
    )
    places = [first + np.argsort(order) for first, order in zip(np.cumsum([0, *lengths]), orders, strict=False)]
    return dataclasses.replace(
        benchmark, scans=scans, repeats=repeats, masks=masks, listing=Listing(np.concatenate(places))
    )


def _target_names(
    widths: dict[str, int], masks: Mapping[str, Geometry], given: Mapping[str, Sequence[str]]
) -> np.ndarray | Positions:
    names = {subject: mask.names() for subject, mask in masks.items()} | dict(given)
    labels = np.concatenate([names.get(subject, np.arange(width).astype(str)) for subject, width in widths.items()])
    return labels if given.keys() >= widths.keys() and not np.char.isdigit(labels).all() else Positions(labels)


def _sort_runs(runs: Iterable[Run]) -> tuple[dict[str, list[Run]], dict[str, int]]:
    """The recordings of each story, and how many targets each subject has."""
    by_name: dict[str, list[Run]] = {}
    widths: dict[str, int] = {}
    for run in map(_checked, runs):
        by_name.setdefault(run.name, []).append(run)
        _check_alike(run, by_name[run.name][0], widths.setdefault(run.subject, run.responses.shape[-1]))
    if not by_name:
        raise InputError("there are no runs")
    return by_name, widths


def _checked(run: Run) -> Run:
    where = f"run {run.name!r}"
    word_times, scan_times = (
        numbers(each, f"the times of {where}").astype(float) for each in (run.word_times, run.scan_times)
    )
    responses = run.responses if hasattr(run.responses, "shape") else numbers(run.responses, "responses")
    if word_times.shape != (len(run.words),) or not word_times.size or not np.isfinite(word_times).all():
        raise InputError(f"{where} needs one finite time for each of its {len(run.words):,} words")
    if len(responses.shape) not in (2, 3) or scan_times.shape != responses.shape[-2:-1]:
        raise InputError(f"{where} has {scan_times.size:,} scan times, so its responses cannot be {responses.shape}")
    if len(scan_times) < _FEWEST_SCANS or not (np.diff(scan_times) > 0).all():
        raise InputError(f"{where} needs at least {_FEWEST_SCANS} scans, at rising times")
    heard = word_times[(word_times >= scan_times[0]) & (word_times <= scan_times[-1])]
    if len(heard) < _SHARE_OF_WORDS * len(word_times) or np.ptp(heard) < _SHARE_OF_SCANS * np.ptp(scan_times):
        raise InputError(
            f"{where} has words from {word_times.min():,.6g} to {word_times.max():,.6g} s, but "
            f"{len(scan_times):,} scans from {scan_times[0]:,.6g} to {scan_times[-1]:,.6g} s: word times and the TR "
            "must be in seconds, not milliseconds, and responses [scan, voxel]"
        )
    as_given, turned = (
        abs(np.log(count * np.diff(scan_times).mean() / np.ptp(word_times))) for count in responses.shape[-2:]
    )
    if turned < _CLOSE_FIT and as_given > _POOR_FIT:
        raise InputError(
            f"the words of {where} last about {responses.shape[-1]:,} scans, so its responses, {responses.shape}, seem "
            "to be [voxel, scan]: turn them, or if they are right, trim the scans in which nothing is heard"
        )
    return Run(str(run.name), list(run.words), word_times, responses, scan_times, str(run.subject))


def _check_alike(run: Run, first: Run, width: int) -> None:
    if run.responses.shape[-1] != width:
        raise InputError(
            f"run {run.name!r} has {run.responses.shape[-1]:,} targets, but an earlier one of subject "
            f"{run.subject!r} has {width:,}; responses must be [scan, voxel]"
        )
    same = {
        "words": run.words == first.words,
        "word times": np.array_equal(run.word_times, first.word_times),
        "scans": np.array_equal(run.scan_times, first.scan_times),
    }
    if unlike := [what for what, alike in same.items() if not alike]:
        raise InputError(
            f"two recordings of run {run.name!r} differ in their {unlike[0]}: give them different run names"
        )


def _gather(stories: list[list[Run]], widths: dict[str, int], progress: Progress) -> ResponseBuffer:
    firsts = np.cumsum([0, *(len(alike[0].scan_times) for alike in stories)]).tolist()
    buffer = ResponseBuffer(firsts[-1], sum(widths.values()), np.float32)
    with progress_bar("Reading", sum(map(len, stories)), "run", progress) as bar:
        for alike, start, stop in zip(stories, firsts, firsts[1:], strict=False):
            first_target = 0
            for subject, width in widths.items():
                own = [run for run in alike if run.subject == subject]
                presentations = [_standardised(each, run.name) for run in own for each in _presentations(run)]
                values = np.stack(presentations) if own else np.broadcast_to(np.nan, (1, stop - start, width))
                buffer.put(slice(start, stop), first_target, values)
                first_target += width
                bar.update(len(own))
    return buffer


def _presentations(run: Run) -> Iterable[np.ndarray]:
    if len(run.responses.shape) == 2:
        return [np.asarray(run.responses)]
    return (np.asarray(run.responses[repeat]) for repeat in range(run.responses.shape[0]))


def _standardised(responses: np.ndarray, name: str) -> np.ndarray:
    result = np.empty(responses.shape, np.float32)
    for columns, values in blocks(responses):
        if np.isinf(values).any():
            raise InputError(f"run {name!r} has infinite responses: mark missing ones NaN")
        values = without_offsets(values)[0]
        values = values - np.fmax.reduce(values, axis=0)  # so that a constant target is exactly 0
        values -= mean_present(values, axis=0).astype(np.float32)
        spread = np.sqrt(mean_present(np.square(values), axis=0))
        result[:, columns] = values / np.where(spread > 0, spread, 1).astype(np.float32)
    return result
