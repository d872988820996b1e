"""Train language models in JAX and score every layer against fMRI and reading times."""

from typing import TYPE_CHECKING, Any

from jaxalign import lazy

if TYPE_CHECKING:
    from jaxalign.benchmarks.banding import banded as banded
    from jaxalign.benchmarks.benchmark import Benchmark as Benchmark
    from jaxalign.benchmarks.compare import compare as compare
    from jaxalign.benchmarks.encoder import fit_encoder as fit_encoder
    from jaxalign.benchmarks.encoder import load_encoder as load_encoder
    from jaxalign.benchmarks.load import load_benchmark as load_benchmark
    from jaxalign.benchmarks.protocols import Protocol as Protocol
    from jaxalign.benchmarks.scoring import score as score
    from jaxalign.benchmarks.stories import Run as Run
    from jaxalign.benchmarks.stories import story_benchmark as story_benchmark
    from jaxalign.ecog import decode as decode
    from jaxalign.ecog import lagged_encoding as lagged_encoding
    from jaxalign.encoding import banded_scores as banded_scores
    from jaxalign.encoding import cka_scores as cka_scores
    from jaxalign.encoding import fit_ridge as fit_ridge
    from jaxalign.encoding import ols_scores as ols_scores
    from jaxalign.encoding import ridge_scores as ridge_scores
    from jaxalign.encoding import rsa_scores as rsa_scores
    from jaxalign.errors import InputError as InputError
    from jaxalign.experiments.run import run_experiment as run_experiment
    from jaxalign.models.export import export as export
    from jaxalign.models.load import load_model as load_model
    from jaxalign.readout.features import extract as extract
    from jaxalign.readout.perplexity import perplexity as perplexity
    from jaxalign.readout.perplexity import text_likelihood as text_likelihood
    from jaxalign.readout.surprisal import surprisal as surprisal

__version__ = "0.2.0"

# Imported on first use, so that `jaxalign --help` does not wait for JAX.
_HOMES = {
    "Benchmark": "benchmarks.benchmark",
    "InputError": "errors",
    "Protocol": "benchmarks.protocols",
    "Run": "benchmarks.stories",
    "banded": "benchmarks.banding",
    "banded_scores": "encoding",
    "cka_scores": "encoding",
    "compare": "benchmarks.compare",
    "decode": "ecog",
    "export": "models.export",
    "extract": "readout.features",
    "fit_encoder": "benchmarks.encoder",
    "fit_ridge": "encoding",
    "lagged_encoding": "ecog",
    "load_benchmark": "benchmarks.load",
    "load_encoder": "benchmarks.encoder",
    "load_model": "models.load",
    "ols_scores": "encoding",
    "perplexity": "readout.perplexity",
    "ridge_scores": "encoding",
    "rsa_scores": "encoding",
    "run_experiment": "experiments.run",
    "score": "benchmarks.scoring",
    "story_benchmark": "benchmarks.stories",
    "surprisal": "readout.surprisal",
    "text_likelihood": "readout.perplexity",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    return lazy.public_name(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
