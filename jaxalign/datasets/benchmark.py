"""Text that people read or heard, and their responses to it."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxalign.datasets.covariates import Covariates
from jaxalign.datasets.repeats import Repeats
from jaxalign.datasets.response_buffer import average_repeats
from jaxalign.datasets.scans import Scans
from jaxalign.encoding.inputs import check_responses, check_size, numbers
from jaxalign.encoding.responses import Responses, blocks
from jaxalign.errors import InputError, unknown
from jaxalign.files import digest
from jaxalign.io.nifti import Mask
from jaxalign.io.surface import Surface
from jaxalign.io.tables import Table
from jaxalign.readout.tokens import check_texts

SHORTEST_TIME, LONGEST_TIME = 100, 3000  # ms; the limits of the Natural Stories release
SPILLOVER = 2  # earlier words that may still slow the reading of this one


@dataclasses.dataclass(frozen=True, eq=False)
class Listing:
    """The stimuli as the user listed them, which is how their own features will be ordered."""

    stimulus_of_line: np.ndarray
    table: Table | None = None  # without the responses
    keys: Sequence[str] = ()  # the columns that a table of features must have
    response_columns: Sequence[str] = ()
    order_of_line: np.ndarray | None = None  # the values of the order column


@dataclasses.dataclass(frozen=True, eq=False)
class Positions:
    """Labels that say only where a target lies. Two subjects' voxels are not the same for having the same place."""

    labels: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Benchmark:
    """Text that people read or heard, and their responses to it: what a model is scored against.

    Make one with `jaxalign.load_benchmark`, `Benchmark.from_arrays` or `jaxalign.story_benchmark`. A row is one
    response to a stimulus, or one scan of a story. A target is a voxel, an electrode or a reader. Stimuli are kept
    apart from rows, because text that nobody has a response for still gives context.

    Attributes:
        name: what results call it.
        stimuli: all the text, in reading order.
        groupings: [stimulus] labels, by name. Three names have a role by default: "context" is what is read as one
            text, "fold" is what is held out together, and each "experiment" is fitted by itself. A protocol may pick
            others.
        responses: [row, target], with NaN for missing. Over 1 GiB they may lie on disk; `np.asarray` reads them.
        stimulus_of_row: [row], indices into `stimuli`.
        subjects: [target], whose each target is.
        targets: [target], their names.
        reading_times: whether the responses are reading times in milliseconds.
        simulated: whether the responses are simulated, which every result then says.
        source: which release of the data this is.
        scans: for stories, the times of the words and of the scans.
        repeats: the noise between presentations, if the responses are means of several.
        masks: each subject's NIfTI mask or surface, through which scores become maps.
        listing: the stimuli as the user listed them, to line their own features up with.
        named_targets: whether the user named the targets, so that one name means the same target in every subject.
        selection: the options with which a table was read, as they are typed.
        regions: [target], the region of each, with "" for none. Each region gets a score of its own.
        notes: sentences on how the data were read, which every result carries.
        covariates: the user's own, which are the baseline.
        spillover: how many earlier words count, if not the usual two for reading times and none for other responses.

    Example:
        >>> import jaxalign
        >>> benchmark = jaxalign.load_benchmark("simulated")
        >>> len(benchmark.stimuli), benchmark.responses.shape, len(set(benchmark.subjects))
        (240, (240, 240), 6)
        >>> benchmark.grouping("context")[:6].tolist()
        [0, 0, 0, 0, 1, 1]
    """

    name: str
    stimuli: list[str] = dataclasses.field(repr=False)
    groupings: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    responses: Responses = dataclasses.field(repr=False)
    stimulus_of_row: np.ndarray = dataclasses.field(repr=False)
    subjects: np.ndarray = dataclasses.field(repr=False)
    targets: np.ndarray = dataclasses.field(repr=False)
    reading_times: bool = False
    simulated: bool = False
    source: str = ""
    scans: Scans | None = dataclasses.field(default=None, repr=False)
    repeats: Repeats | None = dataclasses.field(default=None, repr=False)
    masks: Mapping[str, Mask | Surface] = dataclasses.field(default_factory=dict, repr=False)
    listing: Listing | None = dataclasses.field(default=None, repr=False)
    named_targets: bool = False
    selection: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    regions: np.ndarray | None = dataclasses.field(default=None, repr=False)
    notes: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    covariates: Covariates | None = dataclasses.field(default=None, repr=False)
    spillover: int | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def from_arrays(
        cls,
        texts: Iterable[str],
        responses: Any,
        *,
        name: str = "arrays",
        context: Any = None,
        folds: Any = None,
        experiments: Any = None,
        groupings: Mapping[str, Any] | None = None,
        subjects: Any = None,
        targets: Any = None,
        regions: Any = None,
        stimulus_of_row: Any = None,
        reading_times: bool = False,
        simulated: bool = False,
        source: str = "",
    ) -> Self:
        """Makes a benchmark from text and responses that are already in Python.

        Args:
            texts: the stimuli, in reading order.
            responses: [row, target], with NaN for missing, or [row] for one target. Those of [repeat, row, target]
                are averaged, and their differences give a ceiling.
            name: what results will call the benchmark.
            context: a label for each text. Those with one label, such as a passage's sentences, are read as one text.
            folds: a label for each text. Those with one label are held out together. By default, the contexts are.
            experiments: a label for each text. Each experiment is fitted by itself.
            groupings: further labels for each text, by name, for a protocol to pick.
            subjects: each target's subject. By default all belong to one.
            targets: each target's name, by default a DataFrame's column names. Subjects whose targets have the same
                names give a ceiling.
            regions: each target's region, or "" for none. Each region gets a score of its own.
            stimulus_of_row: the text of each row, by index, if only some texts have responses.
            reading_times: True if the responses are reading times in milliseconds, which are trimmed and logged.
            simulated: True if the responses are simulated, so that every result says so.
            source: a note on where the data came from, which is kept with results.

        Example:
            >>> import numpy as np
            >>> import jaxalign
            >>> texts = ["It rained.", "We stayed in.", "Bees hum.", "They make honey."]
            >>> responses = np.random.default_rng(0).normal(size=(4, 3))
            >>> benchmark = jaxalign.Benchmark.from_arrays(
            ...     texts, responses, context=["rain", "rain", "bees", "bees"], subjects=["a", "a", "b"], simulated=True
            ... )
            >>> benchmark.responses.shape, benchmark.subjects.tolist()
            ((4, 3), ['a', 'a', 'b'])
        """
        stimuli = check_texts(texts)
        check_size(len(stimuli))
        rows = np.arange(len(stimuli)) if stimulus_of_row is None else np.asarray(stimulus_of_row)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or not np.isin(rows, np.arange(len(stimuli))).all():
            raise InputError(f"stimulus_of_row must hold indices from 0 to {len(stimuli) - 1}")
        if targets is None and isinstance(responses, pd.DataFrame):
            names = np.array(["_".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in responses])
            targets = Positions(names) if all(map(str.isdigit, names)) else names
        repeats = None
        if getattr(responses, "ndim", 0) == 3:
            responses, repeats = average_repeats(numbers(responses, "responses"))
        responses = check_responses(responses, len(rows))
        count = responses.shape[1]
        targets = Positions(np.arange(count)) if targets is None else targets
        roles = {"context": context, "fold": folds, "experiment": experiments}
        named = {role: labels for role, labels in roles.items() if labels is not None} | dict(groupings or {})
        return cls(
            name,
            stimuli,
            {role: _labels(labels, len(stimuli), role) for role, labels in named.items()},
            responses,
            rows,
            _labels(["all"] * count if subjects is None else subjects, count, "subject"),
            _labels(targets.labels if isinstance(targets, Positions) else targets, count, "target"),
            reading_times,
            simulated,
            source,
            repeats=repeats,
            named_targets=not isinstance(targets, Positions),
            regions=None if regions is None else _labels(regions, count, "region"),
        )

    def grouping(self, name: str | None) -> np.ndarray | None:
        """[stimulus] codes from 0, in the labels' natural order. None for a role that this benchmark leaves empty."""
        if name is None or (name in ("context", "fold", "experiment") and name not in self.groupings):
            return None
        if name not in self.groupings:
            raise unknown(f"grouping of {self.name}", name, self.groupings)
        return natural_codes(self.groupings[name])

    @property
    def earlier_words(self) -> int:
        """How many words before a row's own may still affect its response."""
        return self._usual_spillover if self.spillover is None else self.spillover

    @property
    def _usual_spillover(self) -> int:
        return SPILLOVER if self.reading_times else 0

    def log_times(self) -> np.ndarray:
        """The logs of reading times within the limits, and NaN for the others."""
        times = np.asarray(self.responses)
        kept = (times > SHORTEST_TIME) & (times < LONGEST_TIME)
        if kept.sum() < 0.5 * (np.isfinite(times) & (times != 0)).sum():  # 0 is a skipped word
            raise InputError(
                f"{self.name}: most reading times lie outside {SHORTEST_TIME} to {LONGEST_TIME:,} ms (the median is "
                f"{np.nanmedian(times):.4g}); are they in seconds, or logs already?"
            )
        return np.log(np.where(kept, times, np.nan))

    @functools.cached_property
    def fingerprint(self) -> str:
        labels = {name: values.tolist() for name, values in self.groupings.items()}
        names = self.subjects.tolist(), self.targets.tolist()
        values = self.responses
        responses = values if isinstance(values, np.ndarray) else [digest(block) for _, block in blocks(values)]
        timing = (
            [list(map(int, self.scans.delays)), *self.scans.word_times, *self.scans.scan_times] if self.scans else []
        )
        parts = [self.stimuli, labels, responses, self.stimulus_of_row, names, self.reading_times, *timing]
        if own := self.covariates:
            parts += [own.columns, own.with_default, own.values, own.version_of_target]
        if self.earlier_words != self._usual_spillover:
            parts.append({"spillover": self.earlier_words})
        return digest(*parts)


def natural_codes(labels: Any) -> np.ndarray:
    """Codes from 0, in an order where "passage 2" precedes "Passage 10"."""
    distinct, inverse = np.unique(np.asarray(labels, str), return_inverse=True)

    def key(index: int) -> list[str | int]:
        pieces = re.split(r"(\d{1,18})", distinct[index].casefold())
        return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]

    return np.argsort(sorted(range(len(distinct)), key=key))[inverse]


def _labels(values: Any, count: int, kind: str) -> np.ndarray:
    labels = np.asarray(values)
    if labels.shape != (count,):
        raise InputError(f"expected {count} {kind} labels, not an array of shape {labels.shape}")
    if any(label is None or label != label for label in np.asarray(values, object).tolist()):
        raise InputError(f"some {kind} labels are missing")
    return labels.astype(str)
