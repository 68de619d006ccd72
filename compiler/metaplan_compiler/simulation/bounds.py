"""Lower bounds on the total of any policy."""

from collections.abc import Iterator
from math import inf, prod

import numpy as np

from metaplan.compiler_api import MAX_MAGNITUDE, GraphMaster, get_graph_master

from ..problem.definition import enumerate_plans
from ..problem.world_view import WorldView
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..utils.arrays import Floats, Ints
from .simulator import EpisodeResults

MAX_SAMPLES, MAX_SAMPLED_OUTCOMES = 1 << 13, 20_000_000
MAX_ENUMERATED_SUBPROBLEMS = 64


def compute_weitzman_index(values: Floats, weights: Floats, price: Floats) -> Floats:
    """Return, for each column X of `values`, the largest z with E[(z − X)⁺] = `price`."""
    order = np.argsort(values, axis=0)
    values, weights = np.take_along_axis(values, order, 0), np.take_along_axis(weights, order, 0)
    weights = np.where(np.isfinite(values), weights, 0.0)
    mass, sums = weights.cumsum(0), price + (np.where(weights > 0, values, 0.0) * weights).cumsum(0)
    return np.asarray(np.divide(sums, mass, out=np.full(mass.shape, inf), where=mass > 0).min(0))


def tabulate_declared_outcomes(problem: Problem) -> tuple[Floats, Floats]:
    """Return the declared costs and probabilities as outcomes × sub-problems, padded with probability 0."""
    table = np.zeros((max(map(len, problem.declared_outcomes)), problem.structure.size, 3))
    table[..., 0] = inf
    for index, outcomes in enumerate(problem.declared_outcomes):
        table[: len(outcomes), index] = outcomes
    return table[..., 0].copy(), table[..., 2].copy()


def enumerate_worlds(problem: Problem, max_count: int) -> tuple[Worlds, Floats | None]:
    """Return every declared world and its probability or, if there are over `max_count`, that many samples."""
    sizes = list(map(len, problem.declared_outcomes))
    if prod(sizes) > max_count:
        return problem.sample_worlds(max_count, np.random.default_rng(0)), None
    indices = np.arange(prod(sizes))[:, None] // np.cumprod([1, *sizes[:-1]]) % sizes
    return problem.build_worlds(indices), tabulate_declared_outcomes(problem)[1][indices, np.arange(len(sizes))].prod(1)


def _count_max_path_uses(master: GraphMaster, world: WorldView, users: Ints, solves: Ints) -> Floats:
    """Return, for each row, how many of the `users` that need its solve can be in one shortest path, if that is known.

    Where they all touch one node, that is 2. It is 1 if the node is the start or a goal, or they all enter or leave it.
    """
    state, nodes, size = world.master.state, dict(master.label_indices), len(world.effort)
    offer_ends = [offer.ends or ("", "") for offer in state.table.offers]
    offer_nodes = np.array([[nodes.setdefault(label, len(nodes)) for label in ends] for ends in offer_ends], int)
    ends = np.r_[np.array([master.tails, master.heads], int).T, offer_nodes.reshape(-1, 2)]
    goals = state.query.goals if state.query and state.query.goals else [master.labels[master.goal or 0]]
    terminals = [nodes.get(label, -1) for label in (master.get_position(state) or "", *goals)]
    any_users, max_uses = np.zeros(size, int), np.full(size, inf)
    any_users[solves] = users
    for hubs in ends[any_users].T:
        misses_tail, misses_head = (ends[users] != hubs[solves, None]).T
        masks = misses_tail & misses_head, misses_tail, misses_head
        all_touch, all_leave, all_enter = (np.bincount(solves, mask, size) == 0 for mask in masks)
        is_single = np.isin(hubs, terminals) | (master.directed & (all_leave | all_enter))
        max_uses = np.minimum(max_uses, np.where(all_touch, 2 - is_single, inf))
    return max_uses


def _split_efforts(problem: Problem, world: WorldView) -> Floats:
    """Return efforts whose sum over any plan is at most its true effort, in which a shared solve counts once."""
    offers, master, size = world.master.state.table.offers, problem.structure.master, len(world.effort)
    pairs = [(offer.subproblem_index, index) for offer in offers for index in offer.transitive_prerequisites]
    if not pairs and not problem.structure.transitive_prerequisites:
        return world.effort
    shared_pairs = problem.prerequisites.dependent_indices, problem.prerequisites.prerequisite_indices
    users, solves = np.c_[shared_pairs, np.array(pairs, int).reshape(-1, 2).T, np.tile(np.arange(size), (2, 1))]
    is_plannable = ~np.isin(users, world.master.probe_indices)
    users, solves = users[is_plannable], solves[is_plannable]
    max_uses = np.minimum(np.bincount(solves, minlength=size), 1 if master.has_singleton_plans else inf)
    if graph := get_graph_master(master):
        max_uses = np.minimum(max_uses, _count_max_path_uses(graph, world, users, solves))
    return np.bincount(users, world.effort[solves] / max_uses[solves], size).astype(float)


