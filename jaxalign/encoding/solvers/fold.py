"""One layer on one fold: decompose, choose the penalty, predict, correlate. Every scorer maps this function."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from jaxalign.encoding.linear import centre, einsum
from jaxalign.encoding.pearson import centred_correlation
from jaxalign.encoding.solvers import penalty
from jaxalign.encoding.solvers.spectrum import (
    Spectrum,
    decompose,
    decompose_directly,
    least_squares_weights,
    ridge_weights,
    scale_features,
)
from jaxalign.encoding.solvers.targets import Targets, from_tiles, prepare_targets
from jaxalign.encoding.splits import Split


@dataclasses.dataclass(frozen=True)
class Method:
    # "none" is least squares. "every" scores all penalties, for a caller who will choose among them later.
    penalty: Literal["none", "shared", "per_target", "every"]
    standardize: bool
    float64: bool  # for the decomposition; products with the targets stay in their own type
    predictions: bool = False
    equal_groups: bool = False  # in the inner error, instead of equal rows. Only `streamed.py` can do it


class Outcome(NamedTuple):
    r: jax.Array  # [target]
    sums: jax.Array | None  # [cell, 3, target]: of p, p * p and p * y, for centred predictions p and responses y
    predictions: jax.Array | None  # [test, target]


class FoldFit(NamedTuple):
    outcome: Outcome  # under "every", with a leading [alpha] axis
    choice: jax.Array | None = None  # index into the alphas, [] or [target]
    error: jax.Array | None = None  # summed squared inner error: [alpha], or [target] at the choice


def fold_sides(
    features: jax.Array, split: Split, method: Method, unit_weights: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """The training and test rows as they are fitted."""
    train, test = scale_features(
        features.astype(jnp.float64) if method.float64 else features, split, method.standardize
    )
    if unit_weights is None:
        return train, test
    return train * unit_weights[None].astype(train.dtype), test * unit_weights[None].astype(train.dtype)


def decompose_sides(train: jax.Array, test: jax.Array, split: Split, method: Method) -> Spectrum:
    if method.penalty == "none" and train.dtype != jnp.float64:
        return decompose_directly(train, test)
    return decompose(train, test, split.train >= 0)


def fold_spectrum(features: jax.Array, split: Split, method: Method, unit_weights: jax.Array | None = None) -> Spectrum:
    return decompose_sides(*fold_sides(features, split, method, unit_weights), split, method)


def fit_fold(
    features: jax.Array,
    split: Split,
    targets: Targets,
    alphas: jax.Array,
    other_error: jax.Array,
    unit_weights: jax.Array | None,
    method: Method,
) -> FoldFit:
    """Fits [row, unit] features. `other_error`, [alpha], is that of other targets which share the penalty."""
    spectrum = fold_spectrum(features, split, method, unit_weights)

    def evaluate(weights: jax.Array) -> Outcome:
        return _evaluate_shared(spectrum, weights, split, targets, method)

    if method.penalty == "none":
        return FoldFit(evaluate(least_squares_weights(spectrum.values)))
    weights = ridge_weights(spectrum.values, alphas)
    if method.penalty == "per_target":
        errors = penalty.target_errors(spectrum, split, targets, alphas).swapaxes(0, 1)
        choice = penalty.least(errors)
        outcome = _evaluate_each(spectrum, weights, choice, split, targets, method)
        return FoldFit(outcome, from_tiles(choice), from_tiles(jnp.take_along_axis(errors, choice[None], axis=0)[0]))
    error = other_error + penalty.shared_errors(spectrum, split, targets, alphas)
    choice = penalty.least(error)
    return FoldFit(
        jax.vmap(evaluate)(weights) if method.penalty == "every" else evaluate(weights[choice]), choice, error
    )


def _evaluate_shared(spectrum: Spectrum, weights: jax.Array, split: Split, targets: Targets, method: Method) -> Outcome:
    tiles, train_rows, width = targets.train.shape
    test_rows, directions = spectrum.test.shape
    left, right = (array.astype(targets.train.dtype) for array in (spectrum.test * weights[None], spectrum.train))
    # Whichever order of the products is cheaper. With many targets they are touched once, by a [test, train] map.
    cost_through_map = test_rows * train_rows * (directions + tiles * width)
    if cost_through_map < directions * (train_rows + test_rows) * tiles * width:
        map_ = einsum("mk,nk->mn", left, right)
        return _over_tiles(lambda tile, _: einsum("mn,nt->mt", map_, tile), None, split, targets, method)
    return _over_tiles(
        lambda tile, _: einsum("mk,kt->mt", left, einsum("nk,nt->kt", right, tile)), None, split, targets, method
    )


def _evaluate_each(
    spectrum: Spectrum, weights: jax.Array, choice: jax.Array, split: Split, targets: Targets, method: Method
) -> Outcome:
    test, train, weights = (array.astype(targets.train.dtype) for array in (spectrum.test, spectrum.train, weights))

    def predict(tile: jax.Array, tile_choice: jax.Array) -> jax.Array:
        return einsum("mk,tk->mt", test, weights[tile_choice] * einsum("nt,nk->tk", tile, train))

    return _over_tiles(predict, choice, split, targets, method)


def _over_tiles(
    predict: Callable[[jax.Array, Any], jax.Array],
    extra: jax.Array | None,
    split: Split,
    targets: Targets,
    method: Method,
) -> Outcome:
    """Scores `predict(training responses, extra)` tile by tile."""

    def score(inputs: tuple[Targets, jax.Array | None]) -> Outcome:
        tile, tile_extra = inputs
        return score_tile(predict(tile.train, tile_extra), tile, split, method.predictions)

    return jax.tree.map(from_tiles, jax.lax.map(score, (targets._replace(summary=None), extra)))


def score_tile(raw: jax.Array, tile: Targets, split: Split, predictions: bool) -> Outcome:
    """For [test, target] predictions of one tile's centred and scaled responses."""
    valid = split.test >= 0
    centred, mean = centre(raw, valid)
    sums = None if split.cells is None else cell_sums(split.cells, centred, tile.test)
    restored = raw * tile.scale[None] + tile.mean[None] if predictions else None
    return Outcome(centred_correlation(centred, mean, tile.test, valid), sums, restored)


