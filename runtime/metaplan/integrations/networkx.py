"""Lazy shortest paths on a NetworkX graph."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from operator import is_
from typing import Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from ..arguments import is_binary_integer, is_boolean, validate_number
from ..episode.episode import Episode
from ..errors import UsageError
from ..masters import PathMaster
from ..masters.graph import get_graph_master
from ..model.fallback_config import FallbackConfig
from ..model.objective import Objective
from ..model.priors import Priors
from ..model.structure import Structure
from ..model.tree import NO_TREE
from ..policy import Policy
from . import graphs
from .graphs import Edge, Weight

Check = Callable[..., Any]


class EdgeChecker:
    """Calls `check` at most once per edge. `has_variable_costs` means that costs are known to differ from weights."""

    def __init__(
        self, check: Callable[..., Any], edges: Sequence[Edge], weights: Sequence[float], has_variable_costs: bool
    ) -> None:
        self._check_edge, self._edges, self._weights = check, edges, weights
        self._has_variable_costs = has_variable_costs
        self.results: dict[int, Any] = {}
        self.has_numeric_costs = False  # whether any result was a number other than the integers 0 and 1
        self._ambiguous_index: int | None = None

    def evaluate_edge(self, index: int, weight: float) -> float:
        """Return the cost of edge `index`, whose weight in the direction of travel is `weight`."""
        if weight == inf:
            return inf
        if index not in self.results:
            self.results[index] = self._check_edge(*self._edges[index])
        result = self.results[index]
        if type(result) is not float:
            if result is None or is_boolean(result):
                return weight if result else inf
            if is_binary_integer(result):
                return self._interpret_zero_or_one(index, weight)
        self.has_numeric_costs = True
        return validate_number(result, "the cost", 0, of=self._edges[index])

    def _interpret_zero_or_one(self, index: int, weight: float) -> float:
        cost = float(self.results[index])
        if cost != weight and not self._has_variable_costs:
            self._reject_result(index)
        if not cost == weight == 1:
            self._ambiguous_index = index
        return cost

    def resolve_ambiguity(self) -> None:
        """Reject an integer result of 0 or 1 unless another result is clearly a cost. May check one more edge."""
        if self._ambiguous_index is None or self.has_numeric_costs:
            return
        index = next((index for index, weight in enumerate(self._weights) if weight not in (0, 1, inf)), None)
        if index is not None:
            self.evaluate_edge(index, self._weights[index])
        if not self.has_numeric_costs:
            self._reject_result(self._ambiguous_index)

    def _reject_result(self, index: int) -> NoReturn:
        result = self.results[index]
        raise UsageError(
            f"check returned the integer {result} for the edge {self._edges[index]!r}, which could be a cost or "
            f"{bool(result)}; return a bool, or a float for a cost"
        )


class Route(NamedTuple):
    """A path's `nodes` and `edges` in order, its `cost`, and the number of `solves` that finding it took."""

    nodes: list[Any]
    edges: list[Edge]
    cost: float
    solves: int


class _GraphIndex:
    """A cached numbering of a graph's nodes and edges. Weights are not cached."""

    def __init__(self, graph: Any, edges: list[Edge], node_indices: dict[Any, int]) -> None:
        self.edges, self.node_indices = edges, node_indices
        self._nodes, self._adjacency_count = list(graph), _count_adjacencies(graph)

    def read_attributes(self, graph: Any) -> list[Any] | None:
        """Return the attributes of `edges`, or None if a node or an edge was added, removed or replaced."""
        # NetworkX has no version counter, and `==` would miss a node that was replaced by an equal object.
        has_same_nodes = len(graph) == len(self._nodes) and all(map(is_, graph, self._nodes))
        if has_same_nodes and _count_adjacencies(graph) == self._adjacency_count:
            with suppress(KeyError):
                return graphs.get_edge_attributes(graph, self.edges)
        return None