def _generate_optimal_plans(
    problem: Problem, worlds: Worlds, price: float, with_costs: bool = True, is_relaxed: bool = False
) -> Iterator[tuple[Ints | None, float, float]]:
    """Yield each world's optimal plan, cost and effort. `is_relaxed` splits the effort of shared prerequisites."""
    master, worlds = problem.dense_master, worlds.truncate_at_best_effort(price if with_costs else MAX_MAGNITUDE)
    if with_costs and not worlds.query_instances:
        min_effort = 0.0 if is_relaxed and problem.structure.transitive_prerequisites else worlds.effort.min(0)
        master = master.with_lower_bounds(np.fmin.reduce(worlds.cost, initial=inf) + price * min_effort)
    for row in range(len(worlds)):
        world = problem.get_world_view(worlds, row, master)
        is_usable = (world.cost < inf) & (world.effort <= problem.objective_spec.deadline)
        if world.valid_until is not None:
            is_usable &= world.effort <= world.valid_until
        efforts = _split_efforts(problem, world) if is_relaxed else world.add_prerequisite_values(world.effort)
        totals = world.cost + price * efforts if with_costs else price * efforts
        if (plan := world.master.find_best_plan(np.where(is_usable, totals, inf))) is None:
            yield None, inf, 0.0
        else:
            yield plan, world.master.compute_plan_cost(plan, world.cost), efforts[plan].sum()


def find_optimal_plans(problem: Problem, worlds: Worlds, price: float) -> list[Ints | None]:
    """Return each world's best plan at the `price` of effort, or None. It takes a shared prerequisite for a node."""
    return [plan for plan, _, _ in _generate_optimal_plans(problem, worlds, price)]


def sum_optimal_plans(problem: Problem, worlds: Worlds, price: float, with_costs: bool = True) -> tuple[Floats, Floats]:
    """Return lower bounds on the cost and effort of each world's optimal plan: infinity and 0 if it has none."""
    sums = [row[1:] for row in _generate_optimal_plans(problem, worlds, price, with_costs, is_relaxed=True)]
    cost, effort = np.array(sums).reshape(-1, 2).T
    return cost, effort


def simulate_omniscient(
    problem: Problem, worlds: Worlds, epsilon: float, weight: Floats | None = None
) -> EpisodeResults:
    """Return the results of solving only the optimal plan, or of stopping at once where that costs less."""
    objective = problem.objective_spec
    if objective.moving:  # solves can overlap with driving, so the bound is the shortest path
        cost, effort = sum_optimal_plans(problem, worlds, 0.0)[0], np.zeros(len(worlds))
    elif objective.function or objective.deadline < inf:  # not linear, so bound cost and effort separately
        cost = sum_optimal_plans(problem, worlds, 0.0)[0]
        effort = sum_optimal_plans(problem, worlds, 1.0, with_costs=False)[1]
    else:
        cost, effort = sum_optimal_plans(problem, worlds, objective.create_objective(epsilon).price)
    if objective.failure_cost is not None:
        failure_total = objective.compute_totals(np.array([inf]), np.zeros(1), epsilon)
        should_stop = objective.compute_totals(cost, effort, epsilon) > failure_total
        cost, effort = np.where(should_stop, inf, cost), np.where(should_stop, 0.0, effort)
    return EpisodeResults(cost, effort, weight)


def simulate_exhaustive_planner(problem: Problem, worlds: Worlds) -> EpisodeResults:
    """Return the results of solving every sub-problem: a pessimistic substitute for those of an unmeasured policy."""
    efforts = [problem.get_world_view(worlds, row).effort.sum() for row in range(len(worlds))]
    return EpisodeResults(problem.compute_best_costs(worlds), np.array(efforts))


def _compute_min_plan_costs(problem: Problem, costs: Floats) -> Floats:
    """Return the best plan's cost in each row of `costs`. With few plans, enumeration is faster than the master."""
    is_small = problem.structure.size <= MAX_ENUMERATED_SUBPROBLEMS
    if not is_small or (plans := enumerate_plans(problem, bool(costs.min() < 0), len(costs) / 50)) is None:
        return problem.dense_master.compute_best_costs(costs)
    columns = costs.T.copy()
    return np.asarray([columns[list(plan)].sum(0) for plan in plans], np.float64).min(0)


def compute_declared_bound(problem: Problem, epsilon: float) -> tuple[str, EpisodeResults]:
    """Return the kind and results of Singla's price-of-information bound where it holds, else of the omniscient one."""
    worlds, weight = enumerate_worlds(problem, min(MAX_SAMPLES, MAX_SAMPLED_OUTCOMES // problem.structure.size))
    values, probabilities = tabulate_declared_outcomes(problem)
    failure_cost, worst_costs = problem.objective_spec.failure_cost, np.where(probabilities > 0, values, -inf).max(0)
    is_linear = problem.objective_spec.kind == "linear"
    if not is_linear or (failure_cost is None and problem.dense_master.find_best_plan(worst_costs) is None):
        return "omniscient", simulate_omniscient(problem, worlds, epsilon, weight)
    indices = compute_weitzman_index(values, probabilities, epsilon * worlds.effort[0])
    costs = _compute_min_plan_costs(problem, np.maximum(worlds.cost, indices))
    costs = np.minimum(costs, inf if failure_cost is None else failure_cost)
    return "price of information", EpisodeResults(costs, np.zeros(len(costs)), weight)
