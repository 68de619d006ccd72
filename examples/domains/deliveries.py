"""Deliveries with new customers each day. A slow packing check decides whether a route's freight fits the vehicle."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from math import dist, inf
from typing import Any

import numpy as np

from metaplan_compiler import Problem
from metaplan_compiler.utils.arrays import Ints, compile_kernel

WIDTH, LENGTH = 12, 30  # of the floor, in cells of 20 cm
REVENUE, ROUTE_COST = 60.0, 25.0  # per stop; per route, in addition to its distance
NEIGHBOR_COUNT, MAX_STOPS = 6, 5
PACKING_ATTEMPTS = 200  # random loading orders per check
UNSTACKABLE_FRACTION = 0.25  # the fraction of customers whose pieces cannot be stacked
MAX_LOAD_FRACTION = 0.95  # of the floor area; a route with more freight is not offered


@compile_kernel
def _can_pack(pieces: Ints, stops: Ints) -> bool:
    """Return whether a randomized skyline packing fits `pieces`, loaded in reverse order of `stops`."""
    np.random.seed(0)
    for _ in range(PACKING_ATTEMPTS):
        skyline = np.zeros(WIDTH, np.int64)
        for piece in np.argsort(np.random.random(len(stops)) - stops):
            width, length = pieces[piece] if np.random.random() < 0.5 else pieces[piece, ::-1]
            best_left = 0
            for left in range(WIDTH - width + 1):
                if skyline[left : left + width].max() < skyline[best_left : best_left + width].max():
                    best_left = left
            skyline[best_left : best_left + width] = skyline[best_left : best_left + width].max() + length
        if skyline.max() <= LENGTH:
            return True
    return False


@dataclass(frozen=True)
class Day:
    """One instance, with the depot at the origin. Each customer's `freight` has rows of (width, length).

    `area_fractions` is each customer's fraction of the floor area if its pieces stack in pairs, which some do not.
    """

    locations: list[list[float]]
    freight: list[Ints]
    area_fractions: list[float]

    @staticmethod
    def generate(seed: int, unstackable_fraction: float = UNSTACKABLE_FRACTION) -> "Day":
        rng = np.random.default_rng([seed, 9])
        count = rng.integers(10, 21)
        stacks = [rng.integers(3, 10, (rng.integers(1, 4), 2)) for _ in range(count)]
        freight = [stack.repeat(1 + (rng.random() < unstackable_fraction), 0) for stack in stacks]
        area_fractions = [float(stack.prod(1).sum() / (WIDTH * LENGTH)) for stack in stacks]
        return Day(rng.uniform(-30, 30, (count, 2)).tolist(), freight, area_fractions)

    def _compute_length(self, stops: tuple[int, ...]) -> float:
        tour = [(0, 0), *(self.locations[stop] for stop in stops), (0, 0)]
        return sum(map(dist, tour, tour[1:]))

    def _compute_area(self, stops: tuple[int, ...]) -> float:
        return sum(self.area_fractions[stop] for stop in stops)

    def _generate_groups(self) -> Iterator[tuple[int, ...]]:
        """Yield sets of customers: each one with random nearest neighbors, up to `MAX_LOAD_FRACTION` of the floor."""
        rng = np.random.default_rng(0)
        for nearest in np.argsort(np.linalg.norm(np.array(self.locations)[:, None] - self.locations, axis=2))[
            :, :NEIGHBOR_COUNT
        ]:
            for _ in range(4):
                order = [nearest[0], *rng.permutation(nearest[1:])]
                groups = (tuple(sorted(map(int, order[:size]))) for size in range(1, MAX_STOPS + 1))
                yield from (group for group in groups if self._compute_area(group) <= MAX_LOAD_FRACTION)

    def generate_routes(self) -> Iterator[dict[str, Any]]:
        """Yield the `Episode.offer` arguments of each route. Its cost is minus its profit."""
        for group in dict.fromkeys(self._generate_groups()):
            stops = min(permutations(group), key=self._compute_length)
            features = {
                "load": self._compute_area(stops),
                "stops": len(stops),
                "largest": max(self.area_fractions[i] for i in stops),
            }
            name, uses = "-".join(map(str, stops)), [f"customer {stop}" for stop in stops]
            yield {"name": name, "cost": self.compute_cost(stops), "uses": uses, "features": features}

    def compute_cost(self, stops: tuple[int, ...]) -> float:
        return ROUTE_COST + self._compute_length(stops) - REVENUE * len(stops)

    def check_route(self, name: str) -> float:
        """Return the cost of route `name`, or infinity if it cannot be loaded."""
        stops = tuple(map(int, name.split("-")))
        order = np.repeat(np.arange(len(stops)), [len(self.freight[stop]) for stop in stops])
        return (
            self.compute_cost(stops)
            if _can_pack(np.concatenate([self.freight[stop] for stop in stops]), order)
            else inf
        )


def list_checked_offers(seeds: range, unstackable_fraction: float = UNSTACKABLE_FRACTION) -> list[dict[str, Any]]:
    """Return every route of the days in `seeds`, with its outcome."""
    days = ((seed, Day.generate(seed, unstackable_fraction)) for seed in seeds)
    return [
        route | {"world": seed, "outcome": day.check_route(route["name"]), "effort": 1}
        for seed, day in days
        for route in day.generate_routes()
    ]


def build_problem(seeds: range, unstackable_fraction: float = UNSTACKABLE_FRACTION) -> Problem:
    return Problem("deliveries", master="packing", offers=list_checked_offers(seeds, unstackable_fraction))
