"""Simulated studies whose truth is known, for `perf.calibration` and the tests."""

import numpy as np
from scipy.signal import lfilter

import jaxalign

Study = tuple[np.ndarray, jaxalign.Benchmark]  # [row, unit] features, and what they are scored against


def smooth(random: np.random.Generator, shape: tuple[int, int], r: float) -> np.ndarray:
    """[row, column] of variance 1, with correlation `r` between neighbouring rows."""
    white = random.normal(size=shape)
    return lfilter([1], [1, -r], np.concatenate([white[:1], np.sqrt(1 - r * r) * white[1:]]), axis=0)


def texts(random: np.random.Generator, rows: int) -> list[str]:
    """All different, and of 4 to 16 words."""
    lengths = [random.integers(2, 9, count) for count in random.integers(3, 16, rows)]
    return [" ".join([str(row), *("x" * letters for letters in words)]) for row, words in enumerate(lengths)]


def scaled(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def groupings(random: np.random.Generator, layout: str, rows: int) -> dict[str, np.ndarray]:
    """The context and fold labels of a named layout."""
    places = np.arange(rows)
    if layout.startswith("groups of "):
        return {"context": places // int(layout.split()[-1])}
    if layout == "unequal groups":
        return {"context": np.repeat(places, random.integers(2, 22, rows))[:rows]}
    if layout == "scattered passages":
        return {"context": places // 4, "folds": random.permutation(rows // 4)[places // 4] // 3}
    if layout == "scattered rows":
        return {"folds": random.permutation(rows) // 10}
    if layout == "one large group":
        return {"context": np.maximum(places - rows * 9 // 10 + 3, 0) // 3}
    return {"one story": {"context": np.zeros(rows, int)}, "no groups": {}}[layout]


def unrelated(
    random: np.random.Generator,
    layout: str,
    features_r: float,
    noise_r: float = 0.8,
    offsets: float = 0,
    white: float = 0,
    rows: int = 240,
) -> Study:
    """250 targets of smooth noise, and 50 smooth features that have nothing to do with them.

    `offsets` for each group and `white` noise are added with those standard deviations.
    """
    groups = groupings(random, layout, rows)
    features, noise = smooth(random, (rows, 50), features_r), smooth(random, (rows, 250), noise_r)
    if white:
        noise += white * random.normal(size=noise.shape)
    if offsets:
        labels = groups.get("folds", groups.get("context"))
        features += offsets * random.normal(size=(rows, 50))[labels]
        noise += offsets * random.normal(size=(rows, 250))[labels]
    return features, jaxalign.Benchmark.from_arrays(texts(random, rows), noise, simulated=True, **groups)


def drifting(random: np.random.Generator, targets: int = 300, rows: int = 720) -> Study:
    """One story of noise that is half smooth and half a detrended random walk, with unrelated features."""
    walks = random.normal(size=(rows, targets)).cumsum(axis=0)
    ramp = np.column_stack([np.ones(rows), np.arange(rows)])
    walks -= ramp @ np.linalg.lstsq(ramp, walks)[0]
    noise = smooth(random, (rows, targets), 0.5) + scaled(walks)
    story = jaxalign.Benchmark.from_arrays(texts(random, rows), noise, context=np.zeros(rows, int), simulated=True)
    return smooth(random, (rows, 50), 0.5), story


def beyond_length(
    random: np.random.Generator,
    own: float,
    length: float = 0.4,
    *,
    curved: bool = False,
    layout: str = "groups of 10",
    rows: int = 240,
    units: int = 50,
) -> Study:
    """One target that follows the text's `length`, and by `own` a cause that only the features know besides."""
    stimuli = texts(random, rows)
    characters = scaled(np.array([len(text) for text in stimuli], float))
    effect = scaled(np.square(characters) + characters) if curved else characters
    causes = np.column_stack([effect, random.normal(size=(rows, 4))])
    features = causes @ random.normal(size=(5, units)) + random.normal(size=(rows, units))
    response = length * effect + own * causes[:, 1] + random.normal(size=rows)
    groups = groupings(random, layout, rows)
    return features, jaxalign.Benchmark.from_arrays(stimuli, response, simulated=True, **groups)


def population(
    random: np.random.Generator, subjects: int, shared_noise: float = 0.0, targets: int = 5, rows: int = 240
) -> tuple[np.ndarray, np.ndarray, jaxalign.Benchmark]:
    """A good and a worse model's features, for subjects who differ in their tuning and in its strength."""
    causes = random.normal(size=(rows, 10))
    # One subject says nothing about others, so its strength is the same in every study.
    strengths = np.repeat(0.4 * np.exp(0.15 * random.normal(size=subjects) * (subjects > 1)), targets)
    tuning = random.normal(size=(10, subjects * targets))
    responses = strengths * (causes @ (tuning / np.linalg.norm(tuning, axis=0)))
    responses += random.normal(size=responses.shape) + shared_noise * random.normal(size=(rows, 1))
    mixing = np.linalg.qr(random.normal(size=(20, 10)))[0].T
    good, worse = (causes @ mixing + noise * random.normal(size=(rows, 20)) for noise in (0.3, 0.52))
    benchmark = jaxalign.Benchmark.from_arrays(
        texts(random, rows),
        responses,
        context=np.arange(rows) // 10,
        subjects=np.repeat(np.arange(subjects), targets),
        simulated=True,
    )
    return good, worse, benchmark
