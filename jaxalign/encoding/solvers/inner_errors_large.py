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

from jaxalign.encoding.linear import einsum, jit, solve_positive
from jaxalign.encoding.solvers.inner_errors import with_intercept
from jaxalign.encoding.solvers.spectrum import Spectrum
from jaxalign.encoding.splits import members_of, stack_padded
from jaxalign.parallel import run_jobs

_BAND = 256
# Of a band's weights, as a root mean square relative to the weights. It averages out over directions.
_TOLERANCE = 2e-5
_LOWEST_SLAB = 128
# Slabs are padded to the highest within this factor, unless the problem is too small to repay compiling each class.
_HEIGHT_RATIO, _WORTH_COMPILING = 1.2, 10**6
_SPARE_TERMS = 1.15
_USUAL_TERMS = 3.5  # for each band, when estimating costs


class Slabs(NamedTuple):
    """Training rows lie in slabs, each of one large group or several small ones. These are of about one height."""

    members: Any  # [slab, row]: positions among the training rows, or -1
    importance: Any  # [slab, row]: factors of their squared errors
    terms: jax.Array  # [slab, term, row, direction of the band]: eigenvectors times one of their band's curves
    inverses: jax.Array  # [slab, alpha, row, row]: from residuals to left-out residuals


class Wide(NamedTuple):
    slabs: list[Slabs]
    bands: Any  # [term]
    mixes: Any  # [alpha, term]


class Narrow(NamedTuple):
    """With few units it is cheaper to refit without each group, from its inner products: six times, at 40 units."""

    members: jax.Array  # [group, row]
    importance: jax.Array  # [group]
    rows: jax.Array  # [group, direction, row], with the intercept as the last direction
    grams: jax.Array  # [group, direction, direction]
    inverses: jax.Array  # [group, alpha, direction, direction]


def prepare(
    spectrum: Spectrum, labels: np.ndarray, alphas: np.ndarray, equal_groups: bool, compiled: set[int]
) -> Wide | Narrow:
    """`labels` gives the group of each training row. The spectrum's further rows are padding.

    `compiled` gathers the numbers of terms so far. One that is a little too large is cheaper than a new one.
    """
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
    bands, curves, mixes = _separate(
        weights, weights if dual else weights * alphas[:, None] / (values + floor), compiled
    )
    classes = list(_pack(groups, _HEIGHT_RATIO if rows * directions > _WORTH_COMPILING else rows))
    basis, slabs = spectrum.train.astype(jnp.float32), {}

    def build(index: int, members: np.ndarray) -> None:
        own_labels = np.where(members >= 0, labels[members], -1)
        products = _slab_products(basis, valid, members, own_labels, weights.astype(np.float32), bands, curves)
        slabs[index] = Slabs(members, importance[members], *jax.block_until_ready(products))

    run_jobs((functools.partial(build, *each) for each in enumerate(classes)), len(classes))
    return jax.device_put(Wide([slabs[index] for index in range(len(classes))], bands, mixes))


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

    dual = len(projected) == len(responses)
    width = left_out.slabs[0].terms.shape[-1]
    by_band = jnp.pad(projected, [(0, -len(projected) % width), (0, 0)]).reshape(-1, width, projected.shape[1])
    # A CPU is quicker with one product at a time than with a batch.
    at_once = None if jax.default_backend() == "cpu" else len(left_out.bands)

    def for_term(term: tuple[jax.Array, jax.Array]) -> jax.Array:
        return einsum("bk,kt->bt", term[0], by_band[term[1]])

    def for_slab(slab: Slabs) -> jax.Array:
        members, importance, terms, inverses = slab
        products = jax.lax.map(for_term, (terms, left_out.bands), batch_size=at_once)
        # Kept as a plain matrix product: XLA's fused forms of it are several times slower on a CPU.
        flat = jax.lax.optimization_barrier(products.reshape(len(products), -1))
        mixed = einsum("aj,jx->ax", left_out.mixes, flat).reshape(-1, *products.shape[1:])
        own = own_rows(members)

        def for_penalty(each: tuple[jax.Array, jax.Array]) -> jax.Array:
            inverse, product = each
            residuals = einsum("bc,ct->bt", inverse, product if dual else own - product)
            return (importance[:, None] * jnp.square(residuals)).sum(axis=0)

        return jax.lax.map(for_penalty, (inverses, mixed))

    return jnp.concatenate([jax.lax.map(for_slab, slabs) for slabs in left_out.slabs]).sum(axis=0)


def _pack(groups: list[np.ndarray], ratio: float) -> Iterator[np.ndarray]:
    """[slab, row] for each class of slabs, within which heights differ by at most `ratio`."""
    slabs: list[np.ndarray] = []
    for group in sorted(groups, key=len, reverse=True):
        if slabs and len(slabs[-1]) + len(group) <= _LOWEST_SLAB:
            slabs[-1] = np.append(slabs[-1], group)
        else:
            slabs.append(group)
    while slabs:
        height = max(map(len, slabs))
        alike = [len(slab) * ratio >= height or height <= _LOWEST_SLAB for slab in slabs]
        members = stack_padded(list(itertools.compress(slabs, alike)))
        yield np.pad(members, [(0, 0), (0, -height % 8)], constant_values=-1)
        slabs = [slab for slab, taken in zip(slabs, alike, strict=True) if not taken]


def _separate(weights: np.ndarray, sizes: np.ndarray, compiled: set[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[alpha, direction] weights as terms: each one's band, its [term, direction] curve, and [alpha, term] mixes.

    Each weight is to be right relative to its entry in `sizes`.
    """
    count = -(-weights.shape[1] // _BAND)
    width = -(-weights.shape[1] // count)
    weights, sizes = (
        np.pad(each, [(0, 0), (0, count * width - each.shape[1])], "edge").reshape(-1, count, width)
        for each in (weights, sizes)
    )
    of_direction = np.exp(np.log(sizes).mean(axis=0, keepdims=True))
    of_alpha = (sizes / of_direction).min(axis=2, keepdims=True)
    left, singular, right = np.linalg.svd((weights / of_direction / of_alpha).swapaxes(0, 1), full_matrices=False)
    # The number of terms is a compiled shape, so it is rounded up.
    kept = max(-(-(singular > _TOLERANCE * np.sqrt(width * len(weights))).sum() // 2) * 2, 2)
    kept = min((count for count in compiled if kept <= count <= _SPARE_TERMS * kept), default=kept)
    compiled.add(kept)
    bands, ranks = np.divmod(np.sort(np.argsort(-singular, axis=None)[:kept]), singular.shape[1])
    scales = of_direction[0, bands].max(axis=1)
    curves = right[bands, ranks] * of_direction[0, bands] / scales[:, None]
    mixes = left[bands, :, ranks].T * of_alpha[:, bands, 0] * singular[bands, ranks] * scales
    return bands.astype(np.int32), curves.astype(np.float32), mixes.astype(np.float32)


@jit
def _slab_products(
    basis: jax.Array,
    valid: jax.Array,
    members: jax.Array,
    labels: jax.Array,
    weights: jax.Array,
    bands: jax.Array,
    curves: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """`Slabs.terms` and `Slabs.inverses`."""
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

        padded = jnp.pad(own[:, :directions], [(0, 0), (0, -directions % curves.shape[1])])
        terms = padded.reshape(len(own), -1, curves.shape[1]).swapaxes(0, 1)[bands] * curves[:, None]
        return terms, jax.lax.map(invert, weights)

    return jax.lax.map(for_slab, (members, labels))


@jit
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
