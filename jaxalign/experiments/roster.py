"""From a config to the runs and models that it asks for, and the place of each model in the figures."""

import dataclasses
from collections.abc import Iterator

from jaxalign.corpora.counts import format_count
from jaxalign.errors import InputError, unknown
from jaxalign.experiments.config import Checkpoints, ExperimentConfig, Series, Trained
from jaxalign.models.initialise import VARIANTS
from jaxalign.training.config import TrainingConfig

_STUDIED = ("hf", "normal", "ln1", "ln2")
_TRAINED_FROM = ("hf", "normal")


@dataclasses.dataclass(frozen=True)
class RunSpec:
    name: str
    words: int
    config: TrainingConfig


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A model by its `source`; or else the best checkpoint, a milestone or an untrained variant of `run`."""

    name: str
    source: str | None = None  # a name for `load_model`
    run: RunSpec | None = None
    milestone: str | None = None
    variant: str | None = None  # of an untrained model, whose `source` or `run` gives its shape and tokenizer

    @property
    def needs_training(self) -> bool:
        return self.run is not None and self.variant is None


@dataclasses.dataclass(frozen=True)
class Place:
    """A row of `models.csv`. One model may have several."""

    model: ModelSpec
    series: str
    role: str  # "trained", "untrained", "reference" or "study"
    experiment: int | None = None
    words: int | None = None  # None for a milestone, whose checkpoint knows it
    seed: int | None = None
    initialisation: str | None = None


@dataclasses.dataclass(frozen=True)
class Roster:
    """Every model of an experiment."""

    places: list[Place]

    @property
    def models(self) -> list[ModelSpec]:
        return list(dict.fromkeys(place.model for place in self.places))

    @property
    def runs(self) -> list[RunSpec]:
        return list(dict.fromkeys(model.run for model in self.models if model.run and model.needs_training))

    def is_studied(self, model: ModelSpec) -> bool:
        return any(place.role == "study" and place.model == model for place in self.places)


def make_roster(config: ExperimentConfig) -> Roster:
    places = [place for name, series in config.train.items() for place in _trained(config, name, series)]
    places += [place for name, series in config.checkpoints.items() for place in _published(config, name, series)]
    return Roster(places)


def _trained(config: ExperimentConfig, name: str, series: Trained) -> Iterator[Place]:
    sizes = config.sizes(series)
    runs = {
        (words, seed): RunSpec(
            f"{name} {format_count(words)} seed {seed}", words, series.training(words, seed, words == sizes[-1])
        )
        for words in sizes
        for seed in series.seeds
    }
    for (words, seed), run in runs.items():
        if run.config.initialisation not in VARIANTS:
            raise unknown("initialisation", run.config.initialisation, VARIANTS)
        yield Place(ModelSpec(run.name, run=run), name, "trained", 1, words, seed)
        for milestone in run.config.milestones:
            model = ModelSpec(f"{run.name} at {milestone}", run=run, milestone=milestone)
            yield Place(model, name, "trained", 2, None, seed)
    if len({run.config.family for run in runs.values()}) > 1:
        raise InputError(f"the series {name} mixes model families: give each its own [train.NAME] table")
    yield from _controls(config, name, series, ModelSpec(name, run=runs[sizes[-1], series.seeds[0]]))

    study = config.initialisation
    if study and study.series == name and study.words:
        usual = runs[study.words, series.seeds[0]]
        for start in _TRAINED_FROM:
            other = RunSpec(f"{usual.name} from {start}", usual.words, usual.config.replace(initialisation=start))
            run = usual if start == usual.config.initialisation else other
            yield Place(ModelSpec(run.name, run=run), name, "study", None, run.words, run.config.seed, start)


def _published(config: ExperimentConfig, name: str, series: Checkpoints) -> Iterator[Place]:
    checkpoints = sorted(series.listed(), key=lambda each: (each.words, each.seed))
    for each in checkpoints:
        yield Place(ModelSpec(each.model, each.model), name, "trained", series.experiment, each.words, each.seed)
    yield from _controls(config, name, series, ModelSpec(name, max(checkpoints, key=lambda each: each.words).model))


def _controls(config: ExperimentConfig, name: str, series: Series, largest: ModelSpec) -> Iterator[Place]:
    studied = _STUDIED if config.initialisation and config.initialisation.series == name else ()
    for role, variants in (("untrained", series.untrained), ("study", studied)):
        for variant in dict.fromkeys(variants):
            model = dataclasses.replace(largest, name=f"{name} untrained-{variant}", variant=variant)
            yield Place(model, name, role, words=0, initialisation=variant)
    if series.reference:
        yield Place(ModelSpec(series.reference, series.reference), name, "reference")
