"""The cost that each sub-problem has in a search."""

from typing import Any

from ..arrays import copy_into, make_doubles, make_ints
from ..step_counter import StepCounter
from .posterior import PosteriorUpdater
from .risk import PriorArrays, RiskParameters

INF = float("inf")
EVALUATION_STEPS = 8  # the work of one heuristic cost, where following an arc is 1
NO_SAMPLE_COLUMN = -1
OPEN, FEASIBLE, UNUSABLE = 0, 1, 2  # the last is infeasible, failed or expired


class Costs:
    """Costs that are all known, and so equal their `lower_bound`. Infinity is unusable."""

    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound

    def evaluate_cost(self, index: int) -> float:
        """Return the cost of sub-problem `index`. It is at least `lower_bound[index]`, which is quicker to read."""
        return self.lower_bound[index]

    def collect_finite_costs(self, counter: StepCounter) -> dict[int, float] | None:
        """Return every finite cost by index, or None if `counter` interrupts."""
        costs = {}
        for index in range(len(self.lower_bound)):
            cost = self.evaluate_cost(index)
            if cost < INF:
                costs[index] = cost
            if counter.add_and_poll(EVALUATION_STEPS, False):
                return None
        return costs


class PrerequisiteArrays:
    """Each row's prerequisites, in CSR form, with the fraction of each one's effort cost. Later rows have none."""

    def __init__(self, row_count: int, entry_count: int) -> None:
        self.size = row_count
        self.offsets = make_ints(row_count + 1, 0)
        self.indices = make_ints(entry_count, 0)
        self.fractions = make_doubles(entry_count, 1.0)

    def with_rows(self, first_row: int, rows: Any, weights: Any) -> "PrerequisiteArrays":
        """Return arrays with `rows` from `first_row`, which is `size` unless that is 0. `weights` default to 1.

        An extension has spare capacity, which later calls fill in place. Arrays that start at row 0 have none, so
        episodes can share them.
        """
        entry, row_count, result = self.offsets[self.size], first_row + len(rows), self
        entry_count = entry + sum(map(len, rows))
        if not first_row or row_count >= len(self.offsets) or entry_count > len(self.indices):
            growth = 2 if first_row else 1
            result = PrerequisiteArrays(
                max(growth * row_count, len(self.offsets) - 1), max(growth * entry_count, len(self.indices))
            )
            copy_into(self.offsets, result.offsets)
            copy_into(self.indices, result.indices)
            copy_into(self.fractions, result.fractions)
        result.size = row_count
        for row in range(len(rows)):
            for prerequisite in rows[row]:
                result.indices[entry] = prerequisite
                result.fractions[entry] = weights.get(prerequisite, 1.0)
                entry += 1
            result.offsets[first_row + row + 1] = entry
        return result


