"""RSA and linear CKA. Both turn each side into a value for every pair of rows, and take the cosine of the two."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from jaxalign.encoding import inputs
from jaxalign.encoding.responses import Responses, blocks, gaps_of, take
from jaxalign.encoding.splits import as_slice
from jaxalign.errors import InputError, unknown

Metric = Literal["rsa", "rsa-pearson", "cka", "cka-debiased"]

MOST_ROWS = 12_000  # time and memory grow with their square
FEWEST_ROWS = 4
FEWEST_RSA_COLUMNS = 3  # over two, every correlation is 1 or -1
# Correlations that differ by less are equal but for rounding, and share a rank.
_TIE = 1e-13
_MANY_ROWS = 500
# Values up to a size in this range can be squared and summed in float32.
_SMALLEST, _LARGEST = 1e-12, 1e12


def rsa_scores(features: Any, responses: Any, groups: Any = None, *, method: str = "spearman") -> np.ndarray:
    """[layer]: the correlation, over pairs of rows, of their correlation distances in features and in responses.

    Args:
        features: [layer, row, unit], or [row, unit] for one layer.
        responses: [row, target] of one subject. Rows with no response are left out, and then targets with any gap.
        groups: [row] labels. Pairs within a group are left out, because neighbours share their noise.
        method: "spearman" or "pearson".

    Example:
        >>> import numpy as np
        >>> from jaxalign import rsa_scores
        >>> features = np.random.default_rng(0).normal(size=(20, 5))
        >>> rsa_scores(features, 3 * features).round(3).tolist()
        [1.0]
    """
    if method not in ("spearman", "pearson"):
        raise unknown("method", method, ("spearman", "pearson"))
    return _scores(features, responses, groups, "rsa" if method == "spearman" else "rsa-pearson")


def cka_scores(features: Any, responses: Any, *, debiased: bool = False) -> np.ndarray:
    """[layer]: linear CKA, |X'Y|^2 / (|X'X| |Y'Y|) in Frobenius norms, for centred columns.

    That is well above 0 for unrelated arrays with more columns than rows. `debiased` builds it from the unbiased
    estimator of HSIC instead. The arrays are as for `rsa_scores`.

    Example:
        >>> import numpy as np
        >>> from jaxalign import cka_scores
        >>> features = np.random.default_rng(0).normal(size=(20, 5))
        >>> cka_scores(features, 3 * features).round(3).tolist()
        [1.0]
    """
    return _scores(features, responses, None, "cka-debiased" if debiased else "cka")


def _scores(features: Any, responses: Any, groups: Any, metric: Metric) -> np.ndarray:
    features = inputs.check_features(features)
    responses = inputs.check_responses(responses, features.shape[1])
    gaps = gaps_of(responses)
    rows = np.flatnonzero(gaps.patterns.any(axis=1))
    targets = np.flatnonzero((gaps.patterns.sum(axis=0) == len(rows))[gaps.of_target])
    check_shape(metric, len(rows), len(targets))
    pairs = Pairs(metric, len(rows), None if groups is None else inputs.group_codes(groups, len(responses))[rows])
    whole = (len(rows), len(targets)) == responses.shape
    observed = pairs.values(responses if whole else take(responses, rows, targets))
    return np.array([pairs.values(layer[as_slice(rows)]) @ observed for layer in features])


def check_shape(metric: Metric, rows: int, targets: int) -> None:
    fewest = FEWEST_RSA_COLUMNS if metric.startswith("rsa") else 1
    if not FEWEST_ROWS <= rows <= MOST_ROWS or targets < fewest:
        raise InputError(
            f"{metric} needs from {FEWEST_ROWS} to {MOST_ROWS:,} rows and at least {fewest} targets without gaps for a "
            f"subject, not {rows:,} rows and {targets:,}"
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs of rows that a metric runs over."""

    metric: Metric
    rows: int
    groups: np.ndarray | None = None

    @functools.cached_property
    def mask(self) -> np.ndarray:
        mask = np.tri(self.rows, k=0 if self.metric == "cka" else -1, dtype=bool)
        if self.groups is not None:
            mask &= self.groups[:, None] != self.groups
        if mask.sum() < 3:
            raise InputError("pairs of rows within a group are left out, and too few others remain")
        return mask

    def values(self, array: Responses, standardize: bool = False) -> np.ndarray:
        """[pair] for [row, column], with norm 1, so that a score is an inner product. NaN if nothing varies."""
        rsa = self.metric.startswith("rsa")
        gram, sums, count = np.zeros((self.rows, self.rows)), np.zeros(self.rows), 0
        # Ties stay ties only in float64. CKA has none, so where time matters it keeps the type that it is given.
        float64 = rsa or self.rows < _MANY_ROWS
        for block in _prepared(array, centred=standardize or not rsa, scaled=standardize, float64=float64):
            gram += block @ block.T
            if rsa:
                sums, count = sums + block.sum(axis=1), count + block.shape[1]
        with np.errstate(divide="ignore", invalid="ignore"):
            if rsa:
                values = _correlations(gram, sums, count)[self.mask]
                values = _ranks(values) if self.metric == "rsa" and not np.isnan(values).any() else values
                values -= values.mean() if np.ptp(values) > _TIE else np.nan
            else:
                if self.metric == "cka":
                    gram[np.diag_indices(self.rows)] /= np.sqrt(2)  # every other pair stands for two entries
                else:
                    _unbiased_centring(gram)
                values = gram[self.mask]
            return values / np.linalg.norm(values)

    def resampler(
        self, cells: np.ndarray, counts: np.ndarray, observed: list[np.ndarray]
    ) -> Callable[[np.ndarray], np.ndarray]:
        """From a side's `values` to its [observed, draw] scores, when the rows' cells come up [draw, cell] times."""
        size = counts.shape[1]
        cell_pairs = (cells[:, None].astype(np.int32) * size + cells.astype(np.int32))[self.mask]

        def total(terms: np.ndarray | None) -> np.ndarray:
            sums = np.bincount(cell_pairs, terms, size * size).reshape(size, size)
            # Two copies of a cell are not a pair of cells.
            return ((counts @ sums) * counts).sum(axis=1) - (counts * (counts - 1)) @ np.diag(sums)

        pairs = np.maximum(total(None), 1)

        def moments(values: np.ndarray) -> tuple[Any, np.ndarray]:
            summed = total(values) if self.metric.startswith("rsa") else 0
            return summed, total(values * values) - summed * summed / pairs

        observed_moments = [moments(each) for each in observed]

        def resample(values: np.ndarray) -> np.ndarray:
            summed, spread = moments(values)
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.array(
                    [
                        (total(values * each) - summed * own_sum / pairs) / np.sqrt(spread * own_spread)
                        for each, (own_sum, own_spread) in zip(observed, observed_moments, strict=True)
                    ]
                )

        return resample


