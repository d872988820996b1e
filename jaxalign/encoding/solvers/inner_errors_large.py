"""The errors of `inner_errors.py` for large problems: all that the features decide is done once, ahead of the targets.

Done plainly, each penalty costs a product of the eigenvectors with the targets. But over a band of neighbouring
eigenvalues, the shrinkage of every penalty is a mix of the same two to four curves, to within float32's rounding of
the error. So the products are made for those curves, and mixed.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxalign.encoding.linear import einsum, solve_positive
from jaxalign.encoding.solvers.cohorts import pack_groups
from jaxalign.encoding.solvers.inner_errors import with_intercept
from jaxalign.encoding.solvers.spectrum import Spectrum
from jaxalign.encoding.splits import members_of, stack_padded
from jaxalign.parallel import run_jobs

_BAND = 256
# Of a band's weights, as a root mean square relative to the weights. It averages out over directions.
_TOLERANCE = 2e-5
_LOWEST_SLAB = 128
# Slabs are padded to the highest within this factor, unless the problem is too small to repay compiling each class.
_HEIGHT_RATIO, _WORTH_COMPILING = 1.2, 5 * 10**5
_USUAL_TERMS, _AMPLE_TERMS = 3.5, 6  # for each band: when estimating costs, and when making room for them


class Slabs(NamedTuple):
    """Training rows lie in slabs, each of one large group or several small ones. These are of about one height."""

    members: Any  # [slab, row]: positions among the training rows, or -1
    importance: Any  # [slab, row]: factors of their squared errors
    bases: jax.Array  # [slab, band, row, direction of the band]: the eigenvectors
    inverses: jax.Array  # [slab, alpha, row, row]: from residuals to left-out residuals


class Terms(NamedTuple):
    """The penalties' weights as mixes of curves. With room to spare, one compilation serves any spectrum."""

    used: Any  # the others are 0
    bands: Any  # [term]
    curves: Any  # [term, direction of the band]
    mixes: Any  # [alpha, term]


class Wide(NamedTuple):
    slabs: list[Slabs]
    terms: Terms


class Narrow(NamedTuple):
    """With few units it is cheaper to refit without each group, from its inner products: six times, at 40 units."""

    members: jax.Array  # [group, row]
    importance: jax.Array  # [group]
    rows: jax.Array  # [group, direction, row], with the intercept as the last direction
    grams: jax.Array  # [group, direction, direction]
    inverses: jax.Array  # [group, alpha, direction, direction]


def prepare(spectrum: Spectrum, labels: np.ndarray, alphas: np.ndarray, equal_groups: bool) -> Wide | Narrow:
    """`labels` gives the group of each training row. The spectrum's further rows are padding."""
    rows, directions = spectrum.train.shape
    groups, dual = members_of(labels), rows == directions
    valid = np.arange(rows) < len(labels)
    importance = np.ones(len(labels), np.float32)
    if equal_groups:
        for group in groups:
            importance[group] = len(labels) / len(groups) / len(group)
    largest = max(map(len, groups))
    height = max(largest, min(_LOWEST_SLAB, rows))
    wide_cost = rows * (min(_USUAL_TERMS, len(alphas)) * directions + len(alphas) * height)
    if not dual and len(groups) * directions * (largest + 2 * len(alphas) * directions) < wide_cost:
        members = stack_padded(groups)
        return _narrow(spectrum, valid, members, importance[members[:, 0]], alphas.astype(spectrum.values.dtype))

    values = np.asarray(spectrum.values, float)[None]
    # In the dual these weights give I - H, and in the primal H. Either way, it is I - H that must keep its digits.
    weights = (alphas[:, None] if dual else 1) / (values + alphas[:, None])
    floor = max(values.max(), 1e-30) * 1e-7
    terms = _separate(weights, weights if dual else weights * alphas[:, None] / (values + floor))
    classes = list(_pack(groups, _HEIGHT_RATIO if rows * directions > _WORTH_COMPILING else rows))
    basis, slabs = spectrum.train.astype(jnp.float32), {}

    def build(index: int, members: np.ndarray) -> None:
        own_labels = np.where(members >= 0, labels[members], -1)
        products = _slab_products(basis, valid, members, own_labels, weights.astype(np.float32))
        slabs[index] = Slabs(members, importance[members], *jax.block_until_ready(products))

    run_jobs((functools.partial(build, *each) for each in enumerate(classes)), len(classes))
    return jax.device_put(Wide([slabs[index] for index in range(len(classes))], terms))


def errors(left_out: Wide | Narrow, responses: jax.Array, projected: jax.Array) -> jax.Array:
    """[alpha, target] summed squared errors of centred [train, target] responses, given their [direction, target]."""

    def own_rows(members: jax.Array) -> jax.Array:
        return jnp.where(members[:, None] >= 0, responses[members], 0)

    if isinstance(left_out, Narrow):
        total = jnp.pad(projected, [(0, 1), (0, 0)])

        def for_group(group: Narrow) -> jax.Array:
            observed = own_rows(group.members)
            own = einsum("kb,bt->kt", group.rows, observed)

            def for_penalty(inverse: jax.Array) -> jax.Array:
                refitted = einsum("kl,lt->kt", inverse, total - own)
                return (refitted * (einsum("kl,lt->kt", group.grams, refitted) - 2 * own)).sum(axis=0)

            return group.importance * (
                jax.lax.map(for_penalty, group.inverses) + jnp.square(observed).sum(axis=0)[None]
            )

        return jax.lax.map(for_group, left_out).sum(axis=0)

    dual, (used, bands, curves, mixes) = len(projected) == len(responses), left_out.terms
    by_band = _in_bands(projected.T).swapaxes(1, 2)

    def for_slab(slab: Slabs) -> jax.Array:
        members, importance, bases, inverses = slab

        def add_term(term: jax.Array, products: jax.Array) -> jax.Array:
            product = einsum("bk,kt->bt", bases[bands[term]] * curves[term][None], by_band[bands[term]])
            return jax.lax.dynamic_update_index_in_dim(products, product, term, axis=0)

        products = jax.lax.fori_loop(0, used, add_term, jnp.zeros((len(bands), len(members), projected.shape[1]), "f"))
        # Kept as a plain matrix product: XLA's fused forms of it are several times slower on a CPU.
        flat = jax.lax.optimization_barrier(products.reshape(len(products), -1))
        mixed = einsum("aj,jx->ax", mixes, flat).reshape(-1, *products.shape[1:])
        own = own_rows(members)

        def for_penalty(each: tuple[jax.Array, jax.Array]) -> jax.Array:
            inverse, product = each
            residuals = einsum("bc,ct->bt", inverse, product if dual else own - product)
            return (importance[:, None] * jnp.square(residuals)).sum(axis=0)

        return jax.lax.map(for_penalty, (inverses, mixed))

    return jnp.concatenate([jax.lax.map(for_slab, slabs) for slabs in left_out.slabs]).sum(axis=0)