class HeuristicCosts(Costs):
    """One episode's costs: the outcome where it is known, and else a heuristic cost that is evaluated on demand.

    `lower_bound` starts as `initial_bounds`, and `lowered_indices` lists where it has fallen. Episodes share what they
    derive from `initial_bounds` through `shared_cache`, unless that is None. A row has an *override* where its cost,
    probability and effort were set directly, as they must be if it has no priors. `sample_columns` is the table's.
    """

    def __init__(
        self,
        prior_arrays: PriorArrays,
        risk_parameters: RiskParameters,
        updater: PosteriorUpdater,
        initial_bounds: Any,
        shared_cache: Any,
        prerequisites: PrerequisiteArrays,
        sample_columns: Any,
    ) -> None:
        self.sample_columns, size = sample_columns, len(sample_columns)
        self.prior_arrays, self.risk_parameters, self.updater = prior_arrays, risk_parameters, updater
        self.initial_bounds, self.shared_cache, self.prerequisites = initial_bounds, shared_cache, prerequisites
        self.lowered_indices: list[int] = []
        self.unusable_count = 0
        self.lower_bound = initial_bounds + make_doubles(size - len(initial_bounds), INF)
        self.status = make_ints(size, OPEN)
        self.cached_cost = make_doubles(size, 0.0)
        self.cached_probability = make_doubles(size, -1.0)  # that `cached_cost` is for
        self.effort_override = self.effort_factor = make_doubles(0, 0.0)  # each is allocated on first use
        self.success_probability = 1.0  # of the row that `evaluate_cost` last read, with its prerequisites' fractions

    def _set_override(self, index: int, cost: float, probability: float, effort: float) -> None:
        if not len(self.effort_override):
            self.effort_override = make_doubles(len(self.status), -1.0)
        self.effort_override[index] = effort
        self.cached_probability[index] = probability
        self.cached_cost[index] = self.risk_parameters.clamp_cost(cost)

    def _has_override(self, index: int) -> bool:
        return len(self.effort_override) > 0 and self.effort_override[index] >= 0.0

    def set_offer(self, index: int, cost: float, probability: float, effort: float, is_probe: bool) -> None:
        """Give row `index` the heuristic cost of an offer. If `is_probe`, it can only be a prerequisite."""
        effort_cost = self.risk_parameters.compute_effort_cost(effort, probability)
        self._set_override(index, cost + effort_cost, probability, effort)
        self.lower_bound[index] = INF if is_probe else self.cached_cost[index]

    def append_rows(self, first_row: int, row_count: int) -> None:
        """Make space for offers from `first_row` up to `row_count`. Spare rows are unusable."""
        if row_count > len(self.status):
            capacity = 2 * row_count
            self.sample_columns = copy_into(self.sample_columns, make_ints(capacity, NO_SAMPLE_COLUMN))
            self.status = copy_into(self.status, make_ints(capacity, OPEN))
            self.lower_bound = copy_into(self.lower_bound, make_doubles(capacity, INF))
            self.cached_cost = copy_into(self.cached_cost, make_doubles(capacity, 0.0))
            self.cached_probability = copy_into(self.cached_probability, make_doubles(capacity, -1.0))
            self.effort_override = copy_into(self.effort_override, make_doubles(capacity, -1.0))
        self.lowered_indices += range(first_row, row_count)

    def exclude_row(self, index: int) -> None:
        """Keep row `index` out of every plan, since it has become a probe."""
        self.lower_bound[index] = INF

    def set_estimate(self, index: int, cost: float, probability: float, effort: float) -> None:
        """Override row `index` with the heuristic `cost`, `probability` and `effort` of its next solve."""
        if self.lower_bound[index] == INF and (
            probability > self.cached_probability[index] or effort < self.get_effort(index)
        ):
            self.lowered_indices.append(index)  # a prerequisite, whose dependents' costs fall
        self._set_override(index, cost, probability, effort)
        self.status[index] = OPEN
        self._set_lower_bound(index, self.cached_cost[index])

    def _set_lower_bound(self, index: int, cost: float) -> None:
        """Set `lower_bound[index]` unless it is infinite, and record a decrease in `lowered_indices`."""
        if self.lower_bound[index] < INF:
            if cost < self.lower_bound[index]:
                self.lowered_indices.append(index)
            self.lower_bound[index] = cost

    def set_effort_factor(self, index: int, factor: float) -> None:
        """Multiply the effort of row `index` by `factor`, the expected solves for one outcome that has not expired."""
        if not len(self.effort_factor):
            self.effort_factor = make_doubles(self.prior_arrays.size, 1.0)
        self.effort_factor[index] = factor
        if not self._has_override(index):
            self.cached_probability[index] = -1.0

    def is_open(self, index: int) -> bool:
        """Return whether row `index` has no outcome."""
        return self.status[index] == OPEN

    def set_outcome(self, index: int, cost: float) -> None:
        """Fix the `cost` of row `index`. Infinity makes it unusable."""
        self.status[index] = UNUSABLE if cost == INF else FEASIBLE
        self.unusable_count += cost == INF
        self._set_lower_bound(index, cost)

    def get_probability(self, index: int) -> float:
        """Return the posterior probability of a good outcome for row `index`, given feasible prerequisites."""
        if self._has_override(index):
            return self.cached_probability[index]
        return self.updater.compute_posterior(index, self.prior_arrays.probability[index])

    def _can_fail(self, index: int) -> bool:
        return self._has_override(index) or self.prior_arrays.high_offset[index] == INF

    def get_failure_probability(self, index: int) -> float:
        """Return the posterior probability that row `index` is infeasible."""
        return 1.0 - self.get_probability(index) if self._can_fail(index) else 0.0

    def get_effort(self, index: int) -> float:
        """Return the expected effort of one solve of row `index`, without the factor from `set_effort_factor`."""
        if self._has_override(index):
            return self.effort_override[index]
        return self.prior_arrays.effort[index] * self.updater.get_effort_factor(index)

    def evaluate_cost(self, index: int) -> float:
        """Return the cost of row `index` plus its open prerequisites' effort costs; set `success_probability`."""
        cost = self.lower_bound[index]
        self.success_probability = 1.0
        if cost == INF:
            return cost
        if self.status[index] == OPEN:
            probability = self.get_probability(index)
            if probability != self.cached_probability[index]:
                offset, factor = self.updater.get_cost_offset(index), self.updater.get_effort_factor(index)
                if len(self.effort_factor):
                    factor *= self.effort_factor[index]
                value = self.risk_parameters.compute_heuristic_cost(
                    self.prior_arrays, index, probability, offset, factor
                )
                self.cached_cost[index], self.cached_probability[index] = value, probability
            if self.cached_cost[index] > cost:
                cost = self.cached_cost[index]
            if self._can_fail(index):
                self.success_probability = probability
        return cost + self._sum_prerequisite_costs(index) if index < self.prerequisites.size else cost

    def _sum_prerequisite_costs(self, index: int) -> float:
        """Sum open prerequisites' effort costs; update `success_probability`, or `lower_bound` if one is unusable."""
        arrays, total = self.prerequisites, 0.0
        for entry in range(arrays.offsets[index], arrays.offsets[index + 1]):
            prerequisite = arrays.indices[entry]
            if self.status[prerequisite] == UNUSABLE:
                self.lower_bound[index] = INF
                return INF
            if self.status[prerequisite] == OPEN:
                probability = 1.0 - self.get_failure_probability(prerequisite)
                total += arrays.fractions[entry] * self._get_effort_cost(prerequisite, probability)
                self.success_probability *= 1.0 - arrays.fractions[entry] * (1.0 - probability)
        return total

    def _get_effort_cost(self, index: int, probability: float) -> float:
        """Return a prerequisite's effort cost. A row that is in no plan has no other use for `cached_cost`."""
        if self.lower_bound[index] < INF or self._has_override(index):
            return self.risk_parameters.compute_effort_cost(self.get_effort(index), probability)
        if probability != self.cached_probability[index]:
            self.cached_cost[index] = self.risk_parameters.compute_effort_cost(self.get_effort(index), probability)
            self.cached_probability[index] = probability
        return self.cached_cost[index]
