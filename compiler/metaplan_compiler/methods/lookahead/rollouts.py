"""The teacher for declared outcomes: one or two steps of lookahead, with rollouts of index policies at the leaves."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import EXECUTE, FALLBACK, GIVE_UP, RELATIVE_TOLERANCE, round_significant

from ...estimators.outcome_priors import OutcomeStatistics
from ...estimators.priors import INDEX_FALLBACK, PriorEstimator
from ...estimators.training_set import TrainingSet, flatten_plans
from ...problem.definition import enumerate_plans
from ...simulation.bounds import compute_weitzman_index, tabulate_declared_outcomes
from ...utils.arrays import Floats, Ints, clamp_divisor, compile_kernel, compute_scale
from ..discretization import bin_declared_outcomes
from ..greedy_kernels import SOLVED_URGENCY, is_at_most, select_max_urgency
from ..tree_builder import Branching, make_branching, unroll_tree

MAX_PLANS, MAX_ACTIONS, NODE_LIMIT = 300, 24, 40_000
OPERATION_BUDGET = 2e10  # additions per level of the tree
BASE_URGENCY = 0.3  # added to the probability of a bad outcome, so that effort counts even where that is 0

ObservationHistory = tuple[tuple[int, int], ...]  # (sub-problem index, bin index) pairs


class RolloutParameters(NamedTuple):
    deadline: float  # in effort
    failure_cost: float
    cost_bandwidth: float  # the scale of the cost gap over which a plan's weight decays


class _RolloutTeacher:
    """In its methods and in the kernels, `observed` has each sub-problem's cost, or NaN if it is unsolved."""

    def __init__(self, outcomes: OutcomeStatistics, extra_price: float) -> None:
        training, problem = outcomes.training_set, outcomes.training_set.problem
        self._bins = bin_declared_outcomes(problem)
        self._cost, self._probability = cost, probability = tabulate_declared_outcomes(problem)
        plans = enumerate_plans(problem, bool((cost < 0).any()), 5000)
        self._has_all_plans = plans is not None and len(plans) <= MAX_PLANS
        self._plans = plans if plans and self._has_all_plans else training.rank_optimal_plans()[:MAX_PLANS]
        offsets, indices = flatten_plans(self._plans)
        self._effort_cost = (training.price + extra_price) * outcomes.effort
        # The heuristics range from the Weitzman index, for a low price of effort, to the mean cost, for a high one.
        index = np.minimum(compute_weitzman_index(cost, probability, self._effort_cost), 1e100)
        success_probability = np.maximum(1 - (probability * (cost == inf)).sum(0), 1e-9)
        mean = np.maximum(index, outcomes.mean_cost + self._effort_cost / success_probability)
        self._heuristics = np.array([index, (index + mean) / 2, mean])
        self._urgency = (BASE_URGENCY + (probability * (cost > index)).sum(0)) / clamp_divisor(outcomes.effort)
        bandwidth = 2 * max(float(np.mean(mean - index, where=mean < 1e99)), 1e-9 * compute_scale(cost))
        failure_cost = inf if problem.objective_spec.failure_cost is None else problem.objective_spec.failure_cost
        self._parameters = RolloutParameters(problem.objective_spec.deadline, failure_cost, bandwidth)
        self._rollout_budget = OPERATION_BUDGET / len(self._heuristics) / max(len(indices), 1)
        self._plan_arguments = offsets, indices, np.array(outcomes.effort), self._parameters
        self._value_cache: dict[tuple[bytes, int], tuple[float, float]] = {}

    def _list_actions(self, observed: Floats) -> tuple[float, list[int]]:
        stop_cost, actions = _rank_actions(observed, self._heuristics[0], self._cost[0], *self._plan_arguments)
        return stop_cost, actions[:MAX_ACTIONS].tolist()

    def _compute_state_value(self, observed: Floats, depth: int, cutoff: float) -> tuple[float, float]:
        """Return the expected cost and its sampling variance, with `depth` optimal choices before the rollouts."""
        if depth == 0:
            arguments = self._cost, self._probability, self._effort_cost, self._urgency, *self._plan_arguments
            return min(_evaluate_index_policy(observed, costs, *arguments, cutoff) for costs in self._heuristics)
        key = observed.tobytes(), depth
        if key not in self._value_cache:
            stop_cost, actions = self._list_actions(observed)
            values = (self._compute_action_value(observed, index, depth, cutoff) for index in actions)
            self._value_cache[key] = min([(stop_cost, 0.0), *values])
        return self._value_cache[key]

    def _compute_action_value(self, observed: Floats, index: int, depth: int, cutoff: float) -> tuple[float, float]:
        mean, variance = self._effort_cost[index], 0.0
        for cost, probability in zip(self._bins[index].cost, self._bins[index].probability):
            observed[index] = cost
            value, value_variance = self._compute_state_value(observed, depth - 1, cutoff)
            mean, variance = mean + probability * value, variance + probability**2 * value_variance
        observed[index] = np.nan
        return mean, variance

    def choose_action(self, state: ObservationHistory, reach_probability: float) -> Branching[ObservationHistory] | int:
        observed = np.full(len(self._bins), np.nan)
        for index, outcome in state:
            observed[index] = self._bins[index].cost[outcome]
        stop_cost, actions = self._list_actions(observed)
        if actions:
            greedy = _step_index_policy(observed, self._heuristics[0], self._urgency, *self._plan_arguments)[0]
            if greedy >= 0:
                actions = [greedy, *(index for index in actions if index != greedy)]
            # A more probable state has a larger budget, for finer rollouts and a second step of lookahead.
            budget = self._rollout_budget * reach_probability
            branch_count = sum(len(self._bins[index]) for index in actions)
            cutoff = min(1.0, branch_count * len(actions) / budget)
            depth = 2 if branch_count**2 * 2.0 ** min(len(actions), 11) * 100 < budget else 1
            candidates = actions[:1] if cutoff == 1 else actions
            means, variances = zip(*(self._compute_action_value(observed, i, depth, cutoff) for i in candidates))
            # The first action is the index policy's. Another must be better by two standard errors.
            bounds = [mean + 2 * (variances[i] + variances[0]) ** 0.5 * bool(i) for i, mean in enumerate(means)]
            best = int(np.argmin(list(map(round_significant, bounds))))
            if cutoff == 1 or variances[best] > 0:
                should_solve = greedy >= 0 or bounds[best] + 2 * variances[best] ** 0.5 < stop_cost
            else:
                should_solve = not is_at_most(stop_cost, means[best])
            if should_solve:
                index, bins = actions[best], self._bins[actions[best]]
                states = [(*state, (index, outcome)) for outcome in range(len(bins))]
                return make_branching(index, bins.tests, bins.probability.tolist(), states)
        if any(observed[list(plan)].sum() < inf for plan in self._plans):
            return EXECUTE
        return GIVE_UP if self._has_all_plans and self._parameters.failure_cost < inf else FALLBACK


