"""Cross-validated scores for every layer, fold and target, by whichever route suits the problem's shape."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxalign.encoding import inputs
from jaxalign.encoding.fit import Fit, Job, empty_fit
from jaxalign.encoding.linear import jit
from jaxalign.encoding.responses import Responses, gaps_of, without_offsets
from jaxalign.encoding.solvers import lanczos
from jaxalign.encoding.solvers.batched import fit_batched
from jaxalign.encoding.solvers.fold import Method, fold_sides, score_tile
from jaxalign.encoding.solvers.streamed import Fitted, Streamer
from jaxalign.encoding.splits import Fold, stack_padded
from jaxalign.progress import progress_bar

# From here on, a penalty for each target is quicker when the targets are streamed.
_MANY_ROWS, _MANY_TARGETS = 700, 500

_fold_sides = jit(fold_sides, static_argnames="method")
_SCORE_TILE = {wanted: functools.partial(score_tile, predictions=wanted) for wanted in (False, True)}


def ridge_scores(
    features: Any,
    responses: Any,
    cv: Any,
    groups: Any = None,
    *,
    alphas: Any = None,
    per_target: bool = False,
    equal_groups: bool = False,
    standardize: bool = True,
    predictions: bool = False,
    float64: bool | None = None,
    cells: np.ndarray | None = None,
    unit_weights: np.ndarray | None = None,
    only_folds: Sequence[int] | None = None,
    progress: bool = True,
) -> Fit:
    """Held-out Pearson r of ridge regression, which minimises |Y - XW - b|^2 + alpha |W|^2.

    Args:
        features: [layer, row, unit], or [row, unit] for one layer.
        responses: [row, target], with NaN for missing. Each target is fitted and scored on the rows that it has.
            Over 1 GiB, it is read a block of targets at a time, so it may be a memory map or an HDF5 dataset.
        cv: a scikit-learn splitter, or a list of (train, test) indices.
        groups: [row] labels, passed to the splitter. The penalty is the one with the least squared error when
            one group at a time, or one row without groups, is left out of the training set.
        alphas: the candidate penalties. Default: 13, from 0.01 to 10,000 times the units' summed variance.
        per_target: choose a penalty for each target instead of one for all.
        equal_groups: every left-out group counts the same in that error, as in himalaya, instead of every row.
        standardize: scale units and targets to variance 1 on the training rows.
        predictions: also return the held-out predictions.
        float64: decompose in float64. By default only for given `alphas`, which may be tiny, and never on a TPU.
        cells: [row] labels from 0, for `Fit.sums`, which a bootstrap needs.
        unit_weights: [layer, unit] factors applied after standardising. A unit's penalty falls with their square.
        only_folds: the folds that are needed. The others may be left NaN.
    """
    features = inputs.check_features(features)
    rows = features.shape[1]
    responses = inputs.check_responses(responses, rows)
    folds = inputs.check_folds(cv, rows, groups)
    codes = inputs.inner_groups(groups, rows, folds)
    if alphas is not None:
        alphas = inputs.check_alphas(alphas)
    float64 = default_float64(alphas is not None) if float64 is None else float64
    method = Method("per_target" if per_target else "shared", standardize, float64, predictions, equal_groups)
    return _score(features, responses, folds, codes, alphas, method, cells, progress, unit_weights, only_folds)


def ols_scores(
    features: Any,
    responses: Any,
    cv: Any,
    groups: Any = None,
    *,
    predictions: bool = False,
    float64: bool | None = None,
    cells: np.ndarray | None = None,
    progress: bool = True,
) -> Fit:
    """Held-out Pearson r of minimum-norm least squares, like scikit-learn's `LinearRegression`.

    The arguments are as for `ridge_scores`. Decompositions are in float64, or on a TPU by a float32 SVD.
    """
    features = inputs.check_features(features)
    responses = inputs.check_responses(responses, features.shape[1])
    folds = inputs.check_folds(cv, len(responses), groups)
    float64 = default_float64(True) if float64 is None else float64
    return _score(
        features, responses, folds, None, np.zeros(1), Method("none", False, float64, predictions), cells, progress
    )


def default_float64(small_penalty: bool) -> bool:
    """Whether to decompose in float64: where the penalty may be tiny or absent, but never on a TPU."""
    return small_penalty and jax.default_backend() != "tpu"


def _score(
    features: np.ndarray,
    responses: Responses,
    folds: list[Fold],
    groups: np.ndarray | None,
    alphas: np.ndarray | None,
    method: Method,
    cells: np.ndarray | None,
    progress: bool,
    unit_weights: np.ndarray | None = None,
    only_folds: Sequence[int] | None = None,
) -> Fit:
    fold_cells = None if cells is None else stack_padded([np.unique(cells[test]) for _, test in folds])
    fit = empty_fit(len(features), folds, responses.shape[1], method, fold_cells)
    wanted = list(range(len(folds)) if only_folds is None else only_folds)
    features = inputs.for_precision(features, method.float64)
    job = Job(features, folds, groups, alphas, method, cells, fold_cells, unit_weights, wanted, progress)
    large = method.penalty == "per_target" and len(responses) >= _MANY_ROWS and responses.shape[1] >= _MANY_TARGETS
    large = large and len(gaps_of(responses).cohorts()) <= inputs.MOST_COHORTS
    if large or method.equal_groups or not isinstance(responses, np.ndarray):
        _fit_streamed(fit, job, responses)
        return fit

    responses, offsets = without_offsets(responses)
    plain = alphas is None and method == Method("shared", standardize=True, float64=False)
    if plain and groups is not None and lanczos.suits(responses, features.shape[2], groups):
        _fit_iterating(fit, job, responses, groups)
    else:
        fit_batched(fit, job, responses)
    for fold_predictions in fit.predictions or []:
        fold_predictions += offsets.astype(np.float32)
    return fit


def _fit_iterating(fit: Fit, job: Job, responses: np.ndarray, groups: np.ndarray) -> None:
    own_cells = None if job.fold_cells is None else job.fold_cells[job.wanted]
    folds = [job.folds[each] for each in job.wanted]
    layer_fits = lanczos.fit_layers(
        job.features, job.unit_weights, responses, folds, groups, job.cells, own_cells, job.progress
    )
    for layer, layer_fit in enumerate(layer_fits):
        arrays = fit.r, fit.alpha, fit.inner_error, fit.sums.predicted if fit.sums else None
        for array, values in zip(arrays, layer_fit, strict=True):
            if array is not None:
                array[layer, job.wanted] = values


def _fit_streamed(fit: Fit, job: Job, responses: Responses) -> None:
    def keep(layer: int, fold: int, fitted: Fitted) -> None:
        outcome, columns = fitted.finished, fitted.columns
        fit.r[layer, fold, columns] = outcome.r
        if fit.alpha is not None and fit.inner_error is not None:
            place = (layer, fold, columns)[: fit.alpha.ndim]
            fit.alpha[place], fit.inner_error[place] = fitted.alpha, fitted.inner_error
        if fit.sums is not None:
            fit.sums.predicted[layer, fold][..., columns] = outcome.sums
        if fit.predictions is not None:
            places = np.flatnonzero(np.isin(job.folds[fold][1], fitted.split.test))
            fit.predictions[fold][layer, places[:, None], columns] = outcome.predictions[: len(places)] + fitted.offsets

    finish = _SCORE_TILE[job.method.predictions]
    total = len(job.features) * len(job.wanted) * responses.shape[1]
    with progress_bar("Fitting", total, "target", job.progress) as bar:
        streamer = Streamer(responses, job.folds, job.groups, job.method, bar, job.cells, job.fold_cells)
        for fold in job.wanted:
            for layer, features in enumerate(job.features):
                weights = None if job.unit_weights is None else job.unit_weights[layer]
                sides = functools.partial(_fold_sides, features, method=job.method, unit_weights=weights)
                alphas = streamer.alphas(features, fold, job.alphas)
                streamer.fit(fold, sides, alphas, finish, functools.partial(keep, layer, fold))
