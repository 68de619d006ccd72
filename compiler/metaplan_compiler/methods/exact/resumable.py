"""Optimal budgets for a small problem with resumable solves, by backward induction.

No information arrives between two possible run times of a solve, so it suffices to pause at those. A state has a digit
for each sub-problem: the number of pause times elapsed or, above that range, the outcome that was observed.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import inf, prod
from typing import NamedTuple

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import EXECUTE, FEASIBILITY_THRESHOLD, GIVE_UP, MAX_NODES, RELATIVE_TOLERANCE, is_at_most

from ...estimators.priors import INDEX_FALLBACK, PriorEstimator
from ...estimators.training_set import TrainingSet
from ...problem.definition import RESUMABLE_FEATURE
from ...utils.arrays import Ints
from ..discretization import compute_threshold
from ..tree_builder import Branching, unroll_tree

MAX_STATES = 150_000
MAX_OUTCOMES = 12  # per sub-problem
MIN_WORLDS_PER_JOINT_OUTCOME = 4  # with fewer, outcomes are modeled as independent
State = tuple[int, ...]


class _Outcome(NamedTuple):
    effort: float
    cost: float
    is_finished: bool


@dataclass(frozen=True)
class _SolveDistribution:
    outcomes: list[_Outcome]  # ordered by effort, then by cost
    probabilities: list[float]
    outcome_indices: Ints  # for each world
    pause_times: list[float]  # just the mean effort, if the solve is not resumable

    def partition_outcomes(self, pause_index: int) -> tuple[list[int], list[int]]:
        """Return the outcomes that finish at `pause_times[pause_index]`, ordered by cost, and those still running."""
        time, outcomes = self.pause_times[pause_index], list(enumerate(self.outcomes))
        finishing = [index for index, outcome in outcomes if outcome.is_finished and outcome.effort == time]
        return finishing, [index for index, outcome in outcomes if not outcome.is_finished or outcome.effort > time]


def _build_distributions(training: TrainingSet) -> list[_SolveDistribution]:
    problem, worlds, distributions = training.problem, training.worlds, []
    for index, subproblem in enumerate(problem.subproblems):
        if problem.is_declared:
            costs, weights = np.array(subproblem.outcomes or [subproblem.cost]), subproblem.probabilities or [1.0]
            efforts = np.broadcast_to(subproblem.outcome_efforts or subproblem.effort, costs.shape)
            is_finished = (costs < inf) | (not subproblem.is_resumable)
        else:
            costs, efforts, weights = worlds.cost[:, index], worlds.effort[:, index], [1 / len(worlds)] * len(worlds)
            is_finished = np.ones(len(worlds), bool) if worlds.cut_off is None else worlds.cut_off[:, index] != 1
        efforts = efforts if subproblem.is_resumable else np.full(len(costs), np.average(efforts, weights=weights))
        rows, labels = np.unique(np.c_[efforts, costs, is_finished], axis=0, return_inverse=True)
        outcomes = [_Outcome(effort, cost, bool(finished)) for effort, cost, finished in rows.tolist()]
        times = sorted({outcome.effort for outcome in outcomes if outcome.is_finished})
        distributions.append(_SolveDistribution(outcomes, np.bincount(labels, weights).tolist(), labels, times))
    return distributions


def is_tractable(training: TrainingSet) -> bool:
    """Return whether this model fits the problem, and has at most `MAX_STATES` states."""
    problem, worlds = training.problem, training.worlds
    unsupported = worlds.curves, worlds.valid_until, worlds.context, worlds.estimates, worlds.chances
    is_supported = problem.fallback_only_features == [RESUMABLE_FEATURE] and all(data is None for data in unsupported)
    if not is_supported or 2**problem.structure.size > MAX_STATES:
        return False
    solves = _build_distributions(training)
    for solve in solves:
        # The model cannot represent a sampled run that is censored before another run finishes.
        censoring_time = min((outcome.effort for outcome in solve.outcomes if not outcome.is_finished), default=inf)
        is_censored = not problem.is_declared and censoring_time < max(solve.pause_times, default=0)
        if is_censored or len(solve.outcomes) > MAX_OUTCOMES:
            return False
    return prod(len(solve.pause_times) + len(solve.outcomes) for solve in solves) <= MAX_STATES


class _BackwardInduction:
    """Memoized state values, and the actions that attain them."""

    def __init__(self, training: TrainingSet) -> None:
        self._problem, self._epsilon, self._solves = training.problem, training.epsilon, _build_distributions(training)
        self._value_cache: dict[State, tuple[float, int]] = {}
        self._plan_cost_cache: dict[tuple[float, ...], float] = {}
        self._is_joint = False
        if not training.problem.is_declared:
            labels = np.transpose([solve.outcome_indices for solve in self._solves])
            self._joint_outcomes, self._joint_counts = np.unique(labels, axis=0, return_counts=True)
            self._is_joint = MIN_WORLDS_PER_JOINT_OUTCOME * len(self._joint_outcomes) <= len(labels)

    def _compute_outcome_weights(self, state: State, index: int) -> list[float]:
        """Return the unnormalized probability of each outcome of sub-problem `index`, given `state`."""
        if not self._is_joint:
            return self._solves[index].probabilities
        is_consistent = np.ones(len(self._joint_outcomes), bool)
        for solve, digit, labels in zip(self._solves, state, self._joint_outcomes.T):
            if digit > len(solve.pause_times):
                is_consistent &= labels == digit - len(solve.pause_times) - 1
            elif digit:
                is_consistent &= np.isin(np.arange(len(solve.outcomes)), solve.partition_outcomes(digit - 1)[1])[labels]
        labels, counts = self._joint_outcomes[is_consistent, index], self._joint_counts[is_consistent]
        return list(np.bincount(labels, counts, len(self._solves[index].outcomes)).tolist())

    def _list_transitions(self, state: State, index: int) -> tuple[list[State], list[float]]:
        """Return the successors and their probabilities: one for each finishing outcome, then one for a pause."""
        solve, weights = self._solves[index], self._compute_outcome_weights(state, index)
        finishing, running = solve.partition_outcomes(state[index])
        digits = [*(len(solve.pause_times) + 1 + outcome for outcome in finishing), state[index] + 1]
        masses = [*(weights[outcome] for outcome in finishing), sum(weights[outcome] for outcome in running)]
        successors = [(*state[:index], digit, *state[index + 1 :]) for digit in digits]
        return successors, [mass / (sum(masses) or 1) for mass in masses]

    def _decode_state(self, state: State) -> tuple[list[float], float]:
        """Return the effort spent on each sub-problem, and the cost of the best solved plan."""
        efforts, costs = [], []
        for solve, digit in zip(self._solves, state):
            outcome = digit - len(solve.pause_times) - 1
            efforts.append(solve.outcomes[outcome].effort if outcome >= 0 else [0.0, *solve.pause_times][digit])
            costs.append(solve.outcomes[outcome].cost if outcome >= 0 else inf)
        if (key := tuple(costs)) not in self._plan_cost_cache:
            self._plan_cost_cache[key] = self._problem.dense_master.compute_best_cost_among(dict(enumerate(costs)))
        return efforts, self._plan_cost_cache[key]

    def compute_value(self, state: State) -> tuple[float, int]:
        """Return the expected total of `state`, and the sub-problem to run next or -1 to stop."""
        if state in self._value_cache:
            return self._value_cache[state]
        objective, (efforts, cost) = self._problem.objective_spec, self._decode_state(state)
        runnable = [
            index
            for index, (solve, digit) in enumerate(zip(self._solves, state))
            if digit < len(solve.pause_times)
            and is_at_most(sum(efforts) - efforts[index] + solve.pause_times[digit], objective.deadline)
        ]
        stopping_cost = objective.compute_totals(np.array([cost]), np.array([sum(efforts)]), self._epsilon).item()
        best_value = stopping_cost if cost < inf or objective.failure_cost is not None or not runnable else inf
        best_index = -1
        for index in runnable:
            successors, probabilities = self._list_transitions(state, index)
            mean = sum(p * self.compute_value(successor)[0] for successor, p in zip(successors, probabilities) if p)
            if any(probabilities) and mean + RELATIVE_TOLERANCE * abs(mean) < best_value:
                best_value, best_index = mean, index
        return self._value_cache.setdefault(state, (best_value, best_index))

    def choose_action(self, state: State, _: float) -> Branching[State] | int:
        if (index := self.compute_value(state)[1]) < 0:
            return EXECUTE if self._decode_state(state)[1] < inf else GIVE_UP
        solve, (successors, probabilities) = self._solves[index], self._list_transitions(state, index)
        costs = [solve.outcomes[outcome].cost for outcome in solve.partition_outcomes(state[index])[0]]
        tests = [(index, compute_threshold(low, high)) for low, high in pairwise(costs)]
        if index in self._problem.structure.resumable:
            budget_test = self._problem.feature_layout.effort_offset + index, solve.pause_times[state[index]]
            return Branching([*tests, budget_test], probabilities, successors, is_last_test_first=True)
        if tests:
            return Branching(tests, probabilities[:-1], successors[:-1])
        return Branching([(index, FEASIBILITY_THRESHOLD)], probabilities, successors, is_last_test_first=True)


def build_resumable_policy(training: TrainingSet) -> Policy:
    """Return the optimal policy for `training`, for which `is_tractable` must hold."""
    root: State = (0,) * training.problem.structure.size
    tree = unroll_tree(_BackwardInduction(training).choose_action, root, training, MAX_NODES)
    return training.make_policy(tree, PriorEstimator(training).build_priors(INDEX_FALLBACK))
