"""What the published protocols do differently on each benchmark, and which layer each reports."""

import dataclasses
from typing import Any

from jaxalign.datasets.benchmark import Benchmark
from jaxalign.scoring.protocols import PROTOCOLS, Protocol, Reading

_STORIES = ("futrell2018", "naturalstories", "naturalstories-means")
_BY_REGION = {"splitter": "StratifiedKFold", "ceiling": True, "normalisation": "targets"}
_ANY_READING_TIMES: dict[str, dict[str, Any]] = {
    "hosseini2022": {"complete_targets": False, "layers": (-1,), "spread": "deviation"},
    "brainscore": {"estimator": "surprisal", "complete_targets": False, "ceiling": True},
}
_ANY_READING_TIMES["brainscore-shuffle"] = _ANY_READING_TIMES["brainscore"]
_AS_ONE_TEXT = {"context": "corpus"}
_BY_WORD_TYPE = {
    "splitter": "StratifiedKFold",
    "fold_grouping": "sentence",
    "split_by": "word",
    "excluded_subjects": ("A2VG5S4UL5UGRS", "A1I02VZ07MZB7F"),
}
_SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "hosseini2022": {
        "pereira2018": {"context": "fold"},
        "blank2014": _BY_REGION,
        "fedorenko2016": _BY_REGION,
        **dict.fromkeys(_STORIES, _BY_WORD_TYPE),
    },
    "brainscore": {
        "pereira2018": {"context": "passage_label"},
        "blank2014": {"folds": 8, "ceiling": True},
        "fedorenko2016": {"ceiling": True},
        "tuckute2024": {"splitter": "ShuffleSplit", "seed": 1},
        **dict.fromkeys(_STORIES, _AS_ONE_TEXT),
    },
    "brainscore-shuffle": {
        "pereira2018": {"context": "passage_label"},
        "blank2014": {"ceiling": True},
        "fedorenko2016": {"ceiling": True},
        **dict.fromkeys(_STORIES, _AS_ONE_TEXT),
    },
}
# One for the benchmark, or one for each experiment: Pereira2018's 243 sentences, then its 384.
_CEILINGS = {
    ("hosseini2022", "pereira2018"): (0.318567,),
    ("hosseini2022", "futrell2018"): (0.76,),
    ("brainscore", "pereira2018"): (0.1337, 0.1352125),
    ("brainscore", "futrell2018"): (0.85804302,),
    ("brainscore-shuffle", "pereira2018"): (0.35378928, 0.36343748),
    ("brainscore-shuffle", "blank2014"): (0.21026591,),
    ("brainscore-shuffle", "futrell2018"): (0.85804302,),
}
# A published ceiling stays valid when only these change: none of them touches the responses, folds or estimator.
_MODEL_SIDE = {"name", *(field.name for field in dataclasses.fields(Reading))}
_REPORTING = {"resamples", "permutations", "ceiling", "clip", "gains", "language"}

# Where OpenAI's GPT-2 and roberta-base peak, of 12 blocks, in Schrimpf et al.'s released scores.
_PEAKS = {"pereira2018": (12, 2), "blank2014": (10, 7), "fedorenko2016": (8, 12)}
_PEAK_DEPTH = 12
_DECLARED = {"gpt2": 12, "distilgpt2": 6, "gpt2-medium": 23, "gpt2-large": 34, "gpt2-xl": 44}


def adapt(protocol: Protocol, benchmark: Benchmark) -> Protocol:
    """`protocol` with its original's settings for this benchmark. What the caller has changed or pinned stays."""
    if protocol.original is None:
        return protocol
    original = PROTOCOLS[protocol.original]
    changed = {name for name, value in vars(protocol).items() if value != getattr(original, name)}
    changed = changed - {"pinned"} | set(protocol.pinned)
    settings: dict[str, Any] = {}
    if original.joining == "separate" and all(len(text.split()) == 1 for text in benchmark.stimuli):
        settings["joining"] = "space"
    if benchmark.reading_times:
        settings |= _ANY_READING_TIMES[original.name]
    settings |= _SETTINGS[original.name].get(benchmark.name, {})
    if changed <= _MODEL_SIDE | _REPORTING and not protocol.ceiling:
        settings["published_ceilings"] = _CEILINGS.get((original.name, benchmark.name), ())
    kept = {name: value for name, value in settings.items() if name not in changed}
    return dataclasses.replace(protocol, **kept)


def declared_layer(original: str | None, benchmark: str, model: str, depth: int, causal: bool) -> int:
    """The layer that is reported when none is chosen on training rows. It never depends on this model's scores."""
    if original == "hosseini2022" and benchmark in _PEAKS:
        of_gpt2, of_roberta = _PEAKS[benchmark]
        return round((of_gpt2 if causal else of_roberta) * depth / _PEAK_DEPTH)
    if original in ("brainscore", "brainscore-shuffle"):
        short_name = model.partition("@")[0].rstrip("/").rpartition("/")[2].rpartition(":")[2]
        return min(_DECLARED.get(short_name, depth), depth)
    return depth
