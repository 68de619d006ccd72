"""Estimates what solving sub-problems would gain, from a policy's beliefs and its master.

The estimates take outcomes as independent, so they exclude what one outcome reveals about the others.
"""

from collections.abc import Sequence
from math import inf, isclose, prod
from typing import NamedTuple

from ..deciders.fallback import FallbackDecider
from ..kernels.inference.costs import NO_SAMPLE_COLUMN
from ..kernels.step_counter import StepCounter
from ..masters.base import MasterSearch, MasterSolution
from ..masters.lower_bound import LowerBoundSearch, compute_gap
from ..model.policy_data import PolicyData
from ..numerics import RELATIVE_TOLERANCE, is_at_most

MAX_SEARCH_STEPS = 500_000_000  # of the master, for one estimate
MAX_RATIO_ITERATIONS = 8
MAX_DISTINCT_SAVINGS = 1024  # in a distribution, above which they are rounded


class Estimate(NamedTuple):
    """The prediction for solving `names` in order, for as long as they can still improve the plan.

    Attributes:
        probability: That all are feasible.
        cost: The sum of their mean costs if they are feasible.
        max_saving: The reduction of the plan's cost with their best outcomes, or None if the master's search timed out.
        saving: Its expectation, likewise. Both are infinite if there is no other plan.
    """

    names: tuple[str, ...]
    probability: float
    cost: float
    effort: float
    effort_cost: float
    max_saving: float | None
    saving: float | None


class _SearchLimitExceeded(Exception):
    """The master's searches took over `MAX_SEARCH_STEPS`."""


