"""An episode's incremental search among listed plans."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from math import inf

from ..kernels.inference.costs import HeuristicCosts
from ..state.episode_state import EpisodeState
from ..state.events import Offered
from .base import IncrementalSearch, MasterSearch, MasterSolution
from .changes import HeuristicChanges, UsableChanges

STEPS_IN_PYTHON = 20  # the work of adding one cost, where following an arc in a kernel is 1
HEAP_STEPS = 200  # the work of updating one plan's key

Plan = Sequence[int]
Entry = tuple[float, int, int]  # a plan's cost, its first row and its number, in the order that breaks ties


def list_offered_plans(offer: Offered) -> Sequence[tuple[int, ...]]:
    """Return the plans that `offer` adds. By default it is a plan by itself."""
    return offer.plans or [(offer.subproblem_index,)]


class ListedPlanSearch(IncrementalSearch):
    """Keeps the policy's `plans` and the offered ones in a heap, by keys that are at most their heuristic costs.

    A fall in a row's cost updates the keys of its plans. A rise is found when one of them reaches the top.
    """

    def __init__(self, state: EpisodeState, plans: Iterable[Plan]) -> None:
        self._state = state
        self._heuristic_changes, self._usable_changes = HeuristicChanges(state), UsableChanges(state)
        self._plans: list[Plan] = []
        self._plans_by_row: dict[int, list[int]] = defaultdict(list)
        self._keys: list[float] = []
        self._heap: list[Entry] = []
        self._row_costs: dict[int, float] = defaultdict(lambda: inf)  # as last read
        self._incumbent: Entry | None = None
        self._offer_count = 0
        self._add_plans(plans)
        self._empty_plan = (0.0, -1, self._plans.index(())) if () in self._plans else None

    def _add_plans(self, plans: Iterable[Plan]) -> None:
        for plan in plans:
            for row in plan:
                self._plans_by_row[row].append(len(self._plans))
            self._plans.append(plan)

    def _add_offers(self) -> None:
        offers = self._state.table.offers[self._offer_count :]
        self._offer_count += len(offers)
        self._add_plans([plan for offer in offers for plan in list_offered_plans(offer)])

    def _create_entry(self, number: int, get_cost: Callable[[int], float]) -> Entry:
        plan = self._plans[number]
        return sum(map(get_cost, plan), 0.0), plan[0] if plan else -1, number

    def _update_key(self, number: int) -> None:
        entry = self._create_entry(number, self._row_costs.__getitem__)
        if entry[0] != self._keys[number] and entry[0] < inf:
            heappush(self._heap, entry)
        self._keys[number] = entry[0]

    def find_heuristic_solution(self, search: MasterSearch, costs: HeuristicCosts) -> MasterSolution | None:
        self._add_offers()
        row_costs, keys, heap = self._row_costs, self._keys, self._heap
        numbers, rows = set(range(len(keys), len(self._plans))), self._heuristic_changes.collect_rows(costs)
        keys += [inf] * len(numbers)
        for row in rows:
            cost = costs.evaluate_cost(row)
            if cost < row_costs[row]:
                numbers.update(self._plans_by_row.get(row, ()))
            row_costs[row] = cost
        for number in numbers:
            self._update_key(number)
        search.step_counter.add_steps(STEPS_IN_PYTHON * len(rows) + HEAP_STEPS * len(numbers))
        while heap:
            key, _, number = heap[0]
            if key == keys[number]:
                for row in self._plans[number]:
                    row_costs[row] = costs.evaluate_cost(row)
                self._update_key(number)
                if keys[number] <= key:
                    return MasterSolution(self._plans[number], keys[number])
            heappop(heap)
            search.step_counter.add_steps(HEAP_STEPS)
        return None

    def find_incumbent(self, search: MasterSearch) -> Sequence[int] | None:
        self._add_offers()
        usable_costs, (rows, is_reset) = self._state.usable_costs, self._usable_changes.collect_rows()
        numbers = {number for row in rows for number in self._plans_by_row.get(row, ())}
        if is_reset:
            self._incumbent = self._empty_plan
        for number in numbers:
            entry = self._create_entry(number, lambda row: usable_costs.get(row, inf))
            if entry[0] < inf and (self._incumbent is None or entry < self._incumbent):
                self._incumbent = entry
        search.step_counter.add_steps(HEAP_STEPS * len(numbers))
        return None if self._incumbent is None else self._plans[self._incumbent[2]]
