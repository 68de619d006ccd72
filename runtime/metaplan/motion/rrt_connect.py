"""An RRT-Connect that saves checks. Its edges are checked coarsely, and in full only if the final path has them."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from math import dist, exp, hypot, log
from random import Random

from ..kernels.arrays import to_doubles
from ..kernels.motion.geometry import count_steps, find_nearest, interpolate
from .checks import Checks, Path, Search, compute_length
from .robot import Configuration
from .screening import Screen
from .verification import verify_path

MIN_RANGE, MAX_RANGE = 0.05, 0.15  # of an extension, as fractions of the bounds' diagonal
LOCAL_FRACTION = 0.3  # of the samples, which are drawn near a node
COARSE_STRIDE = 6  # steps between the checks of a tree's edge
MIN_SAVING = 0.05  # of a shortcut, as a fraction of what it replaces
SHORTCUT_CHECKS = 20  # the checks that one successful shortcut takes, failures included


class Tree:
    """A forest of configurations, in which each parent precedes its children."""

    def __init__(self, roots: Sequence[Configuration]) -> None:
        self.nodes: Path = []
        self._parents: list[int | None] = []
        self._first_indices: dict[Configuration, int] = {}
        self._points = to_doubles(())
        for root in roots:
            self.add_node(root, None)

    def add_node(self, node: Configuration, parent: int | None) -> int:
        """Add `node` below the index `parent`, and return its index."""
        self._first_indices.setdefault(node, len(self.nodes))
        self.nodes.append(node)
        self._parents.append(parent)
        self._points.extend(node)
        return len(self.nodes) - 1

    def find_nearest(self, target: Configuration) -> int:
        """Return the index of the node nearest to `target`."""
        return find_nearest(self._points, to_doubles(target), 1)[0]

    def trace_branch(self, index: int | None) -> Path:
        """Return the path from the node `index` to its root."""
        branch = []
        while index is not None:
            branch.append(self.nodes[index])
            index = self._parents[index]
        return branch

    def remove_edge(self, edge: set[Configuration]) -> None:
        """Remove `edge`, if the tree has it, and the nodes below it. Nodes older than the edge are not visited."""
        first_index = max(self._first_indices.get(node, len(self.nodes)) for node in edge)
        nodes, parents = self.nodes[first_index:], self._parents[first_index:]
        is_removed = [parent is not None and {node, self.nodes[parent]} == edge for node, parent in zip(nodes, parents)]
        del self.nodes[first_index:], self._parents[first_index:], self._points[first_index * len(min(edge)) :]
        for node in nodes:
            if self._first_indices.get(node, -1) >= first_index:
                del self._first_indices[node]
        new_indices: dict[int, int] = {}
        for offset, (node, parent) in enumerate(zip(nodes, parents)):
            if is_removed[offset]:
                continue
            if parent is None or parent < first_index:
                new_indices[first_index + offset] = self.add_node(node, parent)
            elif parent in new_indices:
                new_indices[first_index + offset] = self.add_node(node, new_indices[parent])


@lru_cache(1024)
def _list_coarse_steps(count: int) -> list[int]:
    """Return the last of `count` steps, and then those that bisect the segment down to `COARSE_STRIDE`."""
    steps, spans = [count], [(0, count)]
    for low, high in spans:
        if high - low > COARSE_STRIDE:
            steps.append(middle := (low + high) // 2)
            spans += (low, middle), (middle, high)
    return steps


def _measure_detour(point: Configuration, edge: tuple[Configuration, Configuration]) -> float:
    return dist(edge[0], point) + dist(point, edge[1]) - dist(*edge)


class RRTConnect:
    """The search from `start` to any of `goals`, which are valid. `screen` may skip edges that a model rejects."""

    def __init__(
        self,
        checks: Checks,
        start: Configuration,
        goals: Sequence[Configuration],
        bounds: tuple[Configuration, Configuration],
        screen: Screen,
        random: Random,
    ) -> None:
        self._checks, self._screen, self._random = checks, screen, random
        self._trees, self._limits, self._extent = [Tree([start]), Tree(goals)], list(zip(*bounds)), dist(*bounds)
        self._blocked: set[tuple[Configuration, Configuration]] = set()  # edges that failed only the full check

    def find_path(self, epsilon: float) -> Search[None]:
        """Search until `checks` has an incumbent. A shortcut is tried if it saves `epsilon` for each of its checks."""
        checks, start, goal = self._checks, self._trees[0].nodes[0], self._trees[1].nodes[0]
        path = [start, goal] if (yield from self._probe_edge(start, goal)) else (yield from self._connect_trees())
        while True:
            shortened = yield from self._shorten_path(path, SHORTCUT_CHECKS * epsilon)
            collision = yield from verify_path(checks, shortened, self._screen.field)
            if collision is None:
                checks.incumbent = shortened
                return
            edge = min(pairwise(shortened), key=partial(_measure_detour, collision))
            self._blocked |= {edge, edge[::-1]}
            if edge in pairwise(path):
                self._screen.missed_count += 1
                for tree in self._trees:
                    tree.remove_edge(set(edge))
                path = yield from self._connect_trees()

    def _probe_edge(self, first: Configuration, second: Configuration, is_reversed: bool = False) -> Search[bool]:
        """Return whether the edge passes the coarse checks. A path would go from `second` if `is_reversed`."""
        if (first, second) in self._blocked:
            return False
        count = count_steps(dist(first, second), self._checks.resolution)
        steps = [interpolate(first, second, step, count) for step in _list_coarse_steps(count)]
        tail, head = (second, first) if is_reversed else (first, second)
        return (yield from self._screen.check_steps(steps)) and self._checks.is_edge_allowed(tail, head)

    def _draw_target(self, tree: Tree, radius: float) -> Configuration:
        random = self._random
        if random.random() >= LOCAL_FRACTION:
            return tuple([low + random.random() * (high - low) for low, high in self._limits])
        center = random.choice(tree.nodes)
        direction = [random.random() - 0.5 for _ in center]
        scale = radius * random.random() / (hypot(*direction) or 1.0)
        values = zip(center, direction, self._limits)
        return tuple([max(low, min(high, value + scale * offset)) for value, offset, (low, high) in values])

    def _step_towards(self, node: Configuration, target: Configuration, radius: float) -> Configuration:
        count = count_steps(dist(node, target), self._checks.resolution)
        return interpolate(node, target, min(count_steps(radius, self._checks.resolution), count), count)

    def _extend_tree(self, tree: Tree, index: int, new_node: Configuration) -> Search[int | None]:
        """Add `new_node` below the node `index`. Return its index, or None if the edge is blocked."""
        node = tree.nodes[index]
        is_added = new_node != node and (yield from self._probe_edge(node, new_node, tree is self._trees[1]))
        return tree.add_node(new_node, index) if is_added else None

    def _connect_trees(self) -> Search[Path]:
        while True:
            yield []
            tree, other = sorted(self._trees, key=lambda tree: len(tree.nodes))
            radius = self._extent * exp(self._random.uniform(log(MIN_RANGE), log(MAX_RANGE)))
            target = self._draw_target(tree, radius)
            parent = tree.find_nearest(target)
            node = self._screen.steer_edge(tree.nodes[parent], self._step_towards(tree.nodes[parent], target, radius))
            index = yield from self._extend_tree(tree, parent, node)
            if index is None:
                continue
            other_index: int | None = other.find_nearest(node)
            while other_index is not None and other.nodes[other_index] != node:
                step = self._step_towards(other.nodes[other_index], node, self._extent * MAX_RANGE)
                other_index = yield from self._extend_tree(other, other_index, step)
            if other_index is not None:
                path = tree.trace_branch(index)[::-1] + other.trace_branch(other_index)[1:]
                return path if tree is self._trees[0] else path[::-1]

    def _shorten_path(self, path: Path, min_saving: float) -> Search[Path]:
        """Return `path` without the waypoints that shortcuts bypass, trying those that save most first."""
        arc, is_kept = [0.0, *accumulate(map(dist, path, path[1:]))], [True] * len(path)
        pairs = [(first, last) for last in range(len(path)) for first in range(last - 1)]
        pairs.sort(key=lambda pair: dist(path[pair[0]], path[pair[1]]) + arc[pair[0]] - arc[pair[1]])
        for first, last in pairs:
            if is_kept[first] and is_kept[last]:
                length = compute_length([path[index] for index in range(first, last + 1) if is_kept[index]])
                is_worthwhile = length - dist(path[first], path[last]) > max(min_saving, MIN_SAVING * length)
                if is_worthwhile and (yield from self._probe_edge(path[first], path[last])):
                    is_kept[first + 1 : last] = [False] * (last - first - 1)
                yield []
        return [node for node, keep in zip(path, is_kept) if keep]
