"""All that can be found wrong before training starts."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from fractions import Fraction

from jaxalign.corpora.vocabulary import for_family
from jaxalign.errors import InputError
from jaxalign.experiments.corpus import check_corpus
from jaxalign.experiments.roster import ModelSpec
from jaxalign.experiments.steps import Steps
from jaxalign.experiments.twins import check_scored_weights, check_weight_files
from jaxalign.files import digest, read_json
from jaxalign.models.folders import MANIFEST, model_folder
from jaxalign.models.hub import locate
from jaxalign.models.load import check_model_name
from jaxalign.models.tokenizer import TOKENIZER_FILES
from jaxalign.models.weight_files import weight_files
from jaxalign.training.batches import Batches
from jaxalign.training.execution import make_plan
from jaxalign.training.step import architecture_of


def check_inputs(steps: Steps) -> None:
    """Checks the text and the models that unfinished steps need. Downloads those models, and tries one of each kind."""
    workspace = steps.workspace
    check_scored_weights(steps)
    if steps.roster.runs and not workspace.corpus_folder.exists():
        check_corpus(workspace.corpus_settings)
    needed = [model for model in steps.roster.models if model.source and steps.missing(model)]
    for model in needed:
        check_model_name(workspace.load_name(model))
    check_weight_files(steps)
    kinds = {_kind(workspace.load_name(model)) if not model.variant else model.source: model for model in needed}
    for model in kinds.values():
        _try_measures(steps, model)


def check_runs(steps: Steps) -> None:
    """Checks every run against the built corpus and the devices, so that the last cannot fail days after the first."""
    shapes = {}
    for run in steps.roster.runs:
        corpus, config = steps.workspace.corpus(run.words), run.config
        assert corpus is not None
        with _naming(run.name):
            tokenizer = for_family(corpus.tokenizer, config.family)
            shape = architecture_of(config, tokenizer)
            tokens_per_step = config.batch * Batches(corpus.validation.read(), tokenizer, config).stride
            if 0 in config.milestone_steps(Fraction(tokens_per_step * corpus.words, corpus.train.tokens)).values():
                raise InputError("a milestone must come after step 0; the untrained models are always added")
            if not steps.workspace.finished_run(run):
                make_plan(config, shape)
            if any(steps.missing(model) for model in steps.roster.models if model.run == run):
                shapes[shape] = run
    for run in shapes.values():
        _try_measures(steps, ModelSpec(run.name, run=run, variant=run.config.initialisation))


def _kind(name: str) -> str:
    """The same for models with one config and tokenizer, in files of the same names and sizes. Downloads the model."""
    folder = model_folder(locate(name))
    described = next(file for file in (folder / MANIFEST, folder / "config.json") if file.exists())
    config = {setting: value for setting, value in read_json(described).items() if setting != "_name_or_path"}
    sizes = {file.name: file.stat().st_size for file in weight_files(folder) if file.exists()}
    return digest(config, sizes, *(folder / file for file in TOKENIZER_FILES if (folder / file).exists()))


def _try_measures(steps: Steps, spec: ModelSpec) -> None:
    with _naming(spec.name):
        model = steps.workspace.load(spec)
        for measure in steps.measures:
            if measure.trial:
                measure.trial(model)
    del model
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()  # PyTorch would keep the memory that training is about to need


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(name) else f"{name}: {error}") from error
