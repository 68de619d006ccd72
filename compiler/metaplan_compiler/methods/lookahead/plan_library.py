"""Candidate plans: each training world's optimum, and plans that are also feasible in its nearest neighbours."""

import numpy as np

from ...estimators.outcome_priors import OutcomeStatistics
from ...estimators.training_set import flatten_plans
from ...utils import time_limit
from ...utils.arrays import compute_scale

MAX_PLANS = 3000
MAX_SOURCE_WORLDS = 900
NEIGHBORHOODS = ((12, 3), (40, 15))  # a neighbour count, and the weight of -log P(feasible) among them, in solves


class PlanLibrary:
    def __init__(self, outcomes: OutcomeStatistics) -> None:
        training, feasible = outcomes.training_set, outcomes.feasible.view(np.uint8)
        worlds, effort_cost = training.worlds, training.price * outcomes.effort
        features = feasible[:, feasible.min(0) < feasible.max(0)].astype(np.float32)
        distances = features.sum(1) - 2 * (features[:MAX_SOURCE_WORLDS] @ features.T)
        np.fill_diagonal(distances, -np.inf)
        master = training.problem.dense_master.with_lower_bounds(worlds.cost.min(0) + effort_cost)
        plans = dict.fromkeys(training.rank_optimal_plans()[:MAX_PLANS])
        for row, nearest in enumerate(np.argsort(distances, 1, kind="stable")[:, : NEIGHBORHOODS[-1][0]]):
            if len(plans) >= MAX_PLANS or not features.size or time_limit.is_deadline_exceeded():
                break
            for size, weight in NEIGHBORHOODS:
                counts = feasible[nearest[:size]].sum(0, dtype=np.uint8)
                risk = 1 - weight * np.log((np.arange(size + 1) + 0.01) / (min(size, len(nearest)) + 0.01))
                if (plan := master.find_best_plan(worlds.cost[row] + effort_cost * risk[counts])) is not None:
                    plans[tuple(plan.tolist())] = None
        self.offsets, self.indices = flatten_plans(list(plans))
        cost_by_subproblem = np.ascontiguousarray(worlds.cost.T)
        self.cost_scale = compute_scale(outcomes.mean_cost)  # keeps the costs within the range of float32
        self.costs = np.empty((len(worlds), len(plans)), np.float32)
        for column, members in enumerate(plans):
            self.costs[:, column] = cost_by_subproblem[list(members)].sum(0) / self.cost_scale
        self.valid_mask = (self.costs < np.inf).astype(np.uint8)

    def __len__(self) -> int:
        return len(self.offsets) - 1
