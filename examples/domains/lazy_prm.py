"""LazyPRM on SciPy's Dijkstra: the wall-clock baseline. With no nodes to check it is LazySP."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

Arc = tuple[str, str, float]  # tail, head, length


class LazyPRM:
    """Checks the nodes of the shortest path and then its edges, and searches again only after a failure.

    `nodes` are those that need a check. `terminals` are the new start and goal, which offers join to those nodes.
    Check results are cached until `reset`.
    """

    def __init__(
        self, edges: Mapping[str, Arc], directed: bool, nodes: Collection[str] = (), terminals: Sequence[str] = ()
    ) -> None:
        terminal_arcs = [(terminal, node, inf) for terminal in terminals for node in nodes]
        arcs = [*edges.values(), *terminal_arcs]
        self._labels = list(dict.fromkeys(end for arc in arcs for end in arc[:2]))
        self._node_index = {label: index for index, label in enumerate(self._labels)}
        self._checked_nodes, self._names = set(nodes), list(edges)
        links = [(self._node_index[tail], self._node_index[head], index) for index, (tail, head, _) in enumerate(arcs)]
        links = sorted(links + ([] if directed else [(head, tail, index) for tail, head, index in links]))
        tails, heads, arc_indices = np.array(links, np.int32).T
        self._lengths = np.array([length for _, _, length in arcs])[arc_indices]
        row_offsets = np.searchsorted(tails, np.arange(len(self._labels) + 1)).astype(np.int32)
        self._matrix = csr_array((self._lengths.copy(), heads.copy(), row_offsets), (len(self._labels),) * 2)
        self._arc_index = {(tail, head): index for tail, head, index in links}
        self._entries_by_arc = np.argsort(arc_indices, kind="stable").reshape(len(arcs), -1)
        self._entries_by_head = np.split(
            np.argsort(heads, kind="stable"), np.cumsum(np.bincount(heads, minlength=len(row_offsets)))
        )
        self._check_results: dict[str, bool] = {}

    def reset(self) -> None:
        self._matrix.data[:] = self._lengths
        self._check_results = {}

    def _is_free(self, name: str, check: Callable[[str], float]) -> bool:
        if name not in self._check_results:
            self._check_results[name] = check(name) < inf
        return self._check_results[name]

    def find_path(
        self, start: str, goal: str, check: Callable[[str], float], offers: Sequence[Mapping[str, Any]] = ()
    ) -> list[str] | None:
        """Return the edge names of a path, or None. `offers` (`name`, `cost`, `ends`) require a preceding `reset`."""
        data, offers_by_arc = self._matrix.data, dict[int, list[tuple[float, str]]]()
        for offer in sorted(offers, key=lambda offer: -offer["cost"]):
            arc = self._arc_index[self._node_index[offer["ends"][0]], self._node_index[offer["ends"][1]]]
            offers_by_arc.setdefault(arc, [(inf, "")]).append((offer["cost"], offer["name"]))
            data[self._entries_by_arc[arc]] = offer["cost"]
        while nodes := self._find_shortest_path(self._node_index[start], self._node_index[goal]):
            labels = [self._labels[node] for node in nodes]
            if blocked := [
                label for label in labels if label in self._checked_nodes and not self._is_free(label, check)
            ]:
                for label in blocked:
                    data[self._entries_by_head[self._node_index[label]]] = inf
                if start in blocked:
                    return None
                continue
            path = []
            for arc in map(self._arc_index.__getitem__, pairwise(nodes)):
                path.append(offers_by_arc[arc][-1][1] if arc in offers_by_arc else self._names[arc])
                if not self._is_free(path[-1], check):
                    data[self._entries_by_arc[arc]] = (
                        offers_by_arc[arc].pop() and offers_by_arc[arc][-1][0] if arc in offers_by_arc else inf
                    )
                    break
            else:
                return path
        return None

    def _find_shortest_path(self, start: int, goal: int) -> list[int]:
        distances, parents = dijkstra(self._matrix, True, start, return_predecessors=True)
        nodes = [goal] if distances[goal] < inf else []
        while nodes and nodes[-1] != start:
            nodes.append(int(parents[nodes[-1]]))
        return nodes[::-1]
