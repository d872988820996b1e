"""Every setting of an experiment."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from jaxalign.corpora.counts import format_count, parse_count
from jaxalign.datasets.columns import Columns
from jaxalign.errors import InputError, unknown
from jaxalign.scoring.protocols import Protocol, get_protocol
from jaxalign.settings import settings
from jaxalign.training.config import TrainingConfig, load_config

GRAMMAR = "grammar"  # as a source, a tokenizer or a text: the built-in grammar

Count = Annotated[int, BeforeValidator(parse_count), Field(gt=0)]
Seed = Annotated[int, Field(ge=0, strict=True)]
Variant = Literal["hf", "normal", "normal-all", "ln1", "ln2"]


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


class CorpusSettings(_Table):
    """The flags of `jaxalign corpus`."""

    sources: list[str] = Field(min_length=1)
    ratio: str | None = None
    words: list[Count] = Field(min_length=1)
    validation_words: Count = 100_000
    tokenizer: str | int = "openai-community/gpt2"  # a number trains a BPE of that size
    text_field: str | None = None
    seed: Seed = 0

    @property
    def borrows_tokenizer(self) -> bool:
        return isinstance(self.tokenizer, str) and self.tokenizer != GRAMMAR


class Series(_Table):
    """Models that differ in how much they have read, and what they are measured against."""

    reference: str | None = None
    untrained: list[Variant] = Field(default=["hf", "normal"], min_length=1)


class Trained(Series):
    config: str = "gpt2"
    seeds: list[Seed] = Field(default=[0], min_length=1)
    words: list[Count] | None = Field(default=None, min_length=1)  # by default, every size of the corpus
    settings: dict[str, Any] = {}
    by_size: dict[Count, dict[str, Any]] = {}  # further settings, or another `config`, for one size
    milestones: list[str | int] = []  # of the runs on the largest size, for the curves by words seen

    def training(self, words: int, seed: int, followed: bool) -> TrainingConfig:
        chosen = {"config": self.config} | self.settings | self.by_size.get(words, {})
        if taken := chosen.keys() & {"seed", "milestones"}:
            raise InputError(f"{min(taken)} is not set among settings: give the series seeds and milestones")
        if followed and self.milestones:
            # Stopping early would forgo the later milestones.
            chosen |= {"milestones": self.milestones, "patience": 0}
        return load_config(chosen.pop("config"), **chosen, seed=seed)


class Checkpoint(_Table):
    model: str
    words: Count
    seed: Seed = 0


class Checkpoints(Series):
    """A list of `models`, or the same `steps` of several `repositories`, each of which is a seed."""

    experiment: Literal[1, 2] = 2
    models: list[Checkpoint] = []
    repositories: list[str] = []
    steps: list[Count] = []
    revision: str = "checkpoint-{step}"
    words_per_step: Count | None = None

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        by_step = [self.repositories, self.steps, self.words_per_step]
        if self.steps and self.words_per_step and not (self.models or self.repositories):
            raise ValueError("name the repositories of these checkpoints, or give them as --checkpoints")
        if any(by_step) if self.models else not all(by_step):
            raise ValueError("give either models, or repositories with steps and words_per_step")
        if "{step}" not in self.revision:
            raise ValueError("revision must contain {step}")
        if len({(each.words, each.seed) for each in self.listed()}) < len(self.listed()):
            raise ValueError("two checkpoints have the same words and seed")
        return self

    def listed(self) -> list[Checkpoint]:
        return self.models or [
            Checkpoint(model=self._name(repository, step), words=step * (self.words_per_step or 0), seed=seed)
            for seed, repository in enumerate(self.repositories)
            for step in self.steps
        ]

    def _name(self, repository: str, step: int) -> str:
        """A local repository has a folder for each revision."""
        revision = self.revision.replace("{step}", str(step))
        return str(Path(repository, revision)) if Path(repository).expanduser().is_dir() else f"{repository}@{revision}"


class Study(_Table):
    """The initialisation study of one series."""

    series: str
    words: Count | None = None  # the size on which a model is trained from each of the two initialisations


class PerplexitySettings(_Table):
    text: str = "wikitext-103"
    wikitext_rows: bool = False
    max_words: Count | None = None  # words, not tokens, so that every tokenizer scores the same text
    context: int | None = Field(default=None, ge=2)


@settings
class BenchmarkEntry(Columns):
    """A benchmark by name, or a table with the columns of `jaxalign score`."""

    name: str = ""
    table: str | None = None


def _benchmark(entry: Any) -> BenchmarkEntry:
    if isinstance(entry, BenchmarkEntry):
        return entry
    given: dict[str, Any] = entry if isinstance(entry, dict) else {"name": entry}
    if not given.get("name") and not given.get("table"):
        raise ValueError("a benchmark needs a name or a table")
    return BenchmarkEntry(**given | {"name": given.get("name") or given["table"]})


class PairsEntry(_Table):
    """Minimal pairs, with the flags of `jaxalign pairs`."""

    name: str
    input: str
    good_column: str | None = None
    bad_column: str | None = None
    paradigm_column: str | None = None


def _pairs(entry: Any) -> Any:
    given = {"input": entry} if isinstance(entry, str) else entry
    return {"name": given.get("input", "")} | given if isinstance(given, dict) else given


def _protocol(entry: Any) -> Protocol:
    if isinstance(entry, Protocol):
        return entry
    changes = dict(entry) if isinstance(entry, dict) else {"name": entry}
    named = get_protocol(str(changes.pop("name", "grouped")))
    # A published protocol's name must not stand over numbers that it would not give.
    if not changes:
        return named
    changed = dataclasses.replace(named, name=f"{named.name} (modified)", **changes)
    # Several numbers of units may stand side by side.
    return dataclasses.replace(changed, name=f"{changed.name} units={changed.units}") if changed.units else changed


class ExperimentConfig(_Table):
    title: str = "How much language does a model need?"
    benchmarks: list[Annotated[BenchmarkEntry, BeforeValidator(_benchmark)]] = []
    effects: list[Annotated[BenchmarkEntry, BeforeValidator(_benchmark)]] = []
    pairs: list[Annotated[PairsEntry, BeforeValidator(_pairs)]] = []
    protocols: list[Annotated[Protocol, BeforeValidator(_protocol)]] = Field(default=[Protocol()], min_length=1)
    margin: float = Field(default=0.1, gt=0, lt=1)  # a share of the best gain
    perplexity: PerplexitySettings = PerplexitySettings(text="")  # with no text, none is measured
    corpus: CorpusSettings | None = None
    train: dict[str, Trained] = {}
    checkpoints: dict[str, Checkpoints] = {}
    initialisation: Study | None = None

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        names = [*self.train, *self.checkpoints]
        if not names:
            raise ValueError("there are no models: add a [train.NAME] or [checkpoints.NAME] table")
        _check_distinct(names)
        if not (self.benchmarks or self.effects or self.pairs):
            raise ValueError("there is nothing to measure: add benchmarks, effects or pairs")
        for entries in (self.benchmarks, self.effects, self.pairs, self.protocols):
            _check_distinct([each.name for each in entries])
        if unfitted := [protocol.name for protocol in self.protocols if protocol.metric]:
            raise ValueError(f"an experiment's answer needs a regression: score {unfitted[0]} with jaxalign score")
        if self.train and not self.corpus:
            raise ValueError("training needs a [corpus] table")
        for series in self.train.values():
            _check_distinct(series.seeds)
            _check_sizes([*(series.words or []), *series.by_size], self.corpus.words if self.corpus else [])
        for each in self.effect_data:
            if not each.table and any(other.table and other.name == each.name for other in self.benchmarks):
                raise ValueError(f"the effects on {each.name} have settings of their own, so they need its table too")
        if study := self.initialisation:
            if not self.benchmarks:
                raise ValueError("the initialisation study needs a benchmark")
            if study.series not in names:
                raise unknown("series", study.series, names)
            if study.words:
                if study.series not in self.train:
                    raise ValueError(f"{study.series} is not trained here, so its initialisation study takes no words")
                _check_sizes([study.words], self.sizes(self.train[study.series]))
        return self

    @property
    def effect_data(self) -> list[BenchmarkEntry]:
        """The `effects`, where the bare name of one of the `benchmarks` stands for its table and columns."""
        scored = {each.name: each for each in self.benchmarks}
        return [
            scored.get(each.name, each) if each == BenchmarkEntry(name=each.name) else each for each in self.effects
        ]

    @property
    def data(self) -> list[BenchmarkEntry]:
        """All that `benchmarks` and `effects` need loaded."""
        return [*self.benchmarks, *(each for each in self.effect_data if each not in self.benchmarks)]

    def sizes(self, series: Trained) -> list[int]:
        return sorted(set(series.words or (self.corpus.words if self.corpus else [])))


def _check_distinct(listed: list) -> None:
    if repeated := [each for each in listed if listed.count(each) > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")


def _check_sizes(sizes: list[int], known: list[int]) -> None:
    if absent := set(sizes) - set(known):
        raise unknown("corpus size", format_count(min(absent)), map(format_count, known))
