"""How often the 95% intervals of minimal pairs hold the truth, in simulated studies.

    python -m perf.pairs_coverage

Each paradigm's true accuracy is drawn from a beta distribution. A second model shares half of each one's deviation.
"""

import numpy as np

from jaxalign.scoring.statistics.accuracy import mean_accuracy, overall_interval

STUDIES = 1000
# Paradigms, pairs in each, the true mean, and the standard deviation between paradigms.
DESIGNS = (67, 50, 0.75, 0.2), (4, 100, 0.75, 0.2), (12, 20, 0.95, 0.05), (12, 20, 0.5, 1e-3), (1, 40, 0.75, 1e-3)

for paradigms, pairs, mean, spread in DESIGNS:
    random, codes, covered = np.random.default_rng(0), np.repeat(np.arange(paradigms), pairs), []
    weight = mean * (1 - mean) / spread**2 - 1
    for _ in range(STUDIES):
        own, apart = random.beta(mean * weight, (1 - mean) * weight, (2, paradigms))[:, codes]
        one, other = (mean_accuracy(1.0 * (random.random(len(codes)) < p), codes) for p in (own, (own + apart) / 2))
        (low, high), (least, most) = overall_interval(one, np.bincount(codes)), (one - other).bounds()
        covered.append([low <= mean <= high, least <= 0 <= most])
    alone, paired = np.mean(covered, axis=0)
    print(f"{paradigms} paradigms of {pairs}, {mean} +- {spread:.2f}: accuracy {alone:.1%}, difference {paired:.1%}")
