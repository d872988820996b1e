"""What is measured on each model: its perplexity, its scores and, in the initialisation study, its insides."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxalign.benchmarks.measured_texts import passages
from jaxalign.datasets import grammar
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.by_name import load_benchmark
from jaxalign.datasets.columns import Columns
from jaxalign.errors import InputError
from jaxalign.experiments.config import GRAMMAR, BenchmarkEntry, ExperimentConfig, PerplexitySettings
from jaxalign.experiments.probes import activation_rows, weight_rows
from jaxalign.experiments.workspace import FORMAT_VERSION, key
from jaxalign.files import write_json
from jaxalign.models.interface import LanguageModel
from jaxalign.readout.perplexity import Likelihood, text_likelihood
from jaxalign.readout.wikitext import load_text
from jaxalign.scoring.design import Design, prepare
from jaxalign.scoring.features import read_out
from jaxalign.scoring.identity import extras, panel_key
from jaxalign.scoring.record import describe_data
from jaxalign.scoring.score import score_design

_GRAMMAR_SENTENCES = 500
_PROBE_SENTENCES = 200
_TRIAL_STIMULI, _TRIAL_CHARACTERS = 8, 200


@dataclasses.dataclass(frozen=True)
class Measure:
    kind: str  # "perplexity", "score" or "probe"
    label: str
    key: str | None = None  # None in a dry run, if its data has yet to be downloaded
    write: Callable[[LanguageModel, Path], None] | None = None
    benchmark: str = ""  # of a score, by the name that the config gives it
    texts: tuple[str, ...] = ()  # what it reads, which must stay out of the training text
    trial: Callable[[LanguageModel], object] | None = None  # asks of a model what `write` will, on a little text

    @property
    def suffix(self) -> str:
        return ".npz" if self.kind == "score" else ".json"


def make_measures(config: ExperimentConfig, progress: bool, absent: frozenset[str] = frozenset()) -> list[Measure]:
    """Loads and checks all the data, but for the names in `absent`."""
    measures = []
    if config.perplexity.text in absent:
        measures.append(Measure("perplexity", "perplexity"))
    elif config.perplexity.text:
        text, context = _perplexity_text(config.perplexity), config.perplexity.context
        write = functools.partial(_write_perplexity, text, context, progress)
        trial = functools.partial(_likelihood, text.lstrip()[:_TRIAL_CHARACTERS], context, False)
        identity: str | None = key("perplexity", text, context)
        measures.append(Measure("perplexity", "perplexity", identity, write, texts=(text,), trial=trial))
    loaded = {entry.name: _load(entry, progress) for entry in config.benchmarks if entry.name not in absent}
    for entry, protocol in itertools.product(config.benchmarks, config.protocols):
        measure = Measure("score", f"{entry.name}, {protocol.name}", benchmark=entry.name)
        if entry.name in loaded:
            design = prepare(loaded[entry.name], protocol)  # one for all models, since it keeps what depends on none
            described = describe_data(design)
            measure = dataclasses.replace(
                measure,
                key=key("score", panel_key(described), extras(described["protocol"])),
                write=functools.partial(_score, design, progress),
                texts=passages(loaded[entry.name]),
                trial=functools.partial(_try_read_out, design),
            )
            if twins := [each.benchmark for each in measures if each.key == measure.key]:
                raise InputError(f"the benchmarks {twins[0]} and {entry.name} hold the same data")
        measures.append(measure)
    if config.initialisation:
        sentences = _probe_sentences(list(loaded.values())) if len(loaded) == len(config.benchmarks) else []
        identity = key("probe", sentences) if sentences else None
        write = functools.partial(_write_probe, sentences)
        measures.append(Measure("probe", "weights and activations", identity, write))
    return measures


def _load(entry: BenchmarkEntry, progress: bool) -> Benchmark:
    columns = {field.name: getattr(entry, field.name) for field in dataclasses.fields(Columns)}
    return load_benchmark(entry.table or entry.name, progress=progress, **columns)


def _perplexity_text(settings: PerplexitySettings) -> str:
    if settings.text == GRAMMAR:
        # One passage, since training never shows two without an end token. Corpora use the seeds above 0.
        (text,) = grammar.documents(1, seed=0, sentences=_GRAMMAR_SENTENCES)
    else:
        text = load_text(settings.text, settings.wikitext_rows)
    if not text.strip():
        raise InputError(f"{settings.text} is empty")
    if settings.max_words:
        *_, last = itertools.islice(re.finditer(r"\S+", text), settings.max_words)
        return text[: last.end()]
    return text


def _probe_sentences(benchmarks: list[Benchmark]) -> list[str]:
    """Evenly spaced stimuli of the benchmark whose stimuli are longest."""
    longest = max(benchmarks, key=lambda each: np.mean([len(text.split()) for text in each.stimuli]))
    distinct = list(dict.fromkeys(text.strip() for text in longest.stimuli))
    return distinct[:: math.ceil(len(distinct) / _PROBE_SENTENCES)]


def _score(design: Design, progress: bool, model: LanguageModel, path: Path) -> None:
    score_design(model, design, progress=progress).save(path)


def _try_read_out(design: Design, model: LanguageModel) -> None:
    """The read-out asks nothing of a benchmark's rows, so they need not be cut with its stimuli."""
    whole = design.benchmark
    groupings = {name: labels[:_TRIAL_STIMULI] for name, labels in whole.groupings.items()}
    opening = dataclasses.replace(whole, stimuli=whole.stimuli[:_TRIAL_STIMULI], groupings=groupings)
    read_out(model, dataclasses.replace(design, benchmark=opening), cache=False, progress=False)


def _likelihood(text: str, context: int | None, progress: bool, model: LanguageModel) -> Likelihood:
    return text_likelihood(model, text, min(context or model.context, model.context), progress=progress)


def _write_perplexity(text: str, context: int | None, progress: bool, model: LanguageModel, path: Path) -> None:
    fit = _likelihood(text, context, progress, model)
    # By ids, because two files may spell one tokenizer differently.
    tokenizer = key(model.tokenizer.encode(text))
    figures = {"perplexity": fit.perplexity, "bits_per_byte": fit.bits_per_byte, "tokenizer": tokenizer}
    write_json(path, {"version": FORMAT_VERSION, **figures, **dataclasses.asdict(fit)})


def _write_probe(sentences: list[str], model: LanguageModel, path: Path) -> None:
    rows = {"weights": weight_rows(model), "activations": activation_rows(model, sentences)}
    write_json(path, {"version": FORMAT_VERSION, **rows})