class _LazyGraphIndex(_GraphIndex):
    """Uses the graph's own order, and caches the latest LazySP policy."""

    def __init__(self, graph: Any) -> None:
        super().__init__(graph, list(graph.edges), {node: index for index, node in enumerate(graph)})
        self._is_directed = graph.is_directed()
        self._cached_policy: tuple[list[float], Policy] | None = None

    def get_lazy_policy(self, bounds: list[float]) -> Policy:
        """Return LazySP for the lower `bounds`: one per edge, optionally followed by one per reversed edge."""
        cached = self._cached_policy
        if cached is None or cached[0] != bounds:
            is_reusable = cached is not None and len(cached[0]) == len(bounds)
            structure = cached[1].structure if cached and is_reusable else self._build_structure(len(bounds))
            cached = self._cached_policy = bounds, _build_lazy_policy(structure, bounds)
        return cached[1]

    def _build_structure(self, arc_count: int) -> Structure:
        tails, heads = ([self.node_indices[edge[end]] for edge in self.edges] for end in (0, 1))
        if has_reverse := arc_count > len(self.edges):
            tails, heads = tails + heads, heads + tails
        labels, names = (list(map(str, range(count))) for count in (len(self._nodes), arc_count))
        return Structure("graph", names, PathMaster(tails, heads, None, None, self._is_directed or has_reverse, labels))


# Indexing a graph takes longer than an episode.
_lazy_indices: WeakKeyDictionary[Any, _LazyGraphIndex] = WeakKeyDictionary()
_policy_indices: WeakKeyDictionary[Any, tuple[Structure, _GraphIndex]] = WeakKeyDictionary()


def lazy_shortest_path(
    graph: Any, start: Any, goal: Any, check: Check, policy: Policy | None = None, *, weight: Weight = "weight"
) -> Route | None:
    """Return a `Route` whose edges have all been checked, or None if there is none.

    Args:
        check: `check(u, v)`, or `check(u, v, key)` in a multigraph, returns the edge's cost, True (its `weight`), or
            False or None (blocked).
        policy: One that was compiled from `from_networkx(graph)`; it serves any start and goal. Every call compares
            `graph` with the policy's: other edges are rejected, and with other weights the policy's fallback decides by
            the new ones. With no policy the search is LazySP, which returns the shortest path if each `weight` is a
            lower bound on the cost.
        weight: As in NetworkX, an attribute or a function. None hides an edge, and a missing weight is 1. In a
            multigraph the function receives all parallel edges by key, and its value is the weight of each. It is also
            called with each edge alone: if the minimum of those values equals the first, each edge keeps its own.
    """
    for parameter, node in (("start", start), ("goal", goal)):
        if node not in graph:
            raise UsageError(f"the graph has no node {node!r}, which was passed as {parameter}")
    if _is_same_node(start, goal):
        return Route([start], [], 0.0, 0)
    if not graph.degree[start] or not graph.degree[goal]:
        return None
    if policy is None:
        return _search_without_policy(graph, start, goal, check, weight)
    return _search_with_policy(graph, start, goal, check, weight, policy)


def _search_without_policy(graph: Any, start: Any, goal: Any, check: Check, weight: Weight) -> Route | None:
    index = _lazy_indices.get(graph)
    if index is None or (data := index.read_attributes(graph)) is None:
        index = _lazy_indices[graph] = _LazyGraphIndex(graph)
        data = graphs.get_edge_attributes(graph, index.edges)
    edges, start_label, goal_label = index.edges, str(index.node_indices[start]), str(index.node_indices[goal])
    weights = graphs.read_weights(graph, edges, data, weight)
    reverse_weights = graphs.read_reverse_weights(graph, edges, data, weight)
    checker = EdgeChecker(check, edges, weights, has_variable_costs=False)
    if reverse_weights is not None and reverse_weights != weights:
        weights = weights + reverse_weights

    def find_route(bounds: list[float]) -> Route | None:
        episode = index.get_lazy_policy(bounds).start(start=start_label, goal=goal_label)
        return _run_episode(episode, checker, edges, weights, start)

    route = find_route(weights)
    if checker.has_numeric_costs and not callable(weight) and any(weight not in attributes for attributes in data):
        # If `check` returns costs, the default weight of 1 is not a lower bound.
        route = find_route(graphs.read_weights(graph, edges, data, weight, default=0.0))
    return route


