import random
from fractions import Fraction
from itertools import pairwise
from math import inf

import networkx as nx
import numpy as np
import pytest
from support import list_seeds

from metaplan import UsageError
from metaplan.integrations.networkx import lazy_shortest_path
from metaplan_compiler import ProblemError, compile_policy, from_networkx


class Opaque:
    pass


# Each tuple holds objects that are equal as NetworkX nodes.
NODE_ALIASES = [
    (0, 0.0, False, Fraction(0)),
    (1, 1.0, True),
    ("1",),
    ((2, 3), (np.int64(2), np.int64(3)), (2.0, 3)),
    (frozenset("ab"),),
    ("a -> b",),
    ("",),
    (Opaque(),),
    (-2.5,),
]
GRAPH_TYPES = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]


def mutate_graph(graph, nodes, rng):
    edges, draw = list(graph.edges), rng.random()
    if draw < 0.3 and len(edges) > 2:
        graph.remove_edge(*rng.choice(edges))
    if draw < 0.15 or draw > 0.7:
        weight = rng.choice([{}, {"weight": None}, *({"weight": w} for w in (0, 1, 3, 0.5, rng.uniform(0, 4)))])
        graph.add_edge(*(rng.choice(rng.choice(nodes)) for _ in "uv"), **weight)
    elif 0.3 <= draw < 0.55 and edges:
        graph.edges[rng.choice(edges)]["weight"] = rng.choice([None, rng.uniform(0, 4)])


def get_arc_set(graph):
    return {arc for edge in graph.edges for arc in list_orientations(graph, edge)}


def list_orientations(graph, edge):
    return [edge] if graph.is_directed() else [edge, (edge[1], edge[0], *edge[2:])]


def compute_reference_cost(graph, start, goal, blocked):
    subgraph = graph.copy()
    hidden = [edge for edge in graph.edges if graph.edges[edge].get("weight", 1) is None]
    subgraph.remove_edges_from([*blocked, *hidden])
    return nx.single_source_dijkstra_path_length(subgraph, start).get(goal)


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
@pytest.mark.parametrize("seed", list_seeds(5, 15))
def test_route_matches_dijkstra_unless_changed_graph_is_rejected(graph_type, seed):
    rng, graph = random.Random(seed), graph_type()
    nodes = rng.sample(NODE_ALIASES, 6)
    nx.add_path(graph, [aliases[0] for aliases in nodes], weight=2.0)
    for _ in range(40):
        mutate_graph(graph, nodes, rng)
    nx.add_path(graph, [aliases[-1] for aliases in nodes], weight=2.0)
    feasible = np.r_[[[True] * len(graph.edges)], np.random.default_rng(seed).random((30, len(graph.edges))) < 0.8]
    problem = from_networkx(graph, nodes[0][-1], nodes[-1][-1], worlds={"feasible": feasible})
    policy = compile_policy(problem, 0, "lookahead" if seed % 5 == 0 else "fallback", max_nodes=50)
    compiled_arcs = get_arc_set(graph)
    for step in range(25):
        start, goal = rng.choice(nodes[0]), rng.choice(nodes[-1])
        blocked = {arc for edge in graph.edges if rng.random() < 0.3 for arc in list_orientations(graph, edge)}

        def check(*edge, blocked=blocked, returns_cost=step % 2, graph=graph):
            if returns_cost:
                return inf if edge in blocked else float(graph.edges[edge].get("weight", 1))
            return edge not in blocked

        expected = compute_reference_cost(graph, start, goal, blocked)
        for candidate in (None, policy):
            try:
                route = lazy_shortest_path(graph, start, goal, check, candidate)
            except UsageError:
                assert candidate and get_arc_set(graph) != compiled_arcs
                continue
            assert (route and route.cost) == pytest.approx(expected)
            if route:
                assert (route.nodes[0], route.nodes[-1]) == (start, goal) and blocked.isdisjoint(route.edges)
                for ends, edge in zip(pairwise(route.nodes), route.edges, strict=True):
                    assert ends in [arc[:2] for arc in list_orientations(graph, edge)]
        if step < 12:  # only weights draw at first, so that the policy is used
            graph.edges[rng.choice(list(graph.edges))]["weight"] = rng.choice([None, rng.uniform(0, 4)])
        else:
            mutate_graph(graph, nodes, rng)


