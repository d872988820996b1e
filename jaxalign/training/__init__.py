"""Corpora and training. Names are imported on first use, so that reading a config does not wait for JAX."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use: checking input must not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