def _prepared(array: Responses, centred: bool, scaled: bool, float64: bool) -> Iterator[np.ndarray]:
    for _, values in blocks(array):
        block = np.subtract(values, values[0] if centred else 0, dtype=float if float64 else values.dtype)
        if not float64 and not _SMALLEST < block.max() - block.min() < _LARGEST:
            block = block.astype(float)
        if centred:
            block -= block.mean(axis=0)
        if scaled:
            spread = np.sqrt(np.einsum("rc,rc->c", block, block, dtype=float) / len(block)).astype(block.dtype)
            block = block[:, spread > 0] / spread[spread > 0]
        yield block


def _correlations(gram: np.ndarray, sums: np.ndarray, count: int) -> np.ndarray:
    squares = np.diag(gram).copy()
    gram -= np.outer(sums, sums / count)
    norms = np.sqrt(np.where(np.diag(gram) > _TIE * squares, np.diag(gram), np.nan))
    gram /= norms
    gram /= norms[:, None]
    return gram


def _unbiased_centring(gram: np.ndarray) -> None:
    np.fill_diagonal(gram, 0)
    means = gram.sum(axis=0) / (len(gram) - 2)
    means -= means.sum() / (2 * (len(gram) - 1))
    gram -= means
    gram -= means[:, None]


def _ranks(values: np.ndarray) -> np.ndarray:
    """Tied values get their mean rank. SciPy's `rankdata` has a slower sort, and no tolerance."""
    order = np.argsort(values)
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf, append=np.inf) > _TIE)
    sizes, ranks = np.diff(starts), np.empty(len(values))
    ranks[order] = np.repeat(starts[:-1] + sizes / 2, sizes)
    return ranks