def _pack(groups: list[np.ndarray], ratio: float) -> Iterator[np.ndarray]:
    """[slab, row] for each class of slabs, within which heights differ by at most `ratio`."""
    slabs = pack_groups(groups, _LOWEST_SLAB)
    while slabs:
        height = max(map(len, slabs))
        alike = [len(slab) * ratio >= height or height <= _LOWEST_SLAB for slab in slabs]
        members = stack_padded(list(itertools.compress(slabs, alike)))
        yield np.pad(members, [(0, 0), (0, -height % 8)], constant_values=-1)
        slabs = [slab for slab, taken in zip(slabs, alike, strict=True) if not taken]


def _band_shape(directions: int) -> tuple[int, int]:
    count = -(-directions // _BAND)
    return count, -(-directions // count)


def _in_bands(array: jax.Array) -> jax.Array:
    """[row, direction] to [band, row, direction of the band]."""
    count, width = _band_shape(array.shape[1])
    return jnp.pad(array, [(0, 0), (0, count * width - array.shape[1])]).reshape(-1, count, width).swapaxes(0, 1)


def _separate(weights: np.ndarray, sizes: np.ndarray) -> Terms:
    """From [alpha, direction] weights, each of which is to be right relative to its entry in `sizes`."""
    count, width = _band_shape(weights.shape[1])
    weights, sizes = (
        np.pad(each, [(0, 0), (0, count * width - each.shape[1])], "edge").reshape(-1, count, width)
        for each in (weights, sizes)
    )
    of_direction = np.exp(np.log(sizes).mean(axis=0, keepdims=True))
    of_alpha = (sizes / of_direction).min(axis=2, keepdims=True)
    left, singular, right = np.linalg.svd((weights / of_direction / of_alpha).swapaxes(0, 1), full_matrices=False)
    bands, ranks = np.nonzero(singular > _TOLERANCE * np.sqrt(width * len(weights)))
    scales = of_direction[0, bands].max(axis=1)
    curves = right[bands, ranks] * of_direction[0, bands] / scales[:, None]
    mixes = left[bands, :, ranks].T * of_alpha[:, bands, 0] * singular[bands, ranks] * scales
    spare = 0, -len(bands) % (min(_AMPLE_TERMS, len(weights)) * count)
    curves, mixes = (
        np.pad(curves, [spare, (0, 0)]).astype(np.float32),
        np.pad(mixes, [(0, 0), spare]).astype(np.float32),
    )
    return Terms(np.int32(len(bands)), np.pad(bands, spare).astype(np.int32), curves, mixes)


@jax.jit
def _slab_products(
    basis: jax.Array, valid: jax.Array, members: jax.Array, labels: jax.Array, weights: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """`Slabs.bases` and `Slabs.inverses`."""
    (rows, directions), identity = basis.shape, jnp.eye(members.shape[1], dtype=jnp.float32)
    dual = rows == directions
    if not dual:
        basis, weights = with_intercept(basis, valid), jnp.pad(weights, [(0, 0), (0, 1)], constant_values=1)

    def for_slab(slab: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        own, present = basis[slab[0]], slab[0] >= 0
        together = (slab[1][:, None] == slab[1][None]) & present[None]

        def invert(own_weights: jax.Array) -> jax.Array:
            product = einsum("bk,ck->bc", own * own_weights[None], own)
            system = jnp.where(together, product if dual else identity - product, identity)
            return jnp.where(together, solve_positive(system, identity), 0)

        return _in_bands(own[:, :directions]), jax.lax.map(invert, weights)

    return jax.lax.map(for_slab, (members, labels))


@jax.jit
def _narrow(
    spectrum: Spectrum, valid: jax.Array, members: jax.Array, importance: jax.Array, alphas: jax.Array
) -> Narrow:
    rows = jnp.where(members[..., None] >= 0, with_intercept(spectrum.train, valid)[members], 0).swapaxes(1, 2)
    grams, identity = einsum("gkb,glb->gkl", rows, rows), jnp.eye(rows.shape[1], dtype=rows.dtype)

    def invert(gram: jax.Array, alpha: jax.Array) -> jax.Array:
        root = jax.lax.rsqrt(jnp.append(spectrum.values + alpha, 1))[:, None]
        return (root * solve_positive(identity - root * gram * root.T, identity) * root.T).astype(jnp.float32)

    inverses = jax.lax.map(lambda gram: jax.lax.map(functools.partial(invert, gram), alphas), grams)
    return Narrow(members, importance, rows.astype(jnp.float32), grams.astype(jnp.float32), inverses)
