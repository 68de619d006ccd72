"""What only a master on a graph has: nodes, queries, and a vehicle's position."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from ..arguments import normalize_label, validate_label
from ..errors import UsageError
from ..state.episode_state import EpisodeState
from ..state.events import Queried
from .base import Master


class GraphMaster(Master):
    """Sub-problem i is the arc from `tails[i]` to `heads[i]`. `start` and `goal` are the default query, or None."""

    offer_keyword = "ends"
    tails: tuple[int, ...]
    heads: tuple[int, ...]
    start: int | None
    goal: int | None
    directed: bool

    def has_return_path(self, state: EpisodeState, arc: int) -> bool:
        """Return whether usable arcs that do not expire lead from the far end of `arc` back to the vehicle."""
        raise NotImplementedError

    def create_query(self, start: Any, goal: Any, time: float | None, is_exact: bool = False) -> Queried:
        """Return the event for a host's `start` and one `goal` or several; raise `UsageError` if one is missing.

        Unless `is_exact`, each node is spelled as the master's matching label, or else as its first occurrence.
        """
        self.require_labels()
        spellings: dict[str, str] | None = None if is_exact else {}
        start_label = None if start is None else self._resolve_node(start, spellings)
        if isinstance(goal, str) or not isinstance(goal, Iterable):
            goals: tuple[str, ...] | None = None if goal is None else (self._resolve_node(goal, spellings),)
        else:
            goals = tuple(dict.fromkeys([self._resolve_node(node, spellings) for node in goal]))
        if goals == ():
            raise UsageError("there must be at least one goal")
        for keyword, value, default in (("start", start, self.start), ("goal", goal, self.goal)):
            if value is None and default is None:
                raise UsageError(f"this policy is for any query, so it needs {keyword}=")
        return Queried(start_label, goals, time)

    def _resolve_node(self, node: Any, spellings: dict[str, str] | None) -> str:
        label = validate_label(node)
        if spellings is None or label in self.label_indices:
            return label
        return self.find_label(label) or spellings.setdefault(normalize_label(label), label)

    def compute_prerequisite_weights(self, prerequisites: Sequence[Sequence[int]]) -> Mapping[int, float]:
        """Return a weight of 1/2 for each of `prerequisites` that arcs share: it is a node, which two arcs touch."""
        return {index: 0.5 for index, count in Counter(chain.from_iterable(prerequisites)).items() if count > 1}

    @cached_property
    def outgoing_arcs(self) -> dict[int, list[tuple[int, int]]]:
        """Each node's (arc, next node) pairs, without offers."""
        arcs = defaultdict(list)
        for arc, (tail, head) in enumerate(zip(self.tails, self.heads)):
            if tail != head:
                arcs[tail].append((arc, head))
                arcs[head] += [] if self.directed else [(arc, tail)]
        return dict(arcs)

    def get_ends(self, arc: int) -> tuple[str, str]:
        """Return the labels of the tail and the head of `arc`, which is not an offer."""
        return self.labels[self.tails[arc]], self.labels[self.heads[arc]]

    def get_position(self, state: EpisodeState) -> str | None:
        """Return the start of the query of `state`, which moves with the vehicle."""
        if state.query and state.query.start is not None:
            return state.query.start
        return None if self.start is None else self.labels[self.start]

    def get_next_node(self, state: EpisodeState, arc: int) -> str:
        """Return the node that `arc` leads to from the position of `state`."""
        return self.list_nodes(state, [arc])[1]

    def list_nodes(self, state: EpisodeState, arcs: Sequence[int]) -> tuple[str, ...]:
        """Return the nodes that the path `arcs` visits from the position of `state`."""
        nodes = [self.get_position(state) or ""]
        for arc in arcs:
            tail, head = state.table.get_ends(arc, self.get_ends)
            nodes.append(head if tail == nodes[-1] else tail)
        return tuple(nodes)


def get_graph_master(master: Master) -> GraphMaster | None:
    """Return `master` if it has a graph, and else None."""
    return master if isinstance(master, GraphMaster) else None


def require_graph_master(master: Master, message: str = "only a path has a start and a goal") -> GraphMaster:
    """Return `master`; raise `UsageError` with `message` if it has no graph, or if its nodes have no labels."""
    if (graph_master := get_graph_master(master)) is None:
        raise UsageError(f"{message}, and this master is of kind {master.kind!r}")
    graph_master.require_labels()
    return graph_master
