"""Dispatch (thesis §6.5, as deliveries): an urgent request arrives, and the vehicles wait during planning.

A sub-problem is a *mission*: one vehicle and a set of stops. Its outcome expires at its latest departure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import inf

import numpy as np

from metaplan import Outcome
from metaplan_compiler import Problem
from metaplan_compiler.simulation.simulator import Planner, SimulatedHost
from metaplan_compiler.utils.arrays import Floats, Ints

from .time_windows import compute_due_time_route_length, find_shortest_route

REWARD, OVERHEAD = 10.0, 10  # the value of a visit, and the effort of a solve beyond its labels
FULL_SECONDS = 12.0  # to solve every mission, at 1×
NORTH = ((-3, 2, 0, 14), (-2, 3.5, 5, 24), (0, 3, 10, 34), (1, 1.5, 20, 45))  # x, y, open, close
SOUTH = ((3, -1, 0, 14), (3.5, -3, 5, 26), (1, -3.5, 10, 38), (-1, -2, 20, 50))
CUSTOMERS = np.array(NORTH + SOUTH)
VEHICLES = np.array([(-2, 1), (1.5, -1)])
REGION = ((-2, -2), (3, 2))
VARIANTS = ("recurring", "new customers", "hidden cause")


@dataclass(frozen=True)
class Day:
    """One instance. Rows of `stops` are (x, y, open, close, service), and the last is the urgent request.

    A link that touches one of `slow_stops` has twice its length.
    """

    stops: Floats
    vehicles: Floats
    depot: Floats
    minutes_per_km: float = 3.0
    slow_stops: tuple[int, ...] = ()
    reward: float = REWARD

    @cached_property
    def _travel_matrices(self) -> dict[tuple[int, bool], tuple[Floats, Floats, Floats]]:
        matrices = {}
        for vehicle, position in enumerate(self.vehicles):
            points = np.vstack([self.stops[:, :2], position, self.depot])
            distance = np.linalg.norm(points[:, None] - points, axis=2)
            is_slow = np.isin(np.arange(len(points)), self.slow_stops)
            for has_slow_links, lengths in ((False, distance), (True, distance * (1 + (is_slow[:, None] | is_slow)))):
                matrices[vehicle, has_slow_links] = lengths, lengths * self.minutes_per_km, self.stops[:, 2:].copy()
        return matrices

    def solve_mission(self, vehicle: int, stops: Ints) -> Outcome:
        """Return the mission's outcome, with `valid_until` in minutes from now."""
        length, latest_departure, label_count = find_shortest_route(stops, *self._travel_matrices[vehicle, True])
        return Outcome(length - self.reward * len(stops), None, label_count + OVERHEAD, latest_departure)

    def estimate_cost(self, vehicle: int, stops: Ints) -> float:
        """Return the cost by the earliest-due-time heuristic, which ignores slow links."""
        return compute_due_time_route_length(stops, *self._travel_matrices[vehicle, False]) - self.reward * len(stops)


def generate_day(seed: int, variant: str = "recurring", region: Sequence[Sequence[float]] = REGION) -> Day:
    rng = np.random.default_rng([seed, 4])
    urgent, customers = rng.uniform(region[0], region[1]), CUSTOMERS.copy()
    if variant == "new customers":
        customers[:, :2] = rng.uniform(-3.5, 3.5, (len(customers), 2))
    slow_stops = ((), (0, 1, 2, 3), (4, 5, 6, 7))[rng.integers(3)] if variant == "hidden cause" else ()
    stops = np.c_[np.vstack([customers, [*urgent, 0, 15]]), np.full(len(customers) + 1, 2.0)]
    return Day(stops, VEHICLES, np.zeros(2), slow_stops=slow_stops)


class Fleet:
    """Every mission: each vehicle with each set of stops whose demands fit its `capacity`."""

    def __init__(self, vehicle_count: int = 2, demands: Sequence[float] = (0,) * 9, capacity: float = inf) -> None:
        self.labels = [*map(str, range(1, len(demands))), "U"]
        stop_sets = [s for size in range(1, len(demands) + 1) for s in combinations(range(len(demands)), size)]
        self.missions = {
            f"v{vehicle + 1}:" + ",".join(self.labels[stop] for stop in stops): (vehicle, np.array(stops))
            for vehicle in range(vehicle_count)
            for stops in stop_sets
            if sum(demands[stop] for stop in stops) <= capacity
        }

    def solve_all(self, days: Sequence[Day]) -> dict[str, Floats]:
        """Return the world arrays of `days`, with `valid_until` in minutes."""
        solved = np.array(
            [[day.solve_mission(*mission) for mission in self.missions.values()] for day in days], dtype=float
        )
        estimates = np.array([[day.estimate_cost(*mission) for mission in self.missions.values()] for day in days])
        return {
            "value": -solved[..., 0],
            "effort": solved[..., 2],
            "valid_until": solved[..., 3],
            "estimates": -estimates,
        }

    @staticmethod
    def compute_seconds_per_effort(solved: dict[str, Floats], slowdown: float) -> float:
        return float(slowdown * FULL_SECONDS / solved["effort"].sum(1).mean())

    @staticmethod
    def build_worlds(solved: dict[str, Floats], seconds_per_effort: float) -> dict[str, Floats]:
        return solved | {"valid_until": solved["valid_until"] * 60 / seconds_per_effort}

    def build_problem(self, solved: dict[str, Floats], seconds_per_effort: float) -> Problem:
        return Problem(
            "dispatch",
            subproblems=[{"name": name, "uses": name.replace(":", ",").split(",")} for name in self.missions],
            master={"kind": "packing", "required": ["U"]},
            maximise=True,
            failure_value=0,
            seconds_per_effort=seconds_per_effort,
            worlds=self.build_worlds(solved, seconds_per_effort),
        )


def make_ordered_planner(problem: Problem, order: Sequence[int] | None, budget: float) -> Planner:
    """Solve missions in `order` (random if None: ANYTIME VRP) for `budget` effort, or to the first plan if it is 0."""

    def run_planner(host: SimulatedHost) -> float:
        shuffled = np.random.default_rng(host.row).permutation(problem.structure.size).tolist()
        for index in shuffled if order is None else order:
            feasible = host.solve_subproblem(index) < inf
            if (host.effort >= budget) if budget else (feasible and host.compute_plan_cost(problem) < inf):
                break
        return host.compute_plan_cost(problem)

    return run_planner


def make_lazy_planner(problem: Problem) -> Planner:
    """Solve the missions of the best plan under the estimates, until one plan is fully solved."""

    def run_planner(host: SimulatedHost) -> float:
        assert host.worlds.estimates is not None
        costs = host.worlds.estimates[host.row].copy()
        while (plan := problem.dense_master.find_best_plan(costs)) is not None:
            unsolved = [index for index in plan.tolist() if index not in host.observations]
            if not unsolved:
                break
            costs[unsolved[0]] = host.solve_subproblem(unsolved[0])
            costs[[index for index, (_, expiry) in host.observations.items() if expiry < host.effort]] = inf
        return host.compute_plan_cost(problem)

    return run_planner