def _search_with_policy(
    graph: Any, start: Any, goal: Any, check: Check, weight: Weight, policy: Policy
) -> Route | None:
    """Run `policy`. If the weights differ from the compiled ones, drop its tree and pass them as estimates."""
    cached = _policy_indices.get(graph)
    if not (cached and cached[0].is_compatible(policy.structure) and (data := cached[1].read_attributes(graph))):
        cached = _policy_indices[graph] = policy.structure, _match_graph(graph, policy)
        data = graphs.get_edge_attributes(graph, cached[1].edges)
    index = cached[1]
    master: Any = policy.structure.master
    endpoints = index.node_indices[start], index.node_indices[goal]
    keywords: dict[str, Any] = {}
    if endpoints != (master.start, master.goal):
        master.require_labels()
        keywords = {"start": master.labels[endpoints[0]], "goal": master.labels[endpoints[1]]}
    weights = graphs.read_weights(graph, index.edges, data, weight)
    if graphs.read_reverse_weights(graph, index.edges, data, weight) not in (None, weights):
        raise UsageError(f"weight={weight!r} depends on the direction, but {policy!r} is for an undirected graph")
    checker = EdgeChecker(check, index.edges, weights, has_variable_costs=not policy.priors.is_pass_or_fail)
    if policy.provenance.get("weights") not in (None, graphs.compute_checksum(weights)):
        # The tree was fitted to other weights. The fallback accepts new ones as estimates.
        policy, keywords["estimates"] = policy.replace(tree=NO_TREE), weights
    return _run_episode(policy.start(**keywords), checker, index.edges, weights, start)


def _run_episode(
    episode: Episode, checker: EdgeChecker, edges: Sequence[Edge], weights: Sequence[float], start: Any
) -> Route | None:
    """Sub-problem i is `edges[i]`, and sub-problem len(edges) + i is its reverse."""
    indices = episode.policy.structure.index
    while (name := episode.ask()) is not None:
        episode.tell(name, checker.evaluate_edge(indices[name] % len(edges), weights[indices[name]]))
    checker.resolve_ambiguity()
    if (plan := episode.plan()) is None:
        return None
    nodes, path = [start], [edges[indices[name] % len(edges)] for name in plan.subproblems]
    for edge in path:
        nodes.append(edge[1] if _is_same_node(edge[0], nodes[-1]) else edge[0])
    return Route(nodes, path, plan.cost, len(checker.results))


def _is_same_node(node: Any, other: Any) -> bool:
    """Compare as dict keys. `==` would broadcast a NumPy scalar over a tuple."""
    return node in {other}


def _count_adjacencies(graph: Any) -> int:
    """Return the total size of the adjacency lists, which is faster to compute than the edge count."""
    neighbours = dict(graph.adjacency()).values()
    if graph.is_multigraph():
        return sum(sum(map(len, keys_by_head.values())) for keys_by_head in neighbours)
    return sum(map(len, neighbours))


def _build_lazy_policy(structure: Structure, bounds: Sequence[float]) -> Policy:
    """Return LazySP: a policy with no tree, whose heuristic costs are `bounds`."""
    defaults = {"low": 0.0, "high": inf, "split": inf, "chance": 1.0, "share": 0.0, "effort": 1.0, "long_effort": 1.0}
    columns = {"typical": bounds} | {key: (value,) * len(bounds) for key, value in defaults.items()}
    return Policy(structure, Objective("linear", 0.0), NO_TREE, Priors(columns, FallbackConfig(price=0.0)))


def _match_graph(graph: Any, policy: Policy) -> _GraphIndex:
    """Map sub-problems to edges by name, or else by order, and require that the mapping is an isomorphism."""
    structure, master, edges = policy.structure, get_graph_master(policy.structure.master), graphs.list_edges(graph)
    prefix = f"{policy!r} was compiled for another graph: this one"
    if master is None or master.directed != graph.is_directed():
        raise UsageError(f"{prefix} is {'directed' if graph.is_directed() else 'undirected'}")
    labels = graphs.choose_node_labels(graph, edges)
    arcs = list(enumerate(edges))  # (edge index, edge in the orientation of the sub-problem)
    reversed_arcs = [] if master.directed else [(index, (edge[1], edge[0], *edge[2:])) for index, edge in arcs]
    arcs_by_name = {graphs.format_edge_name(arc[1], labels): arc for arc in reversed_arcs + arcs}
    missing = [name for name in structure.names if name not in arcs_by_name]
    if not missing:
        arcs = [arcs_by_name[name] for name in structure.names]
    if len(edges) == structure.size == len({index for index, _ in arcs}):
        pairs = {(tail, edge[0]) for tail, (_, edge) in zip(master.tails, arcs)}
        pairs |= {(head, edge[1]) for head, (_, edge) in zip(master.heads, arcs)}
        if len(pairs) == len(nodes := dict(pairs)) == len(set(nodes.values())):
            return _GraphIndex(graph, [edges[index] for index, _ in arcs], {node: index for index, node in pairs})
    cause = f"no edge {missing[0]}" if missing else f"{len(edges)} edges, not {structure.size}, or another topology"
    raise UsageError(f"{prefix} has {cause}; compile it again")
