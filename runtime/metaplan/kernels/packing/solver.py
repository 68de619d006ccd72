"""Set packing under costs that change, and columns that are added, between searches.

Columns that share no constraining row are in separate components. A component keeps its plan and its simplex basis, and
is searched again only after a change that could matter. A large one is searched in a core of the columns with the
lowest reduced costs (sifting), so the work of a search hardly grows with the column count.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from ..arrays import make_doubles, make_ints
from ..graph.heap import Heap
from ..inference.costs import Costs
from ..step_counter import StepCounter
from .branch_and_bound import BranchAndBound, Incumbent
from .simplex import DualSimplex

INF = float("inf")
MAX_SCALED_CAPACITY = 64.0
MIN_CORE_SIZE, CORE_COLUMNS_PER_ROW, CORE_GROWTH = 200, 4, 4
MAX_PRICING_ROUNDS = 40  # in one search, since degenerate rounds could cycle
PRICING_INTERVAL = 8  # the steps of a component's searches over those of pricing all its columns
PRICING_TOLERANCE = 1e-9  # relative to the bound
COLUMN_STEPS, ENTRY_STEPS, RELAXATION_STEPS = 10, 2, 5000  # the work of reading or allocating each


class Row:
    """A plan's entries sum to between `minimum` and `capacity`. They are amounts times `scale`, a power of two.

    A row is *constraining*, and has a `component`, once it has a minimum or its `demand` exceeds its capacity. Until
    then `pending` has its columns. `cover` is the same item's row that counts its columns, if it needs one.
    """

    def __init__(self, minimum: float, capacity: float) -> None:
        self.scale = 1.0
        while MAX_SCALED_CAPACITY < capacity * self.scale < INF:
            self.scale *= 0.5
        self.minimum, self.capacity = minimum, capacity * self.scale
        self.demand = self.entry_gcd = self.dual = self.discount = 0.0
        self.position = -1
        self.component: Any = None
        self.cover: Any = None
        self.pending: list[Column] = []

    def compute_maximum(self) -> float:
        """Return `capacity` rounded down to a sum that the entries can have, or a finite substitute for infinity."""
        if self.capacity == INF:
            return self.demand + 1.0
        return self.capacity - self.capacity % self.entry_gcd if self.entry_gcd > 0.0 else self.capacity


class Column:
    """Sub-problem `index`, or a penalty if that is negative. `cost` includes `offset`, and is infinite if useless."""

    def __init__(self, index: int) -> None:
        self.index, self.position = index, -1
        self.rows: list[Row] = []
        self.entries: list[float] = []
        self.cost, self.offset, self.reduced_cost = INF, 0.0, 0.0
        self.has_required_row = self.is_selected = False
        self.component: Any = None

    def apply_offset(self, cost: float) -> float:
        """Return `cost` plus `offset`, or infinity if no optimal plan needs the column at that cost."""
        cost += self.offset
        return cost if cost < 0.0 or self.has_required_row else INF

    def compute_reduced_cost(self) -> float:
        """Return `cost` less the entries at their rows' duals."""
        total = self.cost
        for index in range(len(self.rows)):
            row, entry = self.rows[index], self.entries[index]
            total -= row.dual * entry
        return total


