"""Fits the distribution of the run times and cost curves of resumable solves."""

from typing import Any

import numpy as np

from metaplan.compiler_api import MAX_RUNTIME_SAMPLES, ProximityForest

from ..problem.worlds import Worlds
from ..utils.arrays import Floats
from ..utils.sklearn_trees import convert_tree
from ..utils.statistics import is_significant_gain
from .outcome_samples import HORIZON_FRACTION
from .training_set import TrainingSet

MAX_DISTINCT_EFFORTS = 32  # up to this count, each effort is a checkpoint
CHECKPOINT_RATIO, MAX_CHECKPOINT_RANGE = 1.41, 5000.0  # otherwise, the ratios of next to previous, and last to first
TREE_COUNT, MIN_LEAF_SIZE, FEATURE_FRACTION = 60, 2, 0.4
MIN_FOREST_WORLDS = 20
UNFINISHED_TIME = 3.0  # of a run that never finishes, relative to the longest run
LOG_TIME_OFFSET = 1 / 30  # added to a relative time before taking its logarithm
COST_BANDWIDTH = 0.5  # the cost difference, in standard deviations, that divides a world's weight by e


def _choose_checkpoints(efforts: Floats) -> Floats:
    distinct = np.unique(efforts[efforts > 0])
    if len(distinct) <= MAX_DISTINCT_EFFORTS:
        return distinct if distinct.size else np.ones(1)
    first = max(float(np.quantile(efforts[efforts > 0], 0.02)), distinct[-1] / MAX_CHECKPOINT_RANGE)
    count = max(int(np.log(distinct[-1] / first) / np.log(CHECKPOINT_RATIO)) + 1, MAX_DISTINCT_EFFORTS // 2)
    return np.unique(distinct[-1] * np.geomspace(first / distinct[-1], 1, count))


def _impute_censored_runs(worlds: Worlds, column: int, rng: np.random.Generator) -> list[int]:
    """Return each row's source row: for a censored run with no cost, a random longer run (Kaplan-Meier on average)."""
    source_rows, longer_rows, tied_rows = list(range(len(worlds))), list[int](), list[int]()
    max_effort = worlds.effort[:, column].max()
    for row in np.argsort(-worlds.effort[:, column], kind="stable").tolist():
        effort = worlds.effort[row, column]
        if tied_rows and effort < worlds.effort[tied_rows[0], column]:
            longer_rows += tied_rows
            tied_rows = []
        is_early = effort < HORIZON_FRACTION * max_effort
        if worlds.is_cut_off(row, column) and worlds.cost[row, column] == np.inf and longer_rows and is_early:
            source = source_rows[longer_rows[rng.integers(len(longer_rows))]]
            source_rows[row] = source if all(time > effort for time, _ in worlds.get_curve(source, column)) else row
        tied_rows.append(row)
    return source_rows


def fit_runtime_arrays(training: TrainingSet) -> tuple[int, dict[str, list[Any]]]:
    """Return the world count and the arrays of a `RuntimeDistribution`."""
    worlds, columns = training.worlds[:MAX_RUNTIME_SAMPLES], sorted(training.problem.structure.resumable)
    curve_efforts = [effort for curves in worlds.curves or () for curve in curves.values() for effort, _ in curve]
    checkpoints = _choose_checkpoints(np.r_[worlds.effort[:, columns].ravel(), curve_efforts])
    rng = training.make_rng(9)
    end_efforts, offsets, points, bandwidths = [], [0], list[tuple[float, float]](), []
    for column in columns:
        for row in _impute_censored_runs(worlds, column, rng):
            end_efforts.append(np.inf if worlds.is_cut_off(row, column) else worlds.effort[row, column])
            points += worlds.get_curve(row, column)
            offsets.append(len(points))
        costs = worlds.cost[worlds.cost[:, column] < np.inf, column]
        bandwidths.append(COST_BANDWIDTH * float(costs.std()) if costs.size else 0.0)
    efforts, costs = np.array(points).reshape(-1, 2).T
    ends, indices = (np.searchsorted(checkpoints * (1 + 1e-9), values).tolist() for values in (end_efforts, efforts))
    arrays = {"checkpoints": checkpoints.tolist(), "end": ends, "first": offsets, "at": indices, "cost": costs.tolist()}
    return len(worlds), arrays | {"spread": bandwidths}


def fit_proximity_forest(training: TrainingSet) -> ProximityForest | None:
    """Return a forest that predicts log run times from the context, or None if it has no out-of-bag gain."""
    worlds, columns = training.worlds[:MAX_RUNTIME_SAMPLES], sorted(training.problem.structure.resumable)
    if worlds.context is None or len(worlds) < MIN_FOREST_WORLDS:
        return None
    from sklearn.base import clone
    from sklearn.ensemble import ExtraTreesRegressor

    medians = np.nanmedian(np.where(np.isnan(worlds.context).all(0), 0.0, worlds.context), 0)
    context, effort = np.where(np.isnan(worlds.context), medians, worlds.context), worlds.effort[:, columns]
    times = np.where(worlds.cost[:, columns] < np.inf, effort / (effort.max() or 1.0), UNFINISHED_TIME)
    model = ExtraTreesRegressor(
        TREE_COUNT, min_samples_leaf=MIN_LEAF_SIZE, max_features=FEATURE_FRACTION, random_state=training.seed % 2**32
    )
    # The random thresholds are drawn among ranks, since features often span many orders of magnitude.
    ranks = np.transpose([np.searchsorted(np.sort(column), column) for column in context.T])
    targets = np.log(times + LOG_TIME_OFFSET).squeeze()
    if "use_forest" not in training.hyperparameters:
        predictions = clone(model).set_params(bootstrap=True, oob_score=True).fit(ranks, targets).oob_prediction_
        gains = np.square(targets - targets.mean(0)) - np.square(targets - predictions)
        training.hyperparameters["use_forest"] = is_significant_gain(gains.reshape(len(ranks), -1).sum(1), 1.0)
    if not training.hyperparameters["use_forest"]:
        return None
    ordered, forest, leaves = np.sort(context, 0), [], []
    for estimator, nodes in zip(model.fit(ranks, targets).estimators_, model.apply(ranks).T):
        tree, codes = convert_tree(estimator.tree_, lambda features, limits: ordered[limits.astype(int), features])
        forest.append((tree, [0.0] * (len(tree) + 1)))
        leaves += (-1 - codes[nodes]).tolist()
    return ProximityForest(forest, leaves, medians.tolist())
