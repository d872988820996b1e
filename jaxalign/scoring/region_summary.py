"""Each region's scores, intervals and ceiling, as fields of a `Result`."""

import dataclasses
from typing import Any

import numpy as np

from jaxalign.encoding.nan_statistics import mean_present, median_present
from jaxalign.scoring.design import Design
from jaxalign.scoring.methods.fits import Fits, Fitted
from jaxalign.scoring.statistics import aggregate
from jaxalign.scoring.statistics.ceilings.choose import Ceiling
from jaxalign.scoring.statistics.ceilings.normalise import normalise
from jaxalign.scoring.statistics.estimates import Estimate, interval_of_r
from jaxalign.scoring.statistics.regions import Region, find_regions


def region_fields(fits: Fits, design: Design, ceiling: Ceiling) -> dict[str, Any]:
    """Empty without regions. A measure is a score or a gain, in that order."""
    regions, measures = design.once(find_regions), [*fits.scores.values(), *fits.gains.values()]
    if not regions:
        return {}
    by_target = np.array(
        [aggregate.by_target(design.target_sets, _r(each), len(regions.of_target)) for each in measures]
    )
    ceilings = ceiling.by_region or [Ceiling("")] * len(regions)
    found = [
        _of_region(fits, design, by_target, index, region, own_ceiling)
        for index, (region, own_ceiling) in enumerate(zip(regions, ceilings, strict=True))
    ]
    return {
        "regions": [region.name for region in regions],
        "region_of_target": regions.of_target,
        "region_layers": [sorted(fits.region_layers.get(index, ())) for index in range(len(regions))],
        **{name: np.array([each[name] for each in found], np.float32) for name in found[0]},
    }


def _of_region(
    fits: Fits, design: Design, by_target: np.ndarray, index: int, region: Region, ceiling: Ceiling
) -> dict[str, Any]:
    measures, scores = [*fits.scores.values(), *fits.gains.values()], len(fits.scores)
    by_subject = region.by_subject(by_target)
    values, by_experiment = median_present(by_subject), np.zeros((len(measures), 0))
    if design.summarising.aggregation == "pooled":
        by_experiment = np.array([_pooled(each, design, region) for each in measures])
        values = mean_present(by_experiment, axis=1)

    published = design.protocol.original is not None
    estimates = [
        each.region_draws[index].estimate(value, own, published) if each.region_draws else Estimate(value, np.zeros(0))
        for each, value, own in zip(measures, values.tolist(), by_subject, strict=True)
    ]
    draws = np.array([each.draws for each in estimates], np.float32)
    # Only what `compare` takes is kept, since an atlas has many regions.
    kept = [list(fits.scores).index(fits.headline), *range(scores, len(measures))]
    without = np.full((draws.shape[1], region.subjects), np.nan)

    if ceiling.by_target is not None:
        ceiling = dataclasses.replace(ceiling, by_target=ceiling.by_target[region.targets])
    subjects = np.unique(region.subject_of_target, return_inverse=True)[1]
    shares, _ = normalise(ceiling, design.summarising, by_experiment, by_target[:, region.targets], subjects)
    return {
        "region_scores": np.column_stack([values, interval_of_r(values, draws)]),
        "region_by_subject": by_subject,
        "region_draws": draws[kept],
        "region_subject_draws": [own.draws if (own := estimates[each].subjects) else without for each in kept],
        "region_groups": measures[0].region_draws[index].groups if measures[0].region_draws else 0,
        "region_ceilings": np.nan if ceiling.value is None else ceiling.value,
        "region_normalised": np.where(fits.from_text(design.varies_by_trial), shares[:scores], np.nan),
    }


def _r(fitted: Fitted) -> list[np.ndarray]:
    """For each target set, [fold, target] r under the regions' own penalties and layers."""
    return [each.regional.r for each in fitted.by_set if each.regional]


def _pooled(fitted: Fitted, design: Design, region: Region) -> np.ndarray:
    """[experiment]"""
    sets = design.target_sets
    r = [
        np.where(np.isin(each.targets, region.targets), own, np.nan) for each, own in zip(sets, _r(fitted), strict=True)
    ]
    return aggregate.by_experiment(sets, r, design.subject_of_target, pooled=True)