class Component:
    """Constraining `rows`, with their `columns` and the result of the latest search.

    `plan` costs at most `gap` more than the optimum, and `dual_gap` more than the Lagrangian bound at the rows' duals.
    `relaxation` is over `relaxed_columns`, and the next one will be over `core`.
    """

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.columns: list[Column] = []
        self.core: list[Column] = []
        self.relaxed_columns: list[Column] = []
        self.plan: list[Column] = []
        self.relaxation: Any = None
        self.gap = self.dual_gap = INF
        self.dual_bound = self.excluded_bound = -INF  # of all plans, and of those with a column outside `core`
        self.pricing_credit = 0  # the steps of searches since all columns were priced
        self.is_changed = self.is_infeasible = self.is_final = False

    def find_plan(self, costs: Any, counter: StepCounter, is_final: bool) -> Any:
        """Return the best plan that a search finds within the limit of `counter`, or None; set `gap`.

        Unless `is_final`, a search that has a plan stays in the core. `costs`, unless None, has the current costs.
        """
        counter.restart_limit()
        self.gap = self.dual_gap = INF
        first_step, incumbent = counter.step_count, Incumbent(len(self.rows))
        size = MIN_CORE_SIZE + CORE_COLUMNS_PER_ROW * len(self.rows) + len(self.plan)
        if len(self.columns) <= size:
            self.core = self.columns[:]
        elif len(self.core) > 2 * size:
            self._select_core(self.columns, size, counter)
        is_complete = is_final or len(self.columns) <= size
        is_complete = is_complete or self.pricing_credit > PRICING_INTERVAL * COLUMN_STEPS * len(self.columns)
        round_count = 0
        while True:
            round_count += 1
            bound = self._solve_root(costs, incumbent, counter)
            is_complete = is_complete or incumbent.plan is None
            if bound == INF and incumbent.plan is None:
                if size >= len(self.columns) and len(self.core) == len(self.columns):
                    return None
                size, self.core = len(self.columns), self.columns[:]
                continue
            self._select_core(self.columns if is_complete else self.relaxed_columns, size, counter)
            is_improvable = self.dual_bound < bound - PRICING_TOLERANCE * abs(bound)
            if is_improvable and round_count < MAX_PRICING_ROUNDS and self._should_search(incumbent, -INF, counter):
                continue
            bound = self.dual_bound
            if self._should_search(incumbent, bound, counter):
                bound = max(bound, min(self._search_core(costs, incumbent, counter), self.excluded_bound))
            if self.excluded_bound >= incumbent.cutoff or not self._should_search(incumbent, bound, counter):
                break
            if incumbent.plan is not None and not is_final:
                break
            size *= CORE_GROWTH
        self.pricing_credit = 0 if is_complete else self.pricing_credit + counter.step_count - first_step
        if is_complete and incumbent.plan is not None:
            self.gap = incumbent.cost - bound if bound < incumbent.cutoff else 0.0
            self.dual_gap = max(incumbent.cost - self.dual_bound, 0.0)
        return incumbent.plan

    def _should_search(self, incumbent: Incumbent, bound: float, counter: StepCounter) -> bool:
        if counter.is_interrupted or bound >= incumbent.cutoff:
            return False
        return incumbent.plan is None or not counter.has_reached_limit(incumbent.cost - bound)

    def _solve_root(self, costs: Any, incumbent: Incumbent, counter: StepCounter) -> float:
        """Repair `plan`, solve and round the relaxation of `core`, set the rows' duals, and return its bound."""
        columns: list[Column] = []
        relaxation = self._build_relaxation(self.core, columns, costs, incumbent, False, counter)
        self.relaxation, self.relaxed_columns = relaxation, columns
        for position in range(len(columns)):
            column = columns[position]
            relaxation.value[position] = 1.0 if column.is_selected else 0.0
        incumbent.round_relaxation(relaxation, columns)
        bound = relaxation.solve_relaxation(INF, counter, incumbent.plan is not None)
        if bound < incumbent.cutoff:
            incumbent.round_relaxation(relaxation, columns)
        for row in self.rows:
            dual = relaxation.dual[row.position]
            row.dual = 0.0 if dual < 0.0 and row.capacity == INF else dual
        return bound

    def _select_core(self, columns: list[Column], size: int, counter: StepCounter) -> None:
        """Set `core` to the `size` of `columns` with the lowest reduced costs, and set the bounds over `columns`."""
        heap, bound, min_excluded, steps = Heap(size + 1), 0.0, INF, len(columns)
        for row in self.rows:
            bound += row.dual * (row.minimum if row.dual > 0.0 else row.compute_maximum())
        for index in range(len(columns)):
            column = columns[index]
            if column.cost < INF:
                reduced = column.reduced_cost = column.compute_reduced_cost()
                bound += min(reduced, 0.0)
                steps += COLUMN_STEPS + ENTRY_STEPS * len(column.rows)
                if heap.size == size and reduced >= -heap.keys[0]:
                    min_excluded = min(min_excluded, reduced)
                    continue
                if heap.size == size:
                    min_excluded = min(min_excluded, -heap.keys[0])
                    heap.pop()
                heap.push(-reduced, index)
        self.core = []
        for index in range(heap.size):
            self.core.append(columns[heap.items[index]])
        self.dual_bound, self.excluded_bound = bound, bound + max(min_excluded, 0.0)
        counter.add_steps(steps)

    def _search_core(self, costs: Any, incumbent: Incumbent, counter: StepCounter) -> float:
        """Branch on the columns of `core` that could improve `incumbent`, and return a bound on the core's plans."""
        candidates = []
        for column in self.core:
            if column.reduced_cost <= 0.0 or self.dual_bound + column.reduced_cost < incumbent.cutoff:
                candidates.append(column)
        columns: list[Column] = []
        relaxation = self._build_relaxation(candidates, columns, costs, incumbent, True, counter)
        bound = BranchAndBound(relaxation, columns, incumbent).find_optimum(counter)
        incumbent.set_cost_gcd(0.0)  # it does not hold for other columns
        return bound

    def _sort_columns(self, candidates: list[Column], columns: list[Column], costs: Any, incumbent: Incumbent) -> None:
        """Fill `columns` by cost with the usable `candidates`, the best plan, and what the last relaxation used."""
        previous, used = self.relaxation, []
        for position in range(len(self.relaxed_columns)):
            if previous.basis_row[position] >= 0 or previous.value[position] > 0.0:
                used.append(self.relaxed_columns[position])
        by_index, required_count = {}, len(used)
        used += self.plan if incumbent.plan is None else incumbent.plan
        used += candidates
        heap = Heap(len(used) + 1)
        for position in range(len(used)):
            column = used[position]
            if column.position < 0:
                if costs is not None and column.index >= 0:
                    column.cost = column.apply_offset(costs.evaluate_cost(column.index))
                if column.cost < INF or position < required_count:
                    column.position = 0
                    by_index[column.index] = column
                    heap.push(column.cost, column.index)
        while heap.size > 0:
            column = by_index[heap.pop()]
            column.position = len(columns)
            columns.append(column)

    def _build_relaxation(
        self,
        candidates: list[Column],
        columns: list[Column],
        costs: Any,
        incumbent: Incumbent,
        has_count_row: bool,
        counter: StepCounter,
    ) -> DualSimplex:
        """Return a relaxation with the last one's basis, and fill `columns` with its columns; see `_sort_columns`."""
        self._sort_columns(candidates, columns, costs, incumbent)
        positions = make_ints(len(self.relaxed_columns), -1)
        for position in range(len(self.relaxed_columns)):
            column = self.relaxed_columns[position]
            positions[position] = column.position
        row_count, entry_count = len(self.rows), len(columns)
        for column in columns:
            entry_count += len(column.rows)
        cost, offsets = make_doubles(len(columns), 0.0), make_ints(len(columns) + 1, 0)
        row_indices, entries = make_ints(entry_count, row_count), make_doubles(entry_count, 1.0)
        entry_count = 0
        for column in columns:
            for index in range(len(column.rows)):
                row = column.rows[index]
                if row.position >= 0:
                    row_indices[entry_count], entries[entry_count] = row.position, column.entries[index]
                    entry_count += 1
            entry_count += has_count_row  # whose entry the arrays were filled with
            cost[column.position], offsets[column.position + 1] = column.cost, entry_count
            column.position = -1
        minimums, maximums = [], []
        for row in self.rows:
            minimums.append(row.minimum)
            maximums.append(row.compute_maximum())
        if has_count_row:
            minimums.append(0.0)
            maximums.append(len(columns))
        relaxation = DualSimplex(cost, offsets, row_indices, entries, minimums, maximums)
        if self.relaxation is None:
            relaxation.reset_basis()
        else:
            relaxation.inherit_basis(self.relaxation, positions)
        steps = RELAXATION_STEPS + 4 * COLUMN_STEPS * len(columns) + ENTRY_STEPS * entry_count + row_count * row_count
        counter.add_steps(steps)
        return relaxation


