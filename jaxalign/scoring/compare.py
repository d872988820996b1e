"""Paired comparisons of models that were scored on the same data and folds."""

import dataclasses

import numpy as np
import pandas as pd

from jaxalign.errors import InputError, unknown
from jaxalign.scoring.result import Result
from jaxalign.scoring.statistics.estimates import Estimate
from jaxalign.scoring.statistics.significance import q_values

_ADDED = {"gain": "the nested layer", "surprisal": "surprisal"}


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The verdicts are None without a margin. Each is a test at the 5% level."""

    model: str
    reference: str
    benchmark: str
    protocol: str
    measure: str  # what is compared, in words
    r: float  # that measure, for the model
    r_reference: float
    difference: float  # the model's less the reference's
    difference_of: str  # "medians" over subjects, or "subjects" for the mean of each one's own difference
    low: float  # the 95% interval of the difference
    high: float
    p: float  # two-sided, against no difference
    margin: float | None  # in r
    equivalent: bool | None  # the 90% interval lies within the margin on both sides: two one-sided tests
    not_worse: bool | None  # the 90% interval lies above minus the margin
    simulated: bool


def compare(
    result: Result, reference: Result, margin: float | None = None, *, relative: bool = False, of: str = "r"
) -> Comparison:
    """Compares two models over the same draws of subjects and groups.

    Args:
        result, reference: scored on the same data and folds.
        margin: the largest difference that counts as none, for the verdicts `equivalent` and `not_worse`.
        relative: the margin is a share of the reference's value, whose own uncertainty then counts.
        of: "r" for the headline scores, "gain" for what the nested layers add to the baseline, or "surprisal".

    Example:
        >>> import jaxalign
        >>> first, second = (jaxalign.score(name, "simulated") for name in ("tiny-gpt2", "untrained-hf:tiny-gpt2"))
        >>> comparison = jaxalign.compare(first, second, margin=0.5)
        >>> comparison.measure, comparison.equivalent
        ('headline r', True)
    """
    return _compare(result, reference, margin, relative, of, None)


def compare_regions(
    result: Result, reference: Result, margin: float | None = None, *, relative: bool = False, of: str = "r"
) -> pd.DataFrame:
    """Compares two models in each region. The arguments are those of `compare`.

    Returns:
        A row for each region that both have a score in, with its name and the fields of a `Comparison`. `q` is `p`
        adjusted for the false discovery rate over these regions.

    Example:
        >>> import dataclasses, jaxalign, numpy as np
        >>> data = dataclasses.replace(jaxalign.load_benchmark("simulated"), regions=np.array(["ifg", "mfg"] * 120))
        >>> first, second = (jaxalign.score(name, data) for name in ("tiny-gpt2", "untrained-hf:tiny-gpt2"))
        >>> jaxalign.compare_regions(first, second)["region"].tolist()
        ['ifg', 'mfg']
    """
    if not same_regions(result, reference):
        raise InputError(f"{result.model} and {reference.model} were not both scored by the same regions")
    found = [_compare(result, reference, margin, relative, of, region) for region in range(len(result.regions))]
    rows = pd.DataFrame(found).dropna(subset="difference")
    rows.insert(4, "region", pd.Series(result.regions))
    return rows.assign(q=q_values(rows["p"].to_numpy())).reset_index(drop=True)


def same_regions(result: Result, reference: Result) -> bool:
    """Whether both have regions, and the same targets in them."""
    named_alike = bool(result.regions) and list(result.regions) == list(reference.regions)
    return named_alike and np.array_equal(np.asarray(result.region_of_target), np.asarray(reference.region_of_target))


def _compare(
    result: Result, reference: Result, margin: float | None, relative: bool, of: str, region: int | None
) -> Comparison:
    if margin is not None and not 0 < margin < np.inf:
        raise InputError(f"the margin must be a positive number, not {margin}")
    if not (result.draws.size and reference.draws.size):
        raise InputError(f"{result.protocol} keeps no bootstrap draws to compare: score under grouped or hosseini2022")
    if result.record["pairing"] != reference.record["pairing"]:
        raise InputError(
            f"{result.model} and {reference.model} were not scored on the same responses, folds and bootstrap draws"
        )
    (measure, own), (other_measure, other) = (_measured(each, of, region) for each in (result, reference))
    if measure != other_measure:
        raise InputError(f"{result.model} has the {measure}, but {reference.model} the {other_measure}")
    difference = own - other
    drawn = difference.draws[~np.isnan(difference.draws)]
    errors = drawn - np.median(drawn) if len(drawn) else drawn
    tail = min((difference.value + errors <= 0).sum(), (difference.value + errors >= 0).sum())

    equivalent = not_worse = None
    if margin is not None:
        share = margin * np.sign(other.value) if relative else 0
        margin = margin * abs(other.value) if relative else margin
        above = dataclasses.replace(own.minus(other, 1 - share), value=difference.value + margin)
        below = dataclasses.replace(own.minus(other, 1 + share), value=difference.value - margin)
        not_worse = above.bounds(0.9)[0] > 0
        equivalent = not_worse and below.bounds(0.9)[1] < 0
    low, high = difference.bounds()
    return Comparison(
        model=result.model,
        reference=reference.model,
        benchmark=result.benchmark,
        protocol=result.protocol,
        measure=measure,
        r=own.value,
        r_reference=other.value,
        difference=difference.value,
        difference_of="subjects" if difference.subjects else "medians",
        low=low,
        high=high,
        p=float(min(2 * (tail + 1) / (len(errors) + 1), 1)),
        margin=margin,
        equivalent=equivalent,
        not_worse=not_worse,
        simulated=result.record["simulated"],
    )


def _measured(result: Result, of: str, region: int | None) -> tuple[str, Estimate]:
    """What is compared, in words, and its estimate."""
    if of == "r":
        measure, estimate = f"headline {result.metric}", result.score_estimate(result.headline)
        index = None
    elif of in _ADDED:
        added = ["gain" if gain.of_features else "surprisal" for gain in result.gains]
        what = "the units" if of == "gain" and result.chosen_units is not None else _ADDED[of]
        if of not in added:
            needs = "gains" if of == "gain" else "gains, reading times and a causal model"
            raise InputError(f"{result.model} has no gain of {what}, which needs the grouped protocol with {needs}")
        index = added.index(of)
        measure = f"{result.gain_measure} of {what} beyond {result.gains[index].baseline}"
        estimate = result.gain_estimate(index)
    else:
        raise unknown("measure", of, ["r", *_ADDED])
    if np.isnan(estimate.value):
        raise InputError(f"{result.model} has no {measure} to compare")
    return measure, estimate if region is None else result.region_estimate(region, index)
