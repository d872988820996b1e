"""The error of each ridge penalty on groups left out of the training set, with no refitting.

With hat matrix H, a model fitted without the rows B has the residuals (I - H)[B, B]^-1 ((I - H) Y)[B] on them. This is
exact, the refitted intercept included, so the fold's one decomposition serves every inner fold.
"""

import functools
from collections.abc import Callable

from jax.typing import DTypeLike

from jaxalign.encoding.linear import Array, centre, column_dots, loop, masked, namespace, product, solve_positive, total
from jaxalign.encoding.solvers.spectrum import Spectrum
from jaxalign.encoding.solvers.target_tiles import TargetTiles
from jaxalign.encoding.splits import Split

# Cutting the quadratic forms into strips takes a sixth off a fit with a penalty for each of 6,000 targets.
_STRIPS = 5
_LOWEST_STRIP = 32


def shared_errors(spectrum: Spectrum, split: Split, tiles: Array, alphas: Array) -> Array:
    """[alpha]: squared error, summed over the training rows and columns of centred [tile, train, column] responses."""
    (rows, directions), groups = spectrum.train.shape, sum(len(block) for block in split.blocks)
    if 4 * directions <= len(tiles) * tiles.shape[2] and 2 * directions < rows and groups * directions <= 2 * rows:
        return _from_inner_products(spectrum, split, tiles, alphas)
    return loop(lambda tile: column_errors(spectrum, split, tile, alphas), tiles).sum(axis=(0, 2))


def _from_inner_products(spectrum: Spectrum, split: Split, tiles: Array, alphas: Array) -> Array:
    """`shared_errors` for few units, large groups and many targets, which are then read once for all penalties.

    Without a group, the coefficients are W U, for the others' inner products U with the responses and an inverse W.
    """
    xp, basis = namespace(spectrum), with_intercept(spectrum.train, split.train >= 0)
    members = [masked(basis[block], block >= 0) for block in split.blocks]
    grams = xp.concatenate([product(rows.mT, rows) for rows in members])
    identity = xp.broadcast_to(xp.eye(basis.shape[1], dtype=basis.dtype), grams.shape)

    def moments(tile: Array) -> Array:
        """[2, group, direction, direction]: U times itself, and times the group's own inner products."""
        pairs = zip(members, split.blocks, strict=True)
        own = xp.concatenate([product(rows.mT, tile[block].astype(rows.dtype)) for rows, block in pairs])
        others = own.sum(axis=0, keepdims=True) - own
        return xp.stack([product(others, others.mT), product(others, own.mT)])

    squares, crossed = total(moments, tiles, xp.zeros((2, *grams.shape), grams.dtype))
    unfitted = loop(lambda tile: xp.square(tile).sum(), tiles).sum()

    def for_penalty(alpha: Array) -> Array:
        root = xp.sqrt(xp.append(1 / (spectrum.values + alpha), xp.ones_like(alpha)))[None, :, None]
        inverses = root * solve_positive(identity - root * grams * root.mT, identity) * root.mT
        predicted = (product(grams, inverses) * product(inverses, squares)).sum()
        return xp.maximum(unfitted - 2 * (inverses * crossed).sum() + predicted, 0)

    return loop(for_penalty, alphas.astype(basis.dtype))


