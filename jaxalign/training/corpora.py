"""The corpus functions that the manual imports from `jaxalign.training`. lazy_loader looks only inside a package."""

from jaxalign.corpora.builder import build_corpora
from jaxalign.corpora.corpus import Corpus, load_corpus
from jaxalign.corpora.sources import Source

__all__ = ["Corpus", "Source", "build_corpora", "load_corpus"]