def build_rollout_policy(training: TrainingSet, extra_price: float = 0.0) -> Policy:
    """Unroll the rollout teacher, with `extra_price` added to the price of effort."""
    estimator = PriorEstimator(training)
    teacher, root = _RolloutTeacher(estimator.outcomes, extra_price), ObservationHistory()
    tree = unroll_tree(teacher.choose_action, root, training, training.max_nodes or NODE_LIMIT)
    return training.make_policy(tree, estimator.build_priors(replace(INDEX_FALLBACK, extra_price=extra_price)))


@compile_kernel
def _compute_remaining_budget(observed: Floats, effort: Floats, deadline: float) -> float:
    budget = deadline * (1 + RELATIVE_TOLERANCE)
    for index in range(len(observed) if budget < np.inf else 0):
        budget -= 0.0 if np.isnan(observed[index]) else effort[index]
    return float(budget)


@compile_kernel
def _estimate_cost(
    observed: Floats, heuristic: Floats, plan: Ints, effort: Floats, budget: float
) -> tuple[float, bool]:
    """Return the heuristic cost of `plan`, or infinity if its effort exceeds `budget`; and whether it is solved."""
    total, is_solved = 0.0, True
    for index in plan:
        if np.isnan(observed[index]):
            total, is_solved, budget = total + heuristic[index], False, budget - effort[index]
        else:
            total += observed[index]
    return total if budget >= 0 else np.inf, is_solved


@compile_kernel
def _step_index_policy(
    observed: Floats, heuristic: Floats, urgency: Floats, offsets: Ints, indices: Ints, effort: Floats,
    parameters: RolloutParameters,
) -> tuple[int, float, float]:  # fmt: skip
    """Return the next sub-problem (-1 to stop), the cost of stopping, and the best unsolved plan's heuristic cost."""
    incumbent, min_total, budget = np.inf, np.inf, _compute_remaining_budget(observed, effort, parameters.deadline)
    totals = np.full(len(offsets) - 1, np.inf)
    for plan in range(len(totals)):
        total, is_solved = _estimate_cost(
            observed, heuristic, indices[offsets[plan] : offsets[plan + 1]], effort, budget
        )
        if is_solved:
            incumbent = min(incumbent, total)
        else:
            totals[plan], min_total = total, min(min_total, total)
    stop_cost = incumbent if incumbent < np.inf else parameters.failure_cost
    if is_at_most(stop_cost, min_total):
        return -1, stop_cost if stop_cost < np.inf else 0.0, min_total
    # Within the best plans, prefer a sub-problem that many good plans share, since its result is likely to be used.
    priority = np.zeros(len(observed))
    for plan in range(len(totals)):
        if totals[plan] < stop_cost:
            weight = 1 / (1 + (totals[plan] - min_total) / parameters.cost_bandwidth) ** 4
            for index in indices[offsets[plan] : offsets[plan + 1]]:
                priority[index] += weight
    for index in range(len(observed)):
        priority[index] = priority[index] * urgency[index] if np.isnan(observed[index]) else SOLVED_URGENCY
    choice = -1
    for plan in range(len(totals)):
        if is_at_most(totals[plan], min_total):
            candidate = select_max_urgency(indices[offsets[plan] : offsets[plan + 1]], priority)
            choice = candidate if choice < 0 or priority[candidate] > priority[choice] else choice
    return choice, stop_cost, min_total


