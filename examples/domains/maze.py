"""The thesis's maze (§5.3): 64 junctions, 83 one-way corridors, and obstacles at random cells.

In the plain maze a solve scans a corridor. In the decomposed one every cell is 3 × 3 finer cells with random costs,
and a solve searches them. Effort is cells, for the policy and for ARA* alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import heapify, heappop, heappush
from itertools import pairwise, product
from math import inf

import numpy as np

from metaplan import Outcome
from metaplan_compiler import Problem
from metaplan_compiler.utils.arrays import Floats

Cell = tuple[int, int]

GRID_SIZE, SPACING, CORRIDOR_COUNT, OBSTACLE_COUNT = 8, 8, 83, 10
WEIGHTS = tuple(np.arange(10, 0.9, -0.5).tolist())


@dataclass(frozen=True)
class Instance:
    blocked: frozenset[Cell]
    terrain: Floats | None  # the cost of entering each fine cell


def _build_corridor(tail: Cell, head: Cell, bend: int) -> list[Cell]:
    """Return the cells from junction `tail` to `head` inclusive, with a detour `bend` cells deep."""
    along = (np.array(head) - tail) // SPACING
    across = along[::-1] * np.sign(bend)
    steps = [along] * 3 + [across] * abs(bend) + [along] * 2 + [-across] * abs(bend) + [along] * 3
    return [(int(x), int(y)) for x, y in np.cumsum([tail, *steps], 0)]


class Maze:
    def __init__(self, decomposed: bool = False, seed: int = 0) -> None:
        self.scale = 3 if decomposed else 1
        rng = np.random.default_rng(seed)
        junctions = [(SPACING * x + 2, SPACING * y + 2) for x, y in product(range(GRID_SIZE), repeat=2)]
        self.start, self.goal = junctions[0], junctions[-1]
        # Junction corners are blocked, so every route passes the centre and corridor costs are additive.
        corners = product(junctions if decomposed else (), (0, 2), (0, 2))
        self._blocked_corners = {(3 * x + dx, 3 * y + dy) for (x, y), dx, dy in corners}
        pairs = [
            (a, b)
            for a, b in product(range(GRID_SIZE**2), repeat=2)
            if b == a + GRID_SIZE or (b == a + 1 and b % GRID_SIZE)
        ]
        # Randomized Kruskal: take a spanning tree, then further edges to form cycles.
        component = list(range(GRID_SIZE**2))
        tree: list[tuple[int, int]] = []
        cycle_edges: list[tuple[int, int]] = []
        for a, b in (pairs[index] for index in rng.permutation(len(pairs))):
            (cycle_edges if component[a] == component[b] else tree).append((a, b))
            component = [component[a] if member == component[b] else member for member in component]
        chosen = sorted(tree + cycle_edges[: CORRIDOR_COUNT - len(tree)])
        # Orient corridors by electrical potential from start to goal, so that most are on some path.
        incidence = np.array([np.eye(GRID_SIZE**2)[a] - np.eye(GRID_SIZE**2)[b] for a, b in chosen])
        # The Laplacian is singular, and the default cutoff can invert the rounding error of its zero singular value.
        potential = np.linalg.pinv(incidence.T @ incidence, 1e-9)[:, [0, -1]] @ [1, -1]
        self.corridors: dict[str, list[Cell]] = {}
        for a, b in chosen:
            a, b = (a, b) if potential[a] >= potential[b] - 1e-9 else (b, a)
            self.corridors[f"{a}-{b}"] = _build_corridor(junctions[a], junctions[b], int(rng.integers(-2, 3)))

    @cached_property
    def _successors(self) -> dict[Cell, list[Cell]]:
        successors: dict[Cell, list[Cell]] = {self.goal: []}
        for cells in self.corridors.values():
            for cell, next_cell in pairwise(cells):
                successors.setdefault(cell, []).append(next_cell)
        return successors

    def generate_instance(self, seed: int) -> Instance:
        rng = np.random.default_rng([seed, 2])
        cells = [cell for corridor in self.corridors.values() for cell in corridor[1:-1]]
        blocked = frozenset(cells[index] for index in rng.choice(len(cells), OBSTACLE_COUNT, replace=False))
        return Instance(
            blocked, rng.integers(1, 4, (3 * GRID_SIZE * SPACING,) * 2).astype(float) if self.scale > 1 else None
        )

    def solve_corridor(self, instance: Instance, name: str) -> Outcome:
        cells = self.corridors[name]
        if instance.terrain is None:
            blocked_index = next((index for index, cell in enumerate(cells) if cell in instance.blocked), None)
            return (
                Outcome(float(len(cells) - 1), cells, len(cells) - 1)
                if blocked_index is None
                else Outcome(inf, None, blocked_index)
            )
        successors = {cell: [next_cell] for cell, next_cell in pairwise(cells)}
        cost, expansion_count = next(self._iterate_ara_star(instance, (1.0,), cells[0], cells[-1], successors))
        return Outcome(cost, cells, expansion_count)

    def _iterate_ara_star(
        self,
        instance: Instance,
        weights: tuple[float, ...],
        start: Cell,
        goal: Cell,
        successors: dict[Cell, list[Cell]],
    ) -> Iterator[tuple[float, int]]:
        """Run ARA* (Likhachev et al.), and yield the path cost and cumulative expansions after each of `weights`."""
        scale, terrain = self.scale, instance.terrain
        source, target = ((x * scale + scale // 2, y * scale + scale // 2) for x, y in (start, goal))
        cost, inconsistent, expansion_count = {source: 0.0}, {source}, 0
        for weight in weights:

            def make_heap_entry(cell: Cell, weight: float = weight) -> tuple[float, float, Cell]:
                return cost[cell] + weight * (abs(cell[0] - target[0]) + abs(cell[1] - target[1])), -cost[cell], cell

            heap, closed = list(map(make_heap_entry, inconsistent)), set()
            heapify(heap)
            while heap and heap[0][0] < cost.get(target, inf):
                x, y = cell = heappop(heap)[2]
                if cell in closed:
                    continue
                closed.add(cell)
                inconsistent.discard(cell)
                expansion_count += 1
                coarse_cell = x // scale, y // scale
                for neighbor in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
                    coarse_neighbor = neighbor[0] // scale, neighbor[1] // scale
                    if coarse_neighbor in instance.blocked or (
                        coarse_neighbor != coarse_cell and coarse_neighbor not in successors.get(coarse_cell, ())
                    ):
                        continue
                    if neighbor in self._blocked_corners:
                        continue
                    new_cost = cost[cell] + (1.0 if terrain is None else terrain.item(neighbor))
                    if new_cost < cost.get(neighbor, inf):
                        cost[neighbor] = new_cost
                        inconsistent.add(neighbor)
                        if neighbor not in closed:
                            heappush(heap, make_heap_entry(neighbor))
            yield cost.get(target, inf), expansion_count

    def run_ara_star(self, instance: Instance, weights: tuple[float, ...] = WEIGHTS) -> list[tuple[float, int]]:
        return list(self._iterate_ara_star(instance, weights, self.start, self.goal, self._successors))

    def generate_instances(self, count: int, first_seed: int) -> list[Instance]:
        """Return `count` instances from `first_seed` on, skipping those with no path, as the thesis does."""
        instances: list[Instance] = []
        while len(instances) < count:
            instance, first_seed = self.generate_instance(first_seed), first_seed + 1
            if self.run_ara_star(instance, (10.0,))[0][0] < inf:
                instances.append(instance)
        return instances

    def build_worlds(self, instances: list[Instance]) -> dict[str, Floats]:
        outcomes = [[self.solve_corridor(instance, name) for name in self.corridors] for instance in instances]
        return {
            key: np.array([[getattr(o, key) for o in row] for row in outcomes], float) for key in ("cost", "effort")
        }

    def build_problem(self, instances: list[Instance]) -> Problem:
        """Return the problem. Equation 5.6's scales are A*'s path cost and expansions with no obstacles."""
        cost, expansion_count = self.run_ara_star(Instance(frozenset(), self.generate_instance(0).terrain), (1.0,))[0]
        return Problem(
            "maze" if self.scale == 1 else "maze-decomposed",
            subproblems=[dict(zip(("name", "from", "to"), (name, *name.split("-")))) for name in self.corridors],
            master={"kind": "path", "start": "0", "goal": str(GRID_SIZE**2 - 1), "directed": True},
            objective={"kind": "exponential", "cost_scale": cost, "effort_scale": expansion_count},
            worlds=self.build_worlds(instances),
        )
