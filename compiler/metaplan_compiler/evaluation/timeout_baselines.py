"""Baselines for resumable solves. Each has one budget parameter, which is tuned on the training worlds."""

from collections.abc import Callable
from functools import cache, partial
from math import inf

import numpy as np

from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation.simulator import Planner, SimulatedHost, simulate_planner
from ..utils.arrays import Floats
from .baselines import BaselineSearch

GRID_SIZE, MAX_TUNING_WORLDS = 16, 200
GRID_RANGE_RATIO = 2000.0  # the largest training effort divided by the smallest budget

SchedulingRule = Callable[[BaselineSearch, float], None]


def _run_slice(search: BaselineSearch, index: int, budget: float) -> float:
    """Return the incumbent cost of sub-problem `index` after at most `budget` more effort, or infinity."""
    host, is_resumable = search.host, search.world.master.state.table.is_resumable(index)
    host.solve_triggers(index, search.solve_subproblem)
    if is_resumable and index not in host.observations and host.exceeds_budget(index, budget):
        return host.run_slice(index, budget)
    return host.solve_once(index)


def _run_fixed_timeout(search: BaselineSearch, timeout: float) -> None:
    """Run lazy search with a solve that times out treated as infeasible. If no plan remains, double `timeout`."""
    host, assumed_costs, costs = search.host, search.costs.copy(), dict[int, float]()
    while (plan := search.find_plan()) is not None:
        while plan is not None:
            if not (pending := [index for index in search.world.get_solve_order(plan) if index not in costs]):
                return
            index = pending[0]
            costs[index] = search.costs[index] = _run_slice(search, index, timeout - host.partial_efforts.get(index, 0))
            search.costs = search.world.propagate_infeasibility(search.costs)
            plan = search.find_plan()
        costs = {index: cost for index, cost in costs.items() if cost < inf or index in host.observations}
        search.costs, timeout = assumed_costs.copy(), 2 * timeout
        search.costs[list(costs)] = list(costs.values())
        search.costs = search.world.propagate_infeasibility(search.costs)


def _run_round_robin(search: BaselineSearch, budget: float) -> None:
    """Give `budget` to each ready sub-problem with no solution in turn, until a plan exists."""
    costs: dict[int, float] = {}

    def is_pending(index: int) -> bool:
        is_finished = index in costs or index in search.host.observations
        return not is_finished and all(other in costs for other in search.get_prerequisites(index))

    while pending := list(filter(is_pending, range(len(search.costs)))):
        for index in pending:
            if (cost := _run_slice(search, index, budget)) < inf:
                costs[index] = cost
                if search.world.master.compute_best_cost_among(costs) < inf:
                    return


def make_timeout_baselines(problem: Problem, worlds: Worlds, costs: Floats, epsilon: float) -> dict[str, Planner]:
    """Return the baselines, which assume `costs` for unsolved sub-problems and are tuned on `worlds` at first use."""

    def run_rule(rule: SchedulingRule, budget: float, host: SimulatedHost) -> float:
        rule(search := BaselineSearch(problem, host, costs), budget)
        return search.compute_plan_cost()

    @cache
    def tune_rule(rule: SchedulingRule) -> Planner:
        max_effort = max([worlds.effort.max(initial=0), *(offer.effort for offer in worlds.iter_offers())])
        budgets = np.geomspace(1 / GRID_RANGE_RATIO, 1, GRID_SIZE) * (max_effort or 1)
        return min((partial(run_rule, rule, budget) for budget in budgets.tolist()), key=compute_mean_total)

    def compute_mean_total(planner: Planner) -> float:
        return simulate_planner(planner, worlds[:MAX_TUNING_WORLDS]).compute_summary(problem, epsilon).total

    return {
        "best fixed time-out": lambda host: tune_rule(_run_fixed_timeout)(host),
        "round-robin": lambda host: tune_rule(_run_round_robin)(host),
    }
