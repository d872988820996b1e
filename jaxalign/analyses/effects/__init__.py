"""The effect of surprisal on word-level responses, beyond covariates."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use: checking input must not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
