"""The scorers as pure functions of arrays and fold masks, for use inside `jax.jit` and `jax.vmap`.

They compute in the type of the features, check no values and hold all layers and folds in memory at once.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxalign.encoding.method import Method
from jaxalign.encoding.solvers.fold_fit import FoldFit, fit_folds, prepare_folds
from jaxalign.encoding.solvers.penalty import default_grids
from jaxalign.encoding.solvers.target_tiles import to_tiles, without_padding
from jaxalign.encoding.splits import Split, stack_blocks


class Scores(NamedTuple):
    """What `ridge` and `ols` return. The layer axis is there only if the features have one."""

    r: jax.Array  # [layer, fold, target]
    alpha: jax.Array | None = None  # [layer, fold], or [layer, fold, target] with a penalty per target
    inner_error: jax.Array | None = None  # the same shape: mean squared error on left-out training rows


def ridge(
    features: ArrayLike,
    responses: ArrayLike,
    train: ArrayLike,
    test: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    alphas: ArrayLike | None = None,
    per_target: bool = False,
    standardize: bool = True,
) -> Scores:
    """Held-out r of ridge regression, with the options of `ridge_scores`.

    Args:
        features: [layer, row, unit] or [row, unit].
        responses: [row, target]. A target with NaN on a row in use scores NaN; mask such rows out instead.
        train, test: boolean [fold, row]. By default the test rows are all the others.
        groups: [row] labels. They decide array shapes, so they cannot be a traced argument.

    Returns:
        `Scores`, whose `r` is [layer, fold, target], or [fold, target] for [row, unit] features.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> from jaxalign import encoding
        >>> features = np.random.default_rng(0).normal(size=(60, 5))
        >>> train = np.arange(60) // 15 != np.arange(4)[:, None]
        >>> jax.jit(encoding.ridge)(features, features[:, :2], train).r.shape
        (4, 2)
    """
    layers, responses, splits = _arrange(features, responses, train, test)
    if isinstance(groups, jax.core.Tracer):
        raise TypeError("groups decide array shapes: close over them instead of passing them through jit or vmap")
    labels = np.arange(len(responses)) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    # A mask keeps every row in its place, so a row's position among the training rows is its index.
    blocks = tuple(jnp.where(block >= 0, splits.train[:, block[0]], -1) for block in stack_blocks([labels]))
    if alphas is None:
        grid = default_grids(layers, splits.train, standardize).astype(layers.dtype)
    else:
        given = jnp.sort(jnp.asarray(alphas, layers.dtype).ravel())
        grid = jnp.broadcast_to(given, (len(layers), len(splits.train), len(given)))
    method = Method("per_target" if per_target else "shared", standardize, float64=False)
    fit = _fit(layers, responses, splits._replace(blocks=blocks), grid, method)
    targets, rows = responses.shape[1], (splits.train >= 0).sum(axis=1)[None]
    if per_target:
        alpha, error = without_padding((fit.alpha, fit.error / rows[..., None]), targets)
    else:
        alpha, error = fit.alpha, fit.error / rows / targets
    return _like(features, Scores(fit.outcome.r[..., :targets], alpha, error))


def ols(features: ArrayLike, responses: ArrayLike, train: ArrayLike, test: ArrayLike | None = None) -> Scores:
    """Held-out r of minimum-norm least squares with an intercept. The arguments are as for `ridge`.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> from jaxalign import encoding
        >>> features = np.random.default_rng(0).normal(size=(60, 5))
        >>> train = np.arange(60) // 15 != np.arange(4)[:, None]
        >>> jax.jit(encoding.ols)(features, features[:, :2], train).r.shape
        (4, 2)
    """
    layers, responses, splits = _arrange(features, responses, train, test)
    no_alphas = jnp.zeros((len(layers), len(splits.train), 1))
    fit = _fit(layers, responses, splits, no_alphas, Method("none", standardize=False, float64=False))
    return _like(features, Scores(fit.outcome.r[..., : responses.shape[1]]))


def _arrange(
    features: ArrayLike, responses: ArrayLike, train: ArrayLike, test: ArrayLike | None
) -> tuple[jax.Array, jax.Array, Split]:
    layers, responses = (jnp.asarray(array, jnp.result_type(array, jnp.float32)) for array in (features, responses))
    train = jnp.atleast_2d(train)
    test = ~train if test is None else jnp.atleast_2d(test)
    if train.dtype != bool or test.dtype != bool:
        raise TypeError("train and test must be boolean masks of shape [fold, row], not indices")
    if layers.ndim not in (2, 3) or not layers.shape[-2] == len(responses) == train.shape[1] == test.shape[1]:
        raise ValueError(f"rows differ: features {layers.shape}, responses {responses.shape}, masks {train.shape}")
    places = jnp.arange(len(responses))[None]
    splits = Split(jnp.where(train, places, -1), jnp.where(test, places, -1))
    return layers.reshape(-1, *layers.shape[-2:]), responses.reshape(len(responses), -1), splits


@jax.jit(static_argnames="method")
def _fit(layers: jax.Array, responses: jax.Array, splits: Split, alphas: jax.Array, method: Method) -> FoldFit:
    targets = prepare_folds(to_tiles(responses), splits, method)
    return fit_folds(layers, splits, targets, alphas, jnp.zeros_like(alphas), method)


def _like(features: ArrayLike, scores: Scores) -> Scores:
    return scores if jnp.ndim(features) == 3 else jax.tree.map(lambda array: array[0], scores)
