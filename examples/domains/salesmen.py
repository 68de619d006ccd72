"""The thesis's salesmen (§6.4): four of them, eight locations, tours of length at most 2, and 10 for a visit."""

from collections.abc import Callable
from itertools import combinations, pairwise, permutations
from math import dist, inf

import numpy as np

from metaplan_compiler import Problem
from metaplan_compiler.utils.arrays import Floats

SALESMAN_COUNT, MAX_TOUR_LENGTH, REWARD = 4, 2.0, 10.0
Point = tuple[float, float]
Tour = tuple[int, ...]
BASE = (1.0, 1.0)
TOURS = {"".join(map(str, tour)): tour for size in range(1, 9) for tour in combinations(range(8), size)}


def generate_locations(seed: int) -> list[Point]:
    """Return two locations per quadrant, ordered by quadrant and then by distance to the base (§6.2.3)."""
    rng = np.random.default_rng([seed, 3])
    quadrants = [
        [(x, y) for x, y in (rng.random((2, 2)) + corner).tolist()] for corner in ((1, 1), (0, 1), (0, 0), (1, 0))
    ]
    return [point for pair in quadrants for point in sorted(pair, key=lambda point: dist(point, BASE))]


def compute_length(points: list[Point], order: Tour) -> float:
    return sum(dist(a, b) for a, b in pairwise([BASE, *(points[index] for index in order), BASE]))


def _compute_cost(tour: Tour, length: float) -> float:
    return length - REWARD * len(tour) if length <= MAX_TOUR_LENGTH else inf


def estimate_cost(points: list[Point], name: str) -> float:
    """Return a lower bound on the cost: that of the longest triangle of the base and two of the locations."""
    tour = TOURS[name]
    if any(dist(points[index], BASE) > MAX_TOUR_LENGTH / 2 for index in tour):
        return inf
    return _compute_cost(tour, max(compute_length(points, pair) for pair in combinations(tour, min(len(tour), 2))))


def solve_tour(points: list[Point], name: str) -> float:
    """Return minus the value of the best tour through the locations in `name`."""
    if estimate_cost(points, name) == inf:
        return inf
    return _compute_cost(TOURS[name], min(compute_length(points, order) for order in permutations(TOURS[name])))


def build_worlds(seeds: range, estimates: bool = True) -> dict[str, Floats]:
    functions = {"value": solve_tour} | ({"estimates": estimate_cost} if estimates else {})
    instances = list(map(generate_locations, seeds))
    return {
        key: -np.array([[f(points, name) for name in TOURS] for points in instances]) for key, f in functions.items()
    }


def build_problem(seeds: range, estimates: bool = True) -> Problem:
    return Problem(
        "salesmen",
        subproblems=[{"name": name, "uses": [*name, "salesman"]} for name in TOURS],
        master={"kind": "packing", "capacities": {"salesman": SALESMAN_COUNT}},
        maximise=True,
        worlds=build_worlds(seeds, estimates),
    )


def _run_nearest_neighbor(points: list[Point], turns: list[int], solver: Callable[[str], float]) -> float:
    """Return the total cost if each salesman in `turns` adds the nearest location that keeps the tour feasible."""
    tours: list[Tour] = [()] * SALESMAN_COUNT
    costs = [0.0] * SALESMAN_COUNT
    unvisited = {index for index in range(8) if dist(points[index], BASE) <= MAX_TOUR_LENGTH / 2}
    for turn in turns:
        position = points[tours[turn][-1]] if tours[turn] else BASE
        for index in sorted(unvisited, key=lambda index: dist(position, points[index])):
            if (cost := solver("".join(map(str, sorted((*tours[turn], index)))))) < inf:
                tours[turn], costs[turn] = (*tours[turn], index), cost
                unvisited.remove(index)
                break
    return sum(costs)


def run_greedy(points: list[Point], solver: Callable[[str], float]) -> float:
    """Return the cost of the thesis's greedy baseline, in which the salesmen take turns."""
    return _run_nearest_neighbor(points, list(range(SALESMAN_COUNT)) * 8, solver)


def run_sequential(points: list[Point], solver: Callable[[str], float]) -> float:
    """Return the cost of filling each salesman's tour before starting the next."""
    return _run_nearest_neighbor(points, sorted(list(range(SALESMAN_COUNT)) * 8), solver)
