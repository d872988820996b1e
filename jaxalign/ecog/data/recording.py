"""A recording's electrodes and words. Its signal stays where it is, and is read a few electrodes at a time."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxalign.ecog.data.transcript import Transcript, make_transcript
from jaxalign.errors import InputError, unknown

MOST_ELECTRODES = 10_000
MOST_SAMPLES = 2**27
LEAST_RATE, MOST_RATE = 16, 50_000
_BLOCK_BYTES = 2**28


@dataclasses.dataclass(frozen=True)
class SignalSource:
    """One file or array of signal."""

    read: Callable[[int, int], np.ndarray]  # [channel, sample], from one channel up to another
    channels: pd.DataFrame  # a row each: subject, electrode, x (negative on the left, or NaN) and bad
    rate: float
    samples: int


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """High-gamma power at some electrodes, and the words that were heard. `load_recording` or `from_arrays` makes one.

    `electrodes` has a row for each that is used, `transcript` the words and onsets, and `notes` says what was left out.

    >>> from jaxalign import ecog
    >>> recording = ecog.load_recording("simulated")
    >>> len(recording.electrodes), len(recording.transcript.words), recording.rate
    (16, 1200, 128.0)
    """

    name: str
    rate: float
    samples: int
    sources: Sequence[SignalSource]
    electrodes: pd.DataFrame  # the good ones: subject, electrode, x, and their source and channel
    transcript: Transcript
    notes: tuple[str, ...]
    simulated: bool = False
    planted: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # the vectors behind a simulation

    @classmethod
    def from_arrays(
        cls,
        signal: Any,
        rate: float,
        words: Iterable[str],
        onsets: Any,
        *,
        names: Sequence[str] | None = None,
        labels: Iterable[Any] | None = None,
        exclude: Sequence[str] = (),
        name: str = "arrays",
        simulated: bool = False,
    ) -> "Recording":
        """Checks a recording that is in memory, or in an array that reads from disk.

        Args:
            signal: high-gamma power, [electrode, sample] or [sample, electrode]. The longer axis is time.
            rate: samples a second.
            words: [word], as written.
            onsets: [word], in seconds from the first sample.
            names: [electrode]. Default: numbers from 0.
            labels: [word], classes to decode the words into. Default: the words themselves.
            exclude: names of electrodes to leave out.
            name: what the tables call the recording.
            simulated: whether the tables and figures say that the signal is simulated.

        >>> import numpy as np
        >>> from jaxalign import ecog
        >>> noise = np.random.default_rng(0).normal(size=(2, 640))
        >>> recording = ecog.Recording.from_arrays(noise, 64, ["Act", "one"], [1.0, 1.4], names=["G1", "G2"])
        >>> recording.electrodes["electrode"].tolist()
        ['G1', 'G2']
        """
        channels = None if names is None else pd.DataFrame({"electrode": list(map(str, names))})
        source = array_source(signal if hasattr(signal, "dtype") else np.asarray(signal), rate, channels)
        return assemble(name, [source], make_transcript(words, onsets, labels), exclude, simulated)

    def blocks(self, wanted: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Numbers of electrodes, all or the ascending `wanted`, with their signal as float64 [electrode, sample]."""
        electrodes = self.electrodes if wanted is None else self.electrodes.iloc[wanted]
        block = electrodes["channel"] // max(_BLOCK_BYTES // (8 * self.samples), 1)
        for _, rows in electrodes.groupby([electrodes["source"], block]):
            channels = rows["channel"].to_numpy()
            span = self.sources[rows["source"].iloc[0]].read(int(channels[0]), int(channels[-1]) + 1)
            signal = span if len(span) == len(channels) else span[channels - channels[0]]
            yield rows.index.to_numpy(), np.ascontiguousarray(signal[:, : self.samples], float)