def cell_sums(cells: jax.Array, predicted: jax.Array, observed: jax.Array) -> jax.Array:
    """`Outcome.sums`, for a [cell, test] mask and centred [test, target] arrays."""
    terms = (predicted, predicted * predicted, predicted * observed)
    return jnp.stack([einsum("cm,mt->ct", cells.astype(term.dtype), term) for term in terms], axis=1)


def fit_folds(
    features: jax.Array,
    splits: Split,
    targets: Targets,
    alphas: jax.Array,
    other_error: jax.Array,
    method: Method,
    unit_weights: jax.Array | None = None,
) -> FoldFit:
    """`fit_fold` for [layer, row, unit] features, stacked folds, and [layer, fold, alpha] penalties and errors."""
    over_folds = jax.vmap(functools.partial(fit_fold, method=method), in_axes=(None, 0, 0, 0, 0, None))
    return jax.vmap(over_folds, in_axes=(0, None, None, 0, 0, 0))(
        features, splits, targets, alphas, other_error, unit_weights
    )


def prepare_folds(tiled: jax.Array, splits: Split, method: Method) -> Targets:
    summarise = method.penalty in ("shared", "every")
    return jax.vmap(lambda split: prepare_targets(tiled, split, method.standardize, summarise))(splits)


def default_alphas(features: jax.Array, train: jax.Array, standardize: bool) -> jax.Array:
    """[layer, fold, alpha], for [layer, row, unit] features and [fold, train] indices."""
    layers, _, units = features.shape

    def summed_variance(layer: jax.Array, rows: jax.Array) -> jax.Array:
        return jnp.square(centre(layer[rows], rows >= 0)[0]).sum() / jnp.maximum((rows >= 0).sum(), 1)

    if standardize:
        scale = jnp.full((layers, len(train)), units, features.dtype)
    else:
        scale = jax.lax.map(lambda layer: jax.lax.map(functools.partial(summed_variance, layer), train), features)
    return jnp.where(scale > 0, scale, 1)[..., None] * jnp.array(penalty.RELATIVE_ALPHAS, features.dtype)[None, None]
