"""The methods, made from the settings that were used."""

from collections.abc import Iterator
from typing import Any

from jaxalign.report.sentences import listed
from jaxalign.report.style import amount
from jaxalign.report.tables import Tables
from jaxalign.scoring.identity import version_of
from jaxalign.scoring.protocols import SIMILARITIES, Protocol
from jaxalign.scoring.statistics.estimates import FEWEST_SUBJECTS

_FAMILIES = {"gpt2": "GPT-2", "roberta": "RoBERTa"}
_CONTEXTS = {
    None: "alone",
    "context": "after the earlier rows of its passage or story, if any",
    "fold": "after the earlier rows of its topic",
}
_PARTIAL_R = (
    "the held-out partial r: ridge is fitted to what the baseline (with hinges at the tertiles of its lengths and "
    "frequencies) leaves of the responses, and in each test fold the baseline is regressed out of both the prediction "
    "and the response before they are correlated"
)
_R_DIFFERENCE = "the r of the two fitted together, less the baseline's r"


def gain_unit(record: dict[str, Any]) -> str:
    return "partial r" if _fits_gains(record) and not _first_methods(record) else "difference in r"


def _fits_gains(record: dict[str, Any]) -> bool:
    return Protocol(**record["protocol"]).fits_gains


def _first_methods(record: dict[str, Any]) -> bool:
    """jaxalign 0.1 had other gains, intervals and folds, and its results are described as they were made."""
    return version_of(record).startswith("0.1.")


def _gain(record: dict[str, Any]) -> str:
    return _R_DIFFERENCE if _first_methods(record) else _PARTIAL_R


def methods(tables: Tables) -> list[str]:
    """Paragraphs: the models, the scoring of each benchmark and protocol, and the answer."""
    versions = sorted({(version_of(each), each["versions"]["jax"]) for each in tables.records.values()})
    software = f"Scores were computed by {listed(f'jaxalign {own} with JAX {jax}' for own, jax in versions)}."
    panels = sorted({(names.benchmark, names.protocol) for names in tables.records})
    scoring = [*(_scoring(panel, tables) for panel in panels), software]
    if not tables.manifest:
        return scoring
    config = tables.manifest["config"]
    answer = (
        "A model's gain is what its chosen layer (or its surprisal) adds to the baseline, measured as "
        f"{_gain(tables.record_of(tables.panels()[0]))}. "
        "Under a protocol that does not fit this, it is the model's r less the highest "
        "baseline's. The answer is the least amount of training whose gain, averaged over seeds, is within "
        f"{100 * config['margin']:g}% of the best gain in its series, any reference model included. It is given only "
        "if the best gain exceeds zero and each untrained model's, by paired 95% intervals with a Bonferroni "
        "correction for the number of candidates. The best and the answer are found again in each draw of "
        "the resampling. Where there are several seeds, their standard error is added to the draws, as in Welch's "
        "t interval."
    )
    return [" ".join(_models(tables, config)), *scoring, answer]


def _models(tables: Tables, config: dict[str, Any]) -> Iterator[str]:
    if config["train"]:
        corpus = config["corpus"]
        sources = listed("the built-in grammar" if each == "grammar" else each for each in corpus["sources"])
        tokenizer = corpus["tokenizer"]
        tokens = f"a BPE of {tokenizer} tokens trained on the smallest" if isinstance(tokenizer, int) else ""
        tokens = tokens or ("a token for each word" if tokenizer == "grammar" else f"the tokenizer of {tokenizer}")
        yield (
            f"Nested corpora of {listed(map(amount, sorted(corpus['words'])))} words were drawn from {sources}"
            f"{' in the ratio ' + corpus['ratio'] if corpus['ratio'] else ''}, with "
            f"{amount(corpus['validation_words'])} other words for validation and {tokens}."
        )
    runs = tables.manifest["runs"]
    for series, rows in tables.models.groupby("series", sort=False):
        trained = rows[rows["role"] == "trained"]
        if own := [runs[name] for name in trained["model"] if name in runs]:
            yield from _training(series, own)
        elif series in config["checkpoints"]:
            yield f"{series}: the checkpoints {listed(trained['model'])}, with their words as given in the config."
        untrained = rows[rows["role"] == "untrained"]["initialisation"]
        reference = "".join(f", and its reference is {name}" for name in rows[rows["role"] == "reference"]["model"])
        yield f"The untrained models of {series} have the initialisations {listed(untrained)}{reference}."
    measured = tables.models.dropna(subset="perplexity")
    if len(measured):
        settings = config["perplexity"]
        text = "a new passage of the grammar" if settings["text"] == "grammar" else settings["text"]
        first = f"the first {settings['max_words']:,} words of " if settings["max_words"] else ""
        contexts = listed(f"{size:,.0f}" for size in sorted(measured["context"]))
        yield f"Perplexity was measured on {first}{text}, in windows of {contexts} tokens."
        if measured["masked"].any():
            yield "For masked models it is a pseudo-perplexity, which cannot be compared with a causal model's."