def array_source(signal: Any, rate: float, channels: pd.DataFrame | None) -> SignalSource:
    if signal.ndim != 2 or signal.dtype.kind not in "fiu":
        raise InputError(f"the signal must be real numbers by electrode and sample, not {signal.dtype} {signal.shape}")
    count, samples = sorted(signal.shape)
    if not 1 <= count <= MOST_ELECTRODES:
        raise InputError(f"the signal has {count:,} electrodes, and must have from 1 to {MOST_ELECTRODES:,}")
    if channels is None:
        channels = pd.DataFrame({"electrode": [str(number) for number in range(count)]})
    if len(channels) != count:
        raise InputError(f"the signal has {count:,} electrodes, but there are {len(channels):,} names")

    def read(start: int, stop: int) -> np.ndarray:
        block = signal[start:stop] if signal.shape[0] == count else signal[:, start:stop].T
        return np.ma.filled(block.astype(float), np.nan) if np.ma.isMaskedArray(block) else np.asarray(block)

    defaults = {"subject": "", "x": np.nan, "bad": False}
    return SignalSource(
        read, channels.assign(**{key: defaults[key] for key in defaults.keys() - channels}), rate, samples
    )


def assemble(
    name: str, sources: Sequence[SignalSource], transcript: Transcript, exclude: Sequence[str], simulated: bool = False
) -> Recording:
    """Joins sources side by side, and reads them once, so that a fault shows before hours of work."""
    rate, samples, notes = sources[0].rate, min(source.samples for source in sources), list(transcript.notes)
    if not LEAST_RATE <= rate <= MOST_RATE:
        raise InputError(f"the sampling rate must be from {LEAST_RATE} to {MOST_RATE:,} Hz, not {rate:g}")
    if len(rates := {source.rate for source in sources}) > 1:
        raise InputError(f"the subjects' sampling rates differ ({min(rates):g} and {max(rates):g} Hz): resample them")
    if not rate <= samples <= MOST_SAMPLES:
        raise InputError(f"the signal has {samples:,} samples, and must have from a second's to {MOST_SAMPLES:,}")
    if any(source.samples > samples for source in sources):
        notes.append(f"The subjects' recordings differ in length: the first {samples / rate:,.1f} s of each are used.")
    transcript.check_within(samples / rate, rate)

    electrodes = _good_electrodes(sources, exclude, notes)
    recording = Recording(name, float(rate), samples, sources, electrodes, transcript, (), simulated)
    names, flat = full_names(electrodes), np.zeros(len(electrodes), bool)
    for numbers, signal in recording.blocks():
        for number, series in zip(numbers, signal, strict=True):
            if len(missing := np.flatnonzero(~np.isfinite(series))):
                raise InputError(
                    f"electrode {names[number]} has {len(missing):,} NaN or infinite samples, the first at "
                    f"{missing[0] / rate:.2f} s: repair them, or leave it out with exclude={names[number]}"
                )
            flat[number] = series.min() == series.max()
    if flat.all():
        raise InputError("no electrode is left: all are marked bad, excluded or constant")
    if flat.any():
        notes.append(f"Constant electrodes are left out: {', '.join(names[flat])}.")
    return dataclasses.replace(recording, electrodes=electrodes[~flat].reset_index(drop=True), notes=tuple(notes))


def full_names(electrodes: pd.DataFrame) -> np.ndarray:
    pairs = zip(electrodes["subject"], electrodes["electrode"], strict=True)
    return np.array([f"{subject}:{name}" if subject else name for subject, name in pairs])


def _good_electrodes(sources: Sequence[SignalSource], exclude: Sequence[str], notes: list[str]) -> pd.DataFrame:
    tables = (each.channels.assign(source=at, channel=range(len(each.channels))) for at, each in enumerate(sources))
    electrodes = pd.concat(tables, ignore_index=True)
    earlier = electrodes.groupby(["subject", "electrode"]).cumcount()
    if earlier.any():
        electrodes["electrode"] += [f"#{count + 1}" if count else "" for count in earlier]
        notes.append(f"Repeated electrode names are numbered, as in {full_names(electrodes[earlier > 0])[0]}.")
    if electrodes["bad"].any():
        notes.append(f"Electrodes marked bad are left out: {electrodes['bad'].sum()}.")
    names, exclude = full_names(electrodes), [exclude] if isinstance(exclude, str) else list(map(str, exclude))
    if absent := set(exclude) - set(names):
        raise unknown("electrode", min(absent), names.tolist())
    return electrodes[~electrodes["bad"] & ~np.isin(names, exclude)].reset_index(drop=True)
