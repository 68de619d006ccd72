"""Selective game-tree search, in which a controller chooses each expansion from domain-independent features."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, Protocol


class OptionSelector(Protocol):
    def select(self, options: Sequence[tuple[str, Sequence[float]]]) -> int:
        """Return the index of the best of `options`, which are (action, features) pairs."""


Child = tuple[object, float]  # a state, and its heuristic value

FEATURES = ("gap", "lead", "surprise", "volatility", "depth", "expansions", "best", "spread", "price", "time_left")
ACTIONS = ("commit", "expand")
MAX_UNEXPANDED_OPTIONS = 2  # unexpanded moves that the controller can choose from


class _Node:
    def __init__(self, state: Any, value: float, depth: int) -> None:
        self.state, self.depth = state, depth
        self.initial_value = self.value = value
        self.children: list[_Node] | None = None


class Frontier:
    """A search for the best of `moves`, the root's children. `expand(state)` returns about `price` children.

    At most `budget` states are generated. A state with no children has the value `lost`.
    """

    def __init__(
        self,
        moves: Sequence[Child],
        expand: Callable[[Any], Sequence[Child]],
        *,
        price: float,
        max_depth: int = 2,
        budget: float = inf,
        lost: float = -1e9,
    ) -> None:
        self._moves = [_Node(state, value, 1) for state, value in moves]
        self._ranked_moves = sorted(self._moves, key=lambda node: -node.value)
        self._generate_children, self._expansion_size = expand, price
        self._max_depth, self._max_states, self._dead_end_value = max_depth, budget, lost
        self._value_changes: list[float] = []
        self.state_count = len(moves)

    @property
    def best(self) -> int:
        """The index of the best move, among the expanded ones if any: values at different depths are not comparable."""
        expanded = [node for node in self._ranked_moves if node.children is not None]
        return self._moves.index(max(expanded or self._ranked_moves, key=lambda node: node.value))

    def step(self, controller: OptionSelector) -> bool:
        """Expand one node. Return False if `controller` commits, or no expansion fits `budget` and `max_depth`."""
        paths = [[node] for node in self._ranked_moves if node.children is None][:MAX_UNEXPANDED_OPTIONS]
        for move in self._ranked_moves:
            path = [move]
            while path[-1].children:
                path.append(max(path[-1].children, key=lambda node: node.value))
            if len(path) > 1 and path[-1].children is None:
                paths.append(path)
        paths = [path for path in paths if path[-1].depth < self._max_depth]
        if not paths or self.state_count + self._expansion_size > self._max_states:
            return False
        incumbent, top_value = self._moves[self.best], self._ranked_moves[0].initial_value
        volatility = sum(self._value_changes) / max(len(self._value_changes), 1)
        spread = top_value - self._ranked_moves[min(3, len(self._ranked_moves) - 1)].initial_value
        remaining_states = min(self._max_states - self.state_count, 1e9)
        shared = [len(self._value_changes), incumbent.value, spread, self._expansion_size, remaining_states]
        surprise, features = incumbent.value - incumbent.initial_value, []
        for path in paths:
            gap, value_difference = top_value - path[0].initial_value, path[-1].value - incumbent.value
            features.append([gap, value_difference, surprise, volatility, len(path), *shared])
        index = controller.select([("commit", features[0]), *(("expand", row) for row in features)])
        if index:
            self._expand_leaf(paths[index - 1])
        return bool(index)

    def _expand_leaf(self, path: list[_Node]) -> None:
        leaf = path[-1]
        leaf.children = [_Node(state, value, leaf.depth + 1) for state, value in self._generate_children(leaf.state)]
        self.state_count += len(leaf.children)
        for node in reversed(path):
            node.value = max((child.value for child in node.children or ()), default=self._dead_end_value)
        self._value_changes.append(abs(leaf.value - leaf.initial_value))

    def run(self, controller: OptionSelector) -> int:
        """Search until `controller` commits, and return the index of the best move."""
        while self.step(controller):
            pass
        return self.best
