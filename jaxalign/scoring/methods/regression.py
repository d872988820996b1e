"""The usual method: cross-validated regression of the responses on each layer, and on each baseline."""

import collections
import dataclasses
from collections.abc import Callable

import numpy as np

from jaxalign.encoding.method import default_float64
from jaxalign.parallel import Kept
from jaxalign.progress import Progress, Share, progress_bar
from jaxalign.scoring import baselines
from jaxalign.scoring.design import Design
from jaxalign.scoring.features import ModelFeatures
from jaxalign.scoring.fitting import Choices, FoldScores, best_by_fold, choose_by_fold, fit_layers
from jaxalign.scoring.methods.by_trial import BeyondOwnBaselines, fit_own_baselines
from jaxalign.scoring.methods.fits import NESTED, Fits, Fitted, baseline_label, layer_label
from jaxalign.scoring.methods.gains import BeyondBaseline, beyond_baseline
from jaxalign.scoring.result import Gain, Label
from jaxalign.scoring.statistics import aggregate
from jaxalign.scoring.statistics.bootstrap import Bootstrap
from jaxalign.scoring.statistics.regions import find_regions
from jaxalign.scoring.statistics.significance import p_values

# The control has a feature for each row, so its time grows with the cube of the rows.
MOST_CONTROL_ROWS = 2500
_MOST_KEPT_VALUES = 2**26


def regress(features: ModelFeatures, design: Design, progress: bool) -> Fits:
    protocol, sets = design.protocol, design.target_sets
    layers: dict[Label, list[FoldScores]] = collections.defaultdict(list)
    gains: dict[Gain, list[FoldScores]] = collections.defaultdict(list)
    nested_layers = []
    padded, padded_fits = _baselines_as_layers(features.states.shape[2], design), {}
    region_layers: dict[int, set[int]] = collections.defaultdict(set)
    steps_of_gains = 2 if protocol.fits_gains else 0
    with progress_bar("Fitting", len(sets) * (len(features.layers) + steps_of_gains), None, progress) as bar:
        for index, target_set in enumerate(sets):
            states = design.features_at(features.states, target_set.rows)
            responses, regions = design.responses_of(target_set), design.once(find_regions).within(target_set.targets)
            kept = design.once(_room_to_keep)[index]
            with Share(bar, len(states)).filled() as share:
                together = (
                    np.concatenate([states, design.features_at(padded, target_set.rows)]) if len(padded) else states
                )
                fits = fit_layers(together, responses, target_set, design.fitting, share, regions=regions, kept=kept)
            fits, padded_fits[index] = fits[: len(states)], fits[len(states) :]
            for layer, fit in zip(features.layers, fits, strict=True):
                layers[layer_label(layer)].append(fit)
            if protocol.nested:
                best = best_by_fold(fits)
                layers[NESTED].append(choose_by_fold(dict(enumerate(fits)), best))
                nested_layers.append([features.layers[choice] for choice in best.overall])
                if regions is not None and best.regional is not None:
                    for region, first in zip(*np.unique(regions, return_index=True), strict=True):
                        region_layers[int(region)].update(features.layers[each] for each in best.regional[:, first])
            if protocol.fits_gains:
                with Share(bar, steps_of_gains).filled() as share:
                    for gain, fit in _fit_gains(states, best, features.surprisal, design, index, share).items():
                        gains[gain].append(fit)

    of_baselines, notes = design.once(_fit_baselines, done=padded_fits, progress=progress)
    headline = NESTED if features.headline is None else layer_label(features.headline)
    p = p_values(design, features.headline_candidates, progress) if protocol.permutations else None
    scores = _with_draws(layers, design, _bootstrap) | of_baselines
    return Fits(scores, headline, notes, _gains_with_draws(gains, design), nested_layers, p, dict(region_layers))


def _baselines_as_layers(units: int, design: Design) -> np.ndarray:
    """[baseline, stimulus, unit], with none unless they are cheaper as further layers than by themselves.

    That takes few rows, and given penalties in float64: only then do zeros added to a baseline change nothing.
    """
    columns = list(design.baselines.values())
    widest = max(*(len(each.rows) for each in design.target_sets), *(each.shape[1] for each in columns))
    float64 = default_float64(small_penalty=design.fitting.alphas is not None)
    if not float64 or units < widest or design.benchmark.scans or design.varies_by_trial:
        return np.zeros((0, 0, units))
    return np.stack([np.pad(each, [(0, 0), (0, units - each.shape[1])]) for each in columns])


