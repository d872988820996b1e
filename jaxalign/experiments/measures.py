"""What is measured on each model: perplexity, scores, surprisal effects, minimal pairs, and a look inside it."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from jaxalign.analyses.effects import EffectsDesign, estimate_effects, prepare_effects
from jaxalign.analyses.pairs import minimal_pairs
from jaxalign.benchmarks.measured_texts import long_sentences, passages
from jaxalign.datasets import grammar
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.datasets.by_name import load_benchmark
from jaxalign.datasets.catalogue import LOCALISER
from jaxalign.datasets.columns import Columns
from jaxalign.datasets.pairs import Pairs, load_pairs
from jaxalign.errors import InputError
from jaxalign.experiments.config import GRAMMAR, BenchmarkEntry, ExperimentConfig, PerplexitySettings
from jaxalign.experiments.probes import activation_rows, weight_rows
from jaxalign.experiments.workspace import FORMAT_VERSION, key
from jaxalign.files import atomic, write_json
from jaxalign.models.interface import LanguageModel
from jaxalign.readout.perplexity import Likelihood, text_likelihood
from jaxalign.readout.sentences import encode_sentences
from jaxalign.readout.wikitext import load_text
from jaxalign.report.folder_tables import EFFECT, PAIRS
from jaxalign.scoring.design import Design, prepare
from jaxalign.scoring.features import read_out, word_surprisal
from jaxalign.scoring.identity import extras, panel_key
from jaxalign.scoring.protocols import Protocol
from jaxalign.scoring.record import describe_data
from jaxalign.scoring.score import score_design

_GRAMMAR_SENTENCES = 500
_PROBE_SENTENCES = 200
_TRIAL_STIMULI, _TRIAL_CHARACTERS = 8, 200


@dataclasses.dataclass(frozen=True)
class Measure:
    kind: str  # "perplexity", "score", "effects", "pairs" or "probe"
    label: str
    key: str | None = None  # None in a dry run, if its data has yet to be downloaded
    write: Callable[[LanguageModel, Path], None] | None = None
    benchmark: str = ""  # its data, by the name that the config gives them
    texts: tuple[str, ...] = ()  # what it reads, which must stay out of the training text
    trial: Callable[[LanguageModel], object] | None = None  # asks of a model what `write` will, on a little text

    @property
    def suffix(self) -> str:
        return ".json" if self.kind in ("perplexity", "probe") else ".npz"


def make_measures(config: ExperimentConfig, progress: bool, absent: frozenset[str] = frozenset()) -> list[Measure]:
    """Loads and checks all the data, but for the names in `absent`."""
    loaded = [(entry, _load(entry, progress)) for entry in config.data if entry.name not in absent]
    scored, fitted = (
        {entry.name: benchmark for entry, benchmark in loaded if entry in entries}
        for entries in (config.benchmarks, config.effect_data)
    )
    measures = [
        *_perplexity(config.perplexity, absent, progress),
        *_scores(config, scored, absent, progress),
        *_effects(config, fitted, progress),
        *_pairs(config, absent, progress),
    ]
    for one, other in itertools.combinations(measures, 2):
        if one.key and one.key == other.key:
            raise InputError(f"the benchmarks {one.benchmark} and {other.benchmark} hold the same data")
    if config.initialisation:
        sentences = _probe_sentences(list(scored.values())) if len(scored) == len(config.benchmarks) else []
        identity = key("probe", sentences) if sentences else None
        write = functools.partial(_write_probe, sentences)
        measures.append(Measure("probe", "weights and activations", identity, write))
    return measures


def takes_default_localiser(protocol: Protocol) -> bool:
    return bool(protocol.units) and protocol.localiser is None


def _perplexity(settings: PerplexitySettings, absent: frozenset[str], progress: bool) -> Iterator[Measure]:
    if settings.text in absent:
        yield Measure("perplexity", "perplexity")
    elif settings.text:
        text, context = _perplexity_text(settings), settings.context
        write = functools.partial(_write_perplexity, text, context, progress)
        trial = functools.partial(_likelihood, text.lstrip()[:_TRIAL_CHARACTERS], context, False)
        yield Measure("perplexity", "perplexity", key("perplexity", text, context), write, texts=(text,), trial=trial)


def _scores(
    config: ExperimentConfig, loaded: dict[str, Benchmark], absent: frozenset[str], progress: bool
) -> Iterator[Measure]:
    for entry, protocol in itertools.product(config.benchmarks, config.protocols):
        measure = Measure("score", f"{entry.name}, {protocol.name}", benchmark=entry.name)
        if entry.name in loaded and not (LOCALISER in absent and takes_default_localiser(protocol)):
            design = prepare(loaded[entry.name], protocol)  # one for all models, since it keeps what depends on none
            described = describe_data(design)
            measure = dataclasses.replace(
                measure,
                key=key("score", panel_key(described), extras(described["protocol"])),
                write=functools.partial(_score, design, progress),
                texts=passages(loaded[entry.name]),
                trial=functools.partial(_try_read_out, design),
            )
        yield measure


def _effects(config: ExperimentConfig, loaded: dict[str, Benchmark], progress: bool) -> Iterator[Measure]:
    for entry in config.effects:
        measure = Measure("effects", f"{entry.name}, {EFFECT}", benchmark=entry.name)
        if entry.name in loaded:
            design = prepare_effects(loaded[entry.name], language=config.protocols[0].language)
            measure = dataclasses.replace(
                measure,
                key=key("effects", design.fingerprint),
                write=functools.partial(_write_effects, design, progress),
                texts=passages(loaded[entry.name]),
                trial=functools.partial(_try_surprisal, design),
            )
        yield measure


def _pairs(config: ExperimentConfig, absent: frozenset[str], progress: bool) -> Iterator[Measure]:
    for entry in config.pairs:
        measure = Measure("pairs", f"{entry.name}, {PAIRS}", benchmark=entry.name)
        if entry.input not in absent:
            pairs = load_pairs(entry.input, **entry.model_dump(exclude={"name", "input"}), progress=progress)
            measure = dataclasses.replace(
                measure,
                key=key("pairs", pairs.fingerprint),
                write=functools.partial(_write_pairs, pairs, progress),
                texts=tuple(long_sentences(pairs.good)),
                trial=functools.partial(encode_sentences, sentences=pairs.sentences),
            )
        yield measure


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


def _opening(whole: Benchmark) -> Benchmark:
    """The read-out asks nothing of a benchmark's rows, so they need not be cut with its stimuli."""
    groupings = {name: labels[:_TRIAL_STIMULI] for name, labels in whole.groupings.items()}
    return dataclasses.replace(whole, stimuli=whole.stimuli[:_TRIAL_STIMULI], groupings=groupings)


def _try_read_out(design: Design, model: LanguageModel) -> None:
    read_out(model, dataclasses.replace(design, benchmark=_opening(design.benchmark)), cache=False, progress=False)


def _try_surprisal(design: EffectsDesign, model: LanguageModel) -> None:
    if model.causal:
        word_surprisal(model, _opening(design.benchmark), design.reading, plain=False, cache=False, progress=False)


def _write_effects(design: EffectsDesign, progress: bool, model: LanguageModel, path: Path) -> None:
    """A masked model has no surprisal. An empty file says so, and finishes its step."""
    if model.causal:
        estimate_effects(model, design, progress=progress).save(path)
    else:
        with atomic(path) as draft:
            draft.touch()


def _write_pairs(pairs: Pairs, progress: bool, model: LanguageModel, path: Path) -> None:
    minimal_pairs(model, pairs, progress=progress).save(path)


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
