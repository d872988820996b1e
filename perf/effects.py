"""Surprisal effects beside statsmodels, and how often their intervals hold the truth. All data are simulated.

python -m perf.effects [--coverage] [--studies=1000]
"""

import argparse
import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.stats import norm

import jaxalign
from jaxalign.analyses.effects import Effects, prepare_effects
from jaxalign.analyses.effects.estimate import fit_effects
from jaxalign.datasets.covariates import Covariates
from perf.common import compare, timed

WORDS = 8  # in a sentence


@dataclasses.dataclass(frozen=True)
class Study:
    """Subjects crossed with words. The spreads are standard deviations, beside a trial's own noise of 1."""

    subjects: int = 24
    sentences: int = 50
    slope: float = 0.05  # per bit; surprisal's spread is 3.5 bits
    of_slopes: float = 0.02  # between subjects
    of_items: float = 0.3
    of_sentences: float = 0.0  # of the response, and ten times that of surprisal

    def simulate(self, random: np.random.Generator) -> tuple[np.ndarray, jaxalign.Benchmark]:
        """Each word's surprisal, and responses with a covariate by word, one by trial, and a tenth missing."""
        sentences = np.arange(self.sentences).repeat(WORDS)
        shape = len(sentences), self.subjects
        frequency, of_item = random.normal(size=(2, len(sentences)))
        shared, of_sentence = self.of_sentences * random.normal(size=(2, self.sentences))[:, sentences]
        bits = random.gamma(4, 1.5, len(sentences)) - 1.8 * frequency + 10 * shared + 6
        voltage, slopes = random.normal(size=shape), self.slope + self.of_slopes * random.normal(size=self.subjects)
        by_word = -0.2 * frequency + self.of_items * of_item + of_sentence
        responses = by_word[:, None] + (bits[:, None] - 12) * slopes + 0.5 * voltage + random.normal(size=shape)
        responses += 2 * random.normal(size=self.subjects)
        responses[random.random(shape) < 0.1] = np.nan
        benchmark = jaxalign.Benchmark.from_arrays(
            ["word"] * len(bits), responses, context=sentences, subjects=range(self.subjects), simulated=True
        )
        names, values = ("frequency", "voltage"), np.stack(np.broadcast_arrays(frequency, voltage.T), axis=-1)
        covariates = Covariates(names, False, names, values, np.arange(self.subjects))
        return bits, dataclasses.replace(benchmark, covariates=covariates)


def fit(benchmark: jaxalign.Benchmark, *surprisals: np.ndarray) -> list[Effects]:
    design = prepare_effects(benchmark)
    return [fit_effects(bits, design, {"model": "simulated"}) for bits in surprisals]


def by_statsmodels(
    trials: pd.DataFrame, covariates: list[str], lags: list[str]
) -> tuple[np.ndarray, np.ndarray, float]:
    """The slopes, their errors and the held-out gain in log-likelihood, from a table of trials."""
    without = " + ".join(["y ~ C(subject)", *covariates])
    with_them = " + ".join([without, *lags])
    clusters = np.column_stack([pd.factorize(trials[name])[0] for name in ("subject", "item")])
    clusters = clusters if clusters[:, 0].any() else trials["group"]
    whole = smf.ols(with_them, trials).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    gain = 0.0
    for fold, test in trials.groupby("fold"):
        for sign, formula in ((1, with_them), (-1, without)):
            trained = smf.ols(formula, trials[trials["fold"] != fold]).fit()
            gain += sign * norm.logpdf(test["y"], trained.predict(test), np.sqrt(trained.ssr / trained.nobs)).sum()
    return whole.params[lags].to_numpy(), np.sqrt(np.diag(whole.cov_params().loc[lags, lags])), gain / len(trials)


def speed(sentences: int) -> None:
    bits, benchmark = Study(sentences=sentences).simulate(np.random.default_rng(0))
    seconds, (result,) = timed(lambda: fit(benchmark, bits), 3)
    trials = result.trial_frame()
    their_seconds, expected = timed(lambda: by_statsmodels(trials, ["frequency", "voltage"], ["surprisal"]))
    found = np.hstack([result.slopes[0], result.errors[0], result.delta_ll])
    difference = np.abs(found / np.hstack(expected) - 1).max()
    compare(f"Effects, {len(trials):,} trials", seconds, "statsmodels", their_seconds, difference, 1e-6)
    tracemalloc.start()
    fit(benchmark, bits)
    print(f"  jaxalign's peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


def coverage(study: Study, studies: int) -> dict[str, tuple[float, float, float]]:
    """By figure: the share of intervals that hold the truth, their width over the ideal, and the share above 0.

    The truth of a gain, and of its difference from that of a noisier surprisal, is the mean over the studies.
    """
    random, rows = np.random.default_rng(0), []
    for _ in range(studies):
        bits, benchmark = study.simulate(random)
        good, worse = fit(benchmark, bits, bits + 2 * random.normal(size=len(bits)))
        gain = good.estimate("response")
        slope, difference = (
            good.to_frame().loc[0, ["slope", "slope_low", "slope_high"]],
            gain - worse.estimate("response"),
        )
        rows.append([slope, [gain.value, *gain.bounds()], [difference.value, *difference.bounds()]])
    found = {}
    for name, (value, low, high) in zip(
        ("slope", "gain", "difference"), np.array(rows, float).transpose(1, 2, 0), strict=True
    ):
        truth = study.slope if name == "slope" else value.mean()
        width = (high - low).mean() / np.ptp(np.quantile(value, [0.025, 0.975]))
        found[name] = np.mean((low <= truth) & (truth <= high)), width, np.mean(low > 0)
    return found


STUDIES = {
    "24 subjects": Study(),
    "24 subjects, a weak effect": Study(slope=0.015),
    "24 subjects, no effect": Study(slope=0),
    "24 subjects who differ much": Study(of_slopes=0.06, of_items=0.1),
    "24 subjects, only noise by trial": Study(of_slopes=0, of_items=0),
    "24 subjects, sentences that differ": Study(of_sentences=0.15),
    "6 subjects": Study(subjects=6),
    "1 subject, 300 sentences": Study(subjects=1, sentences=300, of_slopes=0),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--studies", type=int, default=1000)
    options = parser.parse_args()
    if options.coverage:
        for title, each in STUDIES.items():
            figures = (
                f"{name} covered {held:.1%}, width {width:.2f}, above 0 {above:.1%}"
                for name, (held, width, above) in coverage(each, options.studies).items()
            )
            print(f"{title}: {'; '.join(figures)}", flush=True)
    else:
        speed(250)
        speed(2500)