def _training(series: str, runs: list[dict[str, Any]]) -> Iterator[str]:
    by_size = [run["config"] for run in {run["words"]: run for run in runs}.values()]

    def setting(name: str) -> str:
        """One value, or one for each size."""
        values = [f"{each[name]:,}" for each in by_size]
        return values[0] if len(set(values)) == 1 else "/".join(values)

    seeds = sorted({run["config"]["seed"] for run in runs})
    yield (
        f"{series}: a {_FAMILIES[by_size[0]['family']]} of depth {setting('depth')} and width {setting('width')}, with "
        f"{setting('heads')} heads, was trained on each of {listed(amount(run['words']) for run in runs)} words, with "
        f"seed{'s' * (len(seeds) > 1)} {listed(seeds)}, for at most {setting('steps')} steps of {setting('batch')} "
        f"lines of {setting('context')} tokens (Adam, peak rate {setting('learning_rate')}, weight decay "
        f"{setting('weight_decay')}, dropout {setting('dropout')}). Experiment 1 takes the checkpoint with the least "
        "validation perplexity."
    )
    if milestones := by_size[-1]["milestones"]:
        yield f"Experiment 2 takes the milestones {listed(milestones)} of the runs on the largest size."


def _interval(record: dict[str, Any]) -> str:
    protocol = record["protocol"]
    if not protocol["resamples"]:
        return ""
    draws = f"{protocol['resamples']:,} bootstrap draws"
    if _first_methods(record) or protocol["original"] or record["subjects"] < FEWEST_SUBJECTS:
        return f", with an interval from {draws}"
    return (
        f", with a t interval from the variance between subjects plus the variance that they share over {draws} "
        "of groups"
    )


def _folds(record: dict[str, Any]) -> str:
    protocol = record["protocol"]
    if protocol.get("test_groups"):
        return f"one fold, tested on {listed(protocol['test_groups'])}"
    if protocol["splitter"] != "groups":
        return f"{protocol['folds']} shuffled splits ({protocol['splitter']})"
    if _first_methods(record):
        return f"{protocol['folds']} folds of whole groups, or of contiguous blocks where groups are too few"
    return (
        f"{record['folds']} folds of whole groups (or, where groups are too few, one holds most rows, or noise runs on "
        "across their borders, runs of consecutive groups or rows with a gap around each)"
    )


def _scoring(panel: tuple[str, str], tables: Tables) -> str:
    record = tables.record_of(panel)
    protocol = record["protocol"]
    sizes = ", ".join(f"{noun} {record[noun]:,}" for noun in ("rows", "targets", "subjects"))
    opening = f"{panel[0]} ({'simulated responses; ' * record['simulated']}{sizes}), {panel[1]}:"
    if protocol["estimator"] == "surprisal":
        return f"{opening} the absolute correlation of surprisal with the mean reading time."
    if protocol["estimator"] in SIMILARITIES:
        return f"{opening} each subject was scored by {protocol['estimator'].upper()}, with nothing fitted."
    own = tables.scores[(tables.scores["benchmark"] == panel[0]) & (tables.scores["protocol"] == panel[1])]
    headline = own[own["headline"]]
    layer = "each fold's layer was chosen on its training rows"
    if (headline["kind"] == "layer").all():
        layer = f"the layer was fixed in advance ({listed(sorted(headline['layer'].astype(int)))}, by model)"
    elif protocol["layers"]:
        layer += f", from among {listed(protocol['layers'])}"
    regression = "ridge" if protocol["estimator"] == "ridge" else "least-squares"
    state = "last token" if protocol["pooling"] == "last" else "mean over tokens"
    responses = "log times" if record["reading_times"] and protocol["log_times"] else "the responses"
    if record.get("delays"):
        responses += f", after resampling to the scans and delays of {listed(record['delays'])} scans,"
    regression = f"per-target {regression}" if protocol["per_target"] else regression
    over = "targets, then subjects" if protocol["aggregation"] == "subjects" else "all targets"
    read = _CONTEXTS.get(protocol["context"], f"after the earlier rows of its {protocol['context']}")
    window = f" (at most {protocol['window']:,} tokens)" if protocol["window"] else ""
    alike = [each for names, each in tables.records.items() if names[1:] == panel]
    any_model = any(each["tokenizer_sha256"] for each in alike)
    features = f"each row was read {read}{window}, and its {state} was" if any_model else "the given features were"
    sentences = [
        f"{opening} {features} mapped to {responses} by {regression} regression, in {_folds(record)}; {layer}.",
        f"The score is the held-out r, as its mean over folds and median over {over}{_interval(record)}.",
        f"Baselines: {'; '.join(dict.fromkeys(own[own['kind'] == 'baseline']['name']))}.",
    ]
    if any_model and protocol.get("bos"):
        sentences.insert(1, "A causal model read its start token before each text.")
    if any(map(_fits_gains, alike)):
        sentences.append(f"What a model adds to the baseline is {_gain(record)}.")
    if overlap := record["test_rows_trained_on"]:
        sentences.append(f"{overlap:.0%} of the test rows were also training rows.")
    return " ".join([*sentences, *dict.fromkeys(note for each in alike for note in each["notes"])])
