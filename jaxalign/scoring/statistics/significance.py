"""p-values for each target of the headline score, from permuting blocks of responses and refitting."""

import dataclasses

import numpy as np

from jaxalign.encoding.permutation import STRETCHES, permuted_r
from jaxalign.scoring.baselines import places_in_context
from jaxalign.scoring.design import Plan
from jaxalign.scoring.folds.target_sets import Part, row_groups
from jaxalign.scoring.methods.fitting import estimator_of
from jaxalign.scoring.protocols import Protocol
from jaxalign.scoring.statistics.aggregate import mean_over_parts

# Seven groups have 5,040 orders. With fewer, the blocks are stretches of the text.
_FEWEST_GROUPS = 7
# A permutation that reproduces the data must count against it, whatever the rounding.
_TIE = 1e-6


def p_values(plan: Plan, features: np.ndarray, progress: bool = True) -> np.ndarray:
    """[target], one-sided. `features`, [layer, stimulus, unit], holds the layers that the headline may choose from."""
    protocol = plan.protocol
    random = np.random.default_rng(protocol.seed)
    all_groups = row_groups(plan.benchmark, protocol if protocol.splitter == "groups" else Protocol())
    places, scores = places_in_context(plan.benchmark), []
    for part in (_in_reading_order(plan, part) for part in plan.parts):
        stretches = len(part.rows) // part.stretch if part.stretch else STRETCHES
        if all_groups is not None and not part.stretch and len(np.unique(all_groups[part.rows])) >= _FEWEST_GROUPS:
            blocks = all_groups[part.rows]
        else:
            blocks = np.arange(len(part.rows)) // (part.stretch or max(len(part.rows) // STRETCHES, 1))
        # Topics of one size may be divided into passages differently, and noise is smooth within those.
        layout = places[plan.benchmark.stimulus_of_row[part.rows]]
        method, groups = estimator_of(protocol, part)
        arrays = plan.at_rows(features, part), np.asarray(plan.of_part(part)), part.folds, groups, blocks
        settings = protocol.alphas, method, protocol.permutations, random, progress
        scores.append(permuted_r(*arrays, *settings, layout, min(stretches, STRETCHES)))
    r = mean_over_parts(scores, [part.targets for part in plan.parts], plan.responses.shape[1])
    as_high = (r >= r[0] - _TIE).sum(axis=0)
    return np.where(np.isnan(r[0]), np.nan, as_high / np.maximum((~np.isnan(r)).sum(axis=0), 1))


def q_values(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, over the targets that have a p-value."""
    q = np.full(len(p), np.nan)
    if (tested := ~np.isnan(p)).any():
        from scipy.stats import false_discovery_control

        q[tested] = false_discovery_control(p[tested])
    return q


def _in_reading_order(plan: Plan, part: Part) -> Part:
    if plan.protocol.splitter == "groups":
        return part  # its rows are in reading order, or in the order of recording where that matters
    order = np.argsort(plan.benchmark.stimulus_of_row[part.rows], kind="stable")
    places = np.argsort(order)
    folds = [(places[train], places[test]) for train, test in part.folds]
    return dataclasses.replace(part, rows=part.rows[order], groups=part.groups[order], folds=folds)
