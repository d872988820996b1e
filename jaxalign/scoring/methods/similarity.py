"""RSA or CKA for each layer and baseline, subject by subject. Nothing is fitted."""

import collections
import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxalign.encoding.nan_statistics import mean_present
from jaxalign.encoding.similarity import FEWEST_RSA_COLUMNS, Pairs
from jaxalign.encoding.splits import contiguous_blocks
from jaxalign.parallel import run_jobs
from jaxalign.progress import Share, progress_bar
from jaxalign.scoring import baselines
from jaxalign.scoring.design import Design
from jaxalign.scoring.features import ModelFeatures
from jaxalign.scoring.fitting import FoldScores
from jaxalign.scoring.folds.target_sets import TargetSet
from jaxalign.scoring.methods.fits import Fits, Fitted, baseline_label, layer_label
from jaxalign.scoring.result import Label
from jaxalign.scoring.statistics.bootstrap import GroupDraws, draw_cells, draw_subjects
from jaxalign.scoring.statistics.regions import find_regions

_STRETCHES = 5  # of a text that is all one context
_WORKING_BYTES = 2**32


def compare_representations(features: ModelFeatures, design: Design, progress: bool) -> Fits:
    """Each target set is one subject's, and its score stands for all of its targets."""
    metric, random = design.fitting.estimator, np.random.default_rng(design.protocol.seed)
    counts = draw_cells(random, design.target_sets, design.summarising.resamples).astype(float)
    scores = _score_sets(features, design.target_sets, counts, random, design, progress)
    if design.once(find_regions):
        scores = _with_regions(scores, features, counts, random, design, progress)

    notes = [f"Nothing is fitted: each score is {metric.upper()} over all of a subject's targets."]
    if metric == "rsa" and "context" in design.benchmark.groupings:
        notes.append("Pairs of rows within one context, or a fifth of the only one, are left out.")
    assert features.headline is not None
    return Fits(scores, layer_label(features.headline), notes)


def _with_regions(
    scores: dict[Label, Fitted],
    features: ModelFeatures,
    counts: np.ndarray,
    random: np.random.Generator,
    design: Design,
    progress: bool,
) -> dict[Label, Fitted]:
    """Each region is compared by itself, in the subjects who have enough targets there."""
    sets, regions = design.target_sets, design.once(find_regions)
    fewest = FEWEST_RSA_COLUMNS if design.fitting.estimator == "rsa" else 1
    r = {label: [np.full(len(each.targets), np.nan, np.float32) for each in sets] for label in scores}
    draws: dict[Label, list[GroupDraws]] = collections.defaultdict(list)
    for code in range(len(regions)):
        inside = [regions.of_target[each.targets] == code for each in sets]
        places = [place for place, own in enumerate(inside) if own.sum() >= fewest]
        parts = [dataclasses.replace(sets[place], targets=sets[place].targets[inside[place]]) for place in places]
        found = _score_sets(features, parts, counts, random, design, progress, labels=scores)
        for label, fitted in found.items():
            draws[label] += [fitted.draws] if fitted.draws else []
            for place, own in zip(places, fitted.by_set, strict=True):
                r[label][place][inside[place]] = own.r[0]

    def extended(label: Label, fitted: Fitted) -> Fitted:
        pairs = zip(fitted.by_set, map(FoldScores.unfitted, r[label]), strict=True)
        return Fitted([dataclasses.replace(each, regional=own) for each, own in pairs], fitted.draws, draws[label])

    return {label: extended(label, fitted) for label, fitted in scores.items()}


def _score_sets(
    features: ModelFeatures,
    sets: list[TargetSet],
    counts: np.ndarray,
    random: np.random.Generator,
    design: Design,
    progress: bool,
    labels: Iterable[Label] = (),
) -> dict[Label, Fitted]:
    """The `labels` get a score even if there are no sets."""
    resamples = len(counts)
    with_same_rows = collections.defaultdict(list)
    for index, each in enumerate(sets):
        with_same_rows[each.rows.tobytes()].append(index)

    values: dict[Label, np.ndarray] = collections.defaultdict(
        lambda: np.full((len(sets), 1 + resamples), np.nan, np.float32)
    )
    with progress_bar("Comparing", len(with_same_rows), None, progress) as bar:
        for indices in with_same_rows.values():
            found = _compare(features, [sets[index] for index in indices], counts, design, Share(bar, 1))
            for label, own in found.items():
                values[label][indices] = own

    subjects = np.array([design.subject_of_target[each.targets[0]] for each in sets])
    scored, groups = np.unique(subjects), len({cell for each in sets for cell in each.cells.tolist()})
    picks = draw_subjects(random, len(scored), resamples)
    everyone = range(design.subject_of_target.max() + 1)

    def fitted(own: np.ndarray) -> Fitted:
        by_set = [FoldScores.unfitted(np.full(len(each.targets), r)) for each, r in zip(sets, own[:, 0], strict=True)]
        draws = np.column_stack([mean_present(own[subjects == subject, 1:], axis=0) for subject in everyone])
        drawn = GroupDraws(draws.astype(np.float32), groups, groups * np.isin(everyone, scored), picks, refitted=False)
        return Fitted(by_set, drawn if resamples else None)

    return {label: fitted(values[label]) for label in labels or list(values)}


def _compare(
    features: ModelFeatures, alike: list[TargetSet], counts: np.ndarray, design: Design, share: Share
) -> dict[Label, np.ndarray]:
    """[target set, 1 + draw] for subjects with the same rows: the score, and then its draws."""
    rows, standardize = alike[0].rows, design.fitting.standardize
    metric: Any = design.fitting.estimator
    contexts = _contexts(design, rows)
    sides = dict(zip(map(layer_label, features.layers), design.features_at(features.states, rows), strict=True))
    for name, columns in design.baselines.items():
        sides[baseline_label(name)] = design.features_at(columns[None], rows)[0]
    if metric != "rsa" and contexts is not None and not design.benchmark.scans:
        sides[baseline_label(baselines.SAME_CONTEXT)] = contexts[:, None] == np.unique(contexts)

    pairs = Pairs(metric, len(rows), contexts if metric == "rsa" else None)
    observed = [pairs.values(design.responses_of(each), standardize) for each in alike]
    resample = pairs.resampler(alike[0].cells, counts, observed)
    values = {label: np.empty((len(alike), 1 + len(counts))) for label in sides}

    def compare(label: Label) -> None:
        predicted = pairs.values(sides[label], standardize)
        values[label][:, 0], values[label][:, 1:] = [predicted @ each for each in observed], resample(predicted)
        share.bar.update(share.size / (len(sides) + 1))

    with share.filled():
        run_jobs(
            (functools.partial(compare, label) for label in sides), max(_WORKING_BYTES // (40 * len(rows) ** 2), 1)
        )
    return values


def _contexts(design: Design, rows: np.ndarray) -> np.ndarray | None:
    """[row] labels of the texts, or of stretches of the only one."""
    contexts, stimuli = design.benchmark.grouping("context"), design.benchmark.stimulus_of_row[rows]
    if contexts is None:
        return None
    if len(np.unique(contexts[stimuli])) > 1:
        return contexts[stimuli]
    return contiguous_blocks(len(rows), _STRETCHES)[np.argsort(np.argsort(stimuli, kind="stable"))]
