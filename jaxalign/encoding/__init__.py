"""Cross-validated linear encoding models: arrays in, arrays out.

`ridge_scores` and its kin check their input, handle missing responses and bound memory. `ridge`, `ols` and
`correlation` are the pure functions beneath them, for use inside `jax.jit` and `jax.vmap`.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use: checking input must not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
