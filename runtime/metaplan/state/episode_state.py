"""What an episode knows, and the only code that changes it: one method for each kind of event.

Invariants:
- A sub-problem is in at most one of `observations` and `failed`. `expired` is a subset of `observations`.
- A sub-problem is *feasible* if it has a finite cost that has not expired. Unless it is a probe, it is then in
  `usable_costs` if all its prerequisites are feasible, and in `waiting` if not.
- A sub-problem in `paused` is still open. If it has a best cost so far, it is feasible too.
- `decision` holds until the next event that adds or removes information.
- Whatever deciders derive from the state is a cache. Dropping one can only change how near ties are broken.
"""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

from ..numerics import MAX_MAGNITUDE
from . import events
from .events import Asked, DecisionEvent, Event, Observation, SolveQueue
from .subproblem_table import SharedRows, SubproblemTable

MAX_EVENT_HISTORY = 2000  # plus 4 per row and 2 more per offer, so that only a long-lived episode evicts any


class PausedSolve(NamedTuple):
    """A paused solve's total effort, its best cost, and the count of its pauses that had no effort or no budget."""

    spent_effort: float = 0.0
    cost: float = inf
    idle_count: int = 0


class VehicleState(NamedTuple):
    """The vehicle is busy until the effort reaches `free_at`. `visited` is valid while `update_count` is current."""

    free_at: float
    route: tuple[int, ...] | None
    visited: frozenset[str]
    update_count: int


