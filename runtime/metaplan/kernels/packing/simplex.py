"""The LP relaxation of set packing, by the bounded-variable dual simplex method.

Minimizes c·x subject to Ax + s = 0 and lower <= (x, s) <= upper. Slack s[i] is variable `column_count + i`. All
variables are boxed, so bound flips make any basis dual feasible, and it can warm-start after any change.
"""

from typing import Any

from ..arrays import make_doubles, make_ints
from ..graph.heap import Heap
from ..step_counter import StepCounter

INF = float("inf")
PRIMAL_TOLERANCE = 1e-7  # absolute, since rows are scaled
PIVOT_TOLERANCE = 1e-7
ZERO_TOLERANCE = 1e-13  # for entries of the inverse of a 0/1 basis
RESTART_PIVOTS = 3000  # plus 10 per row. The basis is then reset, since rounding errors accumulate in its inverse.


class DualSimplex:
    """Column j of A has `amounts[k]` in the row `row_indices[k]`, for offsets[j] <= k < offsets[j + 1].

    A column with an infinite cost is fixed at 0. Call `reset_basis` or `inherit_basis` before the first solve.
    """

    def __init__(self, cost: Any, offsets: Any, row_indices: Any, amounts: Any, min_uses: Any, max_uses: Any) -> None:
        column_count, row_count = len(cost), len(min_uses)
        self.column_count = column_count
        self.row_count = row_count
        self.cost = cost
        self.offsets = offsets
        self.row_indices = row_indices
        self.amounts = amounts
        self.lower = make_doubles(column_count + row_count, 0.0)
        self.upper = make_doubles(column_count + row_count, 1.0)
        for row in range(row_count):
            self.lower[column_count + row] = -max_uses[row]
            self.upper[column_count + row] = -min_uses[row]
        self.value = make_doubles(column_count + row_count, 0.0)
        self.reduced_cost = make_doubles(column_count + row_count, 0.0)
        self.pivot_row = make_doubles(column_count + row_count, 0.0)
        self.basis_row = make_ints(column_count + row_count, -1)  # -1 if nonbasic
        self.free_variables = make_ints(column_count + row_count, 0)  # the variables that are not fixed
        self.free_count = 0
        self.basis = make_ints(row_count, 0)
        self.edge_weight = make_doubles(row_count, 1.0)  # the squared norm of each row of the inverse
        self.dual = make_doubles(row_count, 0.0)
        self.rhs_delta = make_doubles(row_count, 0.0)
        self.nonzeros = make_ints(row_count, 0)
        self.heap = Heap(column_count + row_count)
        self.dual_tolerance = INF
        for column in range(column_count):
            if self.cost[column] == INF:
                self.upper[column] = 0.0
            elif self.cost[column] != 0.0 and 1e-11 * abs(self.cost[column]) < self.dual_tolerance:
                self.dual_tolerance = 1e-11 * abs(self.cost[column])
        if self.dual_tolerance == INF:
            self.dual_tolerance = 1e-11

    def reset_basis(self) -> None:
        """Make the slacks basic."""
        self.pivot_count = 0
        self.inverse = make_doubles(self.row_count * self.row_count, 0.0)
        for column in range(self.column_count):
            self.basis_row[column] = -1
        for row in range(self.row_count):
            self.inverse[row * self.row_count + row] = 1.0
            self._set_basic(row, self.column_count + row)
            self.edge_weight[row] = 1.0
            self.dual[row] = 0.0

    def _set_basic(self, row: int, variable: int) -> None:
        self.basis[row] = variable
        self.basis_row[variable] = row

    def inherit_basis(self, previous: "DualSimplex", positions: Any) -> None:
        """Start from the basis of `previous`, whose rows are the first rows here, and whose column j is `positions[j]`.

        If the rows are the same, the inverse is shared, so `previous` cannot be solved again.
        """
        row_count, previous_count = self.row_count, previous.row_count
        self.pivot_count = previous.pivot_count
        inverse, dual = previous.inverse, self.dual
        for row in range(previous_count):
            variable, cost = previous.basis[row], 0.0
            if variable < previous.column_count:
                self._set_basic(row, positions[variable])
                cost = self.cost[positions[variable]]
                if cost == INF:  # any cost suits a fixed column, and its last one disturbs the duals least
                    cost = previous.cost[variable]
            else:
                self._set_basic(row, variable - previous.column_count + self.column_count)
            self.edge_weight[row] = previous.edge_weight[row]
            if cost != 0.0 and cost < INF:
                for item in range(previous_count):
                    dual[item] += cost * inverse[row * previous_count + item]
        self.inverse = inverse
        if row_count > previous_count:
            self._extend_inverse(previous_count)

    def _extend_inverse(self, previous_count: int) -> None:
        """Make the slack of each row from `previous_count` basic, and border the inverse with those rows."""
        row_count, previous = self.row_count, self.inverse
        self.inverse = make_doubles(row_count * row_count, 0.0)
        inverse = self.inverse
        for row in range(previous_count):
            for item in range(previous_count):
                inverse[row * row_count + item] = previous[row * previous_count + item]
            column = self.basis[row]
            if column < self.column_count:
                for index in range(self.offsets[column], self.offsets[column + 1]):
                    added, amount = self.row_indices[index], self.amounts[index]
                    for item in range(previous_count if added >= previous_count else 0):
                        inverse[added * row_count + item] -= amount * inverse[row * row_count + item]
        for row in range(previous_count, row_count):
            self._set_basic(row, self.column_count + row)
            inverse[row * row_count + row] = 1.0
            for item in range(previous_count):
                self.edge_weight[row] += inverse[row * row_count + item] * inverse[row * row_count + item]

    def compute_bound(self) -> float:
        """Update `reduced_cost`, and return the Lagrangian bound, which is valid for any duals despite rounding."""
        total, dual = 0.0, self.dual
        for variable in range(self.column_count + self.row_count):
            if self.upper[variable] == 0.0 and self.lower[variable] == 0.0:
                continue
            cost = self.cost[variable] if variable < self.column_count else 0.0
            reduced = cost - self._dot_column(dual, 0, variable)
            self.reduced_cost[variable] = reduced
            total += reduced * (self.upper[variable] if reduced < 0.0 else self.lower[variable])
        return total

    def _dot_column(self, vector: Any, start: int, variable: int) -> float:
        if variable >= self.column_count:
            return vector[start + variable - self.column_count]
        total = 0.0
        for index in range(self.offsets[variable], self.offsets[variable + 1]):
            total += vector[start + self.row_indices[index]] * self.amounts[index]
        return total

    def solve_relaxation(self, cutoff: float, counter: StepCounter, has_incumbent: bool) -> float:
        """Return a lower bound, or infinity if infeasible. Stop at the optimum, above `cutoff`, or by `counter`."""
        if self.pivot_count > RESTART_PIVOTS + 10 * self.row_count:
            self.reset_basis()
        self.objective = self.compute_bound()
        self._assign_nonbasic()
        entry_count = self.offsets[self.column_count]
        counter.add_steps(2 * entry_count + self.row_count * self.row_count // 2)
        steps_per_variable = 2 + entry_count // (self.column_count + 1)
        for _ in range(10 * self.row_count + 50):  # degenerate pivots could cycle
            row = self._select_leaving_row()
            if row < 0 or self.objective > cutoff:
                break
            entering = self._select_entering(row)
            if entering < 0:
                return INF
            steps = self._pivot_basis(row, entering) + steps_per_variable * (self.free_count + self.row_count)
            if counter.add_and_poll(steps, has_incumbent) or (has_incumbent and counter.has_reached_limit(INF)):
                break
        return self.compute_bound()

    def _assign_nonbasic(self) -> None:
        """Set each nonbasic variable to the bound that its reduced cost favours, and solve for the basic variables."""
        self.free_count = 0
        for variable in range(self.column_count + self.row_count):
            if self.lower[variable] < self.upper[variable]:
                self.free_variables[self.free_count] = variable
                self.free_count += 1
            if self.basis_row[variable] >= 0:
                self.value[variable] = 0.0
                continue
            if self.reduced_cost[variable] < -self.dual_tolerance:
                self.value[variable] = self.upper[variable]
            elif self.reduced_cost[variable] > self.dual_tolerance or self.value[variable] != self.upper[variable]:
                self.value[variable] = self.lower[variable]
            self._accumulate_delta(variable, self.value[variable])
        self._apply_delta()

    def _accumulate_delta(self, variable: int, change: float) -> None:
        if variable >= self.column_count:
            self.rhs_delta[variable - self.column_count] += change
        elif change != 0.0:
            for index in range(self.offsets[variable], self.offsets[variable + 1]):
                self.rhs_delta[self.row_indices[index]] += change * self.amounts[index]

    def _apply_delta(self) -> None:
        count = 0
        for item in range(self.row_count):
            if self.rhs_delta[item] != 0.0:
                self.nonzeros[count] = item
                count += 1
        for row in range(self.row_count if count else 0):
            change = 0.0
            for index in range(count):
                column = self.nonzeros[index]
                change += self.inverse[row * self.row_count + column] * self.rhs_delta[column]
            self.value[self.basis[row]] -= change
        for index in range(count):
            self.rhs_delta[self.nonzeros[index]] = 0.0

    def _compute_violation(self, variable: int) -> float:
        """Return value − upper if above the upper bound, value − lower if below the lower bound, and otherwise 0."""
        value = self.value[variable]
        if value > self.upper[variable] + PRIMAL_TOLERANCE:
            return value - self.upper[variable]
        return value - self.lower[variable] if value < self.lower[variable] - PRIMAL_TOLERANCE else 0.0

    def _select_leaving_row(self) -> int:
        """Return the row chosen by dual steepest-edge pricing, or -1 at the optimum."""
        best, best_score = -1, 0.0
        for row in range(self.row_count):
            violation = self._compute_violation(self.basis[row])
            if violation * violation > best_score * self.edge_weight[row] and violation != 0.0:
                best, best_score = row, violation * violation / max(PRIMAL_TOLERANCE, self.edge_weight[row])
        return best

    def _select_entering(self, row: int) -> int:
        """Return the variable chosen by the bound-flipping ratio test, or -1 if the dual is unbounded."""
        violation = self._compute_violation(self.basis[row])
        sign = 1.0 if violation > 0.0 else -1.0
        heap, inverse = self.heap, self.inverse
        heap.size = 0
        for index in range(self.free_count):
            variable = self.free_variables[index]
            if self.basis_row[variable] < 0:
                slope = self.pivot_row[variable] = self._dot_column(inverse, row * self.row_count, variable)
                signed_slope = sign * slope if self.value[variable] == self.lower[variable] else -sign * slope
                if signed_slope > PIVOT_TOLERANCE:
                    heap.push((abs(self.reduced_cost[variable]) + self.dual_tolerance) / signed_slope, variable)
        remaining, step = abs(violation), 0.0
        while heap.size > 0:
            variable = heap.pop()
            ratio = abs(self.reduced_cost[variable] / self.pivot_row[variable])
            self.objective += remaining * (ratio - step)
            step = ratio
            span = self.upper[variable] - self.lower[variable]
            remaining -= abs(self.pivot_row[variable]) * span
            if remaining <= PRIMAL_TOLERANCE:
                self._apply_delta()
                return variable
            change = span if self.value[variable] == self.lower[variable] else -span
            self.value[variable] += change
            self._accumulate_delta(variable, change)
        self._apply_delta()
        return -1

    def _pivot_basis(self, row: int, entering: int) -> int:
        """Replace the basic variable of `row` with `entering`, and return the step count."""
        row_count, leaving, start = self.row_count, self.basis[row], row * self.row_count
        pivot = self.pivot_row[entering]
        step = self.reduced_cost[entering] / pivot
        for index in range(self.free_count):
            variable = self.free_variables[index]
            if self.basis_row[variable] < 0:
                self.reduced_cost[variable] -= step * self.pivot_row[variable]
        self.reduced_cost[leaving] = -step
        target = self.upper[leaving] if self.value[leaving] > self.upper[leaving] else self.lower[leaving]
        change = (self.value[leaving] - target) / pivot
        count, squared_norm = 0, 0.0
        for item in range(row_count):
            if abs(self.inverse[start + item]) > ZERO_TOLERANCE:
                self.dual[item] += step * self.inverse[start + item]
                self.inverse[start + item] /= pivot
                squared_norm += self.inverse[start + item] * self.inverse[start + item]
                self.nonzeros[count] = item
                count += 1
            else:
                self.inverse[start + item] = 0.0
        self.edge_weight[row] = squared_norm
        steps, inverse = row_count, self.inverse
        for other in range(row_count):
            factor = self._dot_column(inverse, other * row_count, entering)
            if other != row and abs(factor) > ZERO_TOLERANCE:
                self.value[self.basis[other]] -= factor * change
                self._subtract_row(other, factor, row, count)
                steps += count
        self.value[leaving] = target
        self.value[entering] += change
        self.basis_row[leaving] = -1
        self._set_basic(row, entering)
        self.pivot_count += 1
        return steps

    def _subtract_row(self, target: int, factor: float, source: int, count: int) -> None:
        """Set inverse[target] -= factor × inverse[source], whose nonzero columns are `nonzeros[:count]`."""
        target_offset, source_offset = target * self.row_count, source * self.row_count
        product = 0.0
        for index in range(count):
            item = self.nonzeros[index]
            entry = self.inverse[source_offset + item]
            product += entry * self.inverse[target_offset + item]
            self.inverse[target_offset + item] -= factor * entry
        self.edge_weight[target] += factor * (factor * self.edge_weight[source] - 2.0 * product)
