"""The array operations that every estimator here is built from.

All but `einsum` take NumPy arrays as well as JAX's. So a step that is written with them can be compiled, or run as it
is on the host, where a small problem is over before its compilation would be.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any  # NumPy's or JAX's

# Left to themselves, GPUs and TPUs round float32 products to 10 or 7 bits.
einsum = functools.partial(jnp.einsum, precision="highest")


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays, or trees of them, is JAX's; and otherwise `numpy`."""
    return jnp if any(isinstance(array, jax.Array) for array in jax.tree.leaves(arrays)) else np


def beside(others: Any, arrays: Any) -> Any:
    """The `arrays`, on the device if the `others` are."""
    return arrays if namespace(others) is np else jax.device_put(arrays)


def jit_on_device(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compiles `function` if it is given any of JAX's arrays. With NumPy's alone it runs as it is, and as quietly."""
    compiled, quiet = jax.jit(function, **options), np.errstate(all="ignore")(function)
    return lambda *arguments: (quiet if namespace(arguments) is np else compiled)(*arguments)


def product(left: Array, right: Array) -> Array:
    """`left @ right`, in full precision."""
    return left @ right if namespace(left, right) is np else jnp.matmul(left, right, precision="highest")


def column_dots(left: Array, right: Array) -> Array:
    """[column]: the inner products of the columns of two [row, column] arrays."""
    return np.einsum("nt,nt->t", left, right) if namespace(left, right) is np else (left * right).sum(axis=0)


def masked(values: Array, valid: Array) -> Array:
    """With 0 where `valid`, which has the leading axes of `values`, is false."""
    valid = valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
    if namespace(values, valid) is jnp:
        return jnp.where(valid, values, 0)
    if valid.all():
        return values
    kept = values.copy()
    np.copyto(kept, 0, where=~valid)  # for whole rows, several times as quick as `np.where`
    return kept


def loop(function: Callable[[Any], Any], items: Any) -> Any:
    """`jax.lax.map`: the stacked results for each entry along the first axis of a tree of arrays."""
    if namespace(items) is jnp:
        return jax.lax.map(function, items)
    arrays, tree = jax.tree.flatten(items)
    results = [function(jax.tree.unflatten(tree, item)) for item in zip(*arrays, strict=True)]
    return jax.tree.map(lambda *each: np.stack(each) if len(each) > 1 else each[0][None], *results)


def at_once(function: Callable[[Any], Any], items: Any) -> Any:
    """The same, but vectorised if it is compiled. Not for one entry: on a CPU, that would halve its products' speed."""
    several = len(jax.tree.leaves(items)[0]) > 1
    return jax.vmap(function)(items) if several and namespace(items) is jnp else loop(function, items)


def total(function: Callable[[Array], Array], items: Array, start: Array) -> Array:
    """`start` plus the sum of what `loop` would stack."""
    if namespace(items) is jnp:
        return jax.lax.scan(lambda so_far, item: (so_far + function(item), None), start, items)[0]
    return sum(map(function, items), start)


def centre(values: Array, valid: Array) -> tuple[Array, Array]:
    """Centres the columns of [row, column] on the `valid` rows and zeroes the others. Also returns the means.

    Subtracting a real row first makes a constant column exactly 0, and keeps the digits of one with a large mean.
    `valid` is [row], or [row, column] if the columns differ.
    """
    xp = namespace(values, valid)
    first = xp.argmax(valid, axis=0)[None]
    origin = xp.take(values, first, axis=0) if valid.ndim == 1 else xp.take_along_axis(values, first, axis=0)
    shifted = masked(values - origin, valid)
    mean = shifted.sum(axis=0) / xp.maximum(valid.sum(axis=0), 1).astype(values.dtype)
    shifted -= mean[None]
    return masked(shifted, valid), origin[0] + mean


def spread(centred: Array, valid: Array) -> Array:
    """Each column's standard deviation, or 1 where that is 0, as in scikit-learn."""
    xp = namespace(centred, valid)
    variance = column_dots(centred, centred) / xp.maximum(valid.sum(), 1).astype(centred.dtype)
    return xp.where(variance > 0, xp.sqrt(variance), 1)


def unbatched_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `vmap` of a factorisation a loop on a CPU.

    There, jaxlib hands a batch of matrices to XLA's thread pool and blocks on it from inside that pool. As many such
    calls at once as there are cores never return.
    """
    looped = jax.custom_batching.sequential_vmap(function)
    return lambda *arrays: (looped if jax.default_backend() == "cpu" else function)(*arrays)


# A symmetric matrix's transpose is the layout that LAPACK takes without a copy.
_eigh = unbatched_on_cpu(lambda matrix: tuple(jnp.linalg.eigh(matrix.T, symmetrize_input=False)))
_svd = unbatched_on_cpu(lambda matrix: tuple(jnp.linalg.svd(matrix, full_matrices=False)))


def eigh(matrix: Array) -> tuple[Array, Array]:
    """A symmetric matrix's ascending eigenvalues, and its eigenvectors as columns. NaN if it has overflowed."""
    if namespace(matrix) is jnp:
        return _eigh(matrix)
    return np.linalg.eigh(matrix) if np.isfinite(matrix).all() else (matrix[0] * np.nan, matrix * np.nan)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    return _svd(matrix) if namespace(matrix) is jnp else np.linalg.svd(matrix, full_matrices=False)


def solve_positive(system: Array, sides: Array) -> Array:
    """Solves symmetric positive definite [n, n] or [system, n, n] for [..., n, column] sides. NaN if it is not one."""
    if namespace(system, sides) is jnp:
        return (_solve_positive if system.ndim == 2 else jax.vmap(_solve_positive))(system, sides)
    try:
        np.linalg.cholesky(system)  # only to tell of a system that rounding has spoilt
        return np.linalg.solve(system, sides) if sides.shape[-1] < system.shape[-1] else np.linalg.inv(system) @ sides
    except np.linalg.LinAlgError:
        return np.full_like(sides, np.nan)


@unbatched_on_cpu
def _solve_positive(system: jax.Array, sides: jax.Array) -> jax.Array:
    factor = (jnp.linalg.cholesky(system.T, symmetrize_input=False), True)
    if sides.shape[1] <= len(system):
        return jax.scipy.linalg.cho_solve(factor, sides)
    return product(jax.scipy.linalg.cho_solve(factor, jnp.eye(len(system), dtype=system.dtype)), sides)