class PackingSolver:
    """Sub-problem j takes `amounts[j]` units of the items `uses[j]`, or one of each if that is empty. Both may grow.

    A plan keeps within `capacities`, which default to 1. It takes each of `required`, and pays `penalties` for other
    items that it does not take. Every sub-problem is unusable until it is given a cost.
    """

    def __init__(
        self,
        uses: Sequence[Sequence[Hashable]],
        amounts: Sequence[Sequence[int]],
        capacities: Mapping[Any, int],
        required: Iterable[Hashable],
        penalties: Mapping[Any, float],
    ) -> None:
        self.uses, self.amounts, self.capacities, self.penalties = uses, amounts, capacities, penalties
        self.rows: dict[Hashable, Row] = {}
        self.columns: dict[int, Column] = {}
        self.selected: set[int] = set()
        self.changed: list[Component] = []
        self.unproven: dict[Component, None] = {}  # those with a gap
        self.required_row: Any = None  # all are in one component, since only it can be infeasible
        for item in required:
            if item not in self.rows:
                self._create_row(item, True)

    def _create_row(self, item: Hashable, is_required: bool) -> Row:
        """A penalty is a discount on the columns of an item with a capacity of 1, and otherwise a column."""
        capacity, penalty = self.capacities.get(item, 1), 0.0 if is_required else self.penalties.get(item, 0.0)
        row = cover = self.rows[item] = Row(1.0 if is_required and capacity == 1 else 0.0, capacity)
        if capacity == 1:
            row.discount = penalty
        elif is_required or penalty > 0.0:
            cover = row.cover = Row(1.0, INF)
        if is_required:
            self._constrain_row(cover, None if self.required_row is None else self.required_row.component)
            self.required_row = cover
        elif row.cover is not None:
            self._constrain_row(cover, None)
            column = Column(-len(self.rows))
            column.rows, column.entries, column.has_required_row = [cover], [1.0], True
            self._change_cost(column, penalty)
        return row

    def _create_column(self, index: int) -> Column:
        column = self.columns[index] = Column(index)
        items, amounts = self.uses[index], self.amounts[index]
        for position in range(len(items)):
            row = self.rows.get(items[position])
            if row is None:
                row = self._create_row(items[position], False)
            entry = amounts[position] * row.scale if amounts else row.scale
            column.rows.append(row)
            column.entries.append(entry)
            column.offset = INF if entry > row.capacity else column.offset - row.discount
            if row.cover is not None:
                column.rows.append(row.cover)
                column.entries.append(1.0)
            column.has_required_row = column.has_required_row or row.minimum > 0.0 or row.cover is not None
        return column

    def set_cost(self, index: int, cost: float) -> None:
        """Set the `cost` of sub-problem `index`. Infinity makes it unusable."""
        column = self.columns.get(index)
        if column is None:
            if cost == INF:
                return
            column = self._create_column(index)
        self._change_cost(column, column.apply_offset(cost))

    def update_costs(self, costs: Costs, indices: Iterable[int]) -> None:
        """Read `costs` for `indices`, which include all whose costs fell, and for the latest plan."""
        for index in indices:
            self.set_cost(index, costs.evaluate_cost(index))
        for index in sorted(self.selected):
            self.set_cost(index, costs.evaluate_cost(index))

    def _change_cost(self, column: Column, cost: float) -> None:
        """Only a rise in the plan, or a fall outside it to a reduced cost within the gap, can change the optimum."""
        previous, column.cost = column.cost, cost
        if cost == previous:
            return
        if column.component is None:
            self._attach_column(column)
        component = column.component
        if column.is_selected:
            if cost > previous:
                self._mark_changed(component)
        elif cost < previous and (component.is_changed or column.compute_reduced_cost() < component.dual_gap):
            component.core.append(column)
            self._mark_changed(component)

    def _mark_changed(self, component: Component) -> None:
        if not component.is_changed:
            component.is_changed = True
            self.changed.append(component)

    def _attach_column(self, column: Column) -> None:
        """Add `column` to its rows' demands, and merge the components that it links."""
        component = None
        for index in range(len(column.rows)):
            row, entry = column.rows[index], column.entries[index]
            row.demand += entry
            entry_gcd = row.entry_gcd
            while entry > 0.0 and entry != entry_gcd:
                entry_gcd, entry = entry, entry_gcd % entry
            if row.component is not None:
                component = self._merge_components(component, row.component)
                if entry_gcd != row.entry_gcd:
                    self._mark_changed(component)
            elif row.demand > row.capacity:
                component = self._constrain_row(row, component)
            else:
                row.pending.append(column)
            row.entry_gcd = entry_gcd
        if component is None:
            component = Component()
        column.component = component
        component.columns.append(column)

    def _constrain_row(self, row: Row, component: Any) -> Component:
        """Add `row` to the merge of `component`, which may be None, and those of its columns. Return that."""
        for column in row.pending:
            component = self._merge_components(component, column.component)
        if component is None:
            component = Component()
        row.component, row.position = component, len(component.rows)
        component.rows.append(row)
        self._mark_changed(component)
        return component

    def _merge_components(self, first: Any, second: Component) -> Component:
        """Move the smaller component into the larger, and return that. `first` may be None."""
        if first is None or first is second:
            return second
        if len(first.columns) + len(first.rows) < len(second.columns) + len(second.rows):
            first, second = second, first
        for row in second.rows:
            row.component, row.position = first, len(first.rows)
            first.rows.append(row)
        for column in second.columns:
            column.component = first
        first.columns += second.columns
        first.core += second.core
        first.plan += second.plan
        second.is_changed = False
        self.unproven.pop(second, None)
        self._mark_changed(first)
        return first

    def find_plan(self, costs: Any, counter: StepCounter, is_final: bool) -> list[int] | None:
        """Return the best plan within the limit of `counter`, or None if there is none or it interrupts; set its `gap`.

        `costs`, unless None, is read for rises. `is_final` also resumes the searches that ended early without it.
        """
        if is_final:
            for component in self.unproven:
                if not component.is_final:
                    self._mark_changed(component)
        if self.required_row is not None:
            component = self.required_row.component
            self._solve_component(component, costs, counter, is_final)
            if component.is_infeasible:
                return None
        components, self.changed = self.changed, []
        for component in components:
            self._solve_component(component, costs, counter, is_final)
        counter.gap = 0.0
        for component in self.unproven:
            counter.gap += component.gap
        return sorted(self.selected)

    def _solve_component(self, component: Component, costs: Any, counter: StepCounter, is_final: bool) -> None:
        if not component.is_changed:
            return
        if component.rows:
            plan = component.find_plan(costs, counter, is_final)
        else:
            column = component.columns[0]
            plan, component.gap, component.dual_gap = [column] if column.cost < 0.0 else [], 0.0, 0.0
        for column in component.plan:
            column.is_selected = False
            self.selected.discard(column.index)
        component.is_infeasible, component.plan = plan is None, plan or []
        for column in component.plan:
            column.is_selected = True
            if column.index >= 0:
                self.selected.add(column.index)
        component.is_changed, component.is_final = False, is_final and not counter.is_interrupted
        if counter.is_interrupted:
            self._mark_changed(component)
        if plan is not None and component.gap > 0.0:
            self.unproven[component] = None
        else:
            self.unproven.pop(component, None)
