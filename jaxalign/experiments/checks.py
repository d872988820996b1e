"""All that can be found wrong before training starts."""

from fractions import Fraction

from jaxalign.corpora.vocabulary import for_family
from jaxalign.errors import InputError
from jaxalign.experiments.corpus import check_corpus
from jaxalign.experiments.steps import Steps
from jaxalign.files import read_json
from jaxalign.models.architecture import FAMILIES
from jaxalign.models.folders import MANIFEST, model_folder
from jaxalign.models.hub import locate
from jaxalign.models.load import check_model_name
from jaxalign.models.weight_files import WEIGHT_FILES, import_torch, weight_files
from jaxalign.training.batches import Batches
from jaxalign.training.step import architecture_of


def check_inputs(steps: Steps) -> None:
    """Checks the text and the models that unfinished steps need, and downloads those models."""
    workspace = steps.workspace
    if steps.roster.runs and workspace.config.corpus and not workspace.corpus_folder.exists():
        check_corpus(workspace.config.corpus)
    needed = [model for model in steps.roster.models if model.source and steps.missing(model)]
    for model in needed:
        check_model_name(model.load_name)
    for model in needed:
        if not model.variant:
            _fetch(model.load_name)


def _fetch(name: str) -> None:
    folder = model_folder(locate(name))
    if (folder / MANIFEST).exists():
        return
    if not (files := weight_files(folder)):
        raise InputError(f"{name} has no weights: expected {' or '.join(WEIGHT_FILES)}")
    if files[0].suffix == ".bin" or read_json(folder / "config.json")["model_type"] not in FAMILIES:
        import_torch(f"loading {name}")


def check_runs(steps: Steps) -> None:
    """Checks every run against the built corpus, so that the last cannot fail days after the first began."""
    for run in steps.roster.runs:
        corpus, config = steps.workspace.corpus(run.words), run.config
        assert corpus is not None
        try:
            tokenizer = for_family(corpus.tokenizer, config.family)
            architecture_of(config, tokenizer)
            tokens_per_step = config.batch * Batches(corpus.validation.read(), tokenizer, config).stride
            if 0 in config.milestone_steps(Fraction(tokens_per_step * corpus.words, corpus.train.tokens)).values():
                raise InputError("a milestone must come after step 0; the untrained models are always added")
        except InputError as error:
            raise InputError(f"{run.name}: {error}") from error
