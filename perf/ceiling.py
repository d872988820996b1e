"""Times the ceiling of Pereira2018's larger experiment, with simulated responses, against Brain-Score's.

    python -m perf.ceiling --peer_python=PATH

Brain-Score would take hours, so one of its 400 regressions and three of its 12,155 curve fits are timed and scaled up.
`ceiling_bias` measures the ceilings of `grouped` on simulated responses, for `python -m perf.calibration ceilings`.
"""

import argparse
import dataclasses
from typing import Any

import numpy as np
from scipy.signal import lfilter

import jaxalign
from jaxalign.encoding.ceiling import extrapolate, held_out_r
from jaxalign.encoding.nan_statistics import pearson
from jaxalign.scoring.design import Design, prepare
from jaxalign.scoring.fitting import problem_of
from jaxalign.scoring.protocols import PROTOCOLS
from jaxalign.scoring.statistics.ceilings.choose import find_ceiling
from jaxalign.scoring.statistics.ceilings.extrapolation import choose_pools
from perf.common import compare, timed
from perf.published import ask_peer, ridge_by

SUBJECTS, VOXELS, ROWS = 9, 12_155, 384
# Brain-Score draws 10 subsets of each size from 2 to 9, and 5 held-out subjects from each.
PEER_REGRESSIONS = (SUBJECTS - 1) * 10 * 5


def simulate_subjects(rows: int, subjects: np.ndarray, reliability: float, seed: int = 0) -> jaxalign.Benchmark:
    """Each target mixes the same 20 causes, which give it `reliability` of its variance, with independent noise."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=(rows, 20)) @ random.normal(size=(20, len(subjects)))
    responses = (
        signal / signal.std(axis=0) * reliability**0.5 + random.normal(size=signal.shape) * (1 - reliability) ** 0.5
    )
    topics = np.char.add("topic ", (np.arange(rows) * 24 // rows).astype(str))
    return jaxalign.Benchmark.from_arrays(["text"] * rows, responses, folds=topics, subjects=subjects, simulated=True)


def simulate_study(
    seed: int,
    reliability: Any,
    rows: int = 240,
    subjects: int = 6,
    targets: int = 12,
    *,
    repeats: int = 1,
    gaps: float = 0,
    texts: int = 1,
    smooth: float = 0,
    common: float = 0,
    own: float = 0,
    by_fold: Any = (1,),
    noise_by_fold: Any = (1,),
    named: bool = True,
) -> tuple[jaxalign.Benchmark, np.ndarray]:
    """Simulated subjects, each with a scale and offset of their own, and the [row, target] signal in their responses.

    Args:
        reliability: the signal's share of one presentation's variance; anything that broadcasts to [subject, target].
        gaps: the share of responses that are missing. texts: each subject has only one of this many texts.
        smooth: the noise's r between neighbouring rows. common: its r between one subject's targets.
        own: the share of the signal that is a subject's own. by_fold: the signal's size in equal stretches of rows.
        noise_by_fold: the same for the noise.
    """
    random = np.random.default_rng(seed)
    shape = rows, subjects, targets
    tuning = (1 - own) ** 0.5 * random.normal(size=(20, 1, targets)) + own**0.5 * random.normal(size=(20, *shape[1:]))
    signal = np.tensordot(random.normal(size=(rows, 20)), tuning, 1)
    signal *= np.repeat(by_fold, rows // len(by_fold))[:, None, None] / signal.std(axis=0)
    noise = (1 - common) ** 0.5 * random.normal(size=(repeats, *shape))
    noise += common**0.5 * random.normal(size=(repeats, rows, subjects, 1))
    noise = lfilter([(1 - smooth**2) ** 0.5], [1, -smooth], noise, axis=1)
    noise *= np.repeat(noise_by_fold, rows // len(noise_by_fold))[:, None, None]
    stretches = max(texts, len(by_fold), len(noise_by_fold))
    responses = signal * np.sqrt(reliability) + noise * np.sqrt(1 - np.asarray(reliability))
    responses = responses * random.lognormal(size=shape[1:]) + 10 * random.normal(size=shape[1:])
    unread = (np.arange(rows) * texts // rows)[:, None] != np.arange(subjects) % texts
    responses[:, (random.random(shape) < gaps) | unread[..., None]] = np.nan
    responses = responses.reshape(repeats, rows, -1)
    benchmark = jaxalign.Benchmark.from_arrays(
        [f"text {row}" for row in range(rows)],
        responses if repeats > 1 else responses[0],
        context=np.arange(rows) * (stretches if stretches > 1 else 24) // rows,
        subjects=np.repeat(np.arange(subjects), targets),
        targets=np.tile([f"region {target}" for target in range(targets)], subjects) if named else None,
        simulated=True,
    )
    return benchmark, signal.reshape(rows, -1)


def score_of_signal(design: Design, signal: np.ndarray) -> float:
    """What a ceiling estimates: the score of the true signal, on the design's folds."""
    r = np.full(signal.shape[1], np.nan)
    for target_set in design.target_sets:
        tests = [np.ix_(target_set.rows[test], target_set.targets) for _, test in target_set.folds]
        r[target_set.targets] = np.nanmean([pearson(signal[test], design.responses[test]) for test in tests], axis=0)
    subjects = design.benchmark.subjects
    return float(np.median([np.median(r[subjects == subject]) for subject in np.unique(subjects)]))