def _fit_baselines(
    design: Design, done: dict[int, list[FoldScores]], progress: bool
) -> tuple[dict[Label, Fitted], list[str]]:
    """The baselines' scores, and the notes on the folds. `done` has, by target set, any that were fitted as layers."""
    notes = list(dict.fromkeys(note for each in design.target_sets for note in each.notes))
    with_control = baselines.folds_cut_contexts(design.benchmark, design.target_sets)
    if with_control and sum(len(each.rows) ** 3 for each in design.target_sets) > MOST_CONTROL_ROWS**3:
        notes.append("The folds cut through texts, but there are too many rows for the content-free control.")
        with_control = False
    # Least squares could not choose the control's width without the test rows.
    of_control = dataclasses.replace(
        design.fitting, estimator="ridge", alphas=None, standardize=False, leave_out="rows"
    )

    fits: dict[Label, list[FoldScores]] = collections.defaultdict(list)
    with progress_bar("Fitting the baselines", len(design.target_sets), None, progress) as bar:
        for index, target_set in enumerate(design.target_sets):
            responses, regions = design.responses_of(target_set), design.once(find_regions).within(target_set.targets)
            if design.varies_by_trial:
                own = [
                    fit_own_baselines(
                        design.baselines[design.strongest_baseline], target_set, design, regions is not None
                    )
                ]
            else:
                kept = design.once(_room_to_keep)[index]
                at_rows = (design.features_at(each[None], target_set.rows) for each in design.baselines.values())
                own = done[index] or [
                    fit_layers(each, responses, target_set, design.fitting, False, regions=regions, kept=kept)[0]
                    for each in at_rows
                ]
            for name, fit in zip(design.baselines, own, strict=True):
                fits[baseline_label(name)].append(fit)
            if with_control:
                smoothed = baselines.content_free(design.benchmark, target_set)
                widths = fit_layers(smoothed, responses, target_set, of_control, False, regions=regions)
                fits[baseline_label(baselines.CONTENT_FREE)].append(
                    choose_by_fold(dict(enumerate(widths)), best_by_fold(widths))
                )
            bar.update()
    return _with_draws(fits, design, _bootstrap), notes


def _room_to_keep(design: Design) -> list[Kept | None]:
    """For each target set, a place for its responses as each fold prepares them; or None if they are too many."""
    values = sum(len(each.rows) * len(each.targets) * len(each.folds) for each in design.target_sets)
    return [Kept() if values <= _MOST_KEPT_VALUES else None for _ in design.target_sets]


def _bootstrap(design: Design) -> Bootstrap:
    return Bootstrap(map(design.responses_of, design.target_sets), design)


def _bootstrap_of_gains(design: Design) -> Bootstrap:
    return Bootstrap((each.tested_responses for each in design.once(_beyond_the_baseline)), design)


def _with_draws[Key: (Label, Gain)](
    fits: dict[Key, list[FoldScores]], design: Design, bootstrap: Callable[[Design], Bootstrap]
) -> dict[Key, Fitted]:
    if not (fits and design.protocol.resamples):
        return {key: Fitted(by_set) for key, by_set in fits.items()}
    draws = design.once(bootstrap).draw(fits)
    return {key: Fitted(by_set, draws[key][0], draws[key][1:]) for key, by_set in fits.items()}


def _fit_gains(
    states: np.ndarray, best: Choices, surprisal: np.ndarray | None, design: Design, index: int, progress: Progress
) -> dict[Gain, FoldScores]:
    """What each fold's `best` layer, and surprisal, add on the target set of this `index`."""
    beyond, strongest = design.once(_beyond_the_baseline)[index], design.strongest_baseline
    regions = design.once(find_regions).within(design.target_sets[index].targets)
    gains = {Gain("nested", strongest): beyond.fit(states, best, design.fitting, progress, regions)}
    if surprisal is not None:
        columns = baselines.with_spill_over(surprisal[:, None], design.benchmark)
        at_rows = design.features_at(columns[None], design.target_sets[index].rows)
        only = Choices(0 * best.overall, None if best.regional is None else 0 * best.regional)
        gains[Gain("surprisal", strongest)] = beyond.fit(at_rows, only, design.fitting, False, regions)
    return gains


def _beyond_the_baseline(design: Design) -> list[BeyondBaseline | BeyondOwnBaselines]:
    columns = design.bent_baseline
    if design.varies_by_trial:
        return [BeyondOwnBaselines.of(columns, each, design) for each in design.target_sets]
    return [
        beyond_baseline(design.features_at(columns[None], each.rows)[0], design.responses_of(each), each, kept)
        for each, kept in zip(design.target_sets, _room_to_keep(design), strict=True)
    ]


def _gains_with_draws(gains: dict[Gain, list[FoldScores]], design: Design) -> dict[Gain, Fitted]:
    if not gains:
        return {}
    beyond = design.once(_beyond_the_baseline)
    by_target = aggregate.by_target(
        design.target_sets, [each.widening[None] for each in beyond], design.responses.shape[1]
    )
    widening = aggregate.by_subject(by_target, design.subject_of_target)
    by_region = [region.by_subject(by_target) for region in design.once(find_regions)]

    def widened(fitted: Fitted) -> Fitted:
        if fitted.draws is None:
            return fitted
        regional = [each.spread_by(own) for each, own in zip(fitted.region_draws, by_region, strict=True)]
        return Fitted(fitted.by_set, fitted.draws.spread_by(widening), regional)

    drawn = _with_draws(gains, design, _bootstrap_of_gains)
    return {gain: widened(fitted) for gain, fitted in drawn.items()}