@compile_kernel
def _rank_actions(
    observed: Floats, heuristic: Floats, min_costs: Floats, offsets: Ints, indices: Ints, effort: Floats,
    parameters: RolloutParameters,
) -> tuple[float, Ints]:  # fmt: skip
    """Return the cost of stopping, and the sub-problems that could improve on it, by their best plan's heuristic."""
    stop_cost = _step_index_policy(observed, heuristic, np.ones(len(observed)), offsets, indices, effort, parameters)[1]
    min_totals, usage = np.full(len(observed), np.inf), np.zeros(len(observed))
    budget = _compute_remaining_budget(observed, effort, parameters.deadline)
    for plan_index in range(len(offsets) - 1):
        plan = indices[offsets[plan_index] : offsets[plan_index + 1]]
        if _estimate_cost(observed, min_costs, plan, effort, budget)[0] < stop_cost:
            total = _estimate_cost(observed, heuristic, plan, effort, budget)[0]
            for index in plan:
                if np.isnan(observed[index]):
                    min_totals[index] = min(min_totals[index], total)
                    usage[index] += 1
    actions = np.flatnonzero(min_totals < np.inf)
    actions = actions[np.argsort(-usage[actions], kind="mergesort")]
    return stop_cost, actions[np.argsort(min_totals[actions], kind="mergesort")]


@compile_kernel
def _evaluate_index_policy(
    initial: Floats, heuristic: Floats, cost: Floats, probability: Floats, effort_cost: Floats, urgency: Floats,
    offsets: Ints, indices: Ints, effort: Floats, parameters: RolloutParameters, cutoff: float,
) -> tuple[float, float]:  # fmt: skip
    """Return an index policy's expected cost and its variance, sampling the branches less probable than `cutoff`."""
    observed, mass = initial.copy(), np.ones(len(initial) + 2)
    path, outcome = np.empty(len(observed) + 1, np.int64), np.empty(len(observed) + 1, np.int64)  # -1 if sampled
    mean = variance = sampled_cost = expected_cost = 0.0
    depth, random = 0, 0.5
    while True:
        index, stop_cost, estimate = _step_index_policy(
            observed, heuristic, urgency, offsets, indices, effort, parameters
        )
        if index >= 0:
            mean += mass[depth] * effort_cost[index]
            path[depth], outcome[depth] = index, 0
            mass[depth + 1] = mass[depth] * probability[0, index]
            if mass[depth] < cutoff:
                if depth == 0 or outcome[depth - 1] >= 0:
                    sampled_cost, expected_cost = 0.0, estimate
                sampled_cost += effort_cost[index]
                random = (random * 9821.0 + 0.211327 + index * 0.618034) % 1.0
                row, remainder = 0, random
                while row + 1 < len(cost) and remainder >= probability[row, index] and probability[row + 1, index] > 0:
                    remainder -= probability[row, index]
                    row += 1
                observed[index], outcome[depth], mass[depth + 1] = cost[row, index], -1, mass[depth]
            else:
                observed[index] = cost[0, index]
            depth += 1
            continue
        mean += mass[depth] * stop_cost
        if depth and outcome[depth - 1] < 0:
            variance += (mass[depth] * (sampled_cost + stop_cost - min(expected_cost, 1e50))) ** 2
        while True:  # backtrack to the next unvisited outcome
            depth -= 1
            if depth < 0:
                return mean, variance
            index, next_outcome = path[depth], outcome[depth] + 1
            if 0 < next_outcome < len(probability) and probability[next_outcome, index] > 0:
                break
            observed[index] = np.nan
        observed[index], outcome[depth] = cost[next_outcome, index], next_outcome
        mass[depth + 1] = mass[depth] * probability[next_outcome, index]
        depth += 1
