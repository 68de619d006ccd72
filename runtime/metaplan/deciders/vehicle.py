"""The decider for a vehicle that moves during planning: what to solve first, and when to depart.

It is safe: the vehicle takes only usable arcs, and only one with a return path unless that arc begins the incumbent.
It terminates: between two updates it visits no node twice, except along the incumbent, which it then keeps to.
"""

from collections.abc import Sequence
from math import exp, floor, inf, log, prod
from typing import Any

from ..kernels.inference.costs import HeuristicCosts
from ..kernels.inference.joint_risk import NearestWorlds
from ..kernels.inference.posterior import SampleUpdater
from ..masters.base import MasterSearch
from ..masters.graph import require_graph_master
from ..model.policy_data import PolicyData
from ..numerics import MAX_MAGNITUDE, is_at_most
from ..state.events import Advanced, Asked, DecisionEvent, SolveQueue, Stopped
from .base import Decider
from .fallback import FallbackDecider

SAMPLE_COUNT = 24
MAX_CACHED_DISTANCES = 1 << 20
DISCOUNT, MAX_DISCOUNT_STEPS = 4.0, 3  # the price of effort falls by this factor each time that the slack grows by it
MIN_SLACK = 2.5  # in solves; with less, the next arc is solved first
SOLVES_PER_FAILURE = 2.0  # the expected further solves
MIN_RISK = 0.02  # so that near arcs come first where all are safe


class DetourEstimator:
    """Caches each sampled world's distances to the goal. It is valid until the state's `updates_version` changes."""

    def __init__(self, updater: SampleUpdater, search: MasterSearch) -> None:
        self._worlds, self._state, self._search = NearestWorlds(updater), search.state, search
        self.updates_version = search.state.updates_version
        self._cache: dict[tuple[int, ...], Any] = {}

    def _get_goal_distances(self, world: int, blocked: list[int], costs: HeuristicCosts) -> Any:
        """Return each node's distance in `world` without the `blocked` sample columns, or None if time ran out."""
        contradicted = [column for column in blocked if self._worlds.is_good_outcome(column, world)]
        if (key := (world, self._state.table.row_count, *contradicted)) not in self._cache:
            distances = self._search.compute_potential(self._worlds.compute_world_costs(world, costs))
            if distances is None:
                return None
            if len(self._cache) * len(distances) > MAX_CACHED_DISTANCES:
                self._cache.clear()
            self._cache[key] = distances
        return self._cache[key]

    def estimate_detours(self, node: int, arcs: list[tuple[int, float]], costs: HeuristicCosts) -> list[float] | None:
        """Return the detour of each (head, cost) in `arcs`, or None if no sampled world has a path from `node`."""
        state, sums, total_weight = self._state, [0.0] * len(arcs), 0.0
        blocked = [state.table.get_sample_column(index) for index in state.updates if not state.is_feasible(index)]
        for world, mismatch_count in self._worlds.find_nearest_worlds(SAMPLE_COUNT):
            distances, weight = self._get_goal_distances(world, blocked, costs), exp(-mismatch_count)
            if distances is not None and distances[node] < inf:
                total_weight += weight
                for position, (head, cost) in enumerate(arcs):  # at worst, it traverses the arc and returns
                    sums[position] += weight * min(max(cost + distances[head] - distances[node], 0.0), 2 * cost)
        return [total / total_weight for total in sums] if total_weight else None


