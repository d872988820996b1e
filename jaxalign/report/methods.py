"""The methods, made from the settings that were used."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from jaxalign.report.folder_tables import Tables, within
from jaxalign.report.measure_methods import effect_methods, pair_methods
from jaxalign.report.sentences import listed
from jaxalign.report.style import amount
from jaxalign.scoring.display.titles import data_titles
from jaxalign.scoring.identity import version_of
from jaxalign.scoring.protocols import SIMILARITIES, Protocol
from jaxalign.scoring.statistics.estimates import FEWEST_SUBJECTS

_FAMILIES = {"gpt2": "GPT-2", "roberta": "RoBERTa", "gpt_neox": "GPT-NeoX", "llama": "Llama", "mistral": "Mistral"}
_FAMILIES |= {"qwen2": "Qwen2", "qwen3": "Qwen3", "smollm3": "SmolLM3"}
_CONTEXTS = {
    None: "alone",
    "context": "after the earlier rows of its passage or story, if any",
    "fold": "after the earlier rows of its topic",
}
_OWN_FEATURES = "The features were read from a file."
_PARTIAL_R = (
    "What a model adds to the baseline is measured as a held-out partial r, in three steps. First, the baseline is "
    "fitted to the responses; its built-in lengths and frequencies may change slope at their tertiles. Next, ridge "
    "regression is fitted from the model to what the baseline leaves unexplained. Last, in each test fold, the "
    "baseline is regressed out of both the prediction and the response, and the two are correlated."
)
_REGIONS = (
    "Each region was scored in the same way and on the same folds, with any penalty and layer chosen on its own "
    "targets. Subjects who lack a region were left out of it. Intervals are not corrected for the number of regions."
)
_R_DIFFERENCE = "What a model adds to the baseline is the r of the two fitted together, minus the baseline's own r."
_ANSWER = (
    "A model's gain is what its chosen layer (or its surprisal) adds to the baseline. Where a protocol does not fit "
    "this, the gain is the model's r minus the highest baseline's r. Gains are averaged over seeds. The answer is the "
    "smallest amount of training whose gain is within {percent:g}% of the best gain in its series, counting any "
    "reference model. An answer is given only if the best gain is reliably above zero, and above the gain of each "
    "untrained model. These tests use paired 95% intervals, widened for the number of candidates (Bonferroni's "
    "correction). To find how certain the answer is, the best model and the answer are found again in each draw of "
    "the resampling. Where there are several seeds, their standard error is added to the draws, as in Welch's t "
    "interval."
)


def gain_unit(record: dict[str, Any]) -> str:
    return "partial r" if _fits_gains(record) and not _first_methods(record) else "difference in r"


def _fits_gains(record: dict[str, Any]) -> bool:
    return Protocol(**record["protocol"]).fits_gains


def _first_methods(record: dict[str, Any]) -> bool:
    """jaxalign 0.1 had other gains, intervals and folds, and its results are described as they were made."""
    return version_of(record).startswith("0.1.")


def methods(tables: Tables) -> list[str]:
    """Paragraphs: the models, the scoring of each benchmark and protocol, and the answer."""
    versions = sorted({(version_of(each), each["versions"]["jax"]) for each in tables.records.values()})
    panels = sorted({(names.benchmark, names.protocol) for names in tables.records})
    scoring = [" ".join(_scoring(panel, tables)) for panel in panels]
    if versions:
        scoring.append(f"Scores were computed by {listed(f'jaxalign {own} with JAX {jax}' for own, jax in versions)}.")
    if not tables.manifest:
        return scoring
    config = tables.manifest["config"]
    others = effect_methods(tables.manifest.get("effects", {})) + pair_methods(tables.manifest.get("pairs", {}))
    return [" ".join(_models(tables, config)), *scoring, *others, _ANSWER.format(percent=100 * config["margin"])]


def _models(tables: Tables, config: dict[str, Any]) -> Iterator[str]:
    if config["train"]:
        yield from _corpora(config["corpus"])
        yield from _drawing(tables.manifest.get("corpus") or {})
    runs = tables.manifest["runs"]
    for series, rows in tables.models.groupby("series", sort=False):
        trained = rows[rows["role"] == "trained"]
        if own := [runs[name] for name in trained["model"] if name in runs]:
            yield from _training(series, own)
        elif series in config["checkpoints"]:
            yield f"The {series} checkpoints are {listed(trained['model'])}. The config gives their words of training."
        untrained = rows[rows["role"] == "untrained"]["initialisation"]
        yield f"The untrained controls of {series} were initialised as {listed(untrained)}."
        yield from (f"Its reference model is {name}." for name in rows[rows["role"] == "reference"]["model"])
    measured = tables.models.dropna(subset="perplexity")
    if len(measured):
        settings = config["perplexity"]
        text = "a new passage of the grammar" if settings["text"] == "grammar" else settings["text"]
        first = f"the first {settings['max_words']:,} words of " if settings["max_words"] else ""
        contexts = listed(f"{size:,.0f}" for size in sorted(measured["context"]))
        yield f"Perplexity was measured on {first}{text}, in windows of {contexts} tokens."
        if measured["masked"].any():
            yield "For masked models it is a pseudo-perplexity, which cannot be compared with a causal model's."


def _corpora(corpus: dict[str, Any]) -> Iterator[str]:
    sources = listed("the built-in grammar" if each == "grammar" else each for each in corpus["sources"])
    ratio = f", in the ratio {corpus['ratio']}" if corpus["ratio"] else ""
    yield f"Corpora of {listed(map(amount, sorted(corpus['words'])))} words were drawn from {sources}{ratio}."
    yield f"Each contains any smaller ones. Another {amount(corpus['validation_words'])} words served for validation."
    tokenizer = corpus["tokenizer"]
    if isinstance(tokenizer, int):
        yield f"A byte-pair tokenizer of {tokenizer} tokens was trained on the smallest corpus."
    else:
        yield "Each word is one token." if tokenizer == "grammar" else f"The tokenizer is that of {tokenizer}."


def _drawing(built: dict[str, Any]) -> Iterator[str]:
    for location, commit in built.get("commits", {}).items():
        if commit not in location:
            yield f"The source {location} was read at commit {commit}."
    if built.get("left_out") is None:
        yield "The training text was not searched for passages of the test text."
        return
    measured = "about 13 words in a row with the perplexity text or the stimuli, or " if built["kept_out_texts"] else ""
    yield (
        f"Documents that shared {measured}about 33 words with the validation text were left out, boilerplate aside: "
        f"{built['left_out']:,} in drawing the largest corpus."
    )


def _training(series: str, runs: list[dict[str, Any]]) -> Iterator[str]:
    by_size = [run["config"] for run in {run["words"]: run for run in runs}.values()]

    def setting(name: str) -> str:
        """One value, or one for each size."""
        values = [f"{each[name]:,}" for each in by_size]
        return values[0] if len(set(values)) == 1 else "/".join(values)

    seeds = sorted({run["config"]["seed"] for run in runs})
    yield (
        f"The {series} series uses a {_FAMILIES[by_size[0]['family']]} of depth {setting('depth')} and width "
        f"{setting('width')}, with {setting('heads')} attention heads. It was trained on "
        f"{listed(amount(run['words']) for run in runs)} words, with {'seeds' if len(seeds) > 1 else 'seed'} "
        f"{listed(seeds)}. A run took at most {setting('steps')} steps, each on {setting('batch')} lines of "
        f"{setting('context')} tokens. The optimiser was Adam, with a peak learning rate of "
        f"{setting('learning_rate')}, weight decay {setting('weight_decay')} and dropout {setting('dropout')}. "
        "For its corpus size, each run is taken at the checkpoint with the lowest validation perplexity."
    )
    if milestones := by_size[-1]["milestones"]:
        yield f"For words seen, the runs on the largest corpus are taken at these milestones: {listed(milestones)}."


def _scoring(panel: tuple[str, str], tables: Tables) -> Iterator[str]:
    record = tables.record_of(panel)
    protocol = record["protocol"]
    sizes = ", ".join(f"{noun} {record[noun]:,}" for noun in ("rows", "targets", "subjects"))
    title = data_titles(names.benchmark for names in tables.records)[panel[0]]
    yield f"{title} ({'simulated responses; ' if record['simulated'] else ''}{sizes}), {panel[1]}:"
    if protocol["estimator"] == "surprisal":
        yield "Nothing was fitted. Each score is the absolute correlation of surprisal with the mean reading time."
    elif protocol["estimator"] in SIMILARITIES:
        yield f"Nothing was fitted. Each subject was scored by {protocol['estimator'].upper()}."
    else:
        alike = [each for names, each in tables.records.items() if names[1:] == panel]
        scores = within(tables.scores, panel)
        yield from _features(protocol) if any(each["tokenizer_sha256"] for each in alike) else [_OWN_FEATURES]
        yield from (*_regression(record), _folds(record), _layer(protocol, scores), *_score(record))
        yield f"The baselines are: {'; '.join(dict.fromkeys(scores[scores['kind'] == 'baseline']['name']))}."
        if any(map(_fits_gains, alike)):
            yield _R_DIFFERENCE if _first_methods(record) else _PARTIAL_R
        if len(tables.regions) and len(within(tables.regions, panel)):
            yield _REGIONS
        if overlap := record["test_rows_trained_on"]:
            yield f"{overlap:.0%} of the test rows were also training rows."
        yield from dict.fromkeys(note for each in alike for note in each["notes"])


def _features(protocol: dict[str, Any]) -> Iterator[str]:
    read = _CONTEXTS.get(protocol["context"], f"after the earlier rows of its {protocol['context']}")
    window = f" (at most {protocol['window']:,} tokens)" if protocol["window"] else ""
    yield f"The model read each row {read}{window}."
    if protocol.get("bos"):
        yield "A causal model read its start token before each text."
    state = "at its last token" if protocol["pooling"] == "last" else "averaged over its tokens"
    yield f"A row's features are the model's hidden state {state}."


def _regression(record: dict[str, Any]) -> Iterator[str]:
    protocol = record["protocol"]
    if record.get("delays"):
        yield f"The features were resampled to the scans, and delayed by {listed(record['delays'])} scans."
    kind = "ridge" if protocol["estimator"] == "ridge" else "least-squares"
    kind = f"per-target {kind}" if protocol["per_target"] else kind
    responses = "log reading times" if record["reading_times"] and protocol["log_times"] else "responses"
    yield f"A {kind} regression predicted the {responses} from the features."


def _folds(record: dict[str, Any]) -> str:
    protocol = record["protocol"]
    if protocol.get("test_groups"):
        return f"It was tested on one fold: {listed(protocol['test_groups'])}."
    if protocol["splitter"] != "groups":
        return f"It was tested on {protocol['folds']} shuffled splits ({protocol['splitter']})."
    if _first_methods(record):
        return f"It was tested on {protocol['folds']} folds of whole groups (contiguous blocks, if groups are too few)."
    return (
        f"It was tested on {record['folds']} folds, which normally hold out whole groups of rows. That is not safe if "
        "the groups are too few, if one holds most rows, or if noise carries over from one to the next. In those "
        "cases a fold is a run of consecutive groups or rows, with a gap around it."
    )


def _layer(protocol: dict[str, Any], scores: pd.DataFrame) -> str:
    headline = scores[scores["headline"]]
    if protocol.get("units"):
        stimuli = protocol["localiser"] or "the stimuli of Fedorenko et al. (2010)"
        return f"Each model's units were chosen without the responses, on {stimuli}."
    if (headline["kind"] == "layer").all():
        return f"Each model's layer was fixed in advance ({listed(sorted(headline['layer'].astype(int)))})."
    among = f", from among {listed(protocol['layers'])}" if protocol["layers"] else ""
    return f"Each fold chose its layer on its training rows{among}."


def _score(record: dict[str, Any]) -> Iterator[str]:
    protocol = record["protocol"]
    over = "each subject's targets, and then over subjects" if protocol["aggregation"] == "subjects" else "all targets"
    yield "The score is the correlation r between the predicted and the observed responses on held-out rows."
    yield f"It is averaged over folds. Then the median is taken over {over}."
    if draws := protocol["resamples"]:
        if _first_methods(record) or protocol["original"] or record["subjects"] < FEWEST_SUBJECTS:
            yield f"Its interval comes from {draws:,} bootstrap draws."
        else:
            yield "Its interval is a t interval that adds two variances. One is the variance between subjects."
            yield f"The other is the variance that subjects share, over {draws:,} bootstrap draws of the groups."
