"""Set packing by depth-first branch and bound on the linear relaxation."""

from typing import Any

from ..arrays import make_doubles, make_ints
from ..step_counter import StepCounter
from .simplex import DualSimplex

INF = float("inf")
RELATIVE_TOLERANCE = 1e-11  # relative optimality gap
INTEGRALITY_TOLERANCE = 1e-6
NODE_STEPS = 12  # the work of a node for each column, besides its relaxation


class Incumbent:
    """The best `plan` that rounding has found, which satisfies the first `row_count` rows of each relaxation.

    Only a plan that costs less than `cutoff` counts as better.
    """

    def __init__(self, row_count: int) -> None:
        self.plan: list[Any] | None = None
        self.cost = self.cutoff = INF
        self.tolerance = self.cost_gcd = 0.0
        self.row_count = row_count
        self.row_usage = make_doubles(row_count, 0.0)

    def set_cost_gcd(self, cost_gcd: float) -> None:
        """Assume that `cost_gcd`, which may be 0, divides every cost, and so is the minimum improvement."""
        self.cost_gcd = cost_gcd
        self.cutoff = self.cost - max(self.tolerance, cost_gcd * (1.0 - INTEGRALITY_TOLERANCE) - self.tolerance)

    def round_relaxation(self, relaxation: DualSimplex, columns: list[Any]) -> None:
        """Round greedily: values above 0.5 first, then other nonzero ones, then the rest. `plan` is from `columns`."""
        for row in range(self.row_count):
            self.row_usage[row] = 0.0
        plan, total, magnitude = [], 0.0, 0.0
        for phase in range(3):
            for column in range(relaxation.column_count):
                is_free = relaxation.lower[column] < relaxation.upper[column]
                value = relaxation.value[column] if is_free else relaxation.lower[column]
                column_phase = 0 if value > 0.5 else 1 if value > INTEGRALITY_TOLERANCE else 2
                if column_phase == phase and self._try_add_column(relaxation, column, phase == 0):
                    plan.append(columns[column])
                    total += relaxation.cost[column]
                    magnitude += abs(relaxation.cost[column])
        for row in range(self.row_count):
            if self.row_usage[row] < -relaxation.upper[relaxation.column_count + row]:
                return
        if total < self.cost:
            self.plan, self.cost, self.tolerance = plan, total, RELATIVE_TOLERANCE * magnitude
            self.set_cost_gcd(self.cost_gcd)

    def _try_add_column(self, relaxation: DualSimplex, column: int, is_selected: bool) -> bool:
        """Add `column` if it fits and `is_selected`, has a negative cost, or covers an unmet required item."""
        if relaxation.cost[column] == INF:
            return False
        is_selected = is_selected or relaxation.cost[column] < 0.0
        for index in range(relaxation.offsets[column], relaxation.offsets[column + 1]):
            row = relaxation.row_indices[index]
            if row < self.row_count:
                if self.row_usage[row] + relaxation.amounts[index] > -relaxation.lower[relaxation.column_count + row]:
                    return False
                is_selected = is_selected or self.row_usage[row] < -relaxation.upper[relaxation.column_count + row]
        if is_selected:
            for index in range(relaxation.offsets[column], relaxation.offsets[column + 1]):
                if relaxation.row_indices[index] < self.row_count:
                    self.row_usage[relaxation.row_indices[index]] += relaxation.amounts[index]
        return is_selected


