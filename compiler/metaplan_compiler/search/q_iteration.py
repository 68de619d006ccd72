"""Fitted Q-iteration with forests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from metaplan.compiler_api import Tree

from ..utils.arrays import Floats
from ..utils.errors import ProblemError
from ..utils.progress import create_progress_bar
from ..utils.sklearn_trees import convert_tree, fit_rescaled
from .experience import Transition
from .problem import SearchProblem

ITERATION_COUNT = 6
TREE_COUNT = 16
MAX_SAMPLES_PER_TREE = 25_000  # the bootstrap sample size, if there are over twice as many transitions


def _to_float64_thresholds(_: Any, thresholds: Floats) -> Floats:
    """Return `thresholds` that split float64 features as scikit-learn does after it rounds them to float32."""
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    boundary = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.asarray(np.where(boundary.astype(np.float32) > below, np.nextafter(boundary, -np.inf), boundary))


def convert_forest(model: Any) -> list[tuple[Tree, list[float]]]:
    """Return the scikit-learn forest `model` as runtime trees, whose leaf values sum to its prediction."""
    forest = []
    for estimator in model.estimators_:
        tree, codes = convert_tree(estimator.tree_, _to_float64_thresholds)
        forest.append((tree, (estimator.tree_.value[codes < 0].ravel() / len(model.estimators_)).tolist()))
    return forest


def _select_regressor(features: Floats, targets: Floats, simulation_ids: Any, seed: int) -> Any:
    """Return the forest type and leaf size with the least squared error on held-out simulations."""
    parameters = {"n_estimators": TREE_COUNT, "max_leaf_nodes": 400, "random_state": seed % 2**32}
    if len(targets) > 2 * MAX_SAMPLES_PER_TREE:
        parameters |= {"bootstrap": True, "max_samples": MAX_SAMPLES_PER_TREE}
    options = [
        kind(min_samples_leaf=max(3, int(min(len(targets), MAX_SAMPLES_PER_TREE) ** 0.5 * factor)), **parameters)
        for kind, factor in ((RandomForestRegressor, 0.1), (ExtraTreesRegressor, 0.15), (ExtraTreesRegressor, 0.6))
    ]
    is_validation = simulation_ids % 4 == 0
    if (~is_validation).sum() < parameters.get("max_samples", 1) or not is_validation.any():
        return options[0]

    def compute_error(model: Any) -> float:
        fit_rescaled(model, features[~is_validation], targets[~is_validation])
        return float(np.square(model.predict(features[is_validation]) - targets[is_validation]).mean())

    return min(options, key=compute_error)


def fit_q_functions(steps: Sequence[Transition], problem: SearchProblem, seed: int) -> list[Any]:
    """Return a forest for each action. Targets are Watkins's multi-step returns, cut at a non-greedy decision."""
    offsets = np.cumsum([0, *(len(step.options) for step in steps)])[:-1]
    action = np.array([action for step in steps for action, _ in step.options])
    features = np.array([row for step in steps for _, row in step.options])
    chosen_rows = offsets + [step.chosen_index for step in steps]
    simulation_ids = np.array([step.simulation_index for step in steps])
    zero_model = ExtraTreesRegressor(1, random_state=0).fit(features[:1], [0.0])
    models, scores = [zero_model] * len(problem.actions), np.zeros(len(action))
    for iteration in create_progress_bar("fitting", range(ITERATION_COUNT if problem.discount else 1)):
        best_scores, targets = np.maximum.reduceat(scores, offsets), np.zeros(len(steps))
        is_greedy = scores[chosen_rows] >= best_scores
        for index, step in reversed(list(enumerate(steps))):
            future = 0.0 if step.is_terminal else (targets if is_greedy[index + 1] else best_scores)[index + 1]
            targets[index] = step.reward + problem.discount * future
        for action_index, name in enumerate(problem.actions):
            rows = action[chosen_rows] == action_index
            if name == problem.stop:
                continue
            if not rows.any():
                raise ProblemError(f"the simulator of {problem.name} never offered the action {name!r}")
            data = features[chosen_rows[rows]], targets[rows]
            model = models[action_index]
            model = _select_regressor(*data, simulation_ids[rows], seed) if iteration in (0, 2) else clone(model)
            models[action_index] = fit_rescaled(model, *data)
            scores[action == action_index] = model.predict(features[action == action_index])
    return models
