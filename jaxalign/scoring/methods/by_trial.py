"""The baseline and the partial r where covariates vary by trial, so that targets have baselines of their own.

The model is still fitted once for all targets. Each one's baseline is then taken out of its held-out predictions.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from jaxalign.encoding import ridge_scores
from jaxalign.encoding.nan_statistics import mean_present, pearson
from jaxalign.encoding.responses import same_gaps
from jaxalign.encoding.splits import cells_by_fold, members_of
from jaxalign.progress import Progress
from jaxalign.scoring import baselines
from jaxalign.scoring.design import Design
from jaxalign.scoring.fitting import Choices, FoldScores, enough_tested
from jaxalign.scoring.folds.target_sets import TargetSet
from jaxalign.scoring.methods.gains import BeyondBaseline, beyond_baseline, residuals
from jaxalign.scoring.protocols import Fitting

_ROUNDING = 1e-6  # of float32 covariates, relative to their size


def fit_own_baselines(columns: np.ndarray, target_set: TargetSet, design: Design, regional: bool) -> FoldScores:
    """Least squares for each target, on the [stimulus, column] baseline and its own covariates."""
    responses = np.asarray(design.responses_of(target_set), float)
    predictions = [np.full((len(test), responses.shape[1]), np.nan) for _, test in target_set.folds]
    for sharing, baseline in _own_baselines(columns, target_set, design):
        for targets in (sharing[each] for each in same_gaps(~np.isnan(responses[:, sharing]))):
            for (train, test), predicted in zip(target_set.folds, predictions, strict=True):
                if len(rows := train[~np.isnan(responses[train, targets[0]])]):
                    centred = baseline - baseline[rows].mean(axis=0, dtype=float)
                    slopes = np.linalg.lstsq(centred[rows], responses[np.ix_(rows, targets)], _ROUNDING)[0]
                    predicted[:, targets] = centred[test] @ slopes
    scores = _scores(predictions, responses, target_set, enough_tested(responses, target_set))
    if design.fitting.zero_if_constant:
        scores = dataclasses.replace(scores, r=np.nan_to_num(scores.r))
    return _with_regional(scores, scores) if regional else scores


@dataclasses.dataclass(frozen=True)
class BeyondOwnBaselines:
    """As `BeyondBaseline`, with a part for each set of targets that share a baseline."""

    target_set: TargetSet
    parts: Sequence[BeyondBaseline]
    places: Sequence[np.ndarray]  # of each part's targets in the set

    @classmethod
    def of(cls, columns: np.ndarray, target_set: TargetSet, design: Design) -> "BeyondOwnBaselines":
        responses, own = np.asarray(design.responses_of(target_set)), list(_own_baselines(columns, target_set, design))
        parts = [beyond_baseline(baseline, responses[:, places], target_set) for places, baseline in own]
        return cls(target_set, parts, [places for places, _ in own])

    @property
    def widening(self) -> np.ndarray:
        return self._side_by_side([part.widening for part in self.parts])

    @property
    def tested_responses(self) -> np.ndarray:
        return self._responses[1]

    def fit(
        self, features: np.ndarray, layers: Choices, fitting: Fitting, progress: Progress, regions: np.ndarray | None
    ) -> FoldScores:
        """The one score of [layer, row, unit] `features`, of which each fold uses its own layer."""
        predicted = np.full_like(self.tested_responses, np.nan)
        self._predict(features, layers.overall, np.arange(predicted.shape[1]), fitting, progress, predicted)
        overall = self._partial_scores(predicted)
        if regions is None or layers.regional is None:
            return overall
        for own in (each for each in members_of(regions) if regions[each[0]] >= 0):
            self._predict(features, layers.regional[:, own[0]], own, fitting, False, predicted)
        return _with_regional(overall, self._partial_scores(predicted))

    @functools.cached_property
    def _responses(self) -> list[np.ndarray]:
        """[row, target] without the baseline: as they are trained on, and as they are tested."""
        return np.split(self._side_by_side([np.asarray(part.responses) for part in self.parts]), 2)

    def _side_by_side(self, values: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(values, axis=-1)[..., np.argsort(np.concatenate(self.places))]

    def _predict(
        self,
        features: np.ndarray,
        layer_of_fold: np.ndarray,
        targets: np.ndarray,
        fitting: Fitting,
        progress: Progress,
        into: np.ndarray,
    ) -> None:
        folds = self.target_set.folds
        for own in members_of(layer_of_fold):
            fit = ridge_scores(
                features[layer_of_fold[own[0]]],
                self._responses[0][:, targets],
                folds,
                self.target_set.groups if fitting.leave_out == "groups" else None,
                alphas=fitting.alphas,
                per_target=bool(fitting.per_target),
                equal_groups=bool(fitting.equal_groups),
                predictions=True,
                only_folds=own.tolist(),
                progress=progress,
            )
            assert fit.predictions
            for fold in own:
                into[np.ix_(folds[fold][1], targets)] = fit.predictions[fold][0]

    def _partial_scores(self, predicted: np.ndarray) -> FoldScores:
        pairs = zip(self.parts, self.places, strict=True)
        left = self._side_by_side(
            [residuals(predicted[:, own], each.baseline, each.fold_of_row) for each, own in pairs]
        )
        free = ~np.isnan(self._side_by_side([part.freedom for part in self.parts]))
        return _scores([left[test] for _, test in self.target_set.folds], self.tested_responses, self.target_set, free)


def _own_baselines(
    columns: np.ndarray, target_set: TargetSet, design: Design
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The places of targets that share their covariates, and [row, column]: those beside the [stimulus] `columns`."""
    shared = design.features_at(columns[None], target_set.rows)[0]
    for places, covariates in baselines.by_trial(design.benchmark, target_set):
        yield places, np.column_stack([shared, covariates])


def _scores(
    predictions: Sequence[np.ndarray], responses: np.ndarray, target_set: TargetSet, scored: np.ndarray
) -> FoldScores:
    """From each fold's [test row, target] predictions. `scored` is [fold, target]."""
    tests = [test for _, test in target_set.folds]
    r = np.array([pearson(own, responses[test]) for own, test in zip(predictions, tests, strict=True)])
    sums, fold_cells = np.zeros((len(tests), 0)), np.zeros((len(tests), 0), int)
    if target_set.cells.size:
        fold_cells = cells_by_fold(target_set.cells, target_set.folds)
        by_fold = zip(predictions, tests, fold_cells, strict=True)
        sums = np.array(
            [_sums(own, responses[test], cells[:, None] == target_set.cells[test]) for own, test, cells in by_fold]
        )
    no_penalty = np.full(len(tests), np.nan)
    return FoldScores(np.where(scored, r, np.nan).astype(np.float32), no_penalty, no_penalty, sums, fold_cells)


def _sums(predicted: np.ndarray, observed: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """[cell, 3, target], as in `CellSums`."""
    pair = np.where(np.isnan(predicted + observed), np.nan, [predicted, observed])
    p, y = np.nan_to_num(pair - mean_present(pair, axis=1)[:, None])
    return np.stack([membership @ term for term in (p, p * p, p * y)], axis=1).astype(np.float32)


def _with_regional(overall: FoldScores, regional: FoldScores) -> FoldScores:
    no_penalty = np.full(regional.r.shape, np.nan)
    return dataclasses.replace(
        overall, regional=dataclasses.replace(regional, alpha=no_penalty, inner_error=no_penalty)
    )
