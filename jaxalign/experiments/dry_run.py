"""What an experiment would do, download and store. Nothing is downloaded or written to find out."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path

import huggingface_hub
from tqdm import tqdm

from jaxalign import cache
from jaxalign.corpora.hub_text import PG19
from jaxalign.corpora.sources import hub_text, mix
from jaxalign.datasets.catalogue import DATASETS, LOCALISER, STIMULI
from jaxalign.datasets.pairs import needs_download
from jaxalign.downloads import local_copy
from jaxalign.errors import InputError
from jaxalign.experiments.config import GRAMMAR, CorpusSettings, ExperimentConfig
from jaxalign.experiments.corpus import source_faults, unfetched_sources
from jaxalign.experiments.measures import make_measures, takes_default_localiser
from jaxalign.experiments.roster import RunSpec, make_roster
from jaxalign.experiments.steps import Steps
from jaxalign.experiments.workspace import Workspace
from jaxalign.models.architecture import Architecture
from jaxalign.models.weight_files import WEIGHT_FILES
from jaxalign.readout import wikitext
from jaxalign.training.config import TrainingConfig
from jaxalign.training.execution import count_parameters
from jaxalign.training.utilisation import flops_per_token

_TOKENS_PER_WORD = 1.4  # GPT-2's, on the paper's corpora
_GRAMMAR_VOCABULARY = 1_100
# The latest checkpoint with Adam's two moments, twice during a save, and two best ones.
_COPIES_IN_A_RUN = 8


def describe_steps(config: ExperimentConfig, out: Path) -> str:
    """What `--dry_run` prints."""
    downloads: dict[str, int | None] = dict.fromkeys(_absent_data(config))  # with their sizes, where known
    steps = Steps(Workspace(config, out), make_roster(config), make_measures(config, False, frozenset(downloads)))
    states = steps.states()
    needed = (model.source for model in steps.roster.models if model.source and steps.missing(model))
    weights = {name: _hub_weights(name) for name in dict.fromkeys(needed) if not _at_hand(name, WEIGHT_FILES)}
    downloads |= {name: size for name, (_, size) in weights.items()}
    runs = [(run, _shape(config, run)) for run in steps.roster.runs if not states[f"train {run.name}"]]
    disk = sum(4 * count_parameters(shape) * (_COPIES_IN_A_RUN + len(run.config.milestones)) for run, shape in runs)
    lacking = []
    if (corpus := config.corpus) and not states.get("corpus", True):
        lacking = list(map(str, source_faults(corpus)))
        downloads |= dict.fromkeys(_absent_text(corpus, steps.workspace.measured))
        disk += int(2 * _TOKENS_PER_WORD * (max(corpus.words) + corpus.validation_words))
        if corpus.borrows_tokenizer and not _at_hand(str(corpus.tokenizer), ["config.json"]):
            downloads[f"the tokenizer of {corpus.tokenizer}"] = None
    if any(suffix == "bin" for suffix, _ in weights.values()) and not importlib.util.find_spec("torch"):
        lacking.append("PyTorch, to read .bin checkpoints: install jaxalign's extra with pip install '.[torch]'")

    lines = [f"{'done ' if done else 'to do'}  {name}" for name, done in states.items()]
    lines += [f"download  {name} ({_bytes(size) if size else 'size unknown'})" for name, size in downloads.items()]
    lines += [f"missing  {each}" for each in lacking]
    lines += ["", f"Steps: {list(states.values()).count(False):,} to do, of {len(states):,}."]
    lines.append(_download_total(list(downloads.values())))
    if runs:
        operations = sum(_operations(run.config, shape) for run, shape in runs)
        lines.append(f"Training: at most {operations:.2g} floating-point operations, if no run stops early.")
    in_folder = f"about {_bytes(disk)} more in {out} for the corpus and checkpoints; " if disk else ""
    in_cache = f"in the cache, up to {_bytes(cache.MOST_BYTES)} of features and a float32 copy of each"
    return "\n".join([*lines, f"Disk, besides the downloads: {in_folder}{in_cache} {WEIGHT_FILES[1]}."])


def _operations(config: TrainingConfig, shape: Architecture) -> float:
    return flops_per_token(shape, config.mask_rate) * config.steps * config.batch * config.context


def _download_total(sizes: list[int | None]) -> str:
    totals = [f"{_bytes(sum(filter(None, sizes)))} in all"] if any(sizes) else []
    if None in sizes:
        totals.append(f"{sizes.count(None):,} of unknown size")
    return f"Downloads: {len(sizes):,} ({', and '.join(totals)})." if sizes else "Downloads: 0."


def _bytes(count: int) -> str:
    return str(tqdm.format_sizeof(count, "B"))


def _absent_data(config: ExperimentConfig) -> Iterator[str]:
    for entry in config.data:
        dataset = None if entry.table else DATASETS.get(entry.name.lower())
        if dataset and not all(map(local_copy, dataset.files)):
            yield entry.name
    yield from filter(needs_download, (entry.input for entry in config.pairs))
    if any(map(takes_default_localiser, config.protocols)) and not STIMULI[LOCALISER].is_here():
        yield LOCALISER
    text = config.perplexity.text
    if text.lower() == wikitext.NAME and not _at_hand(wikitext.REPOSITORY, [wikitext.FILE], "dataset"):
        yield text


def _absent_text(corpus: CorpusSettings, measured: list[str]) -> Iterator[str]:
    """Only drawing the text tells how many bytes that takes, so each is described by its words."""
    shares = sum(source.share for source in mix(corpus.sources, corpus.ratio))
    for source in unfetched_sources(corpus, measured):
        words = round((max(corpus.words) + corpus.validation_words) * source.share / shares)
        whole = ""
        with contextlib.suppress(InputError):  # it is listed as missing
            if (remote := hub_text(source)) and remote.repository != PG19:
                whole = f", out of {_bytes(sum(remote.files().values()))}"
        yield f"the text for {words:,} words of {source.location}{whole}"


def _at_hand(name: str, files: Sequence[str], kind: str = "model") -> bool:
    """Whether it is a folder, or one of `files` is in the hub's cache."""
    if Path(name).expanduser().is_dir():
        return True
    repository, _, revision = name.partition("@")
    found = (
        huggingface_hub.try_to_load_from_cache(repository, each, revision=revision or None, repo_type=kind)
        for file in files
        for each in (file, f"{file}.index.json")
    )
    try:
        return any(isinstance(path, str) for path in found)
    except huggingface_hub.errors.HFValidationError:
        raise InputError(f"unknown {kind} {name!r}: it is neither a folder nor on the Hugging Face hub") from None


def _hub_weights(name: str) -> tuple[str | None, int | None]:
    """The suffix and size of the weights that would be fetched, if the hub says."""
    repository, _, revision = name.partition("@")
    try:
        files = list(huggingface_hub.HfApi().list_repo_tree(repository, revision=revision or None))
    except Exception:  # the HTTP client's own types; a dry run must work without a network
        return None, None
    for stem, suffix in (file.split(".") for file in WEIGHT_FILES):
        if size := sum(getattr(each, "size", 0) for each in files if Path(each.path).match(f"{stem}*.{suffix}")):
            return suffix, size
    return None, None


def _shape(config: ExperimentConfig, run: RunSpec) -> Architecture:
    """Near enough for an estimate: a borrowed tokenizer is taken to be of GPT-2's size."""
    tokenizer, settings = config.corpus.tokenizer if config.corpus else "", run.config
    borrowed = _GRAMMAR_VOCABULARY if tokenizer == GRAMMAR else Architecture.vocabulary
    return Architecture(
        settings.family,
        tokenizer if isinstance(tokenizer, int) else borrowed,
        settings.context,
        settings.depth,
        settings.width,
        settings.heads,
        settings.feed_forward or 4 * settings.width,
        tied=settings.tied,
    )
