"""Measures the default protocol's statistics on simulated studies with a known truth, through `jaxalign.score`.

python -m perf.calibration [smooth] [gains] [intervals] [ceilings] [--scale=0.2]
"""

import argparse
import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np

import jaxalign
from perf import studies

score = functools.partial(jaxalign.score, cache=False, progress=False)


def repeat(count: float, study: Callable[..., tuple], *arguments: object, **options: object) -> Iterator[tuple]:
    random = np.random.default_rng(0)
    jax.clear_caches()  # the designs together compile more shapes than Linux lets one process map
    for _ in range(max(round(count), 2)):
        yield study(random, *arguments, **options)


def mean_and_error(values: list[float], form: str) -> str:
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1) / np.sqrt(len(values)):{form.lstrip('+')}}"


def smooth_noise(scale: float) -> None:
    protocol = jaxalign.Protocol(permutations=199, gains=False, resamples=250)
    designs = [
        ("groups of 10", 0.5, 0.8, 0),
        ("groups of 10", 0.8, 0.8, 0),
        ("groups of 4", 0.5, 0.8, 0),
        ("groups of 10", 0.8, 0.3, 0),
        ("groups of 10", 0.9, 0.95, 0),
        ("groups of 10", 0, 0, 1),
        ("groups of 10", 0.8, 0.8, 1),
        ("groups of 4", 0.8, 0.95, 0, 3.4),
        ("unequal groups", 0.8, 0.8, 0),
        ("scattered passages", 0.8, 0.8, 0),
        ("scattered rows", 0.8, 0.8, 0),
        ("one large group", 0.8, 0.8, 0),
        ("no groups", 0.8, 0.8, 0),
    ]
    for design in designs:
        results = [score(*study, protocol) for study in repeat(20 * scale, studies.unrelated, *design)]
        r = [result.by_target[result.headline].mean() for result in results]
        rates = [(result.p <= 0.05).mean() for result in results]
        name = "{}; features {}, noise {}, offsets {}, white noise {}".format(*design, 0)
        print(f"{name}: r {mean_and_error(r, '+.3f')}, p <= 0.05 in {mean_and_error(rates, '.1%')}", flush=True)


def gains(scale: float) -> None:
    designs = {
        "nothing to add": repeat(300 * scale, studies.beyond_length, 0),
        "nothing, strong baseline": repeat(300 * scale, studies.beyond_length, 0, 2),
        "nothing but curved length": repeat(300 * scale, studies.beyond_length, 0, curved=True),
        "nothing, 100 rows": repeat(300 * scale, studies.beyond_length, 0, layout="groups of 4", rows=100),
        "nothing, drifting story of 300 targets": repeat(100 * scale, studies.drifting),
        "nothing, drifting story of one target": repeat(300 * scale, studies.drifting, 1),
        "a partial r of 0.33": repeat(150 * scale, studies.beyond_length, 0.35),
        "the same, 768 units": repeat(150 * scale, studies.beyond_length, 0.35, units=768),
        "the same, one story": repeat(150 * scale, studies.beyond_length, 0.35, layout="one story"),
    }
    for name, each in designs.items():
        rows = [score(*study).gain_frame().iloc[0] for study in each]
        found, above = [row["gain"] for row in rows], [row["gain_low"] > 0 for row in rows]
        print(f"{name}: {mean_and_error(found, '+.3f')}, above 0 in {mean_and_error(above, '.1%')}", flush=True)


def intervals(scale: float) -> None:
    """The truth is the mean over all studies, and the ideal width that of their spread."""
    protocol = jaxalign.Protocol(gains=False, resamples=250)
    for subjects, shared_noise in ((1, 0), (5, 0), (8, 0), (8, 1), (16, 0)):
        scores, differences = [], []
        for good, worse, benchmark in repeat(300 * scale, studies.population, subjects, shared_noise):
            result = score(good, benchmark, protocol)
            scores.append(result.to_frame().iloc[result.headline][["r", "r_low", "r_high"]].to_numpy(float))
            compared = jaxalign.compare(result, score(worse, benchmark, protocol))
            differences.append((compared.difference, compared.low, compared.high))
        line = f"{subjects} subjects, shared noise {shared_noise}"
        for name, rows in (("r", scores), ("difference", differences)):
            value, low, high = np.array(rows).T
            covered = ((low < value.mean()) & (value.mean() < high)).mean()
            width = (high - low).mean() / (2 * 1.96 * value.std(ddof=1))
            line += f"; {name} {value.mean():.3f}: covered {covered:.1%}, {width:.2f} times the ideal width"
        print(f"{line}, power {(low > 0).mean():.0%}", flush=True)


def ceilings(_: float) -> None:
    from perf.ceiling import ceiling_bias

    ceiling_bias()


if __name__ == "__main__":
    measures = {"smooth": smooth_noise, "gains": gains, "intervals": intervals, "ceilings": ceilings}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"Of {', '.join(measures)}. Default: all.")
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the number of studies.")
    given = parser.parse_args()
    for measure in given.measures or measures:
        measures[measure](given.scale)