class EpisodeState:
    """Sparse columns over `table`. `context`, `estimates` and `host_probabilities` are by index.

    `updates` lists the indices that were observed, failed or expired, in order. It only grows until `updates_version`
    changes, at a withdrawal or a query. `query_version` counts changes to `query`, and `revision` those to the plans.
    """

    def __init__(self, shared_rows: SharedRows, context: dict[int, float], estimates: dict[int, float]) -> None:
        self.table = SubproblemTable(shared_rows)
        self.context = context
        self.estimates = estimates
        self.host_probabilities: dict[int, float] | None = None
        self.exploration: events.Exploration | None = None
        self.item_constraints: events.ItemConstraints | None = None
        self.max_gap: float | None = None
        self.query: events.Queried | None = None
        self.observations: dict[int, Observation] = {}
        self.usable_costs: dict[int, float] = {}
        self.waiting: list[int] = []
        self.fragments: dict[int, Any] = {}
        self.expiries: dict[int, float] = {}  # timestamps, for feasible sub-problems
        self.failed: set[int] = set()
        self.expired: set[int] = set()
        self.paused: dict[int, PausedSolve] = {}
        self.effort = self.clock_effort = 0.0
        self.vehicle: VehicleState | None = None
        self.decision: DecisionEvent | None = None
        self.solve_queue: SolveQueue | None = None
        self.updates: list[int] = []
        self.withdrawal_count = self.updates_version = self.query_version = self.revision = 0
        self.events = events.EventHistory()
        self.listener: Callable[[Event], None] | None = None

    def is_open(self, index: int) -> bool:
        """Return whether sub-problem `index` has neither an outcome nor a failure."""
        return index not in self.observations and index not in self.failed

    def is_feasible(self, index: int) -> bool:
        """Return whether sub-problem `index` has a finite cost that has not expired."""
        return self.get_cost(index) < inf and index not in self.expired

    def is_ready(self, index: int) -> bool:
        """Return whether all prerequisites of sub-problem `index` are feasible."""
        for prerequisite in self.table.get_prerequisites(index):
            if not self.is_feasible(prerequisite):
                return False
        return True

    def get_cost(self, index: int) -> float:
        """Return the outcome of sub-problem `index`, or else its best cost so far, or else infinity."""
        observation = self.observations.get(index)
        if observation is not None:
            return observation.cost
        return self.paused[index].cost if self.paused and index in self.paused else inf

    def get_elapsed_effort(self) -> float:
        """Return the effort spent or, if it is more, the elapsed time converted to effort."""
        return max(self.effort, self.clock_effort)

    def get_spent_effort(self, index: int) -> float:
        """Return the effort that sub-problem `index` took up to its last pause."""
        return self.paused[index].spent_effort if index in self.paused else 0.0

    def get_visited_nodes(self) -> frozenset[str]:
        """Return the nodes that the vehicle has left since the last update or offer."""
        vehicle = self.vehicle
        return vehicle.visited if vehicle and vehicle.update_count == self._count_updates() else frozenset()

    def _count_updates(self) -> int:
        return len(self.updates) + self.table.row_count + (self.withdrawal_count << 32)

    def _append_event(self, event: Event, decision: DecisionEvent | None, solve_queue: SolveQueue | None) -> None:
        self.decision, self.solve_queue = decision, solve_queue
        if len(self.events) >= MAX_EVENT_HISTORY + 4 * self.table.row_count + 2 * len(self.table.offers):
            self.events.evict_oldest()
        self.events.append(event)
        if self.listener is not None:
            self.listener(event)

    def record_decision(self, event: DecisionEvent) -> None:
        """Make `event` the current decision, and give a request its sub-problem's name."""
        if isinstance(event, Asked):
            request = event
            event.name = self.table.get_name(request.subproblem_index)
            return self._append_event(event, event, request.solve_queue)
        self._append_event(event, event, None)

    def record_ask_many(self, event: events.AskedMany) -> None:
        """Append `event`, unless it repeats the last one, so that polling does not fill the history."""
        last = self.events[-1]
        if not isinstance(last, events.AskedMany) or last[:2] != event[:2]:
            self._append_event(event, self.decision, self.solve_queue)

    def record_observation(self, event: Observation, fragment: Any) -> None:
        """Store an outcome and its `fragment`. The solve queue remains only if it expected this outcome."""
        index, is_feasible = event.subproblem_index, event.cost < inf
        if index in self.failed:  # a result that came after its timeout
            self._withdraw_outcome(index)
        self.observations[index] = event
        self.updates.append(index)
        self.effort += event.default_effort if event.effort is None else event.effort
        if is_feasible:
            self.fragments[index] = fragment
            if event.valid_until is not None and event.valid_until < inf:
                self.expiries[index] = event.valid_until
            self._mark_usable(index)
            if self.waiting:
                self._recheck_usable(self.waiting)
        elif self.paused and index in self.paused:  # its best cost so far is void
            self._rebuild_usable()
        is_expected = is_feasible and self.solve_queue is not None and index in self.solve_queue.expected_feasible
        self._append_event(event, None, self.solve_queue if is_expected else None)

    def record_pause(self, event: events.Paused, fragment: Any, is_idle: bool) -> None:
        """Add a slice to its solve, and keep `fragment` if its cost is the best. `is_idle` adds to `idle_count`."""
        index = event.subproblem_index
        if index in self.failed:
            self._withdraw_outcome(index)
        spent_effort, best_cost, idle_count = self.paused.get(index, PausedSolve())
        self.paused[index] = PausedSolve(spent_effort + event.effort, min(best_cost, event.cost), idle_count + is_idle)
        self.effort += event.effort
        if event.cost < best_cost:
            self.fragments[index] = fragment
            self._recheck_usable([index, *self.waiting])
        self._append_event(event, None, None)

    def record_wait(self, event: events.Waited) -> None:
        """Mark the vehicle as free from now."""
        self.vehicle = self.vehicle and self.vehicle._replace(free_at=self.effort)
        self._append_event(event, None, None)

    def record_advance(self, event: events.Advanced, origin: str) -> None:
        """Move the vehicle, and with it the query's start, from `origin` to `event.node`."""
        visited = self.get_visited_nodes() | {origin}
        self.vehicle = VehicleState(self.effort + event.effort, event.route, visited, self._count_updates())
        self._set_query(events.Queried(event.node, self.query.goals if self.query else None))
        self._append_event(event, None, None)

    def record_failure(self, event: events.Failed) -> None:
        """Mark a sub-problem as unusable, with no outcome."""
        self.failed.add(event.subproblem_index)
        self.updates.append(event.subproblem_index)
        self.effort += event.default_effort if event.effort is None else event.effort
        self._append_event(event, None, None)

    def record_expiry(self, event: events.Expired) -> None:
        """Make `event.indices` unusable. Their outcomes remain as evidence."""
        for index in event.indices:
            del self.expiries[index]
        self.expired.update(event.indices)
        self.updates += event.indices
        self._rebuild_usable()
        self._append_event(event, None, None)

    def record_forget(self, event: events.Forgot) -> None:
        """Withdraw all that is known of a sub-problem."""
        self._withdraw_outcome(event.subproblem_index)
        self._append_event(event, None, None)

    def record_offer(self, event: events.Offered) -> None:
        """Append a row to the table."""
        if self.table.append_row(event) and any(map(self.is_feasible, event.requires)):
            self._rebuild_usable()
        self._append_event(event, None, None)

    def record_query(self, event: events.Queried) -> None:
        """Start a query. Remove the offers, with all that is known of them."""
        if self.table.offers:
            removed = self.table.remove_offers()
            for index in removed:
                self._clear_row(index)
            self._rebuild_usable()
            self.updates = [index for index in self.updates if index not in removed]
        self.vehicle = None
        self.updates_version += 1
        self._set_query(event)
        self._append_event(event, None, None)

    def record_switch(self, event: events.Switched) -> None:
        """Discard the current decision, which the previous policy made."""
        self._append_event(event, None, None)

    def _set_query(self, query: events.Queried) -> None:
        self.query = query
        self.query_version += 1
        self.revision += 1

    def _mark_usable(self, index: int) -> None:
        """Add a feasible sub-problem to `usable_costs` or `waiting`."""
        if self.table.is_probe(index):
            return
        if self.is_ready(index):
            self.usable_costs[index] = min(self.get_cost(index), MAX_MAGNITUDE)
            self.revision += 1
        else:
            self.waiting.append(index)

    def _recheck_usable(self, indices: list[int]) -> None:
        self.waiting = []
        for index in dict.fromkeys(indices) if self.paused else indices:
            if self.is_feasible(index):
                self._mark_usable(index)

    def _rebuild_usable(self) -> None:
        indices, self.usable_costs = [*self.usable_costs, *self.waiting], {}
        self._recheck_usable(indices)
        self.revision += 1

    def _clear_row(self, index: int) -> None:
        for column in (self.observations, self.fragments, self.expiries, self.paused):
            column.pop(index, None)
        self.failed.discard(index)
        self.expired.discard(index)

    def _withdraw_outcome(self, index: int) -> None:
        self._clear_row(index)
        self._rebuild_usable()
        self.updates = [*self.observations, *self.failed]
        self.withdrawal_count += 1
        self.updates_version += 1
        self.solve_queue = None
