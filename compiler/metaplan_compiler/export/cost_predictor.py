"""The ONNX model's predictor of the final plan cost, from the outcomes observed so far."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metaplan import Policy
from metaplan.compiler_api import NO_SAMPLE_COLUMN

from ..methods.preprocessing import make_training_worlds
from ..readers.problem_file import Problem
from ..simulation.simulator import limit_search_steps, make_policy_planner, simulate_worlds
from ..utils.arrays import Array, Floats, Ints
from ..utils.sklearn_trees import MAX_MAGNITUDE, fit_rescaled

UNSOLVED_SENTINEL = -2 * MAX_MAGNITUDE  # replaces NaN, since the regressor takes only finite inputs
EPISODE_COUNT, MIN_EPISODES = 300, 10
MAX_SEARCH_STEPS = 5e7  # simulation stops after this many, once it has `MIN_EPISODES`
MAX_FEATURES = 64


class PredictorData(NamedTuple):
    feature_indices: Ints
    states: Floats
    plan_costs: Floats


def collect_predictor_data(policy: Policy, problem: Problem) -> PredictorData:
    """Simulate `policy`, and return every state of the episodes with a plan, over the most often solved features."""
    worlds, size = make_training_worlds(problem, 0)[0], problem.structure.size
    episode_count = EPISODE_COUNT * (4 if problem.worlds is None and len(policy.tree) else 1)
    simulated = simulate_worlds(make_policy_planner(policy), worlds[:episode_count])
    hosts = [host for host in limit_search_steps(simulated, MAX_SEARCH_STEPS, MIN_EPISODES) if host.plan_cost < np.inf]
    outcomes = [{host.table.get_sample_column(i): cost for i, (cost, _) in host.observations.items()} for host in hosts]
    solve_counts = Counter(column for row in outcomes for column in row if column != NO_SAMPLE_COLUMN)
    indices = [index for index, _ in solve_counts.most_common(MAX_FEATURES)] or [0]
    context_size = min(len(problem.structure.context), MAX_FEATURES)
    states, costs = [], []
    for host, host_outcomes in zip(hosts, outcomes):
        context = () if worlds.context is None else worlds.context[host.row, :context_size]
        states.append(np.r_[np.full(len(indices), np.nan), context])
        solved = [index for index in host_outcomes if index in indices]
        costs += [host.plan_cost] * (len(solved) + 1)
        for index in solved:
            states.append(states[-1].copy())
            states[-1][indices.index(index)] = host_outcomes[index]
    if not states:
        states, costs = [np.full(len(indices) + context_size, np.nan)], [policy.expected_plan_cost]
    return PredictorData(np.r_[indices, size + np.arange(context_size)], np.array(states), np.array(costs))


def encode_states(states: Floats) -> Array:
    """Return `states` as finite float32 features."""
    clipped = np.clip(states, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    return np.where(np.isnan(states), UNSOLVED_SENTINEL, clipped).astype(np.float32)


def fit_predictor(data: PredictorData) -> Any:
    """Return a scikit-learn regression tree from encoded states to plan costs."""
    model = DecisionTreeRegressor(max_leaf_nodes=500, min_samples_leaf=5, random_state=0)
    return fit_rescaled(model, encode_states(data.states), np.clip(data.plan_costs, -MAX_MAGNITUDE, MAX_MAGNITUDE))
