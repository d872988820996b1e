"""A protocol is a value: every choice that scoring makes. Each stage has a class for the choices that it needs."""

import dataclasses
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from jaxalign.errors import InputError, unknown
from jaxalign.settings import settings

SIMILARITIES: tuple[Any, ...] = ("rsa", "cka", "cka-debiased")
FEWEST_FOLDS = 3  # one to test on, and two to choose the penalty between


def _as_text(path: Any) -> Any:
    return str(path) if isinstance(path, PurePath) else path


@dataclasses.dataclass(frozen=True)
class _Naming:
    name: str = "grouped"
    # The published protocol whose settings for each benchmark apply: see `published.py`.
    original: Literal["hosseini2022", "brainscore", "brainscore-shuffle"] | None = None
    pinned: tuple[str, ...] = ()  # fields that keep their value even where it is the original's general one


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a model reads the stimuli: see `jaxalign.extract`."""

    context: str | None = "context"  # the grouping that is read as one text; None for each row alone
    bos: bool = True
    joining: Literal["written", "space", "separate", "brainscore"] | None = None  # "written", or "space" without `bos`
    window: PositiveInt | None = None  # at most this many tokens, and never more than the model's limit
    stride: PositiveInt | None = None
    closing_token: bool = True
    pooling: Literal["last", "mean"] = "last"
    final_norm: bool = True
    layers: Annotated[tuple[int, ...], Field(min_length=1)] | None = None
    headline_layer: int | None = None  # by default the nested choice, or else the layer that the original declares
    precision: Literal["float32", "bfloat16"] = "float32"  # of the model's products
    units: PositiveInt | None = None  # so many language-selective units are scored, in place of each layer
    localiser: Annotated[str, BeforeValidator(_as_text)] | None = None  # the stimuli that choose them: see `units.py`


@dataclasses.dataclass(frozen=True)
class Folding:
    """Which responses are used, and which are held out together."""

    complete_targets: bool = False  # drop a target from an experiment if any of its responses there is missing
    excluded_subjects: tuple[str, ...] = ()
    # "groups" is described in `folds/grouped.py`; the others are scikit-learn's splitters, shuffled.
    splitter: Literal["groups", "GroupKFold", "KFold", "StratifiedKFold", "ShuffleSplit"] = "groups"
    folds: int = 5
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  # also of the bootstrap and the permutations
    fold_grouping: str = "fold"  # what is held out together; for StratifiedKFold, the strata
    test_groups: tuple[str, ...] = ()  # labels of groups that are the one test set, in place of folds
    gap: NonNegativeInt = 10  # rows dropped on each side of a contiguous test block, or more if the responses run on
    split_by: str | None = None  # rows with one value here join every side that any of them is on, so sides overlap


@dataclasses.dataclass(frozen=True)
class Fitting:
    """How features are set against responses: see `jaxalign.ridge_scores`."""

    # "surprisal" fits nothing: it is |r| of surprisal with the mean time. Nor do the measures of similarity.
    estimator: Literal["ridge", "ols", "surprisal", "rsa", "cka", "cka-debiased"] = "ridge"
    alphas: tuple[PositiveFloat, ...] | None = None
    standardize: bool = True
    per_target: bool | None = None  # by default only for stories
    equal_groups: bool | None = None  # by default only for stories with a penalty for each target
    leave_out: Literal["groups", "rows"] = "groups"  # when choosing the penalty
    zero_if_constant: bool = False  # a constant target or prediction scores 0 instead of being left out

    @property
    def is_similarity(self) -> bool:
        return self.estimator in SIMILARITIES


@dataclasses.dataclass(frozen=True)
class Summarising:
    """How r for each fold and target becomes one score, with an interval and a ceiling."""

    # "subjects": mean over folds, then experiments; median over a subject's targets, then over subjects.
    # "pooled": median over all targets; mean over folds, then experiments.
    aggregation: Literal["subjects", "pooled"] = "subjects"
    resamples: NonNegativeInt = 1000  # of the bootstrap, which needs the "subjects" aggregation; 0 for no intervals
    ceiling: bool | None = None  # None: where the original has one; without an original, where the data allow one
    published_ceilings: tuple[float, ...] = ()  # used in place of an estimate: one, or one for each experiment
    normalisation: Literal["score", "targets"] = "score"  # what is divided by its ceiling
    clip: bool = False  # keep normalised scores within 0 and 1
    spread: Literal["mad", "deviation"] = "mad"  # of the subjects' normalised scores


@settings
class Protocol(Summarising, Fitting, Folding, Reading, _Naming):
    """Every choice that scoring makes. The defaults are those of `grouped`.

    Args:
        name: the label of its results.
        context, bos, joining, window, stride, closing_token, pooling, final_norm: how the model reads, as in `extract`.
        precision: of the model's products. "bfloat16" is quicker and less exact.
        layers, headline_layer: the layers to score, and one to report in place of each fold's own choice.
        units, localiser: how many language-selective units of those layers to score as one space, and your own
            stimuli to choose them with.
        complete_targets, excluded_subjects, log_times: which responses are used, and whether times are logged.
        splitter, folds, seed, fold_grouping, test_groups, gap, split_by: what is held out.
        estimator, alphas, standardize, per_target, equal_groups, leave_out, zero_if_constant: what is fitted.
        aggregation, resamples: how targets and subjects are combined, and the bootstrap's draws.
        ceiling, published_ceilings, normalisation, clip, spread: the noise ceiling, and scores as shares of it.
        gains, language, permutations: what the model adds to the baseline, and p-values.
        original, pinned: the published protocol that this is a variant of, and fields that it may not adapt.

    Example:
        >>> import dataclasses, jaxalign
        >>> protocol = jaxalign.Protocol(name="mean-pooled", pooling="mean")
        >>> dataclasses.replace(protocol, folds=10).pooling
        'mean'
    """

    log_times: bool = True  # reading times are filtered and logged
    gains: bool = True  # what the nested layer, and for reading times surprisal, adds to the baselines
    language: str = "en"  # of the word frequencies in the reading-time baseline
    permutations: int = 0  # for the p-values of the headline score's targets

    def __post_init__(self) -> None:
        if self.folds < (FEWEST_FOLDS if self.splitter == "groups" else 2):
            raise InputError(f"{self.folds} folds are too few")
        if self.resamples and self.aggregation != "subjects":
            raise InputError("intervals need the 'subjects' aggregation: set resamples=0")
        if strays := set(self.pinned) - vars(self).keys():
            raise unknown("pinned field", min(strays), vars(self))
        shared = self.estimator in ("ridge", "ols") and not (self.per_target or self.equal_groups)
        if self.permutations < 0 or (self.permutations and not shared):
            raise InputError(
                "permutations must be 0 or more, and need a regression whose targets share a penalty (--noper_target)"
            )
        if self.test_groups and (self.splitter != "groups" or self.is_similarity or self.permutations):
            raise InputError("test groups do not go with permutations, RSA, CKA or a published protocol's folds")
        if self.localiser is not None and not self.units:
            raise InputError("a localiser chooses units, so it needs their number: give --units")
        if self.units and self.headline_layer is not None:
            raise InputError("units are scored as one space, so they have no headline layer")
        if self.units and self.estimator == "surprisal":
            raise InputError(f"{self.name} scores reading times by surprisal, which has no units: use grouped")

    def only[Stage: Reading | Folding | Fitting | Summarising](self, stage: type[Stage]) -> Stage:
        """The choices that one stage needs."""
        return stage(**{field.name: getattr(self, field.name) for field in dataclasses.fields(stage)})

    @property
    def metric(self) -> str | None:
        """The measure of similarity that takes the place of a regression, if any."""
        return self.estimator if self.is_similarity else None

    @property
    def nested(self) -> bool:
        """Whether each fold can choose a layer by its error on groups left out of the training rows."""
        return self.estimator == "ridge" and self.splitter == "groups"

    @property
    def fits_gains(self) -> bool:
        return self.gains and self.nested and self.standardize


_HOSSEINI = Protocol(
    name="hosseini2022",
    original="hosseini2022",
    bos=False,
    joining="separate",
    window=512,
    stride=1,
    closing_token=False,
    log_times=False,
    complete_targets=True,
    splitter="KFold",
    seed=1,
    estimator="ols",
    standardize=False,
)
_BRAINSCORE = Protocol(
    name="brainscore",
    original="brainscore",
    bos=False,
    joining="brainscore",
    stride=1,
    final_norm=False,
    log_times=False,
    complete_targets=True,
    splitter="GroupKFold",
    folds=10,
    seed=1234,
    alphas=(1e-3, 1e-2, 1e-1, 1e0, 1e1, 1e2, 1e3),
    standardize=False,
    leave_out="rows",
    aggregation="pooled",
    zero_if_constant=True,
    resamples=0,
    clip=True,
)
_BRAINSCORE_SHUFFLE = dataclasses.replace(
    _BRAINSCORE,
    name="brainscore-shuffle",
    original="brainscore-shuffle",
    splitter="ShuffleSplit",
    seed=1,
    estimator="ols",
    alphas=None,
)
PROTOCOLS = {protocol.name: protocol for protocol in (Protocol(), _HOSSEINI, _BRAINSCORE, _BRAINSCORE_SHUFFLE)}
PROTOCOLS |= {name: Protocol(name=name, estimator=name, ceiling=False) for name in SIMILARITIES}


def get_protocol(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    return PROTOCOLS[protocol]