def measure_ceilings(studies: int, **study: Any) -> tuple[np.ndarray, float]:
    """The ceilings of simulated studies, NaN where withheld, and the mean score of their true signals."""
    found, true = [], []
    for seed in range(studies):
        benchmark, signal = simulate_study(seed, **study)
        design = prepare(benchmark)
        found.append(find_ceiling(design).value)
        true.append(score_of_signal(design, signal))
    return np.array(found, float), float(np.mean(true))


def _uneven(*reliabilities: float) -> np.ndarray:
    return np.array(reliabilities)[:, None]


def _skewed(mean: float) -> np.ndarray:
    """The reliabilities of 200 targets whose ceilings are exponential, up to 0.9."""
    return np.minimum(-mean * np.log(np.linspace(0, 1, 202)[1:-1]), 0.9) ** 2


DESIGNS: dict[str, dict[str, Any]] = {
    "Reliability 0.05": {"reliability": 0.05},
    "Reliability 0.1": {"reliability": 0.1},
    "Reliability 0.5": {"reliability": 0.5},
    "Reliability 0.05, 1,320 rows": {"reliability": 0.05, "rows": 1320},
    "30% missing": {"reliability": 0.2, "gaps": 0.3},
    "Subjects from 0.02 to 0.6": {"reliability": _uneven(0.02, 0.05, 0.1, 0.2, 0.5, 0.6)},
    "Targets from 0.02 to 0.6": {"reliability": np.geomspace(0.02, 0.6, 12), "rows": 960},
    "3 subjects, at 0.05, 0.2 and 0.5": {"reliability": _uneven(0.05, 0.2, 0.5), "subjects": 3, "rows": 960},
    "2 subjects, at 0.1 and 0.4": {"reliability": _uneven(0.1, 0.4), "subjects": 2},
    "3 subjects of 2 targets, at 0.1": {"reliability": 0.1, "subjects": 3, "targets": 2},
    "20 readers, each of one of 4 texts": {"reliability": 0.2, "rows": 2000, "subjects": 20, "targets": 1, "texts": 4},
    "Smooth noise, common to targets": {"reliability": 0.3, "smooth": 0.8, "common": 0.5},
    "Signal 5 times larger in some folds": {"reliability": 0.3, "rows": 960, "by_fold": (0.3, 0.3, 1, 1.5, 1.5)},
    "Noise twice as large in some folds": {"reliability": 0.3, "rows": 960, "noise_by_fold": (0.7, 0.7, 1, 1.4, 1.4)},
    "200 skewed targets, mostly weak": {"reliability": _skewed(0.25), "targets": 200},
    "200 skewed targets, 2 repeats": {"reliability": _skewed(0.6), "targets": 200, "subjects": 1, "repeats": 2},
    "60% of 100 targets are noise": {"reliability": np.repeat([0, 0.4], [60, 40]), "targets": 100},
    "Half of the tuning is a subject's own": {"reliability": 0.3, "own": 0.5},
    "Each subject has their own targets": {"reliability": 0.3, "own": 1, "named": False},
    "2 repeats, at 0.1": {"reliability": 0.1, "repeats": 2, "named": False},
    "4 repeats of one subject, at 0.1": {"reliability": 0.1, "repeats": 4, "subjects": 1},
    "2 repeats, signal 5 times larger in some folds": {
        "reliability": 0.3,
        "repeats": 2,
        "subjects": 1,
        "rows": 960,
        "by_fold": (0.3, 0.3, 1, 1.5, 1.5),
    },
    "2 repeats, noise twice as large in some folds": {
        "reliability": 0.3,
        "repeats": 2,
        "subjects": 1,
        "rows": 960,
        "noise_by_fold": (0.7, 0.7, 1, 1.4, 1.4),
    },
    "Noise": {"reliability": 0},
    "Noise, 3 subjects of 2 targets": {"reliability": 0, "subjects": 3, "targets": 2},
    "Noise, drifting": {"reliability": 0, "subjects": 2, "targets": 1, "smooth": 0.99},
    "Noise, 2 repeats": {"reliability": 0, "subjects": 1, "repeats": 2, "targets": 500},
    "Noise, 2 repeats, smooth and common": {
        "reliability": 0,
        "subjects": 1,
        "repeats": 2,
        "smooth": 0.9,
        "common": 0.9,
    },
}


