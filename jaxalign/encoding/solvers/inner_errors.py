"""The error of each ridge penalty on groups left out of the training set, with no refitting.

With hat matrix H, a model fitted without the rows B has the residuals (I - H)[B, B]^-1 ((I - H) Y)[B] on them. This is
exact, the refitted intercept included, so the fold's one decomposition serves every inner fold.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxalign.encoding.linear import centre, einsum, solve_positive, unbatched_on_cpu
from jaxalign.encoding.solvers.spectrum import Spectrum
from jaxalign.encoding.solvers.target_tiles import TargetTiles
from jaxalign.encoding.splits import Split

# Cutting the quadratic forms into strips takes a sixth off a fit with a penalty for each of 6,000 targets.
_STRIPS = 5
_LOWEST_STRIP = 32


def shared_errors(spectrum: Spectrum, split: Split, targets: TargetTiles, alphas: jax.Array) -> jax.Array:
    """[alpha]: squared error, summed over training rows and targets."""
    tiles = targets.train if targets.summary is None else targets.summary
    return jax.lax.map(lambda tile: column_errors(spectrum, split, tile, alphas), tiles).sum(axis=(0, 2))


def target_errors(spectrum: Spectrum, split: Split, targets: TargetTiles, alphas: jax.Array) -> jax.Array:
    """[tile, alpha, target]: squared error, summed over training rows."""
    tiles, rows, width = targets.train.shape
    if tiles * width <= 2 * rows or rows > 2 * len(spectrum.values):
        return jax.lax.map(lambda tile: column_errors(spectrum, split, tile, alphas), targets.train)

    # The error is a quadratic form in a target's responses, so with many targets it pays to build the forms first.
    forms = error_forms(spectrum, split, alphas, spectrum.train.dtype)
    # They are symmetric: doubling what lies right of the diagonal blocks saves the products with what lies left.
    height = max(-(-rows // _STRIPS), _LOWEST_STRIP)
    strips = {}
    for top in range(0, rows, height):
        doubling = jnp.where(jnp.arange(rows - top) < height, 1, 2)[None, None]
        strips[top] = (forms[:, top : top + height, top:] * doubling).astype(targets.train.dtype)

    def for_tile(tile: jax.Array) -> jax.Array:
        products = {top: einsum("asn,nt->ast", strip, tile[top:]) for top, strip in strips.items()}
        return jnp.stack([(each * tile[None, top : top + height]).sum(axis=1) for top, each in products.items()]).sum(0)

    return jax.lax.map(for_tile, targets.train)


def column_errors(spectrum: Spectrum, split: Split, responses: jax.Array, alphas: jax.Array) -> jax.Array:
    """[alpha, column]: squared error of centred [train, column] responses, summed over training rows."""
    return _left_out(spectrum, split, responses, alphas, lambda residuals: jnp.square(residuals).sum(axis=0))


def error_forms(spectrum: Spectrum, split: Split, alphas: jax.Array, dtype: DTypeLike) -> jax.Array:
    """[alpha, train, train]: matrices M such that y'My is the summed squared error of any training responses y."""
    identity, _ = centre(jnp.eye(len(split.train), dtype=dtype), split.train >= 0)
    return _left_out(spectrum, split, identity, alphas, lambda map_: einsum("in,im->nm", map_, map_)).astype(dtype)


def with_intercept(basis: jax.Array, valid: jax.Array) -> jax.Array:
    """In the primal, the intercept becomes one more direction, which is never penalised."""
    ones = valid.astype(basis.dtype)
    return jnp.column_stack([basis, ones / jnp.sqrt(jnp.maximum(ones.sum(), 1))])


def _left_out(
    spectrum: Spectrum, split: Split, responses: jax.Array, alphas: jax.Array, reduce: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    """For each penalty, `reduce` of the left-out residuals of centred [train, column] responses, in any row order."""
    values, basis, _ = spectrum
    dual = len(values) == len(basis)
    if dual and all(block.shape[1] == 1 for block in split.blocks):
        # Single rows in the dual involve no subtraction and no system to solve, so float64 would add nothing.
        values, basis = values.astype(responses.dtype), basis.astype(responses.dtype)
    responses = responses.astype(basis.dtype)
    if not dual:
        basis = with_intercept(basis, split.train >= 0)
    projected = einsum("nk,nt->kt", basis, responses)
    solvers = [_block_solver(basis, block, dual) for block in split.blocks]

    def for_penalty(alpha: jax.Array) -> jax.Array:
        # In the dual, basis @ diag(weights) @ basis.T is I - H itself, free of cancellation. In the primal it is H.
        weights = alpha / (values + alpha) if dual else jnp.append(1 / (values + alpha), 1)
        product = einsum("nk,kt->nt", basis, weights[:, None] * projected)
        residuals = product if dual else responses - product
        return reduce(jnp.concatenate([solve(weights, residuals) for solve in solvers]))

    return jax.lax.map(for_penalty, alphas.astype(basis.dtype))


def _block_solver(basis: jax.Array, block: jax.Array, dual: bool) -> Callable[[jax.Array, jax.Array], jax.Array]:
    """Turns [train, column] residuals into the left-out residuals of the groups in `block`, [group, member]."""
    size, directions = block.shape[1], basis.shape[1]
    present = block >= 0

    def members(array: jax.Array) -> jax.Array:
        return jnp.where(present[..., None], array[block], 0)

    rows = members(basis)
    large = not dual and 2 * size > directions
    gram = einsum("gbk,gbl->gkl", rows, rows) if large else None

    def solve_small(rows: jax.Array, padding: jax.Array, weights: jax.Array, residuals: jax.Array) -> jax.Array:
        product = einsum("bk,ck->bc", rows * weights[None], rows)
        system = product + jnp.diag(padding) if dual else jnp.eye(size, dtype=product.dtype) - product
        return residuals / system if size == 1 else solve_positive(system, residuals)

    @unbatched_on_cpu
    def solve_large(gram: jax.Array, weights: jax.Array, sides: jax.Array) -> jax.Array:
        root = jnp.sqrt(weights)[:, None]
        return root * solve_positive(jnp.eye(directions, dtype=gram.dtype) - root * gram * root.T, root * sides)

    def solve(weights: jax.Array, residuals: jax.Array) -> jax.Array:
        residuals = members(residuals)
        if gram is None:
            left_out = jax.vmap(solve_small, (0, 0, None, 0))(rows, ~present, weights, residuals)
        else:
            # Woodbury's identity trades a system as large as the group for one as large as the features.
            correction = jax.vmap(solve_large, (0, None, 0))(gram, weights, einsum("gbk,gbt->gkt", rows, residuals))
            left_out = residuals + einsum("gbk,gkt->gbt", rows, correction)
        return left_out.reshape(-1, residuals.shape[-1])

    return solve
