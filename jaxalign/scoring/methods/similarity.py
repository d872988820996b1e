"""RSA or CKA for each layer and baseline, subject by subject."""

import functools
from collections.abc import Sequence

import numpy as np

from jaxalign.encoding.similarity import Pairs
from jaxalign.parallel import run_jobs
from jaxalign.progress import progress_bar
from jaxalign.scoring import baselines
from jaxalign.scoring.design import Plan
from jaxalign.scoring.methods.fitting import PartFit, unfitted
from jaxalign.scoring.methods.regression import Fits
from jaxalign.scoring.result import Label
from jaxalign.scoring.statistics import aggregate
from jaxalign.scoring.statistics.bootstrap import GroupDraws, draw_cells

SAME_CONTEXT = "same context"
_STRETCHES = 5  # of a text that is all one context
_WORKING_BYTES = 2**32


def compare_representations(
    plan: Plan,
    layers: list[int],
    features: np.ndarray,
    cells: Sequence[np.ndarray],
    subject_codes: np.ndarray,
    progress: bool,
) -> tuple[Fits, GroupDraws]:
    """Each part is one subject's, and its score stands for all of its targets."""
    benchmark, protocol, metric = plan.benchmark, plan.protocol, plan.protocol.metric
    assert metric is not None
    random = np.random.default_rng(protocol.seed)
    counts = draw_cells(random, plan.parts, cells, protocol.resamples).astype(float)
    contexts = benchmark.grouping("context")
    apart = metric == "rsa" and contexts is not None
    name, simple = baselines.simplest(benchmark)
    labels = [*(Label("layer", f"layer {layer}", layer) for layer in layers), Label("baseline", name)]
    labels += [Label("baseline", SAME_CONTEXT)] * (metric != "rsa" and contexts is not None and not benchmark.scans)

    values = np.full((len(plan.parts), len(labels), 1 + protocol.resamples), np.nan, np.float32)
    alike: dict[bytes, list[int]] = {}
    for index, part in enumerate(plan.parts):
        alike.setdefault(part.rows.tobytes(), []).append(index)

    def compare_subjects(members: list[int]) -> None:
        part = plan.parts[members[0]]
        own_contexts = None if contexts is None else contexts[benchmark.stimulus_of_row[part.rows]]
        stimuli = benchmark.stimulus_of_row[part.rows]
        if own_contexts is not None and len(np.unique(own_contexts)) == 1:
            own_contexts = np.argsort(np.argsort(stimuli, kind="stable")) * _STRETCHES // len(stimuli)
        pairs = Pairs(metric, len(part.rows), own_contexts if apart else None)
        sides = [*plan.at_rows(features, part), plan.at_rows(simple[None], part)[0]]
        if own_contexts is not None and labels[-1].name == SAME_CONTEXT:
            sides.append(own_contexts[:, None] == np.unique(own_contexts))
        observed = [pairs.values(plan.of_part(plan.parts[index]), protocol.standardize) for index in members]
        resample = pairs.resampler(cells[members[0]], counts, observed)

        def compare(score: int) -> None:
            predicted = pairs.values(sides[score], protocol.standardize)
            values[members, score, 0] = [predicted @ each for each in observed]
            values[members, score, 1:] = resample(predicted)
            bar.update()

        at_once = max(_WORKING_BYTES // (40 * len(part.rows) ** 2), 1)
        run_jobs((functools.partial(compare, score) for score in range(len(labels))), at_once)

    with progress_bar("Comparing", len(alike) * len(labels), "layer", progress) as bar:
        for members in alike.values():
            compare_subjects(members)
    subjects = np.array([subject_codes[part.targets[0]] for part in plan.parts])
    by_subject = np.full((len(labels), protocol.resamples, subject_codes.max() + 1), np.nan, np.float32)
    groups, groups_of_subject = len(np.unique(np.concatenate(cells))), np.zeros(subject_codes.max() + 1, int)
    for subject in (scored := np.unique(subjects)):
        by_subject[..., subject] = aggregate.mean_present(values[subjects == subject, :, 1:], axis=0)
        groups_of_subject[subject] = groups
    picks = random.integers(len(scored), size=(protocol.resamples, len(scored)))
    fits: list[PartFit] = [
        unfitted(np.repeat(own[:, :1], len(part.targets), axis=1)) for own, part in zip(values, plan.parts, strict=True)
    ]
    notes = [f"Nothing is fitted: each score is {metric.upper()} over all of a subject's targets."]
    notes += ["Pairs of rows within one context, or a fifth of the only one, are left out."] * apart
    return Fits(labels, fits, notes), GroupDraws(by_subject, groups, groups_of_subject, False, picks)