class BranchAndBound:
    """One search that improves `incumbent`, over `columns` sorted by cost. `trail` is the stack of changed bounds.

    The last row of `relaxation` counts the selected columns. The root branches on that count if it is fractional, which
    refutes at once what branching on columns cannot: that 31 items make 15.5 pairs.
    """

    def __init__(self, relaxation: DualSimplex, columns: list[Any], incumbent: Incumbent) -> None:
        self.relaxation, self.columns, self.incumbent = relaxation, columns, incumbent
        column_count = self.relaxation.column_count
        self.count_variable = column_count + self.relaxation.row_count - 1
        self.trail = make_ints(column_count + 1, 0)
        self.trail_size = 0
        # By depth: the branching variable, the trail size before it, its LP value, the LP bound, and the direction.
        self.branch_variable = make_ints(column_count + 2, 0)
        self.trail_mark = make_ints(column_count + 2, 0)
        self.branch_value = make_doubles(column_count + 2, 0.0)
        self.branch_bound = make_doubles(column_count + 2, 0.0)
        self.branch_direction = make_ints(column_count + 2, 0)
        # Bound gain per unit change, at 2 × column + direction (0 down, 1 up). The last pair is over all columns.
        self.pseudocost_sum = make_doubles(2 * column_count + 2, 0.0)
        self.pseudocost_count = make_doubles(2 * column_count + 2, 0.0)
        cost_gcd = 0.0
        for column in range(column_count):
            other = abs(self.relaxation.cost[column])
            while 0.0 < other < INF:
                cost_gcd, other = other, cost_gcd % other
        self.incumbent.set_cost_gcd(cost_gcd)

    def find_optimum(self, counter: StepCounter) -> float:
        """Search until the incumbent is optimal or `counter` ends it, and return a lower bound on the optimum."""
        relaxation, incumbent = self.relaxation, self.incumbent
        depth = 0
        while True:
            bound = relaxation.solve_relaxation(incumbent.cutoff, counter, incumbent.plan is not None)
            if depth > 0:
                self._update_pseudocosts(depth - 1, bound)
            variable = -1
            if bound < incumbent.cutoff:
                incumbent.round_relaxation(relaxation, self.columns)
            open_bound = self._compute_open_bound(depth, bound)
            has_plan = incumbent.plan is not None
            if counter.add_and_poll(NODE_STEPS * relaxation.column_count, has_plan):
                return open_bound
            if has_plan and counter.has_reached_limit(incumbent.cost - open_bound):
                return open_bound
            if bound < incumbent.cutoff:
                self._fix_by_reduced_cost(bound)
                variable = self.count_variable if depth == 0 and self._is_count_fractional() else self._select_column()
                if variable < 0:
                    incumbent.round_relaxation(relaxation, self.columns)
            if variable >= 0:
                self.branch_variable[depth], self.branch_value[depth] = variable, relaxation.value[variable]
                self.trail_mark[depth], self.branch_bound[depth] = self.trail_size, bound
                self._take_branch(depth, 1)
                depth += 1
                continue
            while depth > 0 and not self._has_open_branch(depth - 1):
                depth -= 1
            if depth == 0:
                return incumbent.cost
            self._undo_fixes(self.trail_mark[depth - 1])
            self._take_branch(depth - 1, 0)

    def _has_open_branch(self, depth: int) -> bool:
        return self.branch_direction[depth] == 1 and self.branch_bound[depth] < self.incumbent.cutoff

    def _compute_open_bound(self, depth: int, bound: float) -> float:
        """Return the minimum of the incumbent's cost and the bounds of the open nodes. The current one has `bound`."""
        result = bound if bound < self.incumbent.cutoff else self.incumbent.cost
        for level in range(depth):
            if self._has_open_branch(level):
                result = min(result, self.branch_bound[level])
        return result

    def _is_count_fractional(self) -> bool:
        count = -self.relaxation.value[self.count_variable]
        is_in_range = 0.0 < count < self.relaxation.column_count
        return is_in_range and INTEGRALITY_TOLERANCE < count % 1.0 < 1.0 - INTEGRALITY_TOLERANCE

    def _take_branch(self, depth: int, direction: int) -> None:
        """Round the branching variable of `depth` up if `direction` is 1, and down if it is 0."""
        relaxation, variable = self.relaxation, self.branch_variable[depth]
        self.branch_direction[depth] = direction
        if variable != self.count_variable:
            self._fix_column(variable, 1.0 if direction else 0.0)
            return
        count = -self.branch_value[depth]  # a slack is minus its row's activity
        count -= count % 1.0
        relaxation.lower[variable] = -count if direction else -1.0 * relaxation.column_count
        relaxation.upper[variable] = 0.0 if direction else -count - 1.0

    def _fix_column(self, column: int, value: float) -> None:
        self.relaxation.lower[column] = self.relaxation.upper[column] = value
        self.trail[self.trail_size] = column
        self.trail_size += 1

    def _undo_fixes(self, mark: int) -> None:
        while self.trail_size > mark:
            self.trail_size -= 1
            self.relaxation.lower[self.trail[self.trail_size]] = 0.0
            self.relaxation.upper[self.trail[self.trail_size]] = 1.0

    def _fix_by_reduced_cost(self, bound: float) -> None:
        """Fix each free column for which bound + |reduced cost| >= cutoff."""
        relaxation = self.relaxation
        for column in range(relaxation.column_count):
            reduced = relaxation.reduced_cost[column]
            if relaxation.lower[column] < relaxation.upper[column] and bound + abs(reduced) >= self.incumbent.cutoff:
                self._fix_column(column, 1.0 if reduced < 0.0 else 0.0)

    def _update_pseudocosts(self, depth: int, bound: float) -> None:
        column, direction = self.branch_variable[depth], self.branch_direction[depth]
        change = abs(direction - self.branch_value[depth])
        gain = min(bound, self.incumbent.cutoff) - self.branch_bound[depth]
        if column != self.count_variable and change > INTEGRALITY_TOLERANCE and 0.0 <= gain < INF:
            for index in (2 * column + direction, 2 * self.relaxation.column_count + direction):
                self.pseudocost_sum[index] += gain / change
                self.pseudocost_count[index] += 1.0

    def _estimate_pseudocost(self, column: int, direction: int) -> float:
        """Return the column's mean pseudocost, with the mean over all columns as one prior observation."""
        global_index, column_index = 2 * self.relaxation.column_count + direction, 2 * column + direction
        total = self.pseudocost_sum[global_index]
        mean = total / self.pseudocost_count[global_index] if total > 0.0 else self.relaxation.dual_tolerance
        return (self.pseudocost_sum[column_index] + mean) / (self.pseudocost_count[column_index] + 1.0)

    def _select_column(self) -> int:
        """Return the free column with the highest product of estimated bound gains, or -1 if none is free."""
        relaxation = self.relaxation
        best, best_score = -1, -1.0
        for column in range(relaxation.column_count):
            if relaxation.lower[column] < relaxation.upper[column]:
                value = relaxation.value[column]
                score = 0.0
                if INTEGRALITY_TOLERANCE < value < 1.0 - INTEGRALITY_TOLERANCE:
                    down_gain = value * self._estimate_pseudocost(column, 0)
                    score = down_gain * (1.0 - value) * self._estimate_pseudocost(column, 1)
                if score > best_score:
                    best, best_score = column, score
        return best