class VehicleDecider(Decider):
    """Reorders the requests of `fallback`, and selects moves. Raises `UsageError` unless the master has a graph."""

    def __init__(self, policy: PolicyData, search: MasterSearch, fallback: FallbackDecider) -> None:
        self._master = require_graph_master(search.master, "only a path can be driven")
        self._policy, self._state, self._search, self._fallback = policy, search.state, search, fallback
        self._table, self._config = search.state.table, policy.priors.config
        self._detours: DetourEstimator | None = None

    def _compute_slack(self) -> float:
        """Return how many solves of mean effort fit in the rest of the current arc."""
        vehicle, mean_effort = self._state.vehicle, self._policy.priors.overall_mean_effort
        return max(vehicle.free_at - self._state.effort, 0.0) / mean_effort if vehicle else 0.0

    def make_decision(self) -> DecisionEvent:
        ratio = min(self._compute_slack() / self._config.discount_threshold, DISCOUNT**MAX_DISCOUNT_STEPS)
        step_count = min(1 + floor(log(ratio, DISCOUNT)), MAX_DISCOUNT_STEPS) if ratio >= 1 else 0
        decision = self._fallback.make_discounted_decision(DISCOUNT**-step_count)
        if not isinstance(decision, Asked) or (queue := decision.solve_queue) is None:
            return decision
        if self._fallback.update_posterior().is_proving_infeasibility:
            return decision
        return Asked(self._select_request(queue, decision.subproblem_index), decision.tier, None, queue)

    def predict_requests(self, count: int) -> list[int]:
        return self._fallback.predict_requests(count)

    def _list_unsolved(self, queue: SolveQueue) -> list[list[int]]:
        """Return, for each arc of the plan, its open prerequisites and then itself if it is open."""
        pending = set(filter(self._state.is_open, queue.indices))
        return [[step for step in self._table.list_solve_order([arc]) if step in pending] for arc in queue.plan]

    def _select_request(self, queue: SolveQueue, default_index: int) -> int:
        unsolved, costs, decay = self._list_unsolved(queue), self._fallback.update_costs(), self._config.urgency_decay
        if self._compute_slack() < MIN_SLACK:
            if self._should_depart(queue):
                if unsolved[0]:
                    return unsolved[0][0]
            elif (hedge_arc := self._select_hedge_arc(queue)) is not None and self._state.is_open(hedge_arc):
                return hedge_arc
        if decay == 1:
            return default_index
        return max(
            ((MIN_RISK + max(map(costs.get_failure_probability, steps))) * decay**position, -position, steps[0])
            for position, steps in enumerate(unsolved)
            if steps
        )[2]

    def _should_depart(self, queue: SolveQueue) -> bool:
        """Return whether the expected detour of the first arc costs less than waiting for the others' solves."""
        state, costs, arc = self._state, self._fallback.update_costs(), queue.plan[0]
        later_steps = [step for steps in self._list_unsolved(queue)[1:] for step in steps]
        risk = 1 - prod(1 - costs.get_failure_probability(step) for step in later_steps)
        length = state.get_cost(arc) if state.is_feasible(arc) else self._table.get_mean_cost(arc)
        waiting_cost = self._policy.objective.price * sum(map(self._table.get_mean_effort, later_steps))
        return self._policy.objective.moving and risk * length <= self._config.departure_risk_weight * waiting_cost

    def _select_hedge_arc(self, queue: SolveQueue) -> int | None:
        """Return an arc whose expected detour is less than the waiting that it saves, if there is one."""
        state, table, master, weight = self._state, self._table, self._master, self._config.hedge_weight
        updater = self._fallback.update_posterior().sample_updater
        if not weight or updater is None or master.directed or not self._policy.priors.is_pass_or_fail:
            return None
        if self._detours is None or self._detours.updates_version != state.updates_version:
            self._detours = DetourEstimator(updater, self._search)
        costs, price, visited = self._fallback.update_costs(), self._policy.objective.price, state.get_visited_nodes()
        get_effort, get_risk = table.get_mean_effort, costs.get_failure_probability
        node = master.label_indices.get(self.position or "", -1)
        arcs = {
            arc: (head, table.get_mean_cost(arc))
            for arc, head in master.outgoing_arcs.get(node, ())
            if (arc in state.usable_costs or (costs.is_open(arc) and state.is_ready(arc)))
            and master.labels[head] not in visited
        }
        detours = self._detours.estimate_detours(node, list(arcs.values()), costs)
        unsolved = [step for steps in self._list_unsolved(queue) for step in steps]
        waiting_cost = price * sum(get_effort(step) * (1 + SOLVES_PER_FAILURE * get_risk(step)) for step in unsolved)
        gains = {}
        for (arc, (_, cost)), detour in zip(arcs.items(), detours or ()):
            effort = 0.0 if arc in state.usable_costs else get_effort(arc)
            effort_cost = price * effort / max(1 - get_risk(arc), MIN_RISK)
            gains[arc] = weight * min(cost, waiting_cost) - detour - effort_cost
        best_arc = max(gains, key=gains.__getitem__, default=None)
        return best_arc if best_arc is not None and gains[best_arc] > 0 else None

    def select_move(self, decision: DecisionEvent | None, time: float | None) -> Advanced | None:
        """Return the move of a free vehicle at `time`, given the current `decision`, or None if it must wait."""
        state, incumbent, is_moving = self._state, self._search.get_incumbent(), self._policy.objective.moving
        queue = decision.solve_queue if isinstance(decision, Asked) else None
        if queue is None or not is_moving:
            is_done = isinstance(decision, Stopped) or is_moving
            route = self._select_route(incumbent.indices, incumbent.cost) if incumbent and is_done else ()
            return self._create_move(route[0], route[1:], time) if route else None
        incumbent_arc = incumbent.indices[0] if incumbent and incumbent.indices else None
        follows_plan = queue.plan[0] == incumbent_arc or self._should_depart(queue)
        arc = queue.plan[0] if follows_plan else self._select_hedge_arc(queue)
        if arc is None or arc not in state.usable_costs:
            return None
        if self._master.get_next_node(state, arc) in state.get_visited_nodes():
            return None
        is_safe = arc == incumbent_arc or self._master.has_return_path(state, arc)
        return self._create_move(arc, None, time) if is_safe else None

    def _select_route(self, incumbent: Sequence[int], cost: float) -> tuple[int, ...]:
        """Return the current route unless `incumbent` is cheaper, so that arcs of zero cost cannot cause a cycle."""
        route, costs = self._state.vehicle.route if self._state.vehicle else None, self._state.usable_costs
        if route is not None and is_at_most(sum(costs.get(arc, inf) for arc in route), cost):
            return route
        return tuple(incumbent)

    def _create_move(self, arc: int, route: tuple[int, ...] | None, time: float | None) -> Advanced:
        price = self._policy.objective.price
        effort = min(self._state.usable_costs[arc] / price, MAX_MAGNITUDE) if price else MAX_MAGNITUDE
        return Advanced(arc, self._master.get_next_node(self._state, arc), effort, route, time)

    @property
    def position(self) -> str | None:
        """The vehicle's node, or None before the first query."""
        return self._master.get_position(self._state)
