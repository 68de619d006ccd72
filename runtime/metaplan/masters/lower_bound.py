"""The proven lower bound on the cost of an episode's best plan."""

from collections.abc import Callable, Sequence
from math import inf

from ..numerics import MAX_MAGNITUDE, is_at_most, is_below_bound
from .base import MasterSearch, MasterSolution


def compute_gap(plan_cost: float, lower_bound: float) -> float:
    """Return (`plan_cost` − `lower_bound`) / |`lower_bound`|: 0 if they are equal, and infinity if it is undefined."""
    if plan_cost == inf or lower_bound == -inf:
        return inf
    if is_at_most(plan_cost, lower_bound):
        return 0.0
    return (plan_cost - lower_bound) / abs(lower_bound) if lower_bound else inf


class LowerBoundSearch:
    """Solves the master of `search` with each unsolved row at its lower bound.

    A row that failed or expired has no known cost. It counts as unsolved if `includes_unavailable`, else as infeasible.
    """

    def __init__(self, search: MasterSearch, includes_unavailable: bool) -> None:
        self._state, self._includes_unavailable = search.state, includes_unavailable
        self._search = search.master.create_search(search.state)  # so that no cache or limit of `search` applies
        self._min_cost = search.master.min_cost
        self._version: tuple[int, ...] | None = None
        self._update_count = 0
        self._has_valid_fixed_costs = True
        self._solution: MasterSolution | None = None

    @property
    def is_interrupted(self) -> bool:
        """Whether the latest search ended before it proved a bound."""
        return self._search.step_counter.is_interrupted

    def get_bound(self, index: int) -> float:
        """Return the lowest cost that row `index` can have, or -inf."""
        table = self._state.table
        fixed_cost = table.get_fixed_cost(index) if self._has_valid_fixed_costs else -inf
        return max(table.get_lower_bound(index), fixed_cost, self._min_cost)

    def find_solution(self, timeout_callback: Callable[[bool], bool] | None = None) -> MasterSolution | None:
        """Return the plan with the lowest possible cost, or None if no plan is possible.

        Its cost is -inf if it has a row with no bound, or if `timeout_callback` interrupted the search. If the search
        reached its step limit, the plan is the best that it found, and the cost is the bound that it proved.
        """
        state = self._state
        version = state.updates_version, state.query_version, state.table.row_count
        updates = state.updates[self._update_count if version == self._version else 0 :]
        if any(is_below_bound(state.get_cost(index), state.table.get_fixed_cost(index)) for index in updates):
            self._has_valid_fixed_costs, self._version = False, None
        # An update can only raise a row's cost, so the plan stays optimal unless the update is to one of its rows.
        indices = self._solution.indices if self._solution else ()  # a query may have removed these rows
        if version != self._version or not set(state.table.list_solve_order(indices)).isdisjoint(updates):
            self._search.step_counter.timeout_callback = timeout_callback
            self._solution, self._version = self._solve_master(), version
            if self.is_interrupted:
                self._solution, self._version = _create_unbounded(self._solution), None
        self._update_count = len(state.updates)
        return self._solution

    def _solve_master(self) -> MasterSolution | None:
        costs = self._collect_costs()
        if unbounded := {index for index, cost in costs.items() if cost < -MAX_MAGNITUDE}:
            reward = -1.0 - 2 * self._search.compute_penalty(())  # outweighs any change in the penalties
            solution = self._search.solve_sparse({index: reward * (index in unbounded) for index in costs})
            if solution is None:
                return None
            if self.is_interrupted or self._search.step_counter.gap or not unbounded.isdisjoint(solution.indices):
                return _create_unbounded(solution)
            costs = {index: cost for index, cost in costs.items() if index not in unbounded}
        solution = self._search.solve_sparse(costs)
        return solution and MasterSolution(solution.indices, solution.cost - self._search.step_counter.gap)

    def _collect_costs(self) -> dict[int, float]:
        """Return the outcome or the bound of each row that a plan may still have."""
        state, table = self._state, self._state.table
        outcomes = {index: event.cost for index, event in state.observations.items() if index not in state.expired}
        excluded = {index for index, cost in outcomes.items() if cost == inf}
        if not self._includes_unavailable:
            excluded |= state.failed | state.expired
        return {
            index: min(outcomes[index], MAX_MAGNITUDE) if index in outcomes else self.get_bound(index)
            for index in range(table.row_count)
            if index not in excluded and not table.is_probe(index)
            if excluded.isdisjoint(table.get_prerequisites(index))
        }


def _create_unbounded(solution: MasterSolution | None) -> MasterSolution:
    indices: Sequence[int] = solution.indices if solution else ()
    return MasterSolution(indices, -inf)