def ceiling_bias(studies: int = 100) -> None:
    """Prints, for simulated designs, how often the ceiling is withheld and how far off it is when it is given."""
    print(f"{studies} simulated studies of each design: 240 rows, and 6 subjects of 12 targets, unless stated.")
    print("| Design | True | Withheld | Bias | Spread | Within 10% |\n|---|---|---|---|---|---|")
    for name, study in DESIGNS.items():
        found, true = measure_ceilings(studies, **study)
        errors = found[~np.isnan(found)] / true - 1
        figures = (
            f"{errors.mean():+.1%} | {errors.std():.1%} | {(abs(errors) <= 0.1).mean():.0%}" if len(errors) else "| |"
        )
        print(f"| {name} | {true:.2f} | {np.isnan(found).mean():.0%} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", required=True, help="An interpreter that has brainscore-language 2.3.0.")
    python = parser.parse_args().peer_python
    subjects = np.arange(VOXELS) * SUBJECTS // VOXELS
    benchmark = simulate_subjects(ROWS, subjects, 0.1)
    design = prepare(benchmark, dataclasses.replace(PROTOCOLS["brainscore"], ceiling=True))
    ours, ceiling = timed(lambda: find_ceiling(design, cache=False, progress=False))

    # Four subjects predict a fifth: just under the mean size of a pool.
    (target_set,), five = design.target_sets, subjects < 5
    problem = problem_of(design.fitting, target_set, benchmark.responses)
    pool = (np.arange(SUBJECTS) < 4)[None]
    r = held_out_r(problem, subjects, pool, progress=False)
    sizes = np.arange(2, SUBJECTS + 1)
    samples = 0.3 * -np.expm1(-sizes / 3)[:, None, None] + np.random.default_rng(0).normal(0, 0.15, (3, 8, 4, 10))
    metric, options = ridge_by("story")
    data = {
        "responses": benchmark.responses[:, five],
        "rows": {"stimulus_id": list(range(ROWS)), "story": benchmark.groupings["fold"].tolist()},
        "targets": {"neuroid_id": np.flatnonzero(five).tolist(), "subject": subjects[five].tolist()},
    }
    regression, curves = ask_peer(
        python,
        [
            data | {"task": "time_regression", "held_out": 4, "metric": metric, "options": options},
            data | {"task": "time_curves", "sizes": sizes.tolist(), "samples": samples.tolist()},
        ],
    )
    fitted = extrapolate(sizes, list(samples.reshape(3, 8, -1).transpose(1, 2, 0)))
    differences = [np.median(r[0][:, subjects == 4], axis=1).mean() - regression["r"], *(fitted - curves["ceilings"])]
    theirs = PEER_REGRESSIONS * regression["seconds"] + VOXELS * curves["seconds"] / len(samples)
    # In each fold: the subjects' kernels; then for each pool, the seven penalties' errors and the [test, train] map.
    train, test = map(len, target_set.folds[0])
    flops = (
        2
        * len(target_set.folds)
        * train
        * (ROWS * VOXELS + len(choose_pools(SUBJECTS)) * (14 * train**2 + test * VOXELS))
    )
    print(f"Ceiling {ceiling.value:.3f}.")
    print(f"Brain-Score takes {regression['seconds']:.2f} s a regression and {curves['seconds'] / 3:.2f} s a voxel.")
    compare(
        "ceiling, compilation included", ours, "Brain-Score (scaled up)", theirs, np.abs(differences).max(), 0.01, flops
    )


if __name__ == "__main__":
    main()
