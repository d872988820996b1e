"""Train language models in JAX and score every layer against fMRI and reading times."""

import lazy_loader

__version__ = "0.2.0"

# The names are listed in __init__.pyi, and imported on first use: checking input must not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