def target_errors(spectrum: Spectrum, split: Split, targets: TargetTiles, alphas: Array) -> Array:
    """[tile, alpha, target]: squared error, summed over training rows."""
    xp, (tiles, rows, width) = namespace(spectrum), targets.train.shape
    if tiles * width <= 2 * rows or rows > 2 * len(spectrum.values):
        return loop(lambda tile: column_errors(spectrum, split, tile, alphas), targets.train)

    # The error is a quadratic form in a target's responses, so with many targets it pays to build the forms first.
    forms = error_forms(spectrum, split, alphas, targets.train.dtype)
    # They are symmetric: doubling what lies right of the diagonal blocks saves the products with what lies left.
    height = max(-(-rows // _STRIPS), _LOWEST_STRIP)
    strips = {}
    for top in range(0, rows, height):
        doubling = xp.where(xp.arange(rows - top) < height, 1, 2).astype(forms.dtype)
        strips[top] = forms[:, top : top + height, top:] * doubling[None, None]

    def for_tile(tile: Array) -> Array:
        products = {
            top: product(strip.reshape(-1, rows - top), tile[top:]).reshape(len(strip), -1, width)
            for top, strip in strips.items()
        }
        return xp.stack([(each * tile[None, top : top + height]).sum(axis=1) for top, each in products.items()]).sum(0)

    return loop(for_tile, targets.train)


def column_errors(spectrum: Spectrum, split: Split, responses: Array, alphas: Array) -> Array:
    """[alpha, column]: squared error of centred [train, column] responses, summed over training rows."""
    return _left_out(spectrum, split, responses, alphas, lambda residuals: column_dots(residuals, residuals))


def error_forms(spectrum: Spectrum, split: Split, alphas: Array, dtype: DTypeLike) -> Array:
    """[alpha, train, train]: matrices M such that y'My is the summed squared error of any training responses y."""
    identity, _ = centre(namespace(spectrum).eye(len(split.train), dtype=dtype), split.train >= 0)
    return _left_out(spectrum, split, identity, alphas, lambda map_: product(map_.astype(dtype).T, map_.astype(dtype)))


def with_intercept(basis: Array, valid: Array) -> Array:
    """In the primal, the intercept becomes one more direction, which is never penalised."""
    xp, ones = namespace(basis, valid), valid.astype(basis.dtype)
    return xp.column_stack([basis, ones / xp.sqrt(xp.maximum(ones.sum(), 1))])


def _left_out(
    spectrum: Spectrum, split: Split, responses: Array, alphas: Array, reduce: Callable[[Array], Array]
) -> Array:
    """For each penalty, `reduce` of the left-out residuals of centred [train, column] responses, in any row order."""
    xp, (values, basis, _) = namespace(spectrum), spectrum
    dual = len(values) == len(basis)
    if dual and all(block.shape[1] == 1 for block in split.blocks):
        # Single rows in the dual involve no subtraction and no system to solve, so float64 would add nothing.
        values, basis = values.astype(responses.dtype), basis.astype(responses.dtype)
    responses = responses.astype(basis.dtype)
    if not dual:
        basis = with_intercept(basis, split.train >= 0)
    projected = product(basis.T, responses)
    solvers = [_block_solver(basis, block, dual) for block in split.blocks]

    def for_penalty(alpha: Array) -> Array:
        # In the dual, basis @ diag(weights) @ basis.T is I - H itself, free of cancellation. In the primal it is H.
        weights = alpha / (values + alpha) if dual else xp.append(1 / (values + alpha), xp.ones_like(alpha))
        smoothed = product(basis, weights[:, None] * projected)
        residuals = smoothed if dual else responses - smoothed
        return reduce(xp.concatenate([solve(weights, residuals) for solve in solvers]))

    return loop(for_penalty, alphas.astype(basis.dtype))


def _block_solver(basis: Array, block: Array, dual: bool) -> Callable[[Array, Array], Array]:
    """Turns [train, column] residuals into the left-out residuals of the groups in `block`, [group, member]."""
    xp, present = namespace(basis), block >= 0
    size, directions = block.shape[1], basis.shape[1]
    rows = masked(basis[block], present)

    def directly(weights: Array, residuals: Array) -> Array:
        inner, identity = product(rows * weights[None, None], rows.mT), xp.eye(size, dtype=rows.dtype)[None]
        systems = inner + xp.where(present[..., None], 0, identity) if dual else identity - inner
        return residuals / systems if size == 1 else solve_positive(systems, residuals)

    def by_woodbury(grams: Array, weights: Array, residuals: Array) -> Array:
        """Trades a system as large as the group for one as large as the features."""
        root = xp.sqrt(weights)[None, :, None]
        systems = xp.eye(directions, dtype=rows.dtype)[None] - root * grams * root.mT
        return residuals + product(rows, root * solve_positive(systems, root * product(rows.mT, residuals)))

    solve = directly if dual or 2 * size <= directions else functools.partial(by_woodbury, product(rows.mT, rows))
    return lambda weights, residuals: solve(weights, masked(residuals[block], present)).reshape(-1, residuals.shape[-1])
