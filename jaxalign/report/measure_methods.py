"""The methods of an experiment's surprisal effects and minimal pairs."""

from collections.abc import Iterator
from typing import Any

from jaxalign.report.sentences import listed

_EFFECTS = (
    "To measure the effect of surprisal, each response was regressed on covariates, with an intercept for each "
    "subject, both with and without the model's surprisal. The gain, ΔLL, is the difference between the two fits' "
    "Gaussian log-likelihoods on held-out rows, in nats per observation. Its interval allows for the stimuli and, "
    "where there are several, the subjects. Masked models have no surprisal, and are left out."
)
_PAIRS = (
    "A minimal pair is right if the model finds its acceptable sentence the more probable, and a tie counts as half. "
    "A causal model's score is the sentence's log probability after the start token. A masked model's is the "
    "pseudo-log-likelihood, with the rest of each word masked too. Accuracy is the mean over paradigms, and its "
    "interval draws paradigms as well as pairs. The gain is the accuracy less the 50% of chance."
)


def effect_methods(records: dict[str, dict[str, Any]]) -> list[str]:
    """A paragraph, if any effects were measured."""
    sentences = [sentence for name, record in records.items() for sentence in _effect(name, record)]
    return [" ".join([_EFFECTS, *sentences])] if records else []


def pair_methods(sizes: dict[str, dict[str, int]]) -> list[str]:
    """A paragraph, if any pairs were measured."""
    sentences = [
        f"{name} has {each['pairs']:,} pairs in {each['paradigms']:,} paradigm(s)." for name, each in sizes.items()
    ]
    return [" ".join([_PAIRS, *sentences])] if sizes else []


def _effect(name: str, record: dict[str, Any]) -> Iterator[str]:
    responses = ("simulated " if record["simulated"] else "") + (
        "log times" if record["reading_times"] else "responses"
    )
    yield f"For the {responses} of {name}, the covariates were {listed(record['covariates'])}."
    if record["spillover"]:
        yield f"The surprisal of {record['spillover']} earlier word(s) counted too."
    yield from record["notes"]
