"""p-values for each target of the headline score, from permuting blocks of responses and refitting."""

import dataclasses
import functools

import numpy as np
import scipy

from jaxalign.encoding.permutation import STRETCHES, block_orders, permuted_r
from jaxalign.progress import Share, progress_bar
from jaxalign.scoring.baselines import places_in_context
from jaxalign.scoring.design import Design
from jaxalign.scoring.fitting import problem_of
from jaxalign.scoring.folds.target_sets import TargetSet, row_groups
from jaxalign.scoring.statistics.aggregate import mean_over_sets

# Seven groups have 5,040 orders. With fewer, the blocks are stretches of the text.
_FEWEST_GROUPS = 7
# A permutation that reproduces the data must count against it, whatever the rounding.
_TIE = 1e-6


def p_values(design: Design, features: np.ndarray, progress: bool = True) -> np.ndarray:
    """[target], one-sided. `features`, [layer, stimulus, unit], holds the layers that the headline may choose from."""
    benchmark, protocol = design.benchmark, design.protocol
    random = np.random.default_rng(protocol.seed)
    if protocol.splitter == "groups":
        sets, groups = design.target_sets, row_groups(benchmark, protocol.fold_grouping)
    else:
        sets = [_in_reading_order(each, benchmark.stimulus_of_row) for each in design.target_sets]
        groups = row_groups(benchmark)
    # Topics of one size may be divided into passages differently, and noise is smooth within those.
    places = places_in_context(benchmark)[benchmark.stimulus_of_row]

    def draw_orders(target_set: TargetSet, rows: np.ndarray) -> np.ndarray:
        blocks, stretches = _blocks(target_set, groups)
        return block_orders(blocks[rows], protocol.permutations, random, places[target_set.rows[rows]], stretches)

    scores = []
    with progress_bar("Permuting", len(sets), None, progress) as bar:
        for each in sets:
            problem = problem_of(design.fitting, each, design.responses_of(each))
            own_features = design.features_at(features, each.rows)
            scores.append(permuted_r(problem, own_features, functools.partial(draw_orders, each), Share(bar, 1)))
    r = mean_over_sets(scores, [each.targets for each in sets], design.responses.shape[1])
    as_high = (r >= r[0] - _TIE).sum(axis=0)
    return np.where(np.isnan(r[0]), np.nan, as_high / np.maximum((~np.isnan(r)).sum(axis=0), 1))


def q_values(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, over the targets that have a p-value."""
    q = np.full(len(p), np.nan)
    if (tested := ~np.isnan(p)).any():
        q[tested] = scipy.stats.false_discovery_control(p[tested])
    return q


def _blocks(target_set: TargetSet, groups: np.ndarray | None) -> tuple[np.ndarray, int]:
    """[row] labels of what changes places as one; and how many stretches to use if they allow too few orders."""
    rows, stretch = target_set.rows, target_set.stretch
    if stretch:
        return np.arange(len(rows)) // stretch, min(len(rows) // stretch, STRETCHES)
    if groups is not None and len(np.unique(groups[rows])) >= _FEWEST_GROUPS:
        return groups[rows], STRETCHES
    return np.arange(len(rows)) // max(len(rows) // STRETCHES, 1), STRETCHES


def _in_reading_order(target_set: TargetSet, stimulus_of_row: np.ndarray) -> TargetSet:
    order = np.argsort(stimulus_of_row[target_set.rows], kind="stable")
    places = np.argsort(order)
    folds = [(places[train], places[test]) for train, test in target_set.folds]
    return dataclasses.replace(target_set, rows=target_set.rows[order], groups=target_set.groups[order], folds=folds)