def test_policy_accepts_equivalent_graphs():
    graph = nx.grid_2d_graph(3, 3)
    feasible = np.random.default_rng(0).random((40, len(graph.edges))) < 0.8
    policy = compile_policy(from_networkx(graph, (0, 0), (2, 2), worlds={"feasible": feasible}), 0.1, "fallback")
    reversed_graph = nx.Graph((head, tail) for tail, head in reversed(list(graph.edges)))
    as_floats = nx.relabel_nodes(graph, lambda node: tuple(map(float, node)))
    for other in (reversed_graph, as_floats, nx.subgraph_view(graph)):
        assert lazy_shortest_path(other, (0, 0), (2, 2), lambda *edge: (1, 1) not in edge, policy).cost == 4
    assert lazy_shortest_path(graph, (1, 0), (2, 1), lambda *edge: True, policy).cost == 2
    with pytest.raises(UsageError, match="this one is directed"):
        lazy_shortest_path(nx.DiGraph(graph.edges), (0, 0), (2, 2), lambda *edge: True, policy)


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_asymmetric_weight_function_matches_networkx(graph_type):
    def get_asymmetric_weight(tail, head, data):
        length = get_min_length(tail, head, data) if graph.is_multigraph() else data["length"]
        return None if (tail, head) == ((0, 0), (0, 1)) else length * (3 if head < tail else 1)

    rng, graph = random.Random(0), graph_type(nx.grid_2d_graph(3, 3))
    nx.set_edge_attributes(graph, {edge: rng.uniform(1, 2) for edge in graph.edges}, "length")
    for ends in [((0, 0), (0, 2)), ((2, 2), (0, 0))]:
        route = lazy_shortest_path(graph, *ends, lambda *edge: True, weight=get_asymmetric_weight)
        assert route.cost == pytest.approx(nx.dijkstra_path_length(graph, *ends, get_asymmetric_weight))
    if not graph.is_directed():
        with pytest.raises(ProblemError, match="to_directed"):
            from_networkx(graph, (0, 0), (2, 2), weight=get_asymmetric_weight)


def test_unweighted_edge_may_cost_less_than_default_weight():
    costs = {("s", "g"): 0.9, ("s", "a"): 0.1, ("g", "a"): 0.1}
    assert lazy_shortest_path(nx.Graph(list(costs)), "s", "g", lambda *edge: costs[edge]).nodes == ["s", "a", "g"]


@pytest.mark.parametrize(("weight", "result"), [(5.0, 0), (5.0, 1), (0, 0), (1, 0), (5.0, np.uint8(0))])
def test_ambiguous_integer_result_is_rejected(weight, result):
    graph = nx.Graph([("s", "g", {"weight": weight}), ("g", "x", {"weight": 7})])
    with pytest.raises(UsageError, match="could be a cost or"):
        lazy_shortest_path(graph, "s", "g", lambda *edge: result)
    assert lazy_shortest_path(graph, "s", "g", lambda *edge: graph.edges[edge]["weight"]).cost == weight


def get_min_length(tail, head, data):
    return min(attributes["length"] for attributes in data.values())


def make_multigraph(graph_type):
    return graph_type([(0, 1, {"length": 5.0}), (0, 1, {"length": 2.0}), (1, 2, {"length": 1.0})])


@pytest.mark.parametrize("graph_type", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize(
    "weight",
    [
        get_min_length,
        lambda tail, head, data: data[0]["length"],
        lambda tail, head, data: 10 / len(data),
        lambda tail, head, data: sum(attributes["length"] for attributes in data.values()) + tail,
        lambda tail, head, data: next(iter(data.values()))["length"],
    ],
)
def test_multigraph_weight_function_matches_networkx(graph_type, weight):
    graph = make_multigraph(graph_type)
    for start, goal in [(0, 2)] if graph.is_directed() else [(0, 2), (2, 0)]:
        route = lazy_shortest_path(graph, start, goal, lambda *edge: True, weight=weight)
        assert route.cost == nx.shortest_path_length(graph, start, goal, weight=weight)


def test_blocked_parallel_edge_keeps_other_edges_weights():
    graph = make_multigraph(nx.MultiDiGraph)
    route = lazy_shortest_path(graph, 0, 2, lambda *edge: edge != (0, 1, 1), weight=get_min_length)
    assert (route.cost, route.edges) == (6.0, [(0, 1, 0), (1, 2, 0)])
