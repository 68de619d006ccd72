"""A point robot in the unit square, with a wall that has a gap at a random height, and four boxes."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from ..readers.problem_file import Problem
from ..utils.arrays import Bools, Floats

Box = tuple[float, float, float, float]  # left, bottom, right, top


def obstacles(seed: int, shift: float = 0.0) -> list[Box]:
    """Return the obstacles of instance `seed`, translated by `shift` along x."""
    rng = np.random.default_rng([seed, 1])
    x, gap_y = rng.uniform(0.42, 0.5) + shift, rng.uniform(0.1, 0.7)
    boxes = [(x, 0.0, x + 0.06, gap_y), (x, gap_y + 0.22, x + 0.06, 1.0)]
    for left, bottom in ((0.15, 0.15), (0.15, 0.5), (0.62, 0.25), (0.62, 0.6)):
        x, y = left + rng.uniform(0, 0.08) + shift, bottom + rng.uniform(0, 0.15)
        boxes.append((x, y, x + 0.1, y + 0.12))
    return boxes


def detect_collisions(tails: Floats, heads: Floats, boxes: list[Box]) -> Bools:
    """Return whether each segment from `tails` to `heads` intersects any of `boxes`, by the slab test."""
    corners = np.array(boxes).reshape(-1, 1, 2, 2)
    direction = np.where(heads == tails, 1e-300, heads - tails)
    times = (corners - tails[:, None]) / direction[:, None]
    entry_time, exit_time = times.min(2).max(2), times.max(2).min(2)
    collides: Bools = ((entry_time <= exit_time) & (entry_time <= 1) & (exit_time >= 0)).any(0)
    return collides


@dataclass(frozen=True)
class Roadmap:
    """A random geometric graph. Node 0 is the start, and node 1 the goal."""

    points: Floats
    edges: dict[str, tuple[int, int]]

    @staticmethod
    def generate(nodes: int = 120, seed: int = 0) -> "Roadmap":
        """Return a roadmap of `nodes` points, drawn with `seed`, in which nearby points are joined."""
        from scipy.spatial import KDTree

        points = np.r_[[[0.03, 0.03], [0.97, 0.97]], np.random.default_rng(seed).random((nodes - 2, 2)).round(4)]
        pairs = sorted(KDTree(points).query_pairs(2.7 / nodes**0.5))
        return Roadmap(points, {f"e{index}": pair for index, pair in enumerate(pairs)})

    def length(self, name: str) -> float:
        """Return the Euclidean length of the edge `name`."""
        tail, head = self.points[list(self.edges[name])]
        return round(float(np.hypot(*(head - tail))), 6)

    def solve(self, boxes: list[Box], name: str) -> tuple[float, Floats]:
        """Return the cost of edge `name` (infinity if it collides), and its segment as the fragment."""
        segment = self.points[list(self.edges[name])]
        return inf if detect_collisions(segment[:1], segment[1:], boxes)[0] else self.length(name), segment

    def worlds(self, seeds: range, shift: float = 0.0) -> dict[str, Bools]:
        """Return whether each edge is free among `obstacles(seed, shift)`, with a row for each of `seeds`."""
        tails, heads = self.points[np.array(list(self.edges.values())).T]
        return {"feasible": np.array([~detect_collisions(tails, heads, obstacles(seed, shift)) for seed in seeds])}

    def keys(self) -> dict[str, Any]:
        """Return the `subproblems` and `master` arguments of `Problem`."""
        rows = [{"name": n, "from": f"n{a}", "to": f"n{b}", "cost": self.length(n)} for n, (a, b) in self.edges.items()]
        return {"subproblems": rows, "master": {"kind": "path", "start": "n0", "goal": "n1", "directed": False}}

    def problem(self, seeds: range, any_query: bool = False) -> Problem:
        """Return the path problem with the worlds of `seeds`. With `any_query`, it has no start or goal."""
        nodes = {f"n{index}": point for index, point in enumerate(self.points.tolist())}
        keys: dict[str, Any] = self.keys() | ({"master": {"kind": "path", "directed": False}} if any_query else {})
        return Problem("roadmap", worlds=self.worlds(seeds), nodes=nodes, **keys)
