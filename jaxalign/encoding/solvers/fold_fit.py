"""One layer on one fold, as a pure function: decompose, choose the penalty, predict, correlate."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxalign.encoding.linear import Array, at_once, loop
from jaxalign.encoding.method import Method
from jaxalign.encoding.solvers import inner_errors, penalty
from jaxalign.encoding.solvers.evaluation import evaluate_tile
from jaxalign.encoding.solvers.spectrum import Spectrum, direction_weights, fold_spectrum, predict, predictor
from jaxalign.encoding.solvers.target_tiles import TargetTiles, from_tiles, prepare_targets
from jaxalign.encoding.splits import Split


class FoldFit(NamedTuple):
    outcome: Any  # an `Evaluation`, or what `finish` gave. Under "every", with a leading [alpha] axis
    choice: Array  # index into the alphas: [], or [target] if each has its own
    alpha: Array  # the same shape
    error: Array  # the same shape: the summed squared inner error at the choice
    shared_errors: Array  # [alpha]: those of all targets so far that share the penalty


def fit_fold(
    features: Array, split: Split, targets: TargetTiles, alphas: Array, shared_errors: Array, method: Method
) -> FoldFit:
    """Fits [row, unit] features. `shared_errors`, [alpha], are those of other targets which share the penalty."""
    score = functools.partial(evaluate_tile, predictions=method.predictions)
    return fit_spectrum(fold_spectrum(features, split, method), split, targets, alphas, shared_errors, method, score)


def fit_spectrum(
    spectrum: Spectrum,
    split: Split,
    targets: TargetTiles,
    alphas: Array,
    shared_errors: Array,
    method: Method,
    finish: Callable[[Array, TargetTiles, Split], Any],
) -> FoldFit:
    """`finish` gives what is kept of one tile's predictions."""
    weights = direction_weights(spectrum.values, alphas, method)
    tiles = targets._replace(summary=None)

    def score_own_penalties(tile_and_choice: tuple[TargetTiles, Array]) -> Any:
        tile, choice = tile_and_choice
        return finish(predict(spectrum, weights.astype(tile.train.dtype)[choice], tile.train), tile, split)

    def score_one_penalty(own_weights: Array) -> Any:
        predict_tile = predictor(spectrum, own_weights, tiles.train)
        return jax.tree.map(from_tiles, loop(lambda tile: finish(predict_tile(tile.train), tile, split), tiles))

    if method.penalty == "per_target":
        choice, error = penalty.least(inner_errors.target_errors(spectrum, split, targets, alphas).swapaxes(0, 1))
        outcome = loop(score_own_penalties, (tiles, choice))
        outcome, choice, error = jax.tree.map(from_tiles, (outcome, choice, error))
    else:
        if method.penalty != "none":
            columns = targets.train if targets.summary is None else targets.summary
            shared_errors = shared_errors + inner_errors.shared_errors(spectrum, split, columns, alphas)
        choice, error = penalty.least(shared_errors)
        every = method.penalty == "every"
        outcome = at_once(score_one_penalty, weights) if every else score_one_penalty(weights[choice])
    return FoldFit(outcome, choice, alphas[choice], error, shared_errors)


def fit_folds(
    features: Array,
    splits: Split,
    targets: TargetTiles,
    alphas: Array,
    shared_errors: Array,
    method: Method,
) -> FoldFit:
    """`fit_fold` for [layer, row, unit] features, stacked folds, and [layer, fold, alpha] penalties and errors."""

    def fit_layer(layer: Array, *by_fold: Array) -> FoldFit:
        fit = functools.partial(fit_fold, layer, method=method)
        return at_once(lambda fold: fit(*fold), (splits, targets, *by_fold))

    return at_once(lambda each: fit_layer(*each), (features, alphas, shared_errors))


def prepare_folds(tiled: Array, splits: Split, method: Method) -> TargetTiles:
    return at_once(lambda split: prepare_targets(tiled, split, method.standardize, method.penalty == "shared"), splits)