class GainEstimator:
    """Estimates for the current state of `search`, which must not be that of a running episode."""

    def __init__(self, policy: PolicyData, search: MasterSearch, fallback: FallbackDecider) -> None:
        self.objective, self._policy, self._search, self._state = policy.objective, policy, search, search.state
        self.max_gap = search.state.max_gap
        self._posterior = posterior = fallback.update_posterior()
        self._price = posterior.config.price if policy.objective.kind == "custom" else policy.objective.price
        self._costs = posterior.update_costs(self._price, 1.0, 1.0)
        # The outcomes of the solved rows, and the Weitzman indices of the open ones.
        self._index_costs = self._costs.collect_finite_costs(StepCounter()) or {}
        fallback.update_costs()  # schedules the slices as the decision did
        self._failure_cost = inf if self.objective.failure_cost is None else self.objective.failure_cost
        counter = search.step_counter
        max_steps = counter.step_count + MAX_SEARCH_STEPS
        counter.timeout_callback = lambda _: counter.step_count > max_steps

    def _solve_master(self, costs: dict[int, float]) -> MasterSolution | None:
        solution = self._search.solve_sparse(costs)
        if self._search.step_counter.is_interrupted:
            raise _SearchLimitExceeded
        return solution

    def compute_gap(self) -> float:
        """Return the gap that `max_gap` is compared with."""
        incumbent = self._search.get_incumbent()
        bound = LowerBoundSearch(self._search, includes_unavailable=False).find_solution()
        return compute_gap(incumbent.cost, bound.cost) if incumbent and bound else inf

    def _list_outcomes(self, index: int) -> list[tuple[float, float]]:
        """Return the (cost, probability) of each predicted feasible outcome of row `index`, cheapest first."""
        probability, mean_cost, effort = self._posterior.predict_outcome(index)
        weight, low_cost = self._fit_low_outcome(index, mean_cost, self._price * effort / (probability or 1.0))
        if not 0 < weight < 1:
            return [(max(mean_cost, self._policy.cost_floor), probability)]
        high_cost = (mean_cost - weight * low_cost) / (1 - weight)
        return [(low_cost, probability * weight), (high_cost, probability * (1 - weight))]

    def _fit_low_outcome(self, index: int, mean_cost: float, effort_cost: float) -> tuple[float, float]:
        """Return the weight and the cost of the lower point of a two-point distribution of the cost of row `index`.

        If the policy stores only the mean and the Weitzman index z, it has E[max(z − cost, 0)] = `effort_cost`.
        """
        table, floor = self._state.table, self._policy.cost_floor
        if table.is_probe(index):
            return 1.0, mean_cost
        if beliefs := self._posterior.find_outcome_beliefs(index):
            low, high = (
                beliefs.compute_slice(index, self._costs.risk_parameters).heuristic_cost - effort_cost - mean_cost,
                inf,
            )
        elif table.get_sample_column(index) == NO_SAMPLE_COLUMN or table.is_resumable(index):
            return 1.0, mean_cost
        else:
            low, high = table.priors.good_offset[index], table.priors.bad_offset[index]
        if low < high < inf:
            weight = self._posterior.updater.compute_posterior(index, table.priors.probability[index])
            return weight, max(mean_cost - (1 - weight) * (high - low), floor)
        if high < inf or (table.has_fixed_cost(index) and not beliefs) or is_at_most(mean_cost, mean_cost + low):
            return 1.0, mean_cost
        weitzman_index = max(mean_cost + low, floor) + effort_cost
        low_cost = max(weitzman_index - 2 * effort_cost, floor)
        return effort_cost / (weitzman_index - low_cost) if weitzman_index > low_cost else 0.5, low_cost

    def _create_estimate(self, indices: Sequence[int], max_saving: float | None) -> Estimate:
        predictions = [self._posterior.predict_outcome(index) for index in indices]
        effort, savings = 0.0, {max_saving or 0.0: 1.0}  # the distribution of the saving that is still possible
        for index, (_, _, mean_effort) in zip(indices, predictions):
            effort += mean_effort * sum(savings.values())
            savings = _subtract_excess_costs(savings, self._list_outcomes(index))
        expected_saving = sum([saving * weight for saving, weight in savings.items() if saving > 0], 0.0)
        return Estimate(
            tuple(map(self._state.table.get_name, indices)),
            prod([probability for probability, _, _ in predictions]),
            sum([cost for _, cost, _ in predictions]),
            effort,
            self._price * effort,
            max_saving,
            None if max_saving is None else expected_saving,
        )

    def estimate_request(self, index: int) -> Estimate:
        """Compare the best plans with and without row `index`, with other open rows at their Weitzman indices."""
        state, costs_with, costs_without = self._state, dict(self._index_costs), dict(self._index_costs)
        if index in costs_with:
            costs_with[index] = self._list_outcomes(index)[0][0]
            del costs_without[index]
        if state.is_feasible(index):  # a paused solve keeps its best cost
            costs_without |= {index: state.get_cost(index)} if index in costs_with else {}
        else:
            probability, _, effort = self._posterior.predict_outcome(index)
            weight = self._policy.structure.prerequisite_weights.get(index, 1.0)
            surcharge = weight * self._price * effort / probability if probability else 0.0
            for row in self._index_costs:
                if index in state.table.get_prerequisites(row):
                    costs_with[row] = max(costs_with[row] - surcharge, self._policy.cost_floor)
                    del costs_without[row]
        try:
            solutions = self._solve_master(costs_with), self._solve_master(costs_without)
        except _SearchLimitExceeded:
            return self._create_estimate([index], None)
        cost_with, cost_without = (solution.cost if solution else inf for solution in solutions)
        if self._search.get_incumbent() is None:
            cost_without = min(cost_without, self._failure_cost)
        return self._create_estimate([index], max(_subtract_costs(cost_without, cost_with), 0.0))

    def estimate_alternative(self) -> Estimate | None:
        """Return the estimate for the open rows of the best plan that has any, or None if none was found."""
        incumbent = self._search.get_incumbent()
        reference = incumbent.cost if incumbent else self._failure_cost
        best_costs = {
            row: self._list_outcomes(row)[0][0] if self._costs.is_open(row) else self._state.get_cost(row)
            for row in self._index_costs
        }
        try:
            plan = self._find_best_ratio_plan(best_costs, reference)
            plan = plan or (incumbent and self._find_runner_up(best_costs, incumbent))
        except _SearchLimitExceeded:
            return None
        return (
            self._create_estimate(self._list_open_rows(plan), _subtract_costs(reference, plan.cost)) if plan else None
        )

    def _list_open_rows(self, plan: MasterSolution) -> list[int]:
        """Return the open rows and prerequisites of `plan`, each after its prerequisites and else riskiest first."""
        ordered = sorted(plan.indices, key=self._costs.get_failure_probability, reverse=True)
        return list(filter(self._costs.is_open, dict.fromkeys(self._state.table.list_solve_order(ordered))))

    def _find_best_ratio_plan(self, best_costs: dict[int, float], reference: float) -> MasterSolution | None:
        """Return the plan with the most saving on `reference` per unit of surcharge, by Dinkelbach's method.

        A row's surcharge is its Weitzman index minus its entry in `best_costs`, by which the result is costed.
        """
        surcharges = {row: max(self._index_costs[row] - cost, 0.0) for row, cost in best_costs.items()}
        best, ratio = None, 0.0 if reference < inf else 1.0
        for _ in range(MAX_RATIO_ITERATIONS):
            plan = self._solve_master({row: cost + ratio * surcharges[row] for row, cost in best_costs.items()})
            if plan is None or not self._list_open_rows(plan) or is_at_most(reference, plan.cost):
                break
            surcharge = sum([surcharges[row] for row in plan.indices])
            best = MasterSolution(plan.indices, plan.cost - ratio * surcharge)
            if ratio == 1.0 or not surcharge:
                break
            ratio = min((reference - best.cost) / surcharge, 1.0)
        return best

    def _find_runner_up(self, best_costs: dict[int, float], incumbent: MasterSolution) -> MasterSolution | None:
        """Return the cheapest plan found that has an open row, and lacks a row of `incumbent`."""
        candidates = []
        for excluded in incumbent.indices:
            costs = {row: cost for row, cost in best_costs.items() if row != excluded}
            while plan := self._solve_master(costs):
                if self._list_open_rows(plan):
                    candidates.append(plan)
                    break
                if not (solved_rows := set(plan.indices).difference(incumbent.indices)):
                    break
                del costs[min(solved_rows)]
        return min(candidates, key=lambda plan: plan.cost, default=None)


def _subtract_costs(first: float, second: float) -> float:
    """Return `first` − `second`, or 0 if they are equal but for rounding."""
    return 0.0 if isclose(first, second, rel_tol=RELATIVE_TOLERANCE) else first - second


def _subtract_excess_costs(savings: dict[float, float], outcomes: Sequence[tuple[float, float]]) -> dict[float, float]:
    """Return the distribution of `savings` after one more solve, without the cases in which a bad outcome ends it."""
    result: dict[float, float] = {}
    min_cost, step = outcomes[0][0], max(savings, default=0.0) / MAX_DISTINCT_SAVINGS
    for saving, weight in savings.items():
        if len(savings) > MAX_DISTINCT_SAVINGS:
            saving = step * round(saving / step)
        for cost, probability in outcomes:
            remaining = saving - (cost - min_cost)
            if weight * probability > 0 and (remaining > 0 or cost == min_cost):
                result[remaining] = result.get(remaining, 0.0) + weight * probability
    return result
